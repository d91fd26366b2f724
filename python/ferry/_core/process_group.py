"""What a world takes from its process group: the exchange by which ranks meet, and a timeout."""

import contextlib
import math
from typing import Any

import torch
import torch.distributed as dist

from ferry._core import private


def resolve(group_name: str) -> dist.ProcessGroup:
    if not isinstance(group_name, str):
        raise TypeError(f"group_name must be a str, not {type(group_name).__name__}")
    try:
        find: Any = dist.distributed_c10d._resolve_process_group  # type: ignore[attr-defined]
    except AttributeError:
        with private.needed_by("a call that names its process group"):  # too slow for every call
            raise
    try:
        group: dist.ProcessGroup = find(group_name)
    except RuntimeError:
        raise ValueError(f"group_name is {group_name!r}, which names no process group") from None
    return group


def _devices_of(group: dist.ProcessGroup) -> list[torch.device]:
    """Those for which it has a back end. A group that is written in Python may list none."""
    return getattr(group, "_device_types", [])


def all_gather(group: dist.ProcessGroup, device: torch.device, mine: bytes) -> bytes:
    group = getattr(group, "plain", group)  # a "ferry" group would make a world of its own for it
    devices = _devices_of(group)
    if torch.device("cpu") in devices if devices else "cpu:" in dist.get_backend_config(group):
        device = torch.device("cpu")
    elif device.type == "cpu":
        device = torch.device("cuda")
    # gloo's threads cannot write to tensors made in inference mode.
    with torch.inference_mode(False):
        part = torch.tensor(list(mine), dtype=torch.uint8, device=device)
        parts = [torch.empty_like(part) for _ in range(group.size())]
        dist.all_gather(parts, part, group)
        return bytes(torch.cat(parts).tolist())


def timeout_ms_of(group: dist.ProcessGroup, device: torch.device) -> int:
    """As the C API takes it."""
    return min(math.ceil(timeout_of(group, device) * 1000), 2**32 - 2)


def timeout_of(group: dist.ProcessGroup, device: torch.device) -> float:
    """In seconds. PyTorch keeps it in the options of the group's back ends; MPI's has none."""
    for candidate in (device, *_devices_of(group)):
        with contextlib.suppress(RuntimeError, AttributeError):
            backend: Any = group._get_backend(candidate)
            backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG wraps it
            if (seconds := backend.options._timeout.total_seconds()) > 0:
                return float(seconds)
    return dist.constants.default_pg_timeout.total_seconds()
