"""Random kernels whose threads reduce rows together. Some of their parts only look like a reduction."""

OPERATORS = ("{0} + {1}", "{0} + {1}", "max({0}, {1})", "min({0}, {1})", "({0} ^ {1})")
ATOMICS = {"{0} + {1}": "atomicAdd", "max({0}, {1})": "atomicMax", "min({0}, {1})": "atomicMin"}


def random_kernel(random):
    size, teams = random.choice([(64, 1), (64, 1), (32, 1), (32, 2), (32, 4), (8, 4), (16, 4)])
    is_flat = teams == 1 or random.random() < 0.6
    block = f"{size * teams}" if is_flat else f"{size},{teams}"
    lane, team = (
        (f"threadIdx.x % {size}", f"threadIdx.x / {size}") if is_flat else ("threadIdx.x", "threadIdx.y")
    )
    passes = ["total", "second"][: random.choice([1, 1, 2])]
    work = "\n".join(_reduction(random, size, name, passes[:at]) for at, name in enumerate(passes))
    work += "\n" + _ending(random, size, passes[-1])
    starts = " ".join(f"int {name} = {_start(random)};" for name in passes)
    body = random.choice(
        [
            f"{starts}\n{work}",
            f"if (row >= rows) return;\n{starts}\n{work}",
            f"{starts}\nif (row < rows) {{\n{work}\n}}",
            f"if (row < rows) {{\n{starts}\n{work}\n}}",
            f"for (int again = 0; again < 2; ++again) {{\n{starts}\n{work}\n__syncthreads();\n}}",
            f"{starts}\nfor (int again = 0; again < 2; ++again) {{\n{work}\n__syncthreads();\n}}",
        ]
    )
    return f"""// mapo: --grid rows/{teams} --block {block} --arg rows=8 --arg n=150
// mapo: --arg x=[4000]:randint(-9,99)
__global__ void together(const int* x, int* y, int* z, int rows, int n) {{
    __shared__ int cells[{teams * size}];
    const int t = {lane}, team = {team}, row = blockIdx.x * {teams} + team;
    const int* in = x + row * n;
    int* s = cells + team * {size};
{body}
}}
"""


def _start(random):
    return random.choice(["0", "0", "0", "0", "3", "in[0]", "t", "row"])


def _reduction(random, size, name, earlier):
    operator = random.choice(OPERATORS)
    terms = ["in[c]", "in[c]", "in[c] * c", "in[c] + t", *(f"in[c] - {each}" for each in earlier * 4)]
    update = f"{name} = {operator.format(name, random.choice(terms))};"
    update = random.choice(
        [update, update, f"if (in[c] > 20) {update}", f"{{ z[row * n + c] = in[c]; {update} }}"]
    )
    merging = operator if random.random() < 0.9 else random.choice(OPERATORS)
    return f"{_share(random, size, update)}\n{_combination(random, size, name, merging)}"


def _share(random, size, work):
    usual = f"for (int c = t; c < n; c += {size}) {work}"
    return random.choice(
        [
            *[usual] * 4,
            f"for (int c = t + 1; c < n - 1; c += {size}) {work}",
            f"for (int c = t; c < n; c += {random.choice([size // 2, size * 2])}) {work}",
            f"for (int c = n - 1 - t; c >= 0; c -= {size}) {work}",
            f"for (int c = t * 3; c < min(t * 3 + {random.choice([3, 3, 2, 4])}, n); ++c) {work}",
            f"for (int k = 0; k < 3; ++k)"
            f" {{ int c = {random.choice(['t * 3 + k', f'k * {size} + t', 't + k'])};"
            f" if (c < n) {work} }}",
            f"for (int base = 0; base < n; base += {size}) {{ int c = base + t; if (c < n) {work} }}",
            f"{{ int c = t; if (c < n) {work} }}",
            f"{{ int c = t; while (c < n) {{ {work} c += {size}; }} }}",
        ]
    )


def _combination(random, size, name, operator):
    first = size // 2 if random.random() < 0.92 else size // 4
    step = f"s[t] = {operator.format('s[t]', 's[t + h]')};"
    test = random.choice(["t < h", "t < h", "t < h", "t < h && t + h < n"])
    ways = [
        f"s[t] = {name}; __syncthreads(); for (int h = {first}; h > 0; h /= 2) {{ if ({test}) {step}"
        f" __syncthreads(); }} {name} = s[0]; __syncthreads();",
        f"s[t] = {name}; __syncthreads(); for (int h = 1; h <= {first}; h *= 2)"
        f" {{ if (t % (2 * h) == 0) {step}"
        f" __syncthreads(); }} {name} = s[{random.choice('000t')}]; __syncthreads();",
        f"s[t] = {name}; __syncthreads(); {name} = s[0]; for (int k = 1; k < {2 * first}; ++k)"
        f" {name} = {operator.format(name, 's[k]')}; __syncthreads();",
    ]
    if operator in ATOMICS:
        ways.append(
            f"if (t == 0) s[0] = {random.choice('005')}; __syncthreads(); {ATOMICS[operator]}(s, {name});"
            f" __syncthreads(); {name} = s[0]; __syncthreads();"
        )
    for mode in ("xor", "xor", "down"):
        other = f"__shfl_{mode}_sync(0xffffffff, {name}, d, {min(size, 32)})"
        ladder = f"for (int d = {min(first, 16)}; d > 0; d /= 2) {name} = {operator.format(name, other)};"
        across = f" if (t % 32 == 0) s[t / 32] = {name}; __syncthreads();"
        across += f" {name} = {operator.format('s[0]', 's[1]')};"
        ways.append(ladder + f"{across} __syncthreads();" * (size > 32))
    return random.choice(ways)


def _ending(random, size, name):
    return random.choice(
        [
            f"if (t == 0) y[row] = {name};",
            f"if (t == 0) y[row] += {name};",
            f"if (t == {size - 1}) y[row] = {name};",
            f"if (t == 0) atomicAdd(y, {name});",
            f"if (t == 0 && {name} > 50) atomicAdd(y + row % 2, {name});",
            f"y[row * {size} + t] = {name};",
            f"for (int c = t; c < n; c += {size}) y[row * n + c] = in[c] - {name};",
            f"for (int c = t; c < n; c += {size}) z[row * n + c] += {name};",
        ]
    )
