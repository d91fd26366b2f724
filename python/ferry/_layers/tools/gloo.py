"""Stages DTensor's all-gather through host memory: it hands gloo a GPU's address, and crashes."""

import functools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import _resolve_process_group


def carries_gpu_tensors(group: Any) -> bool:
    """`group` is a process group or its name."""
    resolved = group if isinstance(group, dist.ProcessGroup) else _resolve_process_group(group)
    return "cuda:gloo" in dist.get_backend_config(resolved)


@functools.cache
def install() -> torch.library.Library:
    functional = torch.ops._c10d_functional
    gather = functional.all_gather_into_tensor.default
    for_any_device = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)

    def staged(input: Tensor, size: int, group: Any) -> Any:
        if not carries_gpu_tensors(group):
            return gather.redispatch(for_any_device, input, size, group)
        with torch.inference_mode(False):  # gloo's threads cannot write to tensors made in it
            gathered = functional.wait_tensor(gather(input.detach().cpu(), size, group))
        return gathered.to(input.device)

    library = torch.library.Library("_c10d_functional", "IMPL")  # type: ignore[no-untyped-call]
    library.impl("all_gather_into_tensor", staged, "CUDA")  # type: ignore[no-untyped-call]
    return library  # for the cache to keep it, and with it the kernel
