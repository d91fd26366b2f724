"""Writes to some of a parameter's elements, which DTensor refuses or makes to a gathered copy."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.distributed.tensor import DTensor

from ferry import _shards
from ferry._tools.handlers import (
    arguments,
    current,
    is_scalar,
    is_settled,
    overloads,
    register,
    unwrap,
    whole_of,
)

aten = torch.ops.aten

_VIEWS = (
    aten.diagonal.default,
    aten.select.int,
    aten.slice.Tensor,
    aten.split.Tensor,
    aten.split_with_sizes.default,
    aten.unbind.int,
    aten.unfold.default,
)
_OTHER_VIEWS = (
    aten.alias.default,
    aten.detach.default,
    aten.t.default,
    aten.transpose.int,
    aten.view.default,
)
# Only in inference mode do these reach DTensor whole, and not as the views that they are made of.
_COMPOSED_VIEWS = ("chunk", "hsplit", "narrow", "split", "tensor_split", "vsplit")
_WRITES = (
    "cumprod_",
    "cumsum_",
    "index_add_",
    "index_copy_",
    "index_fill_",
    "index_put_",
    "masked_scatter_",
    "put_",
    "renorm_",
    "scatter_",
    "scatter_add_",
    "scatter_reduce_",
    "tril_",
    "triu_",
)

# The memory of each gathered copy that has views, and the tensor that it stands for.
_sources: weakref.WeakKeyDictionary[torch.UntypedStorage, DTensor] = weakref.WeakKeyDictionary()


def _has_memory(value: object) -> bool:
    """The compiler first runs a function on fake tensors, which pretend to have some."""
    if not isinstance(value, DTensor):
        return False
    return type(value._local_tensor) in (Tensor, FakeTensor) and not value.is_meta


def _view(op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    """A view across the cut is of a gathered copy, so this notes where its writes belong."""
    if not _has_memory(tensor) or not is_settled(tensor) or tensor.dim() == 0:
        return NotImplemented
    given = arguments(op, (tensor, *args), kwargs)
    dims = {value % tensor.dim() for formal, value in given if formal.name.startswith("dim")}
    if dims.isdisjoint(getattr(placement, "dim", None) for placement in tensor.placements):
        return NotImplemented
    whole = tensor._local_tensor.new_empty(tensor.shape).copy_(whole_of(tensor))
    _watch_writes()
    _sources[whole.untyped_storage()] = _shards.like(tensor, tensor._local_tensor)
    views = op(whole, *args, **kwargs)
    if isinstance(views, Tensor):
        return _shards.replica(views, tensor.device_mesh)
    return [_shards.replica(view, tensor.device_mesh) for view in views]


def _write_through(write: Callable[..., Any], op: Any, *args: Any, **kwargs: Any) -> Any:
    if not _sources:
        return NotImplemented
    copies = {}
    for formal, value in arguments(op, args, kwargs):
        if formal.alias_info is None or not formal.alias_info.is_write:
            continue
        for tensor in filter(_has_memory, value if isinstance(value, list | tuple) else [value]):
            memory = tensor._local_tensor.untyped_storage()
            if (source := _sources.get(memory)) is not None:
                copies[memory] = source
    if not copies:
        return NotImplemented
    pending = []
    for memory, source in copies.items():
        part = source._local_tensor
        if isinstance(part, FakeTensor):
            raise RuntimeError(  # NotImplementedError would only break the graph
                "compiled code cannot write to a view across a sharded parameter's cut; do so "
                "in eager code"
            )
        whole = part.new_empty(0).set_(memory).view(source.shape)
        whole.copy_(whole_of(source))  # which may have changed since
        pending.append((source, whole, part.clone()))
    result = write(*args, **kwargs)
    for source, whole, old in pending:  # a list may hold several views of one source
        part, new = source._local_tensor, _shards.part_of(whole, source).view_as(old)
        part.copy_(torch.where(new == old, part, new))
    return result


@functools.cache
def _watch_writes() -> None:
    """A handler slows its operator, so these come only with the first view that needs them."""
    schemas = [schema for schema in torch._C._jit_get_all_schemas() if schema.is_mutable]
    for name in {s.name.removeprefix("aten::") for s in schemas if s.name.startswith("aten::")}:
        for op in overloads(name):
            if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
                register(op, functools.partial(_write_through, current(op)))


def _write_whole(op: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """For the operators whose indices count from the start of the whole tensor."""
    if not isinstance(tensor, DTensor) or not is_settled(tensor):
        return NotImplemented
    whole = tensor._local_tensor.new_empty(tensor.shape).copy_(whole_of(tensor))
    op(whole, *whole_of(args), **{name: whole_of(value) for name, value in kwargs.items()})
    tensor._local_tensor.copy_(_shards.part_of(whole, tensor).view_as(tensor._local_tensor))
    return tensor


def _fill(op: Any, tensor: Tensor, value: Tensor) -> Any:
    """Assigning a number to an index ends here."""
    if not isinstance(tensor, DTensor) or not is_settled(tensor) or not is_scalar(value):
        return NotImplemented
    op(tensor._local_tensor, unwrap(value))
    return tensor


def _view_in_inference(
    view: Callable[..., Any], _op: Any, tensor: DTensor, *args: Any, **kwargs: Any
) -> Any:
    """A view of an ordinary tensor must be one too, or state_dict() fails in inference mode."""
    if not torch.is_inference_mode_enabled() or tensor.is_inference():
        return NotImplemented
    views = view(tensor, *args, **kwargs)
    with torch.inference_mode(False):
        if isinstance(views, DTensor):
            return _shards.like(views, views._local_tensor)
        return [_shards.like(each, each._local_tensor) for each in views]


def install() -> None:
    for op in _VIEWS:
        register(op, _view)
    for op in (*_VIEWS, *_OTHER_VIEWS):
        register(op, functools.partial(_view_in_inference, current(op)))
    for name in _COMPOSED_VIEWS:
        for op in overloads(name):
            register(op, lambda op, *args, **kwargs: op.decompose(*args, **kwargs))
    for name in _WRITES:
        for op in overloads(name):
            register(op, _write_whole)
    register(aten.fill_.Tensor, _fill)
