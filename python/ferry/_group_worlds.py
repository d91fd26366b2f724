"""The worlds of calls that name only a process group: one for each group and device."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from ferry._core.member import find, is_inherited, members
from ferry._core.process_group import resolve
from ferry._core.tracing import never_traced
from ferry._world import World

_worlds: dict[tuple[str, torch.device], tuple[dist.ProcessGroup, World]] = {}
# The calls that were refused before their world existed, by group. None is any group.
_skipped: Counter[dist.ProcessGroup | None] = Counter()

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _constant(function: _Function) -> _Function:
    """The compiler runs it while tracing, and keeps its result."""
    untraced = never_traced(function)

    def constant(*args: Any) -> Any:  # the compiler would break its graph at a disabled function
        return untraced(*args)

    marked = function if untraced is function else constant
    return cast(_Function, torch.compiler.assume_constant_result(marked))  # type: ignore[no-untyped-call]


def use_world(world: World) -> None:
    """Makes the stand-ins run on `world`, for its group and device, until it is closed.

    Every rank of the group calls it. What has been compiled or captured keeps its earlier world.
    """
    if not isinstance(world, World):
        raise TypeError(f"world must be a ferry.World, not {type(world).__name__}")
    member = find(world.name)
    _worlds[member.group.group_name, world.device] = member.group, world
    for _ in range(_skipped.pop(member.group, 0) + _skipped.pop(None, 0)):
        member.skip()


@_constant
def look_up(group_name: str, device: torch.device) -> tuple[str | None, int]:
    """Returns the name of the group's world, if it has one yet, and the number of ranks."""
    group = resolve(group_name)
    its_group, world = _worlds.get((group_name, device), (None, None))
    # Names are reused after destroy_process_group().
    if its_group is group and world and (world.name in members or is_inherited(world.name)):
        return world.name, world.ranks
    return None, group.size()


@_constant
def rank_in(group_name: str) -> int:
    return resolve(group_name).rank()


@_constant
def create(group_name: str, device: torch.device) -> str:
    """Collective."""
    if stale := _worlds.pop((group_name, device), None):
        stale[1].close()
    world = World(resolve(group_name), device)
    use_world(world)
    return world.name


def world_of(group: dist.ProcessGroup, device: torch.device) -> World:
    """The one that use_world() set, or else a new one, which is collective."""
    if look_up(group.group_name, device)[0] is None:
        create(group.group_name, device)
    return _worlds[group.group_name, device][1]


@_constant
def skip(group_name: str, device_is_known: bool) -> None:
    """Gives up a call that has no world, on each world on which the peers may have made it."""
    try:
        group = resolve(group_name)
    except (TypeError, ValueError):
        group = None
    worlds = [world for its_group, world in _worlds.values() if group in (None, its_group)]
    skippers = [members[world.name] for world in worlds if world.name in members]
    for member in skippers:
        member.skip()
    if not skippers or (group is not None and device_is_known):  # they may be creating one
        _skipped[group] += 1
