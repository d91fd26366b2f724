"""The operators that give a parameter its values, where DTensor refuses them or gets them wrong."""

from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import return_and_correct_aliasing

from ferry._layers import shards, stored
from ferry._layers.tools.handlers import gather, is_settled, overloads, register, whole_of

aten = torch.ops.aten


def _draw(op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    """Each rank keeps its part of a whole draw, so a seed gives the unsharded model's values.

    PyTorch gives all ranks of a CPU mesh the same part, and on GPUs needs every rank of the job.
    """
    if tensor.is_meta or not is_settled(tensor):
        return NotImplemented
    part, mesh = tensor._local_tensor, tensor.device_mesh
    whole = whole_of(tensor) if op is aten.bernoulli.default else part.new_empty(tensor.shape)
    mine = shards.part_of(op(whole, *args, **kwargs), tensor)
    for dim, placement in enumerate(tensor.placements):
        if placement.is_replicate():  # the ranks' seeds may differ
            mine = gather(mine, mesh.get_group(dim))[0]
    if not op._schema.is_mutable:
        return shards.like(
            tensor, torch.empty_like(part, dtype=mine.dtype).copy_(mine.view_as(part))
        )
    part.copy_(mine.view_as(part))
    return tensor


def _transpose(op: Any, tensor: DTensor) -> Any:
    """orthogonal_() transposes a wide matrix in place, which DTensor cannot."""
    turned: Any = shards.like(tensor, tensor._local_tensor).t()
    tensor._local_tensor, tensor._spec = turned._local_tensor, turned._spec
    return return_and_correct_aliasing(op, (tensor,), {}, tensor)  # type: ignore[no-untyped-call]


def _eye(_op: Any, rows: int, columns: int, *, out: DTensor) -> Any:
    """PyTorch writes the whole matrix in place of the rank's part."""
    if out.shape != (rows, columns):
        return NotImplemented
    whole = torch.eye(rows, columns, dtype=out.dtype, device=out.device)
    out._local_tensor.copy_(shards.part_of(whole, out))
    return out


def _copy(op: Any, tensor: Tensor, source: Tensor, *args: Any) -> Any:
    """A plain source, or another rank's, is read as a stored tensor is."""
    if not isinstance(tensor, DTensor) or source.dim() == 0:
        return NotImplemented
    if not is_settled(tensor) or not stored.needs_fitting(source, tensor):
        return NotImplemented
    op(tensor._local_tensor, stored.fit("the source", source, tensor)._local_tensor, *args)
    return tensor


def install() -> None:
    filling = (
        "cauchy_",
        "exponential_",
        "geometric_",
        "log_normal_",
        "normal_",
        "random_",
        "uniform_",
    )
    for name in (*filling, "rand_like", "randint_like", "randn_like"):
        for op in overloads(name):
            if not any(formal.is_out for formal in op._schema.arguments):
                register(op, _draw)
    register(aten.bernoulli.default, _draw)
    register(aten.bernoulli_.float, _draw)
    register(aten.t_.default, _transpose)
    register(aten.eye.m_out, _eye)
    register(aten.copy_.default, _copy)
