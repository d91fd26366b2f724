"""Remembers each operator's checked calls, by all that the checks depend on.

A call must cost few microseconds, so only the first with given shapes, strides, types and devices
is checked and prepared. Later eager ones also skip PyTorch's dispatcher, which would double their
cost, unless something may want to see them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from ferry._core.member import Member

# Takes the operator's arguments after the world.
Run = Callable[..., Any]

_MOST_CACHED = 1024
_STRIDED = torch.strided

_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._len_torch_function_stack
_transformed = torch._C._are_functorch_transforms_active
_traced = torch._C._is_tracing
_profiled = torch._C._autograd._profiler_enabled


def is_watched() -> Any:
    return (
        _dispatch_modes()
        or _function_modes()
        or _transformed()
        or _traced()
        or _profiled()
        or forward_ad._current_level >= 0
    )


def key_of(name: str, args: tuple[Any, ...], autograd: bool = False) -> tuple[Any, ...] | None:
    """None if an argument is one that only the dispatcher can pass on, or refuse.

    With `autograd`, it is also None if one wants a gradient.
    """
    key: list[Any] = [name]
    for arg in args:
        if arg is None:
            key.append(None)
        elif (kind := type(arg)) is Tensor or kind is Parameter:
            if autograd and arg.requires_grad and torch.is_grad_enabled():
                return None
            dtype = arg.dtype
            if arg.layout is not _STRIDED or arg.is_neg() or (dtype.is_complex and arg.is_conj()):
                return None
            key += (arg.shape, arg.stride(), dtype, arg.device)
        elif kind is int:
            key.append(arg)
        elif (kind is list or kind is tuple) and {int}.issuperset(map(type, arg)):
            key.append(tuple(arg))
        elif kind is float or kind is bool or kind is torch.dtype:
            key += (kind, arg)  # as 1.0 and True equal 1
        else:
            return None
    return tuple(key)


def find_or_prepare(
    member: Member, name: str, args: tuple[Any, ...], prepare: Callable[..., Run]
) -> Run:
    key = key_of(name, args)
    if key is None:
        return prepare(member, *args)
    run = member.calls.get(key)
    if run is None:
        if len(member.calls) >= _MOST_CACHED:
            member.calls.clear()
        run = member.calls[key] = prepare(member, *args)
    return run


def allocator(like: Tensor, device: torch.device) -> Callable[[], Tensor]:
    """Makes tensors of this shape, strides and type, as compiled graphs do."""
    layout, dtype = (tuple(like.shape), like.stride()), like.dtype
    guards: Any = torch._C._dynamo.guards
    if device.type != "cuda":
        return partial(guards._empty_strided_cpu, *layout, dtype)
    on_current = partial(guards._empty_strided_cuda, *layout, dtype)
    current, ordinal = torch._C._cuda_getDevice, device.index
    elsewhere = partial(torch.empty_strided, *layout, dtype=dtype, device=device)
    return lambda: on_current() if current() == ordinal else elsewhere()
