"""The operators behind the stand-ins: A has batch dimensions, and any dimension may be split.

A call is turned into one of matrices by views, and by copies where views cannot do. Views are
slow for a call that must be quick, so where no copy is needed, calls with the same shapes
and strides pass the tensors' own addresses, and allocate the results in their final shape.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from ferry._c import GEMMS, MAX_PAIRS, Gemm
from ferry._core import calls, shapes
from ferry._core.member import Member, after_enqueuing, find
from ferry._operators.definitions import define
from ferry._operators.shortcuts import Run, allocator


class _Matrices(NamedTuple):
    operation: Gemm
    a: Tensor
    bs: list[Tensor]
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


def _as_bs(matrices: list[Tensor]) -> list[Tensor]:
    """The Bs of one call have one layout."""
    if all(shapes.has_columns(matrix.shape, matrix.stride()) for matrix in matrices):
        return matrices
    return [shapes.with_rows(matrix) for matrix in matrices]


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


def _gathering(A: Tensor, Bs: Sequence[Tensor], dim: int, ranks: int) -> _Matrices:
    dim = read_gather(A, Bs, dim, ranks)
    along_k = dim == A.dim() - 1
    if along_k:
        dim = 0
    A = A.movedim(dim, 0)
    leading = (A.shape[0] * (1 if along_k else ranks), *A.shape[1:-1])
    return _Matrices(
        GEMMS["ag_gemm_k" if along_k else "ag_gemm"],
        shapes.with_rows(A.flatten(0, -2)),
        _as_bs([B.t() for B in Bs]),
        lambda matrix: matrix.view(*leading, matrix.shape[1]).movedim(0, dim),
    )


def _scattering(A: Tensor, Bs: Sequence[Tensor], dim: int, ranks: int) -> _Matrices:
    (B,) = Bs
    dim = read_scatter(A, B, dim, ranks)
    operation, along_n = GEMMS["gemm_rs"], dim == A.dim() - 1
    length = B.shape[1] if along_n else A.shape[dim]
    if along_n:  # Ferry scatters rows, so it computes the transposed product
        shape = (*A.shape[:-1], length // ranks)
        a, bs = shapes.with_rows(B.t()), _as_bs([A.flatten(0, -2)])
        return _Matrices(operation, a, bs, lambda c: c.t().contiguous().view(shape), True)
    A = A.movedim(dim, 0)
    shape = (length // ranks, *A.shape[1:-1], B.shape[1])
    a, bs = shapes.with_rows(A.flatten(0, -2)), _as_bs([B.t()])
    return _Matrices(operation, a, bs, lambda c: c.view(shape).movedim(0, dim).contiguous())


def _define(
    name: str,
    lower: Callable[[Tensor, Sequence[Tensor], int, int], _Matrices],
    count: int = 1,
    *,
    return_a: bool = False,
    average: bool = False,
) -> None:
    """The operator takes `count` Bs, and returns a C for each.

    With `return_a` it also returns the gathered A, and takes the `widths` of the caller's other Bs.
    """
    several, later = count > 1 or return_a, tuple(range(1, count))

    def shapes_of(place: shapes.Place, matrices: _Matrices) -> list[tuple[int, int]]:
        """Those of the results, as matrices."""
        operation, a, bs, _, _ = matrices
        found = [shapes.gemm(place, operation, a, b, None, matrices.counts, None) for b in bs]
        return [each.c for each in found] + ([found[0].gathered] if return_a else [])

    def prepare(member: Member, A: Tensor, *rest: Any) -> Run:
        Bs, dim, widths = rest[:count], rest[count], rest[-1] if return_a else None
        operation, a, bs, _, _ = matrices = lower(A, Bs, dim, member.ranks)
        facts = (tuple(A.shape), tuple(Bs[0].shape), dim % A.dim(), average, *(widths or ()))
        call = calls.plan_gemm(
            member, operation, a, bs[0], None, matrices.counts, None, facts, more=bs[1:]
        )
        call.args.average = average
        sizes = shapes_of(member, matrices)

        def multiply(a: Tensor, bs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
            whole = outputs[count] if return_a else None
            more = [(bs[i], outputs[i], None) for i in later]
            calls.run_gemm(member, call, a, bs[0], None, outputs[0], whole, more)

        def through_copies(A: Tensor, *rest: Any) -> Any:
            _, a, bs, restore, _ = lower(A, rest[:count], rest[count], member.ranks)
            outputs = [a.new_empty(shape) for shape in sizes]
            multiply(a, bs, outputs)
            with after_enqueuing(member.name):
                results = tuple(map(restore, outputs))
            return results if several else results[0]

        outputs = [a.new_empty(shape) for shape in sizes]
        results = [matrices.restore(output) for output in outputs]
        pairs = zip((a, *bs, *outputs), (A, *Bs, *results), strict=True)
        if matrices.transposed or any(x.data_ptr() != y.data_ptr() for x, y in pairs):
            return through_copies
        allocators = [allocator(result, A.device) for result in results]
        new_c, new_last = allocators[0], allocators[-1]

        def one_in_place(A: Tensor, B: Tensor, _dim: int) -> Tensor:
            C = new_c()
            calls.run_gemm(member, call, A, B, None, C)
            return C

        def one_and_a_in_place(A: Tensor, B: Tensor, _dim: int, _widths: Any) -> tuple[Tensor, ...]:
            C, whole = new_c(), new_last()
            calls.run_gemm(member, call, A, B, None, C, whole)
            return C, whole

        def several_in_place(A: Tensor, *rest: Any) -> tuple[Tensor, ...]:
            outputs = tuple([new() for new in allocators])
            multiply(A, rest, outputs)
            return outputs

        if count > 1:
            return several_in_place
        return one_and_a_in_place if return_a else one_in_place

    def fake(world: str, A: Tensor, *rest: Any) -> Any:
        member = find(world)
        matrices = lower(A, rest[:count], rest[count], member.ranks)
        sizes = shapes_of(member, matrices)
        results = tuple(matrices.restore(matrices.a.new_empty(shape)) for shape in sizes)
        return results if several else results[0]

    Bs = "".join(f", Tensor B{index or ''}" for index in range(count))
    widths = ", SymInt[]? widths" if return_a else ""
    result = f"({', '.join(['Tensor'] * (count + return_a))})" if several else "Tensor"
    define(name, f"(str world, Tensor A{Bs}, int dim{widths}) -> {result}", prepare, fake)


# By the number of Bs, from one on.
GATHERS = tuple(f"all_gather_matmul{f'_{i + 1}' if i else ''}" for i in range(MAX_PAIRS))
GATHERS_AND_A = tuple(name + "_and_a" for name in GATHERS)

for _count, _name in enumerate(GATHERS, 1):
    _define(_name, _gathering, _count)
    _define(GATHERS_AND_A[_count - 1], _gathering, _count, return_a=True)
_define("matmul_reduce_scatter", _scattering)
_define("matmul_reduce_scatter_avg", _scattering, average=True)
