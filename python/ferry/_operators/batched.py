"""The operators behind the stand-ins: A has batch dimensions, and any dimension may be split.

A call is turned into one of matrices by views, and by copies where views cannot do. Views are
slow for a call that must be quick, so where no copy is needed, calls with the same shapes
and strides pass the tensors' own addresses, and allocate the results in their final shape.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ferry._c import GEMMS, Gemm
from ferry._core import calls, shapes
from ferry._core.member import Member, after_enqueuing, find
from ferry._operators.definitions import define
from ferry._operators.shortcuts import Run, allocator


class _Matrices(NamedTuple):
    operation: Gemm
    a: Tensor
    b: Tensor
    restore: Callable[[Tensor], Tensor]  # gives C, or the gathered A, its final shape
    transposed: bool = False  # whether `a` comes from B

    @property
    def counts(self) -> list[None]:
        return [None] * len(self.operation.dimensions)


def _read_dim(name: str, dim: int, A: Tensor) -> int:
    shapes.require_tensor("A", A, A.device)
    shapes.require_gemm_type("A", A)
    if A.dim() < 2:
        raise ValueError(f"A has the shape {tuple(A.shape)}; it needs two dimensions or more")
    if not isinstance(dim, int):
        raise TypeError(f"{name} must be an int, not {type(dim).__name__}")
    if not -A.dim() <= dim < A.dim():
        raise ValueError(f"{name} is {dim}, but A has {A.dim()} dimensions")
    return dim % A.dim()


def _require_b(name: str, B: Tensor, A: Tensor, k: int) -> None:
    shapes.require_like(name, B, "A", A)
    shapes.require_matrix(name, B)
    if B.shape[0] != k:
        raise ValueError(f"{name} has the shape {tuple(B.shape)}; it must have {k} rows")


def _as_a(matrix: Tensor) -> Tensor:
    return matrix if shapes.has_rows(matrix.shape, matrix.stride()) else matrix.contiguous()


def _as_b(matrix: Tensor) -> Tensor:
    return matrix if shapes.has_columns(matrix.shape, matrix.stride()) else _as_a(matrix)


def read_gather(A: Tensor, Bs: Sequence[Tensor], dim: int, ranks: int) -> int:
    """Checks the arguments, and returns `dim` as counted from the front."""
    dim = _read_dim("gather_dim", dim, A)
    if not isinstance(Bs, (list, tuple)):
        raise TypeError(f"Bs must be a list of tensors, not {type(Bs).__name__}")
    for index, B in enumerate(Bs):
        _require_b(f"Bs[{index}]", B, A, A.shape[-1] * (ranks if dim == A.dim() - 1 else 1))
    return dim


def read_scatter(A: Tensor, B: Tensor, dim: int, ranks: int) -> int:
    """Likewise."""
    dim = _read_dim("scatter_dim", dim, A)
    _require_b("B", B, A, A.shape[-1])
    length = B.shape[1] if dim == A.dim() - 1 else A.shape[dim]
    if length % ranks != 0:
        raise ValueError(f"scatter_dim has the size {length}, which {ranks} ranks cannot share")
    return dim


def _gathering(A: Tensor, B: Tensor, dim: int, ranks: int) -> _Matrices:
    dim = read_gather(A, [B], dim, ranks)
    along_k = dim == A.dim() - 1
    if along_k:
        dim = 0
    A = A.movedim(dim, 0)
    leading = (A.shape[0] * (1 if along_k else ranks), *A.shape[1:-1])
    return _Matrices(
        GEMMS["ag_gemm_k" if along_k else "ag_gemm"],
        _as_a(A.flatten(0, -2)),
        _as_b(B.t()),
        lambda matrix: matrix.view(*leading, matrix.shape[1]).movedim(0, dim),
    )


def _scattering(A: Tensor, B: Tensor, dim: int, ranks: int) -> _Matrices:
    dim = read_scatter(A, B, dim, ranks)
    operation, along_n = GEMMS["gemm_rs"], dim == A.dim() - 1
    length = B.shape[1] if along_n else A.shape[dim]
    if along_n:  # Ferry scatters rows, so it computes the transposed product
        shape = (*A.shape[:-1], length // ranks)
        a, b = _as_a(B.t()), _as_b(A.flatten(0, -2))
        return _Matrices(operation, a, b, lambda c: c.t().contiguous().view(shape), True)
    A = A.movedim(dim, 0)
    shape = (length // ranks, *A.shape[1:-1], B.shape[1])
    a, b = _as_a(A.flatten(0, -2)), _as_b(B.t())
    return _Matrices(operation, a, b, lambda c: c.view(shape).movedim(0, dim).contiguous())


def _define(
    name: str,
    lower: Callable[[Tensor, Tensor, int, int], _Matrices],
    *,
    return_a: bool = False,
    average: bool = False,
) -> None:
    """With `return_a`, the operator also takes `widths`: those of the caller's other Bs."""

    def prepare(
        member: Member, A: Tensor, B: Tensor, dim: int, widths: Sequence[int] | None = None
    ) -> Run:
        operation, a, b, _, _ = matrices = lower(A, B, dim, member.ranks)
        facts = (tuple(A.shape), tuple(B.shape), dim % A.dim(), average, *(widths or ()))
        call = calls.plan_gemm(member, operation, a, b, None, matrices.counts, None, facts)
        call.args.average = average
        sizes = [call.result, (call.args.m, call.args.k)] if return_a else [call.result]

        def through_copies(A: Tensor, B: Tensor, dim: int, *_widths: Any) -> Any:
            _, a, b, restore, _ = lower(A, B, dim, member.ranks)
            outputs = [a.new_empty(shape) for shape in sizes]
            calls.run_gemm(member, call, a, b, None, *outputs)
            with after_enqueuing(member.name):
                results = tuple(map(restore, outputs))
            return results if return_a else results[0]

        outputs = [a.new_empty(shape) for shape in sizes]
        results = [matrices.restore(output) for output in outputs]
        pairs = zip((a, b, *outputs), (A, B, *results), strict=True)
        if matrices.transposed or any(x.data_ptr() != y.data_ptr() for x, y in pairs):
            return through_copies
        new_c, new_whole = (allocator(results[i], A.device) for i in (0, -1))

        def in_place(A: Tensor, B: Tensor, *_rest: Any) -> Any:
            C = new_c()
            whole = new_whole() if return_a else None
            calls.run_gemm(member, call, A, B, None, C, whole)
            return (C, whole) if return_a else C

        return in_place

    def fake(world: str, A: Tensor, B: Tensor, dim: int, *_widths: Any) -> Any:
        member = find(world)
        operation, a, b, restore, _ = matrices = lower(A, B, dim, member.ranks)
        shape = shapes.gemm(member, operation, a, b, None, matrices.counts, None)
        C = restore(a.new_empty(shape.c))
        return (C, restore(a.new_empty(shape.gathered))) if return_a else C

    ending = ", SymInt[]? widths) -> (Tensor, Tensor)" if return_a else ") -> Tensor"
    define(name, f"(str world, Tensor A, Tensor B, int dim{ending}", prepare, fake)


_define("all_gather_matmul", _gathering)
_define("all_gather_matmul_and_a", _gathering, return_a=True)
_define("matmul_reduce_scatter", _scattering)
_define("matmul_reduce_scatter_avg", _scattering, average=True)
