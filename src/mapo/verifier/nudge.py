"""Moves every floating input up or down by a rounding error's worth, to see what that does to the outputs."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapo.kernel import BufferSpec
from mapo.verifier.execution import Memory
from mapo.verifier.fields import fields_of
from mapo.verifier.inputs import Inputs

_LIMIT_BYTES = 200 * 2**20
_CHUNK = 2**18


class Nudger:
    def __init__(self, inputs: Inputs, memory: Memory) -> None:
        self._inputs = inputs
        self._memory = memory
        self._extents: dict[str, int] = {}
        self.moves_everything = True
        """False where some floating inputs stay as they are: whole numbers, or too many to copy."""
        room = _LIMIT_BYTES
        for name, spec in inputs.launch.buffers.items():
            extent = memory.touched(name)[1]
            if not extent or not any(field.is_floating for field in fields_of(spec.dtype)):
                continue
            extent = spec.length or extent
            if spec.data is not None or spec.fill.kind not in ("random", "uniform", "zeros"):
                self.moves_everything = False
            if extent * spec.dtype.itemsize > room:
                self.moves_everything = False
            else:
                room -= extent * spec.dtype.itemsize
                self._extents[name] = extent

    @property
    def finest(self) -> float:
        """The smallest nudge that every input's type can take."""
        dtypes = (self._inputs.launch.buffers[name].dtype for name in self._extents)
        return max(
            (field.epsilon for dtype in dtypes for field in fields_of(dtype) if field.is_floating),
            default=0.0,
        )

    def nudged(self, size: float, key: int, *, scalars: bool = True) -> Inputs:
        random = np.random.default_rng(key)
        launch = self._inputs.launch
        buffers = {name: self._buffer(name, launch.buffers[name], size, random) for name in self._extents}
        values = {name: value.copy() for name, value in launch.scalars.items()}
        if scalars:
            for value in values.values():
                _nudge(value.reshape(1), size, random)
        return Inputs(dataclasses.replace(launch, scalars=values), self._inputs.seed).with_buffers(buffers)

    def _buffer(self, name: str, spec: BufferSpec, size: float, random: np.random.Generator) -> BufferSpec:
        data = np.empty(self._extents[name], spec.dtype)
        for start in range(0, data.size, _CHUNK):
            part = data[start : start + _CHUNK]
            part[:] = self._memory.initial(name, start, start + part.size)
            _nudge(part, size, random)
        return dataclasses.replace(spec, length=data.size, data=data)


def _nudge(elements: NDArray[Any], size: float, random: np.random.Generator) -> None:
    """Whole numbers stay, since they may be masks, counts or indices."""
    for field in fields_of(elements.dtype):
        if not field.is_floating:
            continue
        numbers, bits = field.numbers(elements), field.bits(elements)
        steps = round(size / field.epsilon)
        with np.errstate(invalid="ignore"):
            movable = (np.abs(numbers - np.rint(numbers)) > field.underflow).view(np.int8)
        signs = np.unpackbits(np.frombuffer(random.bytes(bits.size // 8 + 1), np.uint8), count=bits.size)
        moves = ((2 * signs.view(np.int8) - 1) * movable).astype(f"i{bits.itemsize}") * steps
        bits += moves.view(bits.dtype)
