"""The operators of optimizers, clipping and GradScaler that DTensor refuses or gets wrong."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor

from ferry._layers import shards
from ferry._layers.tools.handlers import (
    gather,
    is_scalar,
    is_settled,
    overloads,
    register,
    sharding_groups,
    unwrap,
)

aten = torch.ops.aten


def _is_cut_as(tensor: Tensor, model: DTensor) -> bool:
    if tensor is model:
        return is_settled(model)
    return (
        isinstance(tensor, DTensor)
        and (tensor.shape, tensor.placements) == (model.shape, model.placements)
        and tensor.device_mesh == model.device_mesh
    )


def _elementwise_lists(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Optimizers put plain parameters in the same lists. One call takes all the local parts."""
    lists = [arg for arg in args if isinstance(arg, list | tuple) and arg]
    others = [arg for arg in (*args, *kwargs.values()) if isinstance(arg, DTensor)]
    if not all(map(is_scalar, others)) or len({len(items) for items in lists}) != 1:
        return NotImplemented
    models = []
    for row in zip(*lists, strict=True):
        tensors = [item for item in row if not is_scalar(item)] or row
        model = next((item for item in tensors if isinstance(item, DTensor)), None)
        models.append(model)
        if model is not None and not all(is_scalar(t) or _is_cut_as(t, model) for t in tensors):
            return _after_redistributing(op, args, kwargs)
    results = op(*unwrap(args), **{name: unwrap(value) for name, value in kwargs.items()})
    if results is None:
        return None
    pairs = zip(models, results, strict=True)
    return [part if model is None else shards.like(model, part) for model, part in pairs]


