"""Writes to some of a parameter's elements, which DTensor refuses or makes to a gathered copy."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo import exc, symbolic_convert
from torch._library.utils import lookup_op
from torch._subclasses.fake_tensor import FakeTensor
from torch.distributed.tensor import DTensor, Placement, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec

from ferry._layers import shards
from ferry._layers.tools.handlers import (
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
    aten.expand.default,
    aten.permute.default,
    aten.squeeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.t.default,
    aten.transpose.int,
    aten.unsqueeze.default,
    aten.view.default,
    aten.view.dtype,
    aten.view_as_complex.default,
    aten.view_as_real.default,
)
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
_OF_COPY = "ferry_view_of_copy"  # marks those views' specs


def _has_memory(value: object) -> bool:
    """The compiler first runs a function on fake tensors, which pretend to have some."""
    if not isinstance(value, DTensor):
        return False
    return type(value._local_tensor) in (Tensor, FakeTensor) and not value.is_meta


def _cut_dims(tensor: DTensor) -> list[int | None]:
    return [getattr(placement, "dim", None) for placement in tensor.placements]


def _is_thin(tensor: DTensor) -> bool:
    """Whether a dimension has fewer elements than the ranks that it is cut among."""
    cuts = list(zip(_cut_dims(tensor), tensor.device_mesh.shape, strict=True))
    return any(
        tensor.shape[dim] < math.prod(ranks for other, ranks in cuts if other == dim)
        for dim, _ in cuts
        if dim is not None
    )


def _moved(placement: Any, dims: list[int]) -> Placement:
    """The placement in a view whose leading dimensions are `dims` of its source."""
    moved: Placement = placement
    if hasattr(placement, "split_factor"):  # FSDP2's
        moved = type(placement)(dims.index(placement.dim), split_factor=placement.split_factor)
    elif isinstance(placement, Shard):
        moved = Shard(dims.index(placement.dim))
    return moved


def _view_of_part(dims: list[int], op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    placements = tuple(_moved(placement, dims) for placement in tensor.placements)

    def wrap(part: Tensor, whole: Tensor) -> DTensor:
        return shards.wrap(part, tensor.device_mesh, placements, whole)

    wholes = op(torch.empty_strided(tensor.shape, tensor.stride(), device="meta"), *args, **kwargs)
    parts = op(tensor._local_tensor, *args, **kwargs)
    return wrap(parts, wholes) if isinstance(parts, Tensor) else list(map(wrap, parts, wholes))


def _gathered_copy(tensor: DTensor) -> Tensor:
    """Contiguous, and in memory of its own even if `tensor` is a replica."""
    return tensor._local_tensor.new_empty(tensor.shape).copy_(whole_of(tensor))


def _views_of(copy: Tensor, op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    def wrap(view: Tensor) -> DTensor:
        replica = shards.replica(view, tensor)
        vars(replica._spec)[_OF_COPY] = True
        return replica

    views = op(copy, *args, **kwargs)
    return wrap(views) if isinstance(views, Tensor) else list(map(wrap, views))


def _view_of_copy(op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    """A view across the cut is of a gathered copy, so this notes where its writes belong."""
    whole = _gathered_copy(tensor)
    _watch_writes()
    _sources[whole.untyped_storage()] = shards.like(tensor, tensor._local_tensor)
    if isinstance(whole, FakeTensor) and (
        tracer := getattr(symbolic_convert.tls, "current_tx", None)
    ):
        tracer.output.add_graph_finalizer(_keep_views_inside)
    return _views_of(whole, op, tensor, *args, **kwargs)


def _is_view_of_copy(value: Any) -> bool:
    """For the compiler's fake of a real one too."""
    if not _has_memory(value):
        return False
    part = value._local_tensor
    memory = part.untyped_storage()
    if memory in _sources or not isinstance(part, FakeTensor):
        return memory in _sources
    converter: Any = part.fake_mode.fake_tensor_converter.meta_converter
    keys = map(converter.describer.lookup_storage.get, list(_sources))
    return any(converter.storage_memo.get(key) is memory for key in keys)


def _keep_views_inside(module: fx.GraphModule) -> None:
    """Nothing would note the real copy, so Dynamo must leave the function to eager mode."""
    results = module.graph.output_node().all_input_nodes
    if any(_is_view_of_copy(node.meta.get("example_value")) for node in results):
        raise exc.Unsupported("a view across a sharded parameter's cut cannot leave compiled code")


