"""Makes Ctrl-C end a command wherever it arrives."""

import contextlib
import ctypes
import signal
import sys
from collections.abc import Iterator
from types import FrameType


@contextlib.contextmanager
def ending_at_interrupts() -> Iterator[None]:
    """Python drops what a `__del__` or a callback from C raises, and libclang's bindings are full of both."""
    usual = sys.unraisablehook

    def on_dropped(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            sys.setprofile(raise_again)  # a second signal would be handled right here, and dropped too
        else:
            usual(dropped)

    def raise_again(frame: FrameType, *_: object) -> None:
        if frame.f_code is not on_dropped.__code__:
            raise KeyboardInterrupt  # which also takes this function off

    # A cancelled CI job then unwinds as Ctrl-C does: workers stop, and drafts are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = on_dropped
    try:
        yield
    except ctypes.ArgumentError as error:  # of what converting an argument raises, ctypes keeps only the name
        if KeyboardInterrupt.__name__ not in str(error):
            raise
        sys.exit(128 + signal.SIGINT)
    finally:
        sys.unraisablehook = usual
