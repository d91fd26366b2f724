"""What a world takes from its process group: the exchange by which ranks meet, and a timeout."""

import contextlib
from typing import Any

import torch
import torch.distributed as dist


def all_gather(group: dist.ProcessGroup, device: torch.device, mine: bytes) -> bytes:
    if "cpu:" in dist.get_backend_config(group):
        device = torch.device("cpu")
    elif device.type == "cpu":
        device = torch.device("cuda")
    # gloo's threads cannot write to tensors made in inference mode.
    with torch.inference_mode(False):
        part = torch.tensor(list(mine), dtype=torch.uint8, device=device)
        parts = [torch.empty_like(part) for _ in range(group.size())]
        dist.all_gather(parts, part, group)
        return bytes(torch.cat(parts).tolist())


def timeout_of(group: dist.ProcessGroup, device: torch.device) -> float:
    """In seconds. PyTorch keeps it in the options of the group's back ends; MPI's has none."""
    for candidate in (device, *group._device_types):
        with contextlib.suppress(RuntimeError, AttributeError):
            backend: Any = group._get_backend(candidate)
            backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG wraps it
            if (seconds := backend.options._timeout.total_seconds()) > 0:
                return float(seconds)
    return dist.constants.default_pg_timeout.total_seconds()
