"""Stand-ins for the scaled operators of torch.ops.symm_mem, with their signatures and results."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ferry import _group_worlds
from ferry._c import MAX_PAIRS
from ferry._core import scales, shapes
from ferry._operators import scaled
from ferry._operators.autograd import call, refused
from ferry._symm_mem import require_reduce_op, world_of

# The dispatcher passes a list of types on as their numbers.
_BY_NUMBER = {5: torch.float16, 15: torch.bfloat16}


class _Weight(NamedTuple):
    """One product's arguments, laid out as Ferry takes them."""

    b: Tensor
    scale: Tensor
    bias: Tensor | None
    out_dtype: torch.dtype
    fast: bool

    def kind(self) -> tuple[Any, ...]:
        """What the products of one launch share. The ranks' shapes are equal."""
        mode = scales.mode_of(self.scale, self.b.shape, scales.BLOCK)
        return self.b.dtype, mode, self.out_dtype, self.fast


def result_type(out_dtype: Any, result_scale: Tensor | None) -> torch.dtype | None:
    """None if Ferry cannot give such a result."""
    dtype = _BY_NUMBER.get(out_dtype) if isinstance(out_dtype, int) else out_dtype
    return dtype if dtype in (torch.bfloat16, torch.float16) and result_scale is None else None


def _read_a(A: Tensor, A_scale: Tensor, name: str, dim: int, dims: int) -> int:
    """Returns `dim`, which is one of `dims`, as counted from the front."""
    shapes.require_tensor("A", A, A.device)
    shapes.require_fp8("A", A)
    shapes.require_tensor("A_scale", A_scale, A.device)
    if A.dim() < 2:
        raise ValueError(f"A has the shape {tuple(A.shape)}; it needs two dimensions or more")
    if not isinstance(dim, int):
        raise TypeError(f"{name} must be an int, not {type(dim).__name__}")
    if not -dims <= dim < dims:
        raise ValueError(f"{name} is {dim}, but there are {dims} dimensions")
    return dim % dims


def _read_weight(A: Tensor, k: int, index: str, B: Tensor, scale: Tensor, *rest: Any) -> _Weight:
    """`index` follows the arguments' names in messages."""
    bias, result_scale, out_dtype, fast = rest
    shapes.require_tensor(f"B{index}", B, A.device)
    shapes.require_fp8(f"B{index}", B)
    shapes.require_matrix(f"B{index}", B)
    if B.shape[0] != k:
        raise ValueError(f"B{index} has the shape {tuple(B.shape)}; it must have {k} rows")
    shapes.require_tensor(f"B_scale{index}", scale, A.device)
    b, scale = shapes.with_rows(B.t()), scale.t() if scale.dim() == 2 else scale
    scales.require(f"the transpose of B_scale{index}", scale, b, scales.BLOCK)
    dtype = result_type(out_dtype, result_scale)
    if dtype is None:
        raise TypeError(
            f"out_dtype{index} is {out_dtype}; it must be bfloat16 or float16, with no result scale"
        )
    if bias is not None:
        shapes.require_tensor(f"the bias of B{index}", bias, A.device)
        bias = bias.to(dtype).reshape(-1).contiguous()
    return _Weight(b, scale, bias, dtype, bool(fast))


def _as_rows(tensor: Tensor, dim: int) -> Tensor:
    return tensor if tensor.dim() == 2 and dim == 0 else tensor.movedim(dim, 0).flatten(0, -2)


def _own_scales(A: Tensor, A_scale: Tensor, dim: int, group_name: str, ranks: int) -> Tensor:
    """Those of A's rows, in the order of _as_rows(). They may have come with all ranks'."""
    if A_scale.dim() == 0:
        return A_scale
    along_k = dim == A.dim() - 1
    leading = list(A.shape[:-1])
    if list(A_scale.shape[:-1]) != leading:
        if A_scale.numel() == 1:
            return A_scale.reshape(())
        if not along_k:
            leading[dim] *= ranks
        if list(A_scale.shape[:-1]) != leading:
            raise ValueError(
                f"A_scale has the shape {tuple(A_scale.shape)}; it must have one element, or the "
                f"leading dimensions of A, which is {tuple(A.shape)}, or of the gathered A"
            )
        A_scale = A_scale.narrow(
            dim, _group_worlds.rank_in(group_name) * A.shape[dim], A.shape[dim]
        )
    return _as_rows(A_scale, 0 if along_k else dim)


def _read_gather(
    A: Tensor, Bs: Any, A_scale: Tensor, B_scales: Any, dim: int, lists: dict[str, Any], ranks: int
) -> tuple[int, list[_Weight]]:
    dim = _read_a(A, A_scale, "gather_dim", dim, A.dim())
    for name, each in {"Bs": Bs, "B_scales": B_scales, **lists}.items():
        if not isinstance(each, (list, tuple)):
            raise TypeError(f"{name} must be a list, not {type(each).__name__}")
        if len(each) != len(Bs):
            raise ValueError(f"{name} has {len(each)} entries, but Bs has {len(Bs)}")
    if len(Bs) == 0:
        raise ValueError("Bs is empty")
    k = A.shape[-1] * (ranks if dim == A.dim() - 1 else 1)
    given = enumerate(zip(Bs, B_scales, *lists.values(), strict=True))
    return dim, [_read_weight(A, k, f"s[{index}]", *each) for index, each in given]


