"""The backward pass of each operator.

It differentiates the sum of the ranks' losses, as PyTorch's own collectives do: the gradient of a
result that every rank holds is summed over the ranks. A B that every rank holds gets, with its
bias, the gradient from the rank's own product, as any data-parallel weight does.

Where C is split, dA = dC B is itself a fused GEMM, whose matrices are split as C, B and A are, with
n and k swapped.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from torch.nn.functional import pad, silu

from ferry._c import COLLECTIVES, GEMMS, Gemm
from ferry._core.member import find
from ferry._core.shapes import Counts, split
from ferry._operators.dispatch import invoke, is_simulated, refuse
from ferry._operators.norm_gradients import through_norm

_SWAPPED = {"": "", "m": "m", "n": "k", "k": "n"}
# By each operation whose C is split, the one that computes dA.
_BACK = {
    forth.name: back
    for forth in GEMMS.values()
    for back in GEMMS.values()
    if forth.c
    and [_SWAPPED[each] for each in (forth.c, forth.b, forth.a)] == [back.a, back.b, back.c]
}

_Gradients = tuple[Tensor | None, Tensor | None, Tensor | None]  # of A, B and the bias


class _Product(NamedTuple):
    """A GEMM's call, as its backward pass needs it."""

    gemm: Gemm
    world: str
    counts: dict[str, Counts]
    a: Tensor
    b: Tensor
    wants: tuple[bool, bool, bool]  # a gradient for A, B and the bias


class _Gemm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, world: str, *args: Any) -> Any:
        # Only the shard of A is kept, which is the saving of sequence parallelism.
        ctx.save_for_backward(args[0], args[1])
        # The caller may reuse its lists of counts before the backward pass.
        ctx.call = name, world, [each[:] if isinstance(each, list) else each for each in args[3:-1]]
        return invoke(name, world, args)

    @staticmethod
    def backward(ctx: Any, dc: Tensor, d_gathered: Tensor | None = None) -> Any:
        name, world, given = ctx.call
        refuse_second_order(world)
        gemm, (a, b) = GEMMS[name.removesuffix("_and_a")], ctx.saved_tensors
        counts = dict(zip(gemm.dimensions, given, strict=True))
        product = _Product(gemm, world, counts, a, b, ctx.needs_input_grad[2:5])
        through = _through_split_c if gemm.c else _through_whole_c
        with without_autocast(dc):
            da, db, dbias = through(product, dc.contiguous())
            if da is not None and d_gathered is not None:
                da = da + _scatter(world, d_gathered, gemm.a, counts)
        return None, None, da, db, dbias, *[None] * (len(given) + 1)


def _through_split_c(product: _Product, dc: Tensor) -> _Gradients:
    forth, world, counts, a, b, (wants_a, wants_b, wants_bias) = product
    back = _BACK[forth.name]
    if counts[forth.c] is None and forth.c not in (forth.a, forth.b):
        # dC is only a shard, so it does not give the others' sizes.
        counts[forth.c] = split((a if forth.c == "m" else b).shape[0], find(world).ranks)
    da = db = None
    args = dc, b.t(), None, *[counts[_SWAPPED[each]] for each in back.dimensions], None
    if wants_a and back.gathers_a and (wants_b or wants_bias):
        da, dc = call_back(back.name + "_and_a", world, *args)
    elif back.gathers_a and wants_b and not wants_bias:
        return None, _gathering_product(world, dc, a, counts["m"], counts[forth.a]), None
    else:
        da = call_back(back.name, world, *args) if wants_a else None
        dc = _for_b(forth, world, dc, forth.c, counts) if wants_b or wants_bias else dc
    if wants_b and forth.gathers_a:
        db = _gathering_product(world, a, dc, counts["m"], counts[forth.c]).t()
    elif wants_b:
        db = dc.t() @ _for_b(forth, world, a, forth.a, counts)
    return da, db, dc.sum(0) if wants_bias else None


def _gathering_product(
    world: str, shard: Tensor, other: Tensor, heights: Counts, widths: Counts
) -> Tensor:
    """all_gather(shard)^T other, with the all-gather hidden. `widths` are those of `other`."""
    if find(world).ranks == 1 or other.shape[0] == 0:
        return shard.t() @ other
    width = other.shape[1]
    if widths is not None and width < max(widths):  # the ranks' results must have one shape
        other = pad(other, (0, max(widths) - width))
    a = shard.t().contiguous()
    product: Tensor = call_back("ag_gemm_k", world, a, other.t(), None, heights, None)
    return product[:, :width]


