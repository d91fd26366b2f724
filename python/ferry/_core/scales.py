"""The scales of FP8 operands: the mode that a shape stands for, and how the library is given them.

The ranks must name one mode, but a shape can stand for two: [1, 1] is also the scale of each row of
a rank that has just one. Where that can happen on some rank, all ranks take the finer mode.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ferry import _c
from ferry._core import shapes

BLOCK = 128
TENSOR, ROWS, BLOCKS = range(3)  # as ferry_scaling

_Size = tuple[int, int]


class Options(NamedTuple):
    """What a call with FP8 operands has beside them."""

    scales: Sequence[Tensor]  # of A, and then of each B
    out_dtype: torch.dtype
    fast_accumulation: bool


class _Operand(NamedTuple):
    parts: list[_Size]  # each rank's rows and columns
    rank: int
    height: int  # of a block

    def shapes(self, mode: int) -> list[_Size]:
        """Of each rank's scales."""
        return [_shape(mode, part, self.height) for part in self.parts]


class Slot(NamedTuple):
    """Where a call's struct takes the scales of one operand."""

    field: _c.Scales
    copy: Callable[[Tensor], Tensor] | None = None  # if the library cannot take them as they lie


def _shape(mode: int, part: Sequence[int], height: int) -> _Size:
    rows, columns = part
    if mode == BLOCKS:
        return (rows + height - 1) // height, (columns + BLOCK - 1) // BLOCK
    return (rows if mode == ROWS else 1), 1


def require(name: str, scale: Tensor, operand: Tensor, height: int) -> None:
    """`height` is that of the operand's blocks. Sizes may be symbolic."""
    shapes.require_tensor(name, scale, operand.device)
    if scale.dtype != torch.float32:
        raise TypeError(f"{name} is {scale.dtype}; scales are float32")
    by_rows, by_blocks = (_shape(mode, operand.shape, height) for mode in (ROWS, BLOCKS))
    if scale.shape != by_rows and scale.shape != by_blocks and scale.numel() != 1:
        raise ValueError(
            f"{name} has the shape {tuple(scale.shape)}; it must have one element, or be {by_rows} "
            f"for rows, or {by_blocks} for blocks of {height} x {BLOCK}"
        )


def require_untransposed(name: str, scale: Tensor, b: Tensor, a_scale: Tensor, a: Tensor) -> None:
    """torch._scaled_mm takes B's row scales as [1, N], which can be the shape of its blocks too.

    Beside an A that is not in blocks, they are more likely those.
    """
    in_doubt = b.shape[0] > 1 and scale.shape == (1, b.shape[0])
    if in_doubt and a.shape[1] > BLOCK and mode_of(a_scale, a.shape, 1) != BLOCKS:
        raise ValueError(
            f"{name} has the shape {tuple(scale.shape)}, which could stand for rows or for blocks; "
            "for rows pass its transpose, and for blocks expand a_scale to "
            f"{_shape(BLOCKS, a.shape, 1)}"
        )


def _keeps_blocks_whole(counts: Sequence[int], length: int) -> bool:
    return all(edge % length == 0 or edge == sum(counts) for edge in accumulate(counts))


def mode_of(scale: Tensor, part: Sequence[int], height: int) -> int:
    """The coarsest that suits scales which require() has passed, for a matrix of this shape."""
    if scale.numel() == 1:
        return TENSOR
    return ROWS if scale.shape == _shape(ROWS, part, height) else BLOCKS


def _agreed(own: int, operand: _Operand, has_blocks: bool) -> int:
    """The mode that all ranks take. `has_blocks` says whether their parts could have those."""
    every = [operand.shapes(mode) for mode in (TENSOR, ROWS, BLOCKS)]
    # A's rows can be spread over its blocks, and a B's blocks over its rows if K has only one.
    rows_are_finest = operand.height > 1 and all(blocks <= 1 for _, blocks in every[BLOCKS])
    order = (TENSOR, BLOCKS, ROWS) if rows_are_finest else (TENSOR, ROWS, BLOCKS)
    agreed = own
    for mode in order[order.index(own) + 1 :]:
        alike = [x == y for x, y in zip(every[agreed], every[mode], strict=True)]
        in_doubt = any(alike) and (agreed == BLOCKS or not all(alike))
        if in_doubt and (has_blocks or mode != BLOCKS):
            agreed = mode
    return agreed


def _fill(field: _c.Scales, scale: Tensor, operand: _Operand, has_blocks: bool) -> Slot:
    own = mode_of(scale, operand.parts[operand.rank], operand.height)
    field.scaling = mode = _agreed(own, operand, has_blocks) if scale.dim() == 2 else own
    if mode == TENSOR:
        return Slot(field)
    if own == BLOCKS and mode == ROWS:
        return Slot(field, lambda each: each.repeat_interleave(BLOCK, 0))
    shape = operand.shapes(mode)[operand.rank]
    spread = scale.expand(shape)
    field.row_stride, field.block_stride = spread.stride(0), spread.stride(1) if shape[1] > 1 else 1
    if field.row_stride == field.block_stride == 0:  # which the library takes for dense
        return Slot(field, lambda each: each.expand(shape).contiguous())
    return Slot(field)


def describe(
    place: shapes.Place,
    operation: _c.Gemm,
    products: Sequence[shapes.Gemm],
    given: Sequence[Tensor],
    args: Any,
) -> list[Slot]:
    """Fills in a ferry_gemm_args, but for the addresses. `products` has the shapes for each B."""
    more = [args.more_pairs[index].b_scales for index in range(args.more_pair_count)]
    fields = [args.a_scales, args.b_scales, *([args.up_scales] if args.activation else more)]
    slots = []
    for index, (field, scale) in enumerate(zip(fields, given, strict=True)):
        sizes, counts, _, _ = products[max(index - 1, 0)]
        rows, split, height = ("n", operation.b, BLOCK) if index else ("m", operation.a, 1)
        parts = [counts[d] if d == split else [sizes[d]] * place.ranks for d in (rows, "k")]
        operand = _Operand(list(zip(*parts, strict=True)), place.rank, height)
        has_blocks = not split or _keeps_blocks_whole(counts[split], 1 if split == "m" else BLOCK)
        slots.append(_fill(field, scale, operand, has_blocks))
    if len({field.scaling for field in fields[1:]}) > 1:
        found = " and ".join(str(tuple(scale.shape)) for scale in given[1:])
        raise ValueError(f"the weights' scales have the shapes {found}; they must have one mode")
    return slots


def point(slots: Sequence[Slot], given: Sequence[Tensor]) -> list[Tensor]:
    """Returns the tensors that the slots now point at, which must last until the call is made."""
    used = []
    for index, slot in enumerate(slots):
        scale = given[index] if slot.copy is None else slot.copy(given[index])
        slot.field.data = scale.data_ptr()
        used.append(scale)
    return used
