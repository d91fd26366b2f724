"""Reductions to one number, for which DTensor gives each rank the number of its own part."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from ferry._layers import shards
from ferry._layers.tools.handlers import (
    arguments,
    current,
    gather,
    is_scalar,
    is_settled,
    register,
    sharding_groups,
    whole_of,
)

aten = torch.ops.aten

_REDUCTIONS = (
    aten.amax.default,
    aten.amin.default,
    aten.max.default,
    aten.mean.default,
    aten.min.default,
    aten.prod.default,
    aten.sum.default,
)
# PyTorch 2.10 cannot do these on parts.
_OF_THE_WHOLE = (aten.argmax.default, aten.argmin.default, aten.count_nonzero.default)
# trunc_normal_() draws again while any value is out of range, and anomaly detection looks for NaN.
_QUESTIONS = (
    aten.all.default,
    aten.any.default,
    aten._is_all_true.default,
    aten._is_any_true.default,
)


def _is_even(tensor: DTensor) -> bool:
    sizes = list(tensor.shape)
    for ranks, placement in zip(tensor.device_mesh.shape, tensor.placements, strict=True):
        if (dim := getattr(placement, "dim", None)) is not None:
            sizes[dim], left = divmod(sizes[dim], ranks)
            if left:
                return False
    return True


def _reduce(reduce: Callable[..., Any], op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    """PyTorch leaves the result unfinished, and fails on the ranks whose part is empty."""
    given = {formal.name: value for formal, value in arguments(op, (tensor, *args), kwargs)}
    if not is_settled(tensor) or given.get("dim") not in (None, [], ()):
        return NotImplemented
    if _is_even(tensor) and op not in _OF_THE_WHOLE:
        return shards.replica(whole_of(reduce(tensor, *args, **kwargs)), tensor)
    return shards.replica(op(whole_of(tensor), *args, **kwargs), tensor)


def _ask(op: Any, tensor: DTensor) -> Any:
    if not is_settled(tensor):
        return NotImplemented
    answer = op(tensor._local_tensor)
    for group in sharding_groups(tensor):
        answer = op(gather(answer, group))
    return shards.replica(answer, tensor)


def _item(op: Any, tensor: DTensor) -> Any:
    """For the unfinished results of all other operators, and for inference mode."""
    return op(tensor._local_tensor if is_scalar(tensor) else whole_of(tensor))


def install() -> None:
    for op in (*_REDUCTIONS, *_OF_THE_WHOLE):
        register(op, functools.partial(_reduce, current(op)))
    for op in _QUESTIONS:
        register(op, _ask)
    for packet in (aten._local_scalar_dense, aten.is_nonzero, aten.item):
        register(packet.default, _item)