def _through_whole_c(product: _Product, dc: Tensor) -> _Gradients:
    gemm, world, counts, a, b, (wants_a, wants_b, wants_bias) = product
    if gemm.gathers_a:
        da = _scatter(world, dc @ b, gemm.a, counts) if wants_a else None
        a = _gather(world, a, gemm.a, counts) if wants_b else a
    else:
        if gemm.sums:
            dc = call_back("all_reduce", world, dc, None)
        else:
            dc = _scatter(world, dc, gemm.a, counts)
        da = dc @ b if wants_a else None
    return da, dc.t() @ a if wants_b else None, dc.sum(0) if wants_bias else None


def _along(name: str, world: str, matrix: Tensor, cut: str, counts: dict[str, Counts]) -> Tensor:
    """A collective along the rows of a matrix, if `cut` is m, or else along its columns."""
    rows = matrix if cut == "m" else matrix.t()
    result: Tensor = call_back(name, world, rows.contiguous(), counts[cut])
    return result if cut == "m" else result.t()


_gather, _scatter = partial(_along, "all_gather"), partial(_along, "reduce_scatter")


def _for_b(gemm: Gemm, world: str, matrix: Tensor, cut: str, counts: dict[str, Counts]) -> Any:
    """A or dC, which is split along `cut`, as this rank needs it for dB = dC^T A.

    A part of B needs all rows. For all of B, each rank takes its own.
    """
    if gemm.b and cut == "m":
        return _gather(world, matrix, cut, counts)
    if gemm.b or cut == "m":
        return matrix
    rank, ranks = find(world).rank, find(world).ranks
    heights = counts["m"] or split(matrix.shape[0], ranks)
    widths = counts[cut] or [matrix.shape[1]] * ranks
    sizes = [height * width for width in widths for height in heights]
    arrived = call_back("all_to_all", world, matrix.contiguous().flatten(), sizes)
    blocks = zip(arrived.split(sizes[rank::ranks]), widths, strict=True)
    return torch.cat([block.view(heights[rank], width) for block, width in blocks], 1)


class _Swiglu(torch.autograd.Function):
    """Gate and up were never written out, so the backward pass computes them again."""

    @staticmethod
    def forward(ctx: Any, name: str, world: str, *args: Any) -> Any:
        ctx.save_for_backward(*args[:3])
        ctx.call = world, *(None if each is None else list(each) for each in args[3:])
        return invoke(name, world, args)

    @staticmethod
    def backward(ctx: Any, dc: Tensor) -> Any:
        world, heights, widths = ctx.call
        refuse_second_order(world)
        a, gate, up = ctx.saved_tensors
        wants_a, *wants_weights = ctx.needs_input_grad[2:5]
        widths = widths and [2 * width for width in widths]
        da = None
        with without_autocast(dc):
            weights = torch.cat([gate, up])
            args = world, a, weights, None, heights, widths, None
            if any(wants_weights):
                both, whole = call_back("ag_gemm_and_a", *args)
            else:
                both = call_back("ag_gemm", *args)
            d_both = _through_swiglu(both, dc)
            if wants_a:
                da = call_back("gemm_rs", world, d_both, weights.t(), None, heights, widths, None)
            d_gate, d_up = (
                d.t() @ whole if wanted else None
                for d, wanted in zip(d_both.tensor_split(2, 1), wants_weights, strict=True)
            )
        return None, None, da, d_gate, d_up, None, None


def _through_swiglu(both: Tensor, dc: Tensor) -> Tensor:
    """The gradients of the two products, which lie side by side as they do."""
    gate, up = both.tensor_split(2, 1)
    return torch.cat([torch.ops.aten.silu_backward(dc * up, gate), dc * silu(gate)], 1)


