"""Calls an operator, with a gradient if one is wanted, and refuses the derivatives that it lacks.

Each operator's Autograd kernel decides that beneath all transforms and tracers. A plain eager call
decides the same without the dispatcher.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch._dynamo.comptime import comptime
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from ferry._core.member import abandon, find
from ferry._operators import dynamo
from ferry._operators.dispatch import dispatch, give_up, refuse
from ferry._operators.gradients import differentiate
from ferry._operators.shortcuts import is_watched, key_of


def _refuse_forward_mode(name: str, world: str) -> NoReturn:
    refuse(world, NotImplementedError(f"ferry::{name} has no forward-mode derivative"))


def refuse_compiled_derivatives(name: str, world: str, args: tuple[Any, ...]) -> None:
    """AOTAutograd has put into its graphs all the derivatives that they have."""
    # The compiler's kernels drop tangents, so the arguments cannot say whether there was one.
    if forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled():
        _refuse_forward_mode(name, world)
    if wants_gradient(*args):
        refuse(world, NotImplementedError(f"ferry::{name} has no gradient in this graph"))


def wants_gradient(*args: Any) -> bool:
    if not torch.is_grad_enabled():
        return False
    for arg in args:  # noqa: SIM110, since any() of a generator is slower
        if arg is not None and getattr(arg, "requires_grad", False):
            return True
    return False


def _has_tangent(arg: Any) -> bool:
    return isinstance(arg, Tensor) and forward_ad.unpack_dual(arg).tangent is not None  # type: ignore[no-untyped-call]


def kernel(name: str, operator: Any) -> Callable[..., Any]:
    """The operator's kernel for the dispatcher's Autograd key."""

    def run(keys: Any, world: str, *args: Any, gradient: bool = False) -> Any:
        if forward_ad._current_level >= 0 and any(map(_has_tangent, args)):
            _refuse_forward_mode(name, world)
        if not wants_gradient(*args):
            with torch._C._AutoDispatchBelowAutograd():
                below = keys & torch._C._after_autograd_keyset
                return operator.redispatch(below, world, *args, gradient=gradient)
        if torch._C._are_functorch_transforms_active():
            message = f"ferry::{name} has no derivative for torch.func; use torch.autograd"
            refuse(world, NotImplementedError(message))
        return differentiate(name, world, args)

    return run


def refused(world: str, error: BaseException) -> None:
    """For an error that keeps a collective call from reaching its operator."""
    if is_dynamo_compiling():
        comptime(dynamo.begin_call)
        torch._dynamo.graph_break(msg=f"Ferry refuses the call: {error.args[0]}")
    give_up(world, error)


def call(name: str, world: str, *args: Any, out: Tensor | None = None) -> Tensor:
    """The operators with several results give a tuple instead."""
    result: Tensor
    if out is not None:
        name, args = name + "_out", (*args, out)
    if is_dynamo_compiling():
        comptime(dynamo.begin_call)
        result = getattr(torch.ops.ferry, name).default(world, *args, gradient=False)
        comptime(dynamo.end_call)
        return result if out is None else out
    try:
        if not is_watched() and (run := find(world).calls.get(key_of(name, args, True))):
            result = run(*args)
            return result if out is None else out
    except BaseException as error:
        abandon(world, error)
        raise
    if wants_gradient(*args) and not is_watched():
        result = differentiate(name, world, args)
    else:
        result = dispatch(name, world, args)
    return result if out is None else out
