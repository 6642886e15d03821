import pytest

from mapo.kernel import SourceFile, read_kernel_text
from mapo.verifier import verify_kernels


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """One for all tests, so that what is learned about an original serves each test that shares it."""
    return tmp_path_factory.mktemp("verifier")


@pytest.fixture
def verify(folder):
    """Verifies one kernel's text against another's."""

    def run(original, candidate, **options):
        sources = SourceFile(folder / "a.cu", original), SourceFile(folder / "b.cu", candidate)
        return verify_kernels(*map(read_kernel_text, sources), **options)

    return run
