import gc
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.command_line import cli as cli
from support.stand_in import StandIn

# Apart from the user's own cache, but kept between runs: building the native code takes seconds.
os.environ.setdefault("MAPO_CACHE_DIR", str(Path(tempfile.gettempdir(), f"mapo-tests-{os.getuid()}")))
os.environ.setdefault("TRITON_CACHE_DIR", str(Path(os.environ["MAPO_CACHE_DIR"], "triton")))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="write the golden files anew")


def pytest_collection_finish():
    """Otherwise a tenth of the time goes to looking for garbage, much of it among PyTorch's modules."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(autouse=True)
def checked_steps(request, monkeypatch):
    """The rewriter's own tests check the IR after lifting and after every step."""
    if request.path.is_relative_to(Path(__file__).with_name("rewrite")):
        from support.rewriting import checked_step

        monkeypatch.setattr("mapo.rewrite.applying.run_step", checked_step)


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes under a name in the test's folder, and returns the path."""

    def save(content, name="kernel.cu"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Gives the processes that the test starts a GPU, which the emulator plays."""
    return StandIn(monkeypatch, tmp_path)
