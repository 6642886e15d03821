"""The user's reference: which arguments it takes, and what it says that buffers must hold."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapo.errors import InputError, Location, MapoError
from mapo.extras import needs
from mapo.launch.floats import as_numbers
from mapo.source_file import SourceFile
from mapo.tensors import array_of, is_tensor, tensor_of

Arguments = Mapping[str, Any]  # arrays, numbers, and None for a null pointer
Results = Mapping[str, NDArray[Any] | None]  # None: a scratch buffer, which may hold anything


class ReferenceFunction:
    def __init__(self, function: Callable[..., Any], known: Collection[str], *, takes_tensors: bool) -> None:
        self._function = function
        code = getattr(inspect.unwrap(function), "__code__", None)
        self.location = Location(code.co_filename, code.co_firstlineno) if code else None
        try:
            parameters = inspect.signature(function).parameters.values()
        except ValueError:
            raise InputError("the reference must name its arguments, as in lambda x: {'y': f(x)}") from None
        named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        for one in named:
            if one.name not in known and one.default is one.empty:
                message = (
                    f"the reference takes `{one.name}`, and the kernel's arguments are {', '.join(known)}"
                )
                raise InputError(message, self.location)
        takes_all = any(one.kind == one.VAR_KEYWORD for one in parameters)
        self.names = [*known] if takes_all else [one.name for one in named if one.name in known]
        self._takes_tensors = takes_tensors or any("Tensor" in str(one.annotation) for one in named)

    @property
    def global_names(self) -> dict[str, Any]:
        return getattr(inspect.unwrap(self._function), "__globals__", {})

    @property
    def constants(self) -> set[float]:
        """The numbers that its own code holds or names, such as the limit of a clamp."""
        function = inspect.unwrap(self._function)
        if not inspect.isfunction(function):
            return set()
        outer = inspect.getclosurevars(function)
        values = [*function.__code__.co_consts, *(function.__defaults__ or ())]
        values += [*outer.nonlocals.values(), *outer.globals.values()]
        return {
            float(one) for one in values if isinstance(one, int | float) and abs(one) < sys.float_info.max
        }

    def __call__(self, arguments: Arguments) -> Results:
        """It gets copies, which it may change. Whatever goes wrong in it is an InputError."""
        given = {name: self._passed(arguments[name]) for name in self.names}
        try:
            with np.errstate(all="ignore"):
                results = self._function(**given)
        except Exception as error:
            raise raised_in("the reference", error, self.location) from error
        if not isinstance(results, Mapping):
            message = (
                f"the reference returns a {type(results).__name__}; return buffers by name: {{'y': ...}}"
            )
            raise InputError(message, self.location)
        return {
            name: None if value is None else self._numbers(name, value) for name, value in results.items()
        }

    def _passed(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        if not self._takes_tensors or value.dtype.fields:
            return as_numbers(value).copy()
        with needs("learn"):
            return tensor_of(value.copy())

    def _numbers(self, name: str, value: Any) -> NDArray[Any]:
        numbers = as_numbers(array_of(value)) if is_tensor(value) else np.asarray(value)
        if numbers.dtype.kind == "c":
            numbers = np.stack([numbers.real, numbers.imag], -1)
        if numbers.dtype.kind not in "biufV":
            message = f"the reference returns a {type(value).__name__} for {name}, and not numbers"
            raise InputError(message, self.location)
        return numbers


def raised_in(what: str, error: BaseException, home: Location | None) -> MapoError:
    """At the innermost line of the user's own file."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno or 0 for frame in frames if home and frame.filename == home.path]
    where = Location(home.path, lines[-1]) if home and lines else home
    return InputError(f"{what} raises {type(error).__name__}: {error}", where)


def read_function(spelled: str) -> Callable[..., Any]:
    """`FILE.py:NAME`. This runs the file, which can import its neighbours."""
    path, colon, name = spelled.rpartition(":")
    if not colon or not name.isidentifier():
        raise InputError(f"--reference: {spelled!r} is not FILE.py:NAME")
    names = run_module(Path(path))
    if not callable(function := names.get(name)):
        own = [
            key for key, one in names.items() if inspect.isfunction(one) and one.__code__.co_filename == path
        ]
        raise InputError(
            f"there is no function `{name}`; there are: {', '.join(own) or 'none'}", Location(path)
        )
    return function  # type: ignore[no-any-return]


def run_module(path: Path) -> dict[str, Any]:
    SourceFile.read(path)
    sys.path.insert(0, str(path.parent.absolute()))
    try:
        return runpy.run_path(str(path), run_name=path.stem)
    except MapoError:
        raise
    except (Exception, SystemExit) as error:
        raise raised_in("reading it", error, Location(str(path))) from error