class _Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, world: str, *args: Any) -> Any:
        *operands, _residual, weight, eps, unit_offset = args
        normed, total = invoke(name, world, args)
        ctx.save_for_backward(total, weight, *(operands[:2] if len(operands) > 1 else ()))
        ctx.call = world, eps, unit_offset
        return normed, total

    @staticmethod
    def backward(ctx: Any, d_normed: Tensor, d_total: Tensor) -> Any:
        world, eps, unit_offset = ctx.call
        refuse_second_order(world)
        total, weight, *factors = ctx.saved_tensors
        wants = ctx.needs_input_grad[2:-4]
        d_operands: list[Tensor | None] = [None] * len(wants)
        with without_autocast(total):
            d_sum, d_weight = through_norm(total, weight, eps, unit_offset, d_normed, d_total)
            if any(wants) and not factors:
                d_operands[0] = call_back("all_reduce", world, d_sum, None)
            elif any(wants):
                a, b = factors
                rows = math.prod(a.shape[:-1])
                product = _Product(
                    GEMMS["gemm_ar"], world, {}, a.reshape(rows, a.shape[-1]), b, wants[:3]
                )
                da, *d_operands[1:3] = _through_whole_c(product, d_sum.view(rows, b.shape[0]))
                d_operands[0] = None if da is None else da.view(a.shape)
        return None, None, *d_operands, d_sum, d_weight, None, None


class _Collective(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, name: str, world: str, input: Tensor, counts: Counts) -> Any:
        ctx.call = name, world, counts[:] if isinstance(counts, list) else counts, input.shape
        return invoke(name, world, (input, counts))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        name, world, counts, shape = ctx.call
        refuse_second_order(world)
        ranks = find(world).ranks
        if name == "all_gather":
            name = "reduce_scatter"
        elif name == "reduce_scatter":
            name, counts = "all_gather", counts or split(shape[0], ranks)
        elif name == "all_to_all":
            sent = counts or split(shape[0], ranks) * ranks
            counts = [count for to in range(ranks) for count in sent[to::ranks]]
        return None, None, call_back(name, world, gradient.contiguous(), counts), None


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
    if name.startswith("scaled_"):
        raise NotImplementedError(f"ferry::{name} has no gradient, as its operands are FP8")
    if name.endswith("_fp8"):
        raise NotImplementedError(f"ferry::{name} has no gradient, as it quantises its result")
    raise NotImplementedError(f"ferry::{name} has no gradient; World's methods and the layers do")


@torch.library.custom_op("ferry::no_gradient", mutates_args=(), tags=[torch.Tag.cudagraph_unsafe])
def _no_gradient(name: str, gradients: list[Tensor]) -> Tensor:
    """Raises when a compiled backward pass runs, as the program may never run it.

    That pass gets zeros for the outputs that the loss does not use, and those are no request.
    """
    wide = (g.float() if g.itemsize == 1 else g for g in gradients)  # GPUs lack any() for FP8
    if any(gradient.any() for gradient in wide) or gradients[0].numel() == 0:
        _refuse_gradient(name)
    return gradients[0].new_zeros(())


_no_gradient.register_fake(lambda _name, gradients: gradients[0].new_empty(()))


def without_autocast(tensor: Tensor) -> AbstractContextManager[Any]:
    """Autocast leaves Ferry's own products alone, so it must leave PyTorch's share of them too."""
    kind = tensor.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


def call_back(name: str, world: str, *args: Any) -> Any:
    """A call of a backward pass."""
    if is_dynamo_compiling():  # by compiled autograd, or in a layer's own Function
        return getattr(torch.ops.ferry, name).default(world, *args, gradient=True)
    return invoke(name, world, args, gradient=True)


def refuse_second_order(world: str) -> None:
    if torch.is_grad_enabled():
        message = "Ferry has no second derivatives, so create_graph is refused"
        refuse(world, NotImplementedError(message))


def differentiate(name: str, world: str, args: tuple[Any, ...]) -> Any:
    """Makes a call, and records it for autograd."""
    gemm = GEMMS.get(name.removesuffix("_and_a"))
    if gemm is not None and (gemm.name in _BACK or not gemm.c):
        return _Gemm.apply(name, world, *args)  # type: ignore[no-untyped-call]
    if name.startswith("scaled_") and not name.endswith("_out"):
        return _NoGradient.apply(name, world, *args)  # type: ignore[no-untyped-call]
    if name == "ag_gemm_swiglu":
        return _Swiglu.apply(name, world, *args)  # type: ignore[no-untyped-call]
    if name.endswith("_rmsnorm"):
        return _Norm.apply(name, world, *args)  # type: ignore[no-untyped-call]
    if name in COLLECTIVES:
        return _Collective.apply(name, world, *args)  # type: ignore[no-untyped-call]
    if name.endswith("_out"):
        refuse(world, ValueError("out cannot be used while an argument requires a gradient"))
    return _NoGradient.apply(name, world, *args)  # type: ignore[no-untyped-call]
