import subprocess
import sys

import pytest

# Runs the command, and sends Ctrl-C from inside the first call of a function of libclang's bindings.
INTERRUPTING = """
import signal, sys
from mapo.cli.main import main

def interrupt(frame, event, _):
    if (event, frame.f_code.co_name) == ("call", name) and frame.f_globals["__name__"] == "clang.cindex":
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

name = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
sys.setprofile(interrupt)
main()
"""


@pytest.mark.parametrize("function", ["__del__", "visitor", "from_param"])
def test_ctrl_c_ends_a_command_where_python_would_drop_or_wrap_it(write, function):
    source = write("// mapo: --grid 1 --block 32\n__global__ void k(float* y) { y[threadIdx.x] = 1; }")
    command = [sys.executable, "-c", INTERRUPTING, function, "check", source]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stdout, ended.stderr) == (130, "", "")
