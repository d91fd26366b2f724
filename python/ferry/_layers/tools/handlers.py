"""Takes operators over from DTensor, and has what their handlers share."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor

from ferry._layers import shards


def _has_ours(value: object) -> bool:
    return any(map(_has_ours, value)) if isinstance(value, list | tuple) else shards.is_ours(value)


def _table() -> dict[Any, Any]:
    return DTensor._op_dispatcher._custom_op_handlers


def current(op: Any) -> Callable[..., Any]:
    """The operator as it is handled now, for a handler that will be registered over that."""
    table = _table()
    handle = table.get(op)

    def run(*args: Any, **kwargs: Any) -> Any:
        if handle is not None:
            return handle(op, args, kwargs)
        # PyTorch's own way, which is in C++, is taken only by an operator with no handler.
        latest = table.pop(op, None)
        try:
            return op(*args, **kwargs)
        finally:
            if latest is not None:
                table[op] = latest

    return run


def register(op: Any, handler: Callable[..., Any]) -> None:
    """`handler` sees the calls with a DTensor on a layer's group, and may return NotImplemented."""
    previous = current(op)

    @torch.compiler.disable  # type: ignore[untyped-decorator]  # or a graph break has it traced
    def handle(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _has_ours((*args, *kwargs.values())):
            result = handler(op, *args, **kwargs)
            if result is not NotImplemented:
                return result
        return previous(*args, **kwargs)

    _table()[op] = handle


def overloads(name: str) -> list[Any]:
    packet = getattr(torch.ops.aten, name, None)
    return [getattr(packet, overload) for overload in packet.overloads()] if packet else []


def arguments(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for at, formal in enumerate(op._schema.arguments):
        yield formal, args[at] if at < len(args) else kwargs.get(formal.name, formal.default_value)


def is_settled(tensor: DTensor) -> bool:
    return not any(placement.is_partial() for placement in tensor.placements)


def is_scalar(value: object) -> bool:
    """Whether it is one number, of which this rank has the true value."""
    if isinstance(value, DTensor):
        return value.dim() == 0 and is_settled(value)
    return not isinstance(value, Tensor) or value.dim() == 0


def unwrap(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    return value._local_tensor if isinstance(value, DTensor) else value


def whole_of(value: Any) -> Any:
    """Collective, if it has DTensors that are not replicas."""
    if isinstance(value, list | tuple):
        return [whole_of(item) for item in value]
    if not isinstance(value, DTensor):
        return value
    return shards.like(value, value._local_tensor).full_tensor()  # which autograd must not see


def gather(values: Tensor, group: dist.ProcessGroup) -> Tensor:
    functional = torch.ops._c10d_functional
    every = functional.all_gather_into_tensor(values[None], group.size(), group.group_name)
    gathered: Tensor = functional.wait_tensor(every)
    return gathered


def sharding_groups(tensor: DTensor) -> tuple[dist.ProcessGroup, ...]:
    dims = [dim for dim, p in enumerate(tensor.placements) if not p.is_replicate()]
    return tuple(tensor.device_mesh.get_group(dim) for dim in dims)