def _launches(weights: list[_Weight]) -> list[list[_Weight]]:
    """Neighbours that are alike share one."""
    groups = [weights[:1]]
    for weight in weights[1:]:
        if len(groups[-1]) == MAX_PAIRS or weight.kind() != groups[-1][0].kind():
            groups.append([])
        groups[-1].append(weight)
    return groups


def fused_all_gather_scaled_matmul(
    A: Tensor,
    Bs: Sequence[Tensor],
    A_scale: Tensor,
    B_scales: Sequence[Tensor],
    gather_dim: int,
    group_name: str,
    biases: Sequence[Tensor | None],
    result_scales: Sequence[Tensor | None],
    out_dtypes: Sequence[torch.dtype | None],
    use_fast_accum: Sequence[bool],
) -> tuple[Tensor, list[Tensor]]:
    """Gathers the FP8 A along `gather_dim`, and returns it with its scaled product with each B."""
    lists = {
        "biases": biases,
        "result_scales": result_scales,
        "out_dtypes": out_dtypes,
        "use_fast_accum": use_fast_accum,
    }
    given = A, Bs, A_scale, B_scales, gather_dim, lists
    world, ranks = world_of(group_name, _read_gather, *given)
    try:
        dim, weights = _read_gather(*given, ranks)
        along_k = dim == A.dim() - 1
        first = 0 if along_k else dim
        a, a_scale = (
            shapes.with_rows(_as_rows(A, first)),
            _own_scales(A, A_scale, dim, group_name, ranks),
        )
    except BaseException as error:
        refused(world, error)
        raise
    operation, counts = ("ag_gemm_k", [None]) if along_k else ("ag_gemm", [None, None])
    batch, Cs = [*A.shape, dim, len(weights)], []
    for group in _launches(weights):
        args = scaled.arguments(a, [each[:3] for each in group], None, a_scale, *group[0][3:])
        *made, whole = call(scaled.gather_of(operation, len(group)), world, *args, *counts, batch)
        Cs += made
    if A.dim() == 2:
        return whole, Cs
    others = [size for each, size in enumerate(A.shape[:-1]) if each != first]
    leading = A.shape[first] * (1 if along_k else ranks), *others
    whole, *Cs = (each.view(*leading, each.shape[1]).movedim(0, first) for each in (whole, *Cs))
    return whole, Cs


def _read_scatter(
    A: Tensor, B: Tensor, A_scale: Tensor, B_scale: Tensor, reduce_op: str, *rest: Any
) -> tuple[int, list[int], _Weight]:
    """Returns the dimension, the leading ones of the result before the scatter, and B."""
    dim, output_shape, *of_b, ranks = rest
    require_reduce_op(reduce_op)
    leading = list((A.shape if output_shape is None else output_shape)[:-1])
    dim = _read_a(A, A_scale, "orig_scatter_dim", dim, len(leading) + 1)
    if math.prod(leading) != math.prod(A.shape[:-1]):
        raise ValueError(f"output_shape is {output_shape}, but A has the shape {tuple(A.shape)}")
    if dim == len(leading):
        raise ValueError("orig_scatter_dim is the last dimension; Ferry scatters only rows of FP8")
    if leading[dim] % ranks != 0:
        raise ValueError(
            f"scatter_dim has the size {leading[dim]}, which {ranks} ranks cannot share"
        )
    if A_scale.numel() != 1 and A_scale.shape[:-1] != A.shape[:-1]:
        raise ValueError(
            f"A_scale has the shape {tuple(A_scale.shape)}; it must have one element, or the "
            f"leading dimensions of A, which is {tuple(A.shape)}"
        )
    return dim, leading, _read_weight(A, A.shape[-1], "", B, B_scale, *of_b)


def fused_scaled_matmul_reduce_scatter(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    reduce_op: str,
    orig_scatter_dim: int,
    scatter_dim_after_maybe_reshape: int,
    group_name: str,
    output_shape: Sequence[int] | None,
    bias: Tensor | None = None,
    result_scale: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Tensor:
    """This rank's part of the "sum" or "avg" of the ranks' scaled A @ B + bias.

    Each rank's product has `output_shape`, and is scattered along its `orig_scatter_dim`. That
    leaves nothing for `scatter_dim_after_maybe_reshape` to say.
    """
    given = A, B, A_scale, B_scale, reduce_op, orig_scatter_dim, output_shape
    of_b = bias, result_scale, out_dtype, use_fast_accum
    world, ranks = world_of(group_name, _read_scatter, *given, *of_b)
    try:
        dim, leading, (b, b_scale, bias, dtype, fast) = _read_scatter(*given, *of_b, ranks)

        def as_rows(tensor: Tensor) -> Tensor:
            return _as_rows(tensor.reshape(*leading, tensor.shape[-1]), dim)

        a_scale = A_scale.reshape(()) if A_scale.numel() == 1 else as_rows(A_scale)
        if reduce_op == "avg":
            b_scale, bias = b_scale / ranks, None if bias is None else bias / ranks
        a = shapes.with_rows(as_rows(A))
        args = scaled.arguments(a, [(b, b_scale, bias)], None, a_scale, dtype, fast)
    except BaseException as error:
        refused(world, error)
        raise
    batch = [*leading, dim, int(reduce_op == "avg")]
    C = call("scaled_gemm_rs_own_bias", world, *args, None, None, batch)
    if len(leading) == 1:
        return C
    length = leading.pop(dim) // ranks
    return C.view(length, *leading, C.shape[1]).movedim(0, dim).contiguous()
