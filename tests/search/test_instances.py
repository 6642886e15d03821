import pytest

import mapo
from mapo.errors import UnsupportedError
from mapo.search.instances import require_other_instances_build

TEMPLATE = """// mapo: --kernel 'fill<float>' --grid 1 --block 32
template <class T> __global__ void fill(T* out) {
    __shared__ T tile[SIZE];
    tile[threadIdx.x] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = tile[31 - threadIdx.x];
}
"""


def check(write, use):
    """10000 floats fit the 48 KB of static shared memory, and as many doubles do not."""
    original, candidate = (
        mapo.load(write(TEMPLATE.replace("SIZE", size) + use, f"{size}.cu")) for size in ("32", "10000")
    )
    require_other_instances_build(original, candidate)


@pytest.mark.parametrize(
    "use",
    ["template __global__ void fill<double>(double*);", "void f(double* p) { fill<double><<<1, 32>>>(p); }"],
)
def test_a_candidate_that_breaks_another_instance_is_refused(write, use):
    with pytest.raises(UnsupportedError, match="fill<double> would no longer build"):
        check(write, use)


def test_instances_that_build_or_are_not_named_are_no_obstacle(write):
    check(write, "template <class U> void f(U* p) { fill<U><<<1, 32>>>(p); fill<int><<<1, 32>>>(0); }")
