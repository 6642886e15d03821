"""Small kernels around one statement, for tests that are about that statement."""


def elementwise(statement, options="--arg n=1000", parameters="float* x, float* y", before=""):
    return f"""{before}
// mapo: --grid ceil(n/128) --block 128 {options}
__global__ void kernel({parameters}, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    {statement}
}}
"""


def row_sums(term, *, backwards=False, total="float", options="--arg n=40 --arg k=3000", element="float"):
    """`term` is an expression of `v`, a row's next element."""
    order = "k - 1 - j" if backwards else "j"
    loop = f"for (int j = 0; j < k; j++) {{ auto v = x[i * k + {order}]; sum += {term}; }}"
    parameters = f"const {element}* x, {'double' if element == 'double' else 'float'}* y, int k"
    header = "#include <cuda_fp16.h>" if "half" in total + element + term else ""
    return elementwise(f"{total} sum = 0; {loop} y[i] = sum;", options, parameters, header)
