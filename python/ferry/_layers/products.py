"""The products of the column and row layers, on this rank's plain tensors.

`widths` are the ranks' parts of the weight. Without a `Sequence`, every rank has all tokens. The
library multiplies only 16-bit types, so float32 takes PyTorch's GEMM and Ferry's collective.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import linear

from ferry._core import shapes
from ferry._layers import replicas
from ferry._operators.autograd import call, wants_gradient
from ferry._operators.gradients import call_back, refuse_second_order, without_autocast
from ferry._world import World

_FUSED = (torch.bfloat16, torch.float16)
TYPES = (*_FUSED, torch.float32)


class Operands(NamedTuple):
    input: Tensor
    weight: Tensor
    bias: Tensor | None


class Sequence(NamedTuple):
    """The dimension along which the ranks share the tokens, and each rank's part of it."""

    dim: int
    lengths: list[int]


def operands(world: World, input: Tensor, weight: Tensor, bias: Tensor | None) -> Operands:
    """Checks their devices and types. Autocast applies, unless all have one 16-bit type."""
    shapes.require_tensor("input", input, world.device)
    shapes.require_tensor("weight", weight, world.device)
    kind, types = world.device.type, {t.dtype for t in (input, weight, bias) if t is not None}
    is_ready = len(types) == 1 and weight.dtype in _FUSED
    if not is_ready and torch.is_autocast_enabled(kind) and types.issubset(TYPES):
        dtype = torch.get_autocast_dtype(kind)
        return Operands(input.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype))
    if weight.dtype not in TYPES:
        raise TypeError(f"weight is {weight.dtype}; it must be bfloat16, float16 or float32")
    shapes.require_like("input", input, "weight", weight)
    if bias is not None:
        shapes.require_like("bias", bias, "weight", weight)
    return Operands(input, weight, bias)


def as_matrix(tensor: Tensor) -> Tensor:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1]).contiguous()


class _Product(torch.autograd.Function):
    """Of all tokens. GEMM-AR is a row layer's forward pass, and a column layer's backward pass."""

    @staticmethod
    def forward(ctx: Any, is_row: bool, world: str, widths: Any, batch: Any, *args: Any) -> Tensor:
        ctx.save_for_backward(args[0], args[1])
        ctx.call = is_row, world, widths, batch
        return _multiply(is_row, world, widths, batch, *args)

    @staticmethod
    def backward(ctx: Any, dc: Tensor) -> Any:
        is_row, world, widths, batch = ctx.call
        refuse_second_order(world)
        (a, weight), dc, da = ctx.saved_tensors, dc.contiguous(), None
        wants_a, wants_weight, wants_bias = ctx.needs_input_grad[4:]
        with without_autocast(dc):
            if wants_a and is_row:
                da = dc @ weight
            elif wants_a:
                da = call_back("gemm_ar", world, dc, weight.t(), None, widths, batch)
            dweight = dc.t() @ a if wants_weight else None
            return None, None, None, None, da, dweight, dc.sum(0) if wants_bias else None


def _multiply(is_row: bool, world: str, widths: list[int], batch: list[int], *args: Any) -> Tensor:
    if is_row:
        return call("gemm_ar", world, *args, widths, batch)
    with without_autocast(args[0]):
        return linear(*args)


def _of_all_tokens(is_row: bool, world: World, given: Operands, widths: list[int]) -> Tensor:
    input, weight, bias = given
    batch = list(input.shape[:-1])
    multiply = _Product.apply if wants_gradient(input, weight, bias) else _multiply
    c: Tensor = multiply(is_row, world.name, widths, batch, as_matrix(input), weight, bias)
    return c.view(*batch, c.shape[1])


def _of_a_sequence(
    name: str, world: World, given: Operands, widths: list[int], sequence: Sequence
) -> Tensor:
    """A rank's rows must be adjacent, so the sequence becomes the first dimension."""
    input, weight, bias = given
    input, gathers = input.movedim(sequence.dim, 0), name == "ag_gemm"
    if weight.dtype in _FUSED:
        batch = list(input.shape[1:-1])
        rows = [length * math.prod(batch) for length in sequence.lengths]
        c = call(name, world.name, as_matrix(input), weight, bias, rows, widths, batch)
        length = sum(sequence.lengths) if gathers else sequence.lengths[world.rank]
        c = c.view(length, *batch, c.shape[1])
    elif gathers:
        c = linear(world.all_gather(input.contiguous(), counts=sequence.lengths), weight, bias)
    else:
        c = world.reduce_scatter(linear(input, weight).contiguous(), counts=sequence.lengths)
        c = c if bias is None else c + replicas.sum_gradient(bias, world)
    return c if sequence.dim == 0 else c.movedim(0, sequence.dim).contiguous()


def column(world: World, given: Operands, widths: list[int], sequence: Sequence | None) -> Tensor:
    """All tokens, and this rank's features."""
    if sequence is not None:
        return _of_a_sequence("ag_gemm", world, given, widths, sequence)
    if given.weight.dtype not in _FUSED:
        return linear(replicas.sum_gradient(given.input, world), given.weight, given.bias)
    return _of_all_tokens(False, world, given, widths)


def row(world: World, given: Operands, widths: list[int], sequence: Sequence | None) -> Tensor:
    """All features, of this rank's part of the sequence or else of all tokens."""
    if sequence is not None:
        return _of_a_sequence("gemm_rs", world, given, widths, sequence)
    if given.weight.dtype in _FUSED:
        return _of_all_tokens(True, world, given, widths)
    total = replicas.sum_parts(linear(given.input, given.weight), world)
    return total if given.bias is None else total + given.bias
