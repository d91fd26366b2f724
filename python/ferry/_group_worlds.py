"""The worlds of calls that name only a process group: one for each group and device.

The compiler runs these functions while it traces, and keeps their results as constants.
"""

from collections import Counter

import torch
import torch.distributed as dist

from ferry import _member
from ferry._world import World

_worlds: dict[tuple[str, torch.device], tuple[dist.ProcessGroup, World]] = {}
# The calls that were refused before their world existed, by group. None is any group.
_skipped: Counter[dist.ProcessGroup | None] = Counter()


def use_world(world: World) -> None:
    """Makes the stand-ins run on `world`, for its group and device, until it is closed.

    Every rank of the group calls it. What has been compiled or captured keeps its earlier world.
    """
    if not isinstance(world, World):
        raise TypeError(f"world must be a ferry.World, not {type(world).__name__}")
    member = _member.find(world.name)
    _worlds[member.group.group_name, world.device] = member.group, world
    for _ in range(_skipped.pop(member.group, 0) + _skipped.pop(None, 0)):
        member.skip()


def _resolve(group_name: str) -> dist.ProcessGroup:
    if not isinstance(group_name, str):
        raise TypeError(f"group_name must be a str, not {type(group_name).__name__}")
    try:
        return dist.distributed_c10d._resolve_process_group(group_name)  # type: ignore[attr-defined, arg-type]
    except RuntimeError:
        raise ValueError(f"group_name is {group_name!r}, which names no process group") from None


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def look_up(group_name: str, device: torch.device) -> tuple[str | None, int]:
    """Returns the name of the group's world, if it has one yet, and the number of ranks."""
    group = _resolve(group_name)
    known = _worlds.get((group_name, device))
    # Names are reused after destroy_process_group().
    if known is None or known[0] is not group or _member.is_closed(known[1].name):
        return None, group.size()
    return known[1].name, known[1].ranks


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def create(group_name: str, device: torch.device) -> str:
    """Collective."""
    if stale := _worlds.pop((group_name, device), None):
        stale[1].close()
    world = World(_resolve(group_name), device)
    use_world(world)
    return world.name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def skip(group_name: str, device_is_known: bool) -> None:
    """Gives up a call that has no world, on each world on which the peers may have made it."""
    try:
        group = _resolve(group_name)
    except (TypeError, ValueError):
        group = None
    members = [
        _member.members[world.name]
        for its_group, world in _worlds.values()
        if group in (None, its_group) and world.name in _member.members
    ]
    for member in members:
        member.skip()
    if not members or (group is not None and device_is_known):  # they may be creating one
        _skipped[group] += 1
