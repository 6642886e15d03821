import dataclasses

import numpy as np
import pytest

import mapo

AXPY = """\
template <typename T>
__global__ void axpy(T a, const T* x, T* y, int n) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""


@pytest.fixture
def load(write):
    def with_arguments(**args):
        options = {"grid": "ceil(n/THREADS)", "block": (64, 1), "defines": {"THREADS": 64}}
        return mapo.load(write(AXPY), kernel="axpy<double>", args=args, **options)

    return with_arguments


def test_arrays_go_in_and_come_out_and_the_callers_own_stay(load):
    x, y = np.arange(100.0), np.ones(100)
    result = mapo.run(load(a=np.float32(-1.5), x=x, y=y, n=np.int64(100)))
    np.testing.assert_array_equal(result.buffers["y"], 1 - 1.5 * x)
    np.testing.assert_array_equal(y, 1)


def test_arguments_can_be_option_text_or_not_finite(load):
    result = mapo.run(load(a=np.inf, x="[n]:ones", y="[n]:zeros", n=3))
    np.testing.assert_array_equal(result.buffers["y"], [np.inf] * 3)


def test_results_are_frozen(load):
    kernel = load(n=100)
    for result in (mapo.analyze(kernel), mapo.check(kernel), mapo.verify(kernel, kernel), mapo.run(kernel)):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, dataclasses.fields(result)[0].name, None)


def test_errors_carry_their_place(load):
    with pytest.raises(mapo.KernelFaultError) as caught:
        mapo.run(load(x="[10]", n=100))
    assert (caught.value.location.line, caught.value.faults[0].kind) == (4, "out-of-bounds")


def test_every_public_name_exists():
    assert all(callable(getattr(mapo, name)) for name in mapo.__all__)


def test_a_lone_string_is_one_value_and_not_its_letters(load, write):
    designs = mapo.explore(load(n=100), {"sms": "64"}).designs
    assert [design.settings for design in designs] == [{"sms": 64}]
    folder = write("#define THREADS 64\n", "inc/threads.h").parent
    source = write("#include <threads.h>\n" + AXPY, "including.cu")
    kernel = mapo.load(source, kernel="axpy<int>", include_dirs=str(folder), grid=np.array([2, 1]))
    assert (kernel.options.include_dirs, kernel.options.grid) == ((folder,), ("2", "1"))
