"""Runs a reference with its angles moved by a rounding error.

A rotary embedding makes angles of thousands out of no input at all, so moving the inputs does not show how
little of their sines a float can know.
"""

import contextlib
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

_TAKING_ANGLES = (np.sin, np.cos, np.exp, math.sin, math.cos)
_replacing = threading.RLock()
_factor = ContextVar("factor", default=1.0)


@contextlib.contextmanager
def scaled_angles(factor: float, names: dict[str, Any]) -> Iterator[None]:
    """`names` are the reference's globals, which may hold what `from numpy import sin` put there.

    NumPy has no hook for arrays that a function makes itself, so its functions are replaced meanwhile.
    """
    with _replacing, contextlib.ExitStack() as stack:
        stack.callback(_factor.reset, _factor.set(factor))
        for namespace in (vars(np), vars(math), names):
            for name, one in list(namespace.items()):
                if any(one is function for function in _TAKING_ANGLES):
                    stack.callback(namespace.__setitem__, name, one)
                    namespace[name] = _Scaled(one)
        if "torch" in sys.modules:
            from mapo.references.torch_angles import ScaledAngles

            stack.enter_context(ScaledAngles(factor))
        yield


class _Scaled:
    """To other threads, and to a module that keeps it for later, it is the function itself."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, value: Any, *others: Any, **keywords: Any) -> Any:
        if (factor := _factor.get()) != 1:
            if self._function.__name__ != "exp":
                value = np.multiply(value, factor)
            elif np.iscomplexobj(value):
                value = np.real(value) + 1j * factor * np.imag(value)
        return self._function(value, *others, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)