def _view(view: Callable[..., Any], op: Any, tensor: DTensor, *args: Any, **kwargs: Any) -> Any:
    """DTensor gives a view of a copy whenever it has no rule that keeps the cut.

    Which cuts it keeps depends on the release: 2.16 keeps none of a thin tensor in t() or split().
    """
    if _is_view_of_copy(tensor):
        return _views_of(tensor._local_tensor, op, tensor, *args, **kwargs)
    if not is_settled(tensor) or tensor.dim() == 0:
        return NotImplemented
    if op in _VIEWS:
        given = arguments(op, (tensor, *args), kwargs)
        dims = {value % tensor.dim() for formal, value in given if formal.name.startswith("dim")}
        if not dims.isdisjoint(_cut_dims(tensor)):
            if not _has_memory(tensor):
                return NotImplemented
            return _view_of_copy(op, tensor, *args, **kwargs)
        if op is aten.unfold.default or _is_thin(tensor):  # DTensor has no rule for unfold()
            drops = op in (aten.diagonal.default, aten.select.int, aten.unbind.int)
            kept = [dim for dim in range(tensor.dim()) if not (drops and dim in dims)]
            return _view_of_part(kept, op, tensor, *args, **kwargs)
    elif op is aten.t.default and _is_thin(tensor):
        return _view_of_part(list(reversed(range(tensor.dim()))), op, tensor)
    if not _has_memory(tensor):
        return NotImplemented
    views = view(tensor, *args, **kwargs)
    memory = tensor._local_tensor.untyped_storage()
    for each in views if isinstance(views, list | tuple) else [views]:
        if not _has_memory(each) or each._local_tensor.untyped_storage() is not memory:
            return _view_of_copy(op, tensor, *args, **kwargs)
    return views


def _write_through(write: Callable[..., Any], op: Any, *args: Any, **kwargs: Any) -> Any:
    if not _sources:
        return NotImplemented
    copies = {}
    for formal, value in arguments(op, args, kwargs):
        if formal.alias_info is None or not formal.alias_info.is_write:
            continue
        for tensor in filter(
            _is_view_of_copy, value if isinstance(value, list | tuple) else [value]
        ):
            if isinstance(tensor._local_tensor, FakeTensor):  # this breaks the graph
                raise NotImplementedError(
                    "compiled code cannot write to a view across a sharded parameter's cut"
                )
            memory = tensor._local_tensor.untyped_storage()
            copies[memory] = _sources[memory]
    if not copies:
        return NotImplemented
    pending = []
    for memory, source in copies.items():
        part = source._local_tensor
        whole = part.new_empty(0).set_(memory).view(source.shape)
        whole.copy_(whole_of(source))  # which may have changed since
        pending.append((source, whole, part.clone()))
    result = write(*args, **kwargs)
    for source, whole, old in pending:  # a list may hold several views of one source
        part, new = source._local_tensor, shards.part_of(whole, source).view_as(old)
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
    equals = DTensorSpec._check_equals

    def check_equals(self: DTensorSpec, other: Any, skip_shapes: bool = False) -> bool:
        """Only Dynamo's guards skip the shapes. A graph for a true replica must not get a view."""
        differ = skip_shapes and hasattr(self, _OF_COPY) != hasattr(other, _OF_COPY)
        return not differ and equals(self, other, skip_shapes)

    DTensorSpec._check_equals = check_equals  # type: ignore[method-assign]


def _write_whole(op: Any, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """For the operators whose indices count from the start of the whole tensor."""
    if not isinstance(tensor, DTensor) or not is_settled(tensor):
        return NotImplemented
    whole = _gathered_copy(tensor)
    op(whole, *whole_of(args), **{name: whole_of(value) for name, value in kwargs.items()})
    tensor._local_tensor.copy_(shards.part_of(whole, tensor).view_as(tensor._local_tensor))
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
            return shards.like(views, views._local_tensor)
        return [shards.like(each, each._local_tensor) for each in views]


def install() -> None:
    for op in (*_VIEWS, *_OTHER_VIEWS):
        register(op, functools.partial(_view, current(op)))
        register(op, functools.partial(_view_in_inference, current(op)))
    # Only in inference mode do these reach DTensor whole, and not as the views they are made of.
    for name in torch._C._dispatch_get_registrations_for_dispatch_key("CompositeImplicitAutograd"):
        if name.startswith("aten::") and (op := lookup_op(name)).is_view:
            register(op, lambda op, *args, **kwargs: op.decompose(*args, **kwargs))
    # full_tensor() calls this in inference mode, and PyTorch 2.10 has no rule for it.
    register(aten.detach_.default, lambda _op, tensor: tensor)
    for name in _WRITES:
        for op in overloads(name):
            register(op, _write_whole)
    register(aten.fill_.Tensor, _fill)
