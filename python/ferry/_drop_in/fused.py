"""Ferry's kernels for the fused operators of torch.ops.symm_mem.

Who runs a call depends only on its types and shapes and on the group, so all ranks choose alike.
"""

import importlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch import Tensor

from ferry import _group_worlds, _symm_mem, _symm_mem_scaled
from ferry._c import Error
from ferry._core import process_group, shapes
from ferry._core.tracing import never_traced
from ferry._drop_in import survey
from ferry._drop_in.counts import counts
from ferry._drop_in.group import Group

MODULE = "torch.distributed._symmetric_memory"  # which defines the operators

_surveys: WeakKeyDictionary[dist.ProcessGroup, survey.Survey] = WeakKeyDictionary()
_libraries: list[torch.library.Library] = []  # a kernel lasts as long as its library


def _survey(group: dist.ProcessGroup, device: torch.device) -> survey.Survey:
    if isinstance(group, Group):
        return group.survey
    if (found := _surveys.get(group)) is None:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise Error("make a group's first fused call before the graph capture", "unsupported")
        found = _surveys[group] = survey.take(group, device)
    return found


def _can_multiply(A: Tensor, Bs: Sequence[Tensor]) -> bool:
    if A.dtype not in (torch.bfloat16, torch.float16) or A.dim() < 2 or A.shape[-1] == 0:
        return False
    return all(B.dtype == A.dtype and B.dim() == 2 for B in Bs)


def _gather(A: Tensor, Bs: list[Tensor], *rest: Any, **options: Any) -> Any:
    if not _can_multiply(A, Bs):
        return None
    return _symm_mem.fused_all_gather_matmul(A, Bs, *rest, **options)


def _scatter(A: Tensor, B: Tensor, *rest: Any) -> Any:
    return _symm_mem.fused_matmul_reduce_scatter(A, B, *rest) if _can_multiply(A, [B]) else None


def _can_scale(A: Tensor, B: Tensor, out_dtype: Any, result_scale: Tensor | None) -> bool:
    if A.dtype not in shapes.FP8 or B.dtype not in shapes.FP8 or A.dim() < 2 or A.shape[-1] == 0:
        return False
    if (A.dtype == torch.float8_e4m3fnuz) != (B.dtype == torch.float8_e4m3fnuz):
        return False
    return B.dim() == 2 and _symm_mem_scaled.result_type(out_dtype, result_scale) is not None


def _gather_scaled(A: Tensor, Bs: list[Tensor], *rest: Any) -> Any:
    A_scale, B_scales, _, _, _, result_scales, out_dtypes, _ = rest
    products = zip(Bs, out_dtypes, result_scales, strict=False)
    if not Bs or not all(_can_scale(A, *each) for each in products):
        return None
    if any(scale.dtype != torch.float32 for scale in (A_scale, *B_scales)):
        return None
    return _symm_mem_scaled.fused_all_gather_scaled_matmul(A, Bs, *rest)


def _scatter_scaled(A: Tensor, B: Tensor, *rest: Any) -> Any:
    # The dispatcher leaves out the last arguments that have their defaults.
    A_scale, B_scale, _, dim, _, _, shape, _, result_scale, out_dtype, *_ = *rest, None, None, None
    along_n = dim in (-1, len(A.shape if shape is None else shape) - 1)
    if along_n or not _can_scale(A, B, out_dtype, result_scale):
        return None
    if A_scale.dtype != torch.float32 or B_scale.dtype != torch.float32:
        return None
    return _symm_mem_scaled.fused_scaled_matmul_reduce_scatter(A, B, *rest)


# Each operator, the place of its group_name, and what runs it on Ferry or else returns None.
_OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    "fused_all_gather_matmul": (3, _gather),
    "fused_matmul_reduce_scatter": (4, _scatter),
    "fused_all_gather_scaled_matmul": (5, _gather_scaled),
    "fused_scaled_matmul_reduce_scatter": (7, _scatter_scaled),
}


def _has_symmetric_memory(group: dist.ProcessGroup, found: survey.Survey) -> bool:
    """Whether PyTorch's pipelined form can run. Between machines that is for the program to say."""
    if isinstance(group, Group) or found.shares_gpus:
        return False
    module = importlib.import_module(MODULE)
    return found.one_machine or bool(module.is_symm_mem_enabled_for_group(group.group_name))


def _kernel(name: str, group_at: int, on_ferry: Callable[..., Any]) -> Callable[..., Any]:
    # The kernel for meta tensors is a collective and a GEMM in series, and suits any device.
    serial, pipelined = (torch.library.get_kernel(f"symm_mem::{name}", k) for k in ("Meta", "CUDA"))

    @never_traced
    def kernel(keys: Any, *args: Any, **options: Any) -> Any:
        device, group = args[0].device, process_group.resolve(args[group_at])
        found = _survey(group, device)
        with torch.no_grad():  # the operators have no gradients
            try:
                served = device.type in found.device_types
                if served and (result := on_ferry(*args, **options)) is not None:
                    counts[name]["ferry"] += 1
                    return result
            except Error as error:
                world, _ = _group_worlds.look_up(args[group_at], device)
                if error.status != "unsupported" or world is None:  # else a refusal, on all ranks
                    raise
            counts[name]["pytorch"] += 1
            if device.type == "cuda" and _has_symmetric_memory(group, found):
                return pipelined.call_boxed(keys, *args, **options)
            with torch.autocast(device.type, enabled=False):  # which the pipelined form ignores
                return serial.call_boxed(keys, *args, **options)

    return kernel


def take_over() -> None:
    importlib.import_module(MODULE)
    library: Any = torch.library.Library("symm_mem", "IMPL")  # type: ignore[no-untyped-call]
    _libraries.append(library)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, row in _OPERATORS.items():
            kernel = _kernel(name, *row)
            for key in ("CPU", "CUDA"):
                library.impl(name, kernel, key, with_keyset=True, allow_override=True)
