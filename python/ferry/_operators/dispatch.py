"""Takes a call to its operator, and tells a refusal from any other exception.

An exception is a refusal if it leaves the call before the call is enqueued. Those that come later,
such as the one by which a checkpoint stops early, pass by.
"""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ferry._core import passes
from ferry._core.member import abandon, find
from ferry._operators.shortcuts import Run, find_or_prepare, is_watched, key_of


class _Thread(threading.local):
    # Grows whenever a call gets so far that the layers above need not account for it.
    progress = 0


_thread = _Thread()


def is_simulated() -> bool:
    """Whether tensors are fake, so that no call is made and none can be missed."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


@torch.compiler.disable  # type: ignore[untyped-decorator]
def give_up(world: str, error: BaseException) -> None:
    if not is_simulated():
        abandon(world, error)


def refuse(world: str, error: Exception) -> NoReturn:
    give_up(world, error)
    raise error


def make(
    name: str, prepare: Callable[..., Run], world: str, args: tuple[Any, ...], gradient: bool
) -> Any:
    """The body of every operator."""
    _thread.progress += 1
    try:
        run = find_or_prepare(find(world), name, args, prepare)
        return passes.as_gradient(run, *args) if gradient else run(*args)
    except BaseException as error:
        abandon(world, error)
        raise


def dispatch(name: str, world: str, args: tuple[Any, ...], gradient: bool = False) -> Any:
    before = _thread.progress
    try:
        result = getattr(torch.ops.ferry, name).default(world, *args, gradient=gradient)
    except BaseException as error:
        if _thread.progress == before:
            give_up(world, error)
        raise
    _thread.progress += 1  # a selective checkpoint may have given the result without the operator
    return result


def invoke(name: str, world: str, args: tuple[Any, ...], gradient: bool = False) -> Any:
    """Skips the dispatcher if it can. No argument may want a gradient."""
    try:
        if not is_watched() and (run := find(world).calls.get(key_of(name, args))):
            return passes.as_gradient(run, *args) if gradient else run(*args)
    except BaseException as error:
        abandon(world, error)
        raise
    return dispatch(name, world, args, gradient)
