"""The backward pass of each operator.

dA = dC B is itself a fused GEMM, whose matrices are split as C, B and A are, with n and k swapped.
An operation has a gradient if the library has that one. A B that every rank holds gets, with its
bias, the gradient from the rank's own rows, as any data-parallel weight does. A result that every
rank holds has none, as it would depend on whether the loss is the same on all of them; a backward
pass through it raises.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from ferry._c import GEMMS, Gemm
from ferry._core.member import find
from ferry._core.shapes import Counts, split
from ferry._operators.dispatch import invoke, is_simulated, refuse

_SWAPPED = {"": "", "m": "m", "n": "k", "k": "n"}
# By each operation that has a gradient, the one that computes dA.
_BACK = {
    forth.name: back
    for forth in GEMMS.values()
    for back in GEMMS.values()
    if forth.c
    and [_SWAPPED[each] for each in (forth.c, forth.b, forth.a)] == [back.a, back.b, back.c]
}


class _Gemm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, world: str, *args: Any) -> Any:
        # Only the shard of A is kept, which is the saving of sequence parallelism.
        ctx.save_for_backward(args[0], args[1])
        # The caller may reuse its lists of counts before the backward pass.
        ctx.call = name, world, [each[:] if isinstance(each, list) else each for each in args[3:-1]]
        return invoke(name, world, args)

    @staticmethod
    def backward(ctx: Any, dc: Tensor) -> Any:
        name, world, given = ctx.call
        refuse_second_order(world)
        forth, back = GEMMS[name], _BACK[name]
        a, b = ctx.saved_tensors
        counts = dict(zip(forth.dimensions, given, strict=True))
        if counts[forth.c] is None and forth.c not in (forth.a, forth.b):
            # dC is only a shard, so it does not give the others' sizes.
            counts[forth.c] = split((a if forth.c == "m" else b).shape[0], find(world).ranks)
        wants_a, wants_b, wants_bias = ctx.needs_input_grad[2:5]
        da = db = dbias = None
        dc = dc.contiguous()
        args = dc, b.t(), None, *[counts[_SWAPPED[each]] for each in back.dimensions], None
        if wants_a and back.gathers_a and (wants_b or wants_bias):
            da, dc = _call_back(back.name + "_and_a", world, *args)
        else:
            da = _call_back(back.name, world, *args) if wants_a else None
            dc = _for_b(forth, world, dc, forth.c, counts) if wants_b or wants_bias else dc
        with without_autocast(dc):
            if wants_b:
                db = dc.t() @ _for_b(forth, world, a, forth.a, counts)
            dbias = dc.sum(0) if wants_bias else None
        return None, None, da, db, dbias, *[None] * (len(given) + 1)


def _for_b(gemm: Gemm, world: str, matrix: Tensor, cut: str, counts: dict[str, Counts]) -> Any:
    """A or dC, which is split along `cut`, as this rank needs it for dB = dC^T A.

    A part of B needs all rows. For all of B, each rank takes its own.
    """
    if gemm.b and cut == "m":
        return _call_back("all_gather", world, matrix.contiguous(), counts["m"])
    if gemm.b or cut == "m":
        return matrix
    rank, ranks = find(world).rank, find(world).ranks
    heights = counts["m"] or split(matrix.shape[0], ranks)
    widths = counts[cut] or [matrix.shape[1]] * ranks
    sizes = [height * width for width in widths for height in heights]
    arrived = _call_back("all_to_all", world, matrix.contiguous().flatten(), sizes)
    blocks = zip(arrived.split(sizes[rank::ranks]), widths, strict=True)
    return torch.cat([block.view(heights[rank], width) for block, width in blocks], 1)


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
        f"ferry::{name} has no gradient; {', '.join(_BACK)} and the linear layers do"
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


def without_autocast(tensor: Tensor) -> AbstractContextManager[Any]:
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
    if name in _BACK:
        return _Gemm.apply(name, world, *args)  # type: ignore[no-untyped-call]
    if name.endswith("_out"):
        refuse(world, ValueError("out cannot be used while an argument requires a gradient"))
    return _NoGradient.apply(name, world, *args)  # type: ignore[no-untyped-call]
