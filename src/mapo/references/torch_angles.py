"""Scales the angles of PyTorch's functions."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_ANGLE_AT = {torch.sin: 0, torch.cos: 0, torch.Tensor.sin: 0, torch.Tensor.cos: 0, torch.polar: 1}


class ScaledAngles(TorchFunctionMode):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self._factor = factor

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        place = _ANGLE_AT.get(func)
        moved = (one * self._factor if at == place else one for at, one in enumerate(args))
        return func(*moved, **(kwargs or {}))
