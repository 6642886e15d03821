"""A program that worked still works once its kernel is rewritten. Each program checks its own results."""

from pathlib import Path

import pytest
from support.rewriting import kernel_of, recipe_of, rewrite, rewritten_kernel

import mapo
from mapo.building.toolchain import find_nvcc
from mapo.errors import MapoError
from mapo.rewrite import IllegalStepError
from mapo.rewrite.output import rewritten_file

HERE = Path(__file__).parent
SHARED_OUT = "cudaize x=j:128 y=r:1; restrict"

try:
    find_nvcc()
except MapoError as error:
    pytest.skip(error.message, allow_module_level=True)


def saved(kernel, steps, folder):
    path = folder / kernel.source.path.name
    path.write_text(rewritten_file(kernel, str(recipe_of(steps)), rewrite(kernel, steps), folder).source.text)
    return path


def launched(path, **options):
    profile = mapo.profile(path, kernel="none", **options)
    assert (profile.exit_status, profile.faults) == (0, ())


def direct_launches_only(folder):
    text = (HERE / "launches.cu").read_text()
    path = folder / "direct.cu"
    path.write_text(text[: text.index("#ifdef INDIRECT")] + "return failures;\n}\n")
    return path


def test_the_launcher_takes_the_new_kernel_only_where_it_is_right(tmp_path):
    path = saved(mapo.load(direct_launches_only(tmp_path)), SHARED_OUT, tmp_path)
    profile = mapo.profile(path)
    assert (profile.exit_status, profile.faults) == (0, ())
    is_rewritten = [launch.kernel == "slope" for launch in profile.launches]
    assert is_rewritten == [True, True, True, False, False, False, False]


@pytest.mark.parametrize("build", [{}, {"MAGNITUDE": 1}, {"SCALED(v)": "((v) * 3)"}])
def test_indirect_launches_and_other_builds_run_the_original_code(tmp_path, build):
    path = saved(mapo.load(HERE / "launches.cu"), SHARED_OUT, tmp_path)
    launched(path, defines={"INDIRECT": 1, **build})


def test_other_instances_specializations_and_variants_are_as_they_were(tmp_path):
    path = saved(
        mapo.load(HERE / "instances.cu"), "cudaize x=i:256; coarsen i 4; privatize best; restrict", tmp_path
    )
    twice = mapo.load(path, kernel="twice", grid="ceil(n/256)", block=256, args={"n": 4096})
    path = saved(twice, "cudaize x=i:256; coarsen i 4", tmp_path)
    launched(path)
    launched(path, defines={"HALF_ONLY": 1})


def test_the_copy_of_the_original_gets_the_shared_memory_that_the_program_asked_for(tmp_path):
    (source := tmp_path / "source").mkdir()
    (
        source / "large.cu"
    ).write_text("""// mapo: --grid rows --block 32 --shared 4*cols --arg rows=4 --arg cols=256
__global__ void shares(const float* x, float* y, int rows, int cols) {
    extern __shared__ float kept[];
    int t = threadIdx.x, row = blockIdx.x;
    float v = 0;
    for (int c = t; c < cols; c += blockDim.x) { kept[c] = x[row * cols + c]; v += kept[c]; }
    for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);
    for (int c = t; c < cols; c += blockDim.x) y[row * cols + c] = kept[c] / v;
}
int main() {
    float *x, *y;
    cudaMallocManaged(&x, 65536), cudaMallocManaged(&y, 65536);
    for (int i = 0; i < 16384; ++i) x[i] = 1, y[i] = 0;
    cudaFuncSetAttribute(shares, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536);
    shares<<<1, 64, 65536>>>(x, y, 1, 16384);
    cudaDeviceSynchronize();
    return y[0] != 1.0f / 8192;
}
""")
    launched(saved(mapo.load(source / "large.cu"), "cudaize y=row:4; reduce c x=32", tmp_path))


