"""The backward pass of each operator.

AG-GEMM and GEMM-RS are each other's. The other results are the same on several ranks, so their
gradients depend on whether the loss is too; a backward pass through them raises.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ferry._core.member import find
from ferry._core.shapes import Counts, split
from ferry._operators.dispatch import invoke, is_simulated, refuse


class _AgGemm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, world: str, *args: Any) -> Any:
        a, b, _bias, m, n, _batch = args
        # Only the shard is kept, which is the saving of sequence parallelism.
        ctx.save_for_backward(a, b)
        ctx.call = world, _copy(m), _copy(n)
        return invoke("ag_gemm", world, args)

    @staticmethod
    def backward(ctx: Any, dc: Tensor) -> Any:
        world, m, n = ctx.call
        refuse_second_order(world)
        a, b = ctx.saved_tensors
        _, wants_a, wants_b, wants_bias, *_ = ctx.needs_input_grad
        dc = dc.contiguous()
        with _without_autocast(dc):
            da = _call_back("gemm_rs", world, dc, b.t(), None, m, n, None) if wants_a else None
            db = dc.t() @ _call_back("all_gather", world, a.contiguous(), m) if wants_b else None
            return None, da, db, dc.sum(0) if wants_bias else None, None, None, None


class _GemmRs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, world: str, *args: Any) -> Any:
        a, b, _bias, m, k, _batch = args
        ctx.save_for_backward(a, b)
        ctx.call = world, _copy(m), _copy(k)
        return invoke("gemm_rs", world, args)

    @staticmethod
    def backward(ctx: Any, dc: Tensor) -> Any:
        world, m, k = ctx.call
        refuse_second_order(world)
        a, b = ctx.saved_tensors
        if m is None:  # the gradient is only a shard, so it does not give the others' sizes
            m = split(a.shape[0], find(world).ranks)
        _, wants_a, wants_b, wants_bias, *_ = ctx.needs_input_grad
        dc = dc.contiguous()
        if wants_a:
            da, whole = _call_back("ag_gemm_and_a", world, dc, b.t(), None, m, k)
        else:
            da, whole = None, _call_back("all_gather", world, dc, m)
        with _without_autocast(dc):
            db = whole.t() @ a if wants_b else None
            # Every rank holds the same bias, and gets its whole gradient.
            return None, da, db, whole.sum(0) if wants_bias else None, None, None, None


class _NoGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, world: str, *args: Any) -> Any:
        ctx.operator = name
        ctx.shapes = [arg.shape if isinstance(arg, Tensor) else None for arg in args]
        return invoke(name, world, args)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        if not is_dynamo_compiling() and not is_simulated():
            _refuse_gradient(ctx.operator)
        zero = torch.ops.ferry.no_gradient.default(ctx.operator, gradients)
        return None, None, *(None if s is None else zero.expand(s) for s in ctx.shapes)


def _refuse_gradient(name: str) -> NoReturn:
    raise NotImplementedError(
        f"ferry::{name} has no gradient; ag_gemm, gemm_rs and the linear layers do"
    )


@torch.library.custom_op("ferry::no_gradient", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _no_gradient(name: str, gradients: list[Tensor]) -> Tensor:
    """Raises when a compiled backward pass runs, as the program may never run it.

    That pass gets zeros for the outputs that the loss does not use, and those are no request.
    """
    if any(gradient.any() for gradient in gradients) or gradients[0].numel() == 0:
        _refuse_gradient(name)
    return gradients[0].new_zeros(())


_no_gradient.register_fake(lambda _name, gradients: gradients[0].new_empty(()))


def _copy(counts: Counts) -> Counts:
    """The caller may reuse its list before the backward pass."""
    return counts[:] if isinstance(counts, list) else counts


def _without_autocast(tensor: Tensor) -> AbstractContextManager[Any]:
    """Autocast leaves Ferry's own products alone, so it must leave PyTorch's share of them too."""
    kind = tensor.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def _call_back(name: str, world: str, *args: Any) -> Any:
    if is_dynamo_compiling():  # by compiled autograd
        return getattr(torch.ops.ferry, name).default(world, *args, gradient=True)
    return invoke(name, world, args, gradient=True)


def refuse_second_order(world: str) -> None:
    if torch.is_grad_enabled():
        message = "Ferry has no second derivatives, so create_graph is refused"
        refuse(world, NotImplementedError(message))


def differentiate(name: str, world: str, args: tuple[Any, ...]) -> Any:
    """Makes a call, and records it for autograd."""
    if name == "ag_gemm":
        return _AgGemm.apply(world, *args)  # type: ignore[no-untyped-call]
    if name == "gemm_rs":
        return _GemmRs.apply(world, *args)  # type: ignore[no-untyped-call]
    if name.endswith("_out"):
        refuse(world, ValueError("out cannot be used while an argument requires a gradient"))
    return _NoGradient.apply(name, world, *args)  # type: ignore[no-untyped-call]
