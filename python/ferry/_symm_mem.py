"""Stand-ins for the fused operators of torch.ops.symm_mem, with their signatures and results."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ferry import _group_worlds
from ferry._c import MAX_PAIRS
from ferry._operators import batched
from ferry._operators.autograd import call, refused
from ferry._operators.gradients import without_autocast


def world_of(
    group_name: str, check: Callable[..., object], A: Tensor, *args: Any
) -> tuple[str, int]:
    """Its name and its size. Creating it waits for peers, so `check` may refuse the call first."""
    device = None
    try:
        if not isinstance(A, Tensor):
            raise TypeError(f"A must be a tensor, not {type(A).__name__}")
        if not (A.is_cuda or A.is_cpu):
            raise ValueError(f"A is on {A.device}; it must be on the CPU or a CUDA or ROCm GPU")
        device = A.device
        world, ranks = _group_worlds.look_up(group_name, device)
        if world is None:
            check(A, *args, ranks)
            world = _group_worlds.create(group_name, device)
    except BaseException:
        _group_worlds.skip(group_name, device is not None)
        raise
    return world, ranks


def _products(whole: Tensor, Bs: Sequence[Tensor], dim: int) -> list[Tensor]:
    if dim in (0, whole.dim() - 1):
        return [whole @ B for B in Bs]
    # In the order in which it lies, so that it is not copied.
    return [(whole.movedim(dim, 0) @ B).movedim(0, dim) for B in Bs]


def fused_all_gather_matmul(
    A: Tensor, Bs: Sequence[Tensor], gather_dim: int, group_name: str, *, return_A: bool = True
) -> tuple[Tensor | None, list[Tensor]]:
    """Gathers A along `gather_dim`, and returns it (or None) with its product with each B.

    The first four products overlap the transfer, in one launch. Any others are PyTorch's own, of
    the gathered A. All have A's type, under autocast too.
    """
    world, ranks = world_of(group_name, batched.read_gather, A, Bs, gather_dim)
    count = len(Bs) if isinstance(Bs, (list, tuple)) else 0
    if count == 1 and not return_A:
        return None, [call("all_gather_matmul", world, A, Bs[0], gather_dim)]
    if 1 <= count <= MAX_PAIRS:
        if not return_A:
            return None, list(call(batched.GATHERS[count - 1], world, A, *Bs, gather_dim))
        *Cs, whole = call(batched.GATHERS_AND_A[count - 1], world, A, *Bs, gather_dim, None)
        return whole, Cs

    try:
        dim = batched.read_gather(A, Bs, gather_dim, ranks)
        # Without a B it still makes this call, so that the ranks compare the same things.
        k = A.shape[-1] * (ranks if dim == A.dim() - 1 else 1)
        fused, others = Bs[:MAX_PAIRS] or [A.new_zeros(k, 1)], Bs[MAX_PAIRS:]
    except BaseException as error:
        refused(world, error)
        raise
    operator, widths = batched.GATHERS_AND_A[len(fused) - 1], [B.shape[1] for B in others]
    *Cs, whole = call(operator, world, A, *fused, dim, widths)
    with without_autocast(A):
        Cs += _products(whole, others, dim)
    return whole if return_A else None, Cs if Bs else []


def require_reduce_op(reduce_op: str) -> None:
    if not isinstance(reduce_op, str) or reduce_op not in ("sum", "avg"):
        raise ValueError(f'reduce_op is {reduce_op!r}; it must be "sum" or "avg"')


def _scatter_operator(reduce_op: str) -> str:
    require_reduce_op(reduce_op)
    return "matmul_reduce_scatter" if reduce_op == "sum" else "matmul_reduce_scatter_avg"


def _check_scatter(A: Tensor, B: Tensor, reduce_op: str, dim: int, ranks: int) -> None:
    _scatter_operator(reduce_op)
    batched.read_scatter(A, B, dim, ranks)


def fused_matmul_reduce_scatter(
    A: Tensor, B: Tensor, reduce_op: str, scatter_dim: int, group_name: str
) -> Tensor:
    """This rank's part along `scatter_dim` of the ranks' A @ B, reduced by "sum" or "avg"."""
    world, _ = world_of(group_name, _check_scatter, A, B, reduce_op, scatter_dim)
    try:
        operator = _scatter_operator(reduce_op)
    except ValueError as error:
        refused(world, error)
        raise
    return call(operator, world, A, B, scatter_dim)