@pytest.mark.parametrize(
    ("test", "linkage"),
    [("__CUDA_ARCH__ >= 800", "C++"), ("defined(HAS_REDUX)", "C")],
    ids=["itself", "in C"],
)
def test_where_the_gpu_chooses_other_code_the_launcher_runs_the_original(tmp_path, test, linkage):
    (source := tmp_path / "source").mkdir()
    text = """\
#if __CUDA_ARCH__ >= 800
#define HAS_REDUX
#endif
__device__ int warp_total(int value) {
#if TEST
    return __reduce_add_sync(~0u, value);
#else
    for (int offset = 16; offset; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
    return value;
#endif
}
extern "LINKAGE" {
// mapo: --grid rows --block 32 --arg rows=6 --arg cols=64
__global__ void totals(const int* x, int* y, int rows, int cols) {
    int sum = 0;
    for (int c = threadIdx.x; c < cols; c += 32) sum += x[blockIdx.x * cols + c];
    sum = warp_total(sum);
    if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
}
int main() {
    int *x, *y;
    cudaMallocManaged(&x, 6 * 64 * sizeof(int));
    cudaMallocManaged(&y, 6 * sizeof(int));
    for (int i = 0; i < 6 * 64; ++i) x[i] = i / 64;
    totals<<<6, 32>>>(x, y, 6, 64);
    return cudaDeviceSynchronize() != cudaSuccess || y[5] != 5 * 64;
}
"""
    (source / "counts.cu").write_text(text.replace("TEST", test).replace("LINKAGE", linkage))
    path = saved(mapo.load(source / "counts.cu"), "cudaize y=row:4; reduce c x=16", tmp_path)
    for gpu, expected in (("h100", "totals"), ("t4", "totals_original")):
        profile = mapo.profile(path, gpu=gpu)
        assert (profile.exit_status, [launch.kernel for launch in profile.launches]) == (0, [expected])


def with_items_by_gpu(folder, definition, kernel, launch):
    """ITEMS is 2 for the host and a T4, and 1 for an H100. The kernel sets y[5] to 5 * 64."""
    (source := folder / "source").mkdir()
    (source / "items.cu").write_text(f"""\
#if __CUDA_ARCH__ >= 800
{definition.format(1)}
#else
{definition.format(2)}
#endif
// mapo: --grid {launch} --block 32 --arg rows=6 --arg cols=64
__global__ void totals(const int* __restrict__ x, int* __restrict__ y, int rows, int cols) {{ {kernel} }}
int main() {{
    int *x, *y, rows = 6;
    cudaMallocManaged(&x, 6 * 64 * sizeof(int));
    cudaMallocManaged(&y, 6 * sizeof(int));
    for (int i = 0; i < 6 * 64; ++i) x[i] = i / 64;
    totals<<<{launch}, 32>>>(x, y, rows, 64);
    return cudaDeviceSynchronize() != cudaSuccess || y[5] != 5 * 64;
}}
""")
    return source / "items.cu"


BY_GPU = pytest.mark.parametrize("definition", ["#define ITEMS {}", "constexpr int ITEMS = {};"])


@BY_GPU
def test_a_number_that_the_gpu_chooses_is_not_tested_by_the_host_alone(tmp_path, definition):
    body = """int sum = 0;
    for (int c = threadIdx.x; c < cols; c += 32 * ITEMS)
        for (int j = 0; j < ITEMS; ++j) if (c + 32 * j < cols) sum += x[blockIdx.x * cols + c + 32 * j];
    for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
    if (threadIdx.x == 0) y[blockIdx.x] = sum;"""
    kernel = mapo.load(with_items_by_gpu(tmp_path, definition, body, "rows"), gpu="t4")
    path = saved(kernel, "cudaize x=row:32", tmp_path)
    for gpu, expected in (("t4", "totals"), ("h100", "totals_original")):
        profile = mapo.profile(path, gpu=gpu)
        assert (profile.exit_status, [launch.kernel for launch in profile.launches]) == (0, [expected])


@BY_GPU
def test_the_host_sizes_no_grid_by_a_number_that_the_gpu_chooses(tmp_path, definition):
    body = """for (int i = blockIdx.x * 32 + threadIdx.x; i < rows / ITEMS; i += gridDim.x * 32)
        for (int j = 0; j < ITEMS; ++j) y[i * ITEMS + j] = 64 * x[(i * ITEMS + j) * cols];"""
    with pytest.raises(IllegalStepError, match="depends on ITEMS"):
        rewrite(mapo.load(with_items_by_gpu(tmp_path, definition, body, "1")), "cudaize x=i:1")


def test_a_number_beside_the_kernel_under_a_test_of_the_gpu_is_the_hosts_too():
    kernel = kernel_of("""#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 530
#define ITEMS 2
// mapo: --grid ceil(n/ITEMS/32) --block 32 --arg n=256
__global__ void halves(const int* x, int* y, int n) {
    int i = blockIdx.x * 32 + threadIdx.x;
    if (i < n / ITEMS) y[i] = x[i * ITEMS];
}
void start(const int* x, int* y) { halves<<<4, 32>>>(x, y, 256); }
#endif""")
    assert "halves_launch(4, 32" in rewritten_kernel(kernel, "cudaize x=i:64").source.text
