import pytest

from mapo.kernel import read_kernel
from mapo.verifier import verify_kernels


@pytest.fixture
def verify(write):
    """Verifies one kernel's text against another's."""

    def run(original, candidate, **options):
        kernels = read_kernel(write(original, "a.cu")), read_kernel(write(candidate, "b.cu"))
        return verify_kernels(*kernels, **options)

    return run