def _after_redistributing(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Cuts the second list as the first, as Adafactor's factors need."""
    if len(args) < 2 or not isinstance(args[1], list | tuple):
        return NotImplemented
    second = list(args[1])
    for row, (model, item) in enumerate(zip(args[0], second, strict=False)):
        if not isinstance(model, DTensor) or not isinstance(item, DTensor):
            continue
        if is_settled(model) and item.shape == model.shape and not _is_cut_as(item, model):
            second[row] = item.redistribute(model.device_mesh, model.placements)
    if all(new is old for new, old in zip(second, args[1], strict=True)):
        return NotImplemented
    return op(args[0], second, *args[2:], **kwargs)


def _fill_where(op: Any, tensor: Tensor, indices: list[Any], value: Tensor, *args: Any) -> Any:
    """Rprop assigns through a mask, which PyTorch refuses, or does to a gathered copy."""
    if not isinstance(tensor, DTensor) or not is_settled(tensor) or not is_scalar(value):
        return NotImplemented
    if len(indices) != 1 or not _is_cut_as(indices[0], tensor) or indices[0].dtype != torch.bool:
        return NotImplemented
    op(*unwrap([tensor, indices, value]), *args)
    return tensor


def _norms(_op: Any, tensors: list[Tensor], order: float = 2, dtype: Any = None) -> Any:
    """PyTorch sums the ranks' squares in float16, which overflows, and fails on an empty part."""
    if not all(is_settled(tensor) for tensor in tensors if isinstance(tensor, DTensor)):
        return NotImplemented
    batches = defaultdict(list)
    for index, tensor in enumerate(tensors):
        groups = sharding_groups(tensor) if isinstance(tensor, DTensor) else ()
        batches[groups, tensor.device, dtype or tensor.dtype].append(index)
    results: dict[int, Tensor] = {}
    for (groups, device, result_type), indices in batches.items():
        wide = torch.promote_types(result_type, torch.float32)
        nothing = torch.full((), math.inf if order < 0 else 0, dtype=wide.to_real(), device=device)
        parts = [unwrap(tensors[index]) for index in indices]
        norms = torch.stack(
            [
                torch.linalg.vector_norm(p, order, dtype=wide) if p.numel() else nothing
                for p in parts
            ]
        )
        for group in groups:  # order 0 counts, so its parts add up
            norms = torch.linalg.vector_norm(gather(norms, group), order or 1, 0)
        for index, norm in zip(indices, norms.unbind(), strict=True):
            norm, tensor = norm.to(result_type.to_real(), copy=True), tensors[index]
            results[index] = shards.replica(norm, tensor) if isinstance(tensor, DTensor) else norm
    return [results[index] for index in range(len(tensors))]


def _norm(
    op: Any,
    tensor: DTensor,
    order: float = 2,
    dim: Any = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> Any:
    """Across the ranks PyTorch's is unfinished, and Adafactor goes on to change it in place."""
    if not is_settled(tensor):
        return NotImplemented
    if dim is None and not keepdim:
        return _norms(op, [tensor], order, dtype)[0]
    reduced = {each % max(tensor.dim(), 1) for each in dim or range(tensor.dim())}
    cut = {getattr(p, "dim", None) for p in tensor.placements if not p.is_replicate()}
    if not cut <= reduced or not 0 < order < math.inf:
        return NotImplemented
    result_type = dtype or tensor.dtype
    wide = torch.promote_types(result_type, torch.float32)
    norm = op(tensor._local_tensor, order, dim, keepdim, dtype=wide)
    for group in sharding_groups(tensor):
        norm = op(gather(norm, group), order, [0])
    return shards.replica(norm.to(result_type.to_real()), tensor)


def _stack(op: Any, tensors: list[Tensor], dim: int = 0) -> Any:
    """The norms of a model that FSDP2 shards too are on two meshes."""
    meshes = {tensor.device_mesh for tensor in tensors if isinstance(tensor, DTensor)}
    if len(meshes) == 1 or tensors[0].dim() != 0:
        return NotImplemented
    return op([t.full_tensor() if isinstance(t, DTensor) else t for t in tensors], dim)


def _update(op: Any, tensor: Tensor, other: Any, **kwargs: Any) -> Any:
    """Clipping multiplies plain gradients, too, by a DTensor, and a loop adds to a plain total."""
    if isinstance(tensor, DTensor) or not is_scalar(other):
        return NotImplemented
    return op(tensor, unwrap(other), **kwargs)


def _step(op: Any, tensor: Tensor, other: Any, **kwargs: Any) -> Any:
    """PyTorch cannot add a replica to a tensor that has fewer rows than ranks, as Muon does."""
    if not isinstance(tensor, DTensor) or not isinstance(other, DTensor) or not is_settled(tensor):
        return NotImplemented
    if other.shape != tensor.shape or other.device_mesh != tensor.device_mesh:
        return NotImplemented
    if other.placements != tensor.placements:
        other = other.redistribute(tensor.device_mesh, tensor.placements)
    op(tensor._local_tensor, other._local_tensor, **kwargs)
    return tensor


def _unscale(op: Any, gradients: list[Tensor], found: Tensor, inverse_scale: Tensor) -> None:
    """PyTorch asks only the first gradient which ranks must agree to skip the step."""
    op(unwrap(gradients), found, inverse_scale)
    meshes = dict.fromkeys(g.device_mesh for g in gradients if isinstance(g, DTensor))
    for group in dict.fromkeys(group for mesh in meshes for group in mesh.get_all_groups()):
        found.copy_(gather(found, group).amax(0))


def _among_replicas(op: Any, tensors: list[Tensor], boxed: Any, *args: Any, **kwargs: Any) -> Any:
    """Data parallelism by hand sums gradients and broadcasts parameters with torch.distributed."""
    sharded = [tensor for tensor in tensors if isinstance(tensor, DTensor)]
    if not all(map(is_settled, sharded)):
        return NotImplemented
    ranks = set(dist.get_process_group_ranks(dist.ProcessGroup.unbox(boxed)))
    for group in (group for tensor in sharded for group in sharding_groups(tensor)):
        if len(shared := ranks.intersection(dist.get_process_group_ranks(group))) > 1:
            raise ValueError(
                f"ranks {sorted(shared)} hold different parts of the tensor; use a group of ranks "
                "that hold the same part, or the tensor's full_tensor()"
            )
    return tensors, op(unwrap(tensors), boxed, *args, **kwargs)[1]


def _elementwise_list_ops() -> Iterator[Any]:
    names = [f"_fused_{optimizer}_" for optimizer in ("adagrad", "adam", "adamw", "sgd")]
    for name in dir(torch):
        single = name.removeprefix("_foreach_").removesuffix("_")
        if name.startswith("_foreach_") and single not in ("max", "min"):  # which also reduce
            pointwise = any(torch.Tag.pointwise in op.tags for op in overloads(single))
            names += [name] if pointwise or single in ("copy", "zero") else []
    for name in names:
        yield from (op for op in overloads(name) if not op._overloadname.endswith("out"))


def install() -> None:
    for op in _elementwise_list_ops():
        register(op, _elementwise_lists)
    register(aten.index_put_.default, _fill_where)
    register(aten._foreach_norm.Scalar, _norms)
    register(aten.linalg_vector_norm.default, _norm)
    register(aten.stack.default, _stack)
    for packet in (aten.add_, aten.div_, aten.mul_, aten.sub_):
        register(packet.Tensor, _update)
    register(aten.add_.Tensor, _step)
    register(aten._amp_foreach_non_finite_check_and_unscale_.default, _unscale)
    register(torch.ops.c10d.allreduce_.default, _among_replicas)
    register(torch.ops.c10d.broadcast_.default, _among_replicas)
