"""The world, as users see it."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from types import TracebackType
from typing import Any, Literal, TypeVar, cast, overload

import torch
import torch.distributed as dist
from torch import Tensor
from typing_extensions import Unpack

from ferry._c import GEMMS, Error, WorldOptions, lib
from ferry._core import heap, one_sided, open_calls, process_group, shapes, watchdog
from ferry._core.member import Member, abandon, find, members
from ferry._core.one_sided import Signal
from ferry._core.open_calls import Transfer
from ferry._core.shapes import Counts
from ferry._operators import scaled
from ferry._operators.autograd import call, refused
from ferry._operators.norm import call_with_norm
from ferry._operators.scaled import Fp8, multiply

_LONGEST_TIMEOUT_MS = 2**32 - 2
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _untraced(method: _Method) -> _Method:
    """The compiler runs it as it is, and does not look for graphs among its locks and C calls."""
    return cast(_Method, torch.compiler.disable(method))  # type: ignore[no-untyped-call]


def read_device(device: torch.device | str | int | None) -> torch.device:
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(device)
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise ValueError(f"device is {device}; it must be the CPU or a CUDA or ROCm GPU")
    if not torch.cuda.is_available():
        raise ValueError(f"device is {device}, but PyTorch finds no GPU")
    index: int | None = device.index
    return torch.device("cuda", torch.cuda.current_device() if index is None else index)


def _require_size(name: str, value: int) -> None:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    if not 0 <= value < 2**63:
        raise ValueError(f"{name} is {value}; it must be from 0 to 2**63 - 1")


def _read_timeout(timeout: float | None, group: dist.ProcessGroup, device: torch.device) -> int:
    """In milliseconds."""
    if timeout is None:
        return min(math.ceil(process_group.timeout_of(group, device) * 1000), _LONGEST_TIMEOUT_MS)
    if not isinstance(timeout, int | float):
        raise TypeError(f"timeout must be a number of seconds, not {type(timeout).__name__}")
    if not 0 < timeout * 1000 <= _LONGEST_TIMEOUT_MS:
        raise ValueError(f"timeout is {timeout}; it must be above 0 and under 49 days")
    return math.ceil(timeout * 1000)


def _read_table_path(path: str | os.PathLike[str] | None) -> bytes | None:
    if path is None:
        return None
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"tuning_table must be a path, not {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("tuning_table has a null character")
    return encoded


def _is_square(rows: Sequence[Sequence[int]], size: int) -> bool:
    if not isinstance(rows, (list, tuple)) or len(rows) != size:
        return False
    return all(isinstance(row, (list, tuple)) and len(row) == size for row in rows)


class World:
    """One rank's handle on the ranks of a process group, for tensors on one device.

    Creating it is collective, as are empty(), the GEMMs and the collectives: all ranks call them,
    in the same order. Calls run on the current stream, and threads must take turns.
    A call that raises before it has started counts as skipped: if every rank skipped it the world
    goes on, and otherwise the next call is a mismatch. A fault that no call raises within 5 seconds
    is printed, and ends the process.

    In the GEMMs `b` is laid out as a linear layer's weight, or is a transposed view, and the result
    is `a @ b.T + bias`. Counts give each rank's part of a dimension, and are equal on every rank.
    Without them all shards must be equal, and what is scattered is divided as by split().

    FP8 operands need `a_scale` and `b_scale`, in float32, for this rank's own matrices. Each has
    one element, or is [rows, 1], or is for blocks: [rows, k / 128] for `a`, and [rows, k] / 128
    for `b`. `out_dtype` is the result's type, and `fast_accumulation` allows sums of fewer bits.

    Args:
        group: a torch.distributed group of any back end; the default group if None.
        device: the current GPU by default, or the CPU if there is none.
        heap_bytes: what empty() can hand out.
        workspace_bytes: the workspace to start with. It grows on demand.
        timeout: the seconds after which a wait for another rank becomes a fault. By default the
            group's.
        settings: those of the C API, as "name=value,...".
        tuning_table: one that `ferry tune` wrote. By default FERRY_TUNING_TABLE's; "" for none.
    """

    rank: int
    ranks: int
    device: torch.device
    name: str  # the first argument of the operators in torch.ops.ferry

    def __init__(
        self,
        group: dist.ProcessGroup | None = None,
        device: torch.device | str | int | None = None,
        *,
        heap_bytes: int = 0,
        workspace_bytes: int = 64 << 20,
        timeout: float | None = None,
        settings: str = "",
        tuning_table: str | os.PathLike[str] | None = None,
    ) -> None:
        if group is None:
            group = dist.group.WORLD
            if group is None:
                raise ValueError("group is None, and init_process_group() has not been called")
        if not isinstance(group, dist.ProcessGroup):
            raise TypeError(f"group must be a process group that has this rank, not {group!r}")
        _require_size("heap_bytes", heap_bytes)
        _require_size("workspace_bytes", workspace_bytes)
        if not isinstance(settings, str):
            raise TypeError(f"settings must be a str, not {type(settings).__name__}")
        table = _read_table_path(tuning_table)
        self.device = read_device(device)
        if self.device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise Error(
                "a world cannot be created during a graph capture; create it, or make the call "
                "that needs it, once before the capture",
                "unsupported",
            )
        options = WorldOptions(
            timeout_ms=_read_timeout(timeout, group, self.device),
            device_heap_bytes=heap_bytes,
            workspace_bytes=workspace_bytes,
            settings=settings.encode(),
            tuning_table=table,
        )
        member = Member(group, self.device, options)
        self.rank, self.ranks, self.name = member.rank, member.ranks, member.name
        watchdog.watch(member)

    def __repr__(self) -> str:
        return f"<ferry.World: {self.name}, on {self.device}>"

    def __enter__(self) -> "World":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        succeeds = isinstance(error, SystemExit) and error.code in (None, 0)
        if error is None or succeeds or isinstance(error, GeneratorExit):
            self.close()
        elif member := members.get(self.name):
            member.abort()
            if fault := member.close():  # raising it would hide `error`
                watchdog.print_fault(member, fault)

    @_untraced
    def close(self) -> None:
        """Waits for the device, leaves the world, and raises a fault that no call has raised yet.

        Otherwise the interpreter's exit does. Heap tensors stay valid. Graphs that captured the
        world's calls must not be replayed. In a forked child it does nothing.
        """
        if (member := members.get(self.name)) and (fault := member.close()):
            raise fault

    @_untraced
    def check(self) -> None:
        """Raises the world's first fault, if it has one. It never blocks."""
        find(self.name).check()

    @_untraced
    def synchronize(self) -> None:
        """Waits for the current stream, then does check()."""
        find(self.name).synchronize()

    @_untraced
    def abort(self) -> None:
        """Ends every wait on every rank with an Error. Any thread may call it."""
        find(self.name).abort()

    @_untraced
    def barrier(self) -> None:
        """Collective. Later work on any rank's stream follows the earlier work on every rank's."""
        find(self.name).barrier()

    def split(self, total: int) -> list[int]:
        """Each rank's part of `total`: the first total % ranks get one more than the others."""
        return shapes.split(total, self.ranks)

    @_untraced
    def empty(self, shape: int | Sequence[int], dtype: torch.dtype) -> Tensor:
        """A tensor in the symmetric heap, which peers can reach without staging.

        It blocks until every rank has asked for the same shape and type. The memory is used again
        once the tensor and its views are gone on every rank.
        """
        try:
            sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
            for size in sizes:
                _require_size("a size in shape", size)
            if not isinstance(dtype, torch.dtype):
                raise TypeError(f"dtype must be a torch.dtype, not {type(dtype).__name__}")
            _require_size("the size of shape in bytes", math.prod(sizes) * dtype.itemsize)
            return heap.empty(find(self.name), sizes, dtype)
        except BaseException as error:
            abandon(self.name, error)
            raise

    @overload
    def ag_gemm(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        n_counts: Counts = None,
        return_a: Literal[False] = False,
        **fp8: Unpack[Fp8],
    ) -> Tensor: ...
    @overload
    def ag_gemm(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        n_counts: Counts = None,
        return_a: Literal[True],
        **fp8: Unpack[Fp8],
    ) -> tuple[Tensor, Tensor]: ...
    def ag_gemm(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        n_counts: Counts = None,
        return_a: bool = False,
        **fp8: Unpack[Fp8],
    ) -> Tensor | tuple[Tensor, Tensor]:
        """a [own m, k], b [own n, k] -> [m, own n], and with `return_a` all of a as well."""
        operator = "ag_gemm_and_a" if return_a else "ag_gemm"
        if fp8:
            return multiply(operator, self.name, a, b, bias, (m_counts, n_counts), fp8)
        return call(operator, self.name, a, b, bias, m_counts, n_counts, None)

    @overload
    def ag_gemm_k(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        k_counts: Counts = None,
        return_a: Literal[False] = False,
        **fp8: Unpack[Fp8],
    ) -> Tensor: ...
    @overload
    def ag_gemm_k(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        k_counts: Counts = None,
        return_a: Literal[True],
        **fp8: Unpack[Fp8],
    ) -> tuple[Tensor, Tensor]: ...
    def ag_gemm_k(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        k_counts: Counts = None,
        return_a: bool = False,
        **fp8: Unpack[Fp8],
    ) -> Tensor | tuple[Tensor, Tensor]:
        """a [m, own k], b [n, k] -> [m, n], and with `return_a` all of a as well."""
        operator = "ag_gemm_k_and_a" if return_a else "ag_gemm_k"
        if fp8:
            return multiply(operator, self.name, a, b, bias, (k_counts,), fp8)
        return call(operator, self.name, a, b, bias, k_counts, None)

    def ag_gemm_swiglu(
        self,
        a: Tensor,
        gate: Tensor,
        up: Tensor,
        *,
        m_counts: Counts = None,
        n_counts: Counts = None,
        **fp8: Unpack[Fp8],
    ) -> Tensor:
        """a [own m, k], gate and up [own n, k] -> silu(A @ gate.T) * (A @ up.T), as [m, own n]."""
        if fp8 and (args := scaled.read_or_refuse(self.name, a, [gate, up], None, None, fp8)):
            return call("scaled_ag_gemm_swiglu", self.name, *args, m_counts, n_counts, None)
        return call("ag_gemm_swiglu", self.name, a, gate, up, m_counts, n_counts)

    def gemm_ag(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        out: Tensor | None = None,
        **fp8: Unpack[Fp8],
    ) -> Tensor:
        """a [own m, k], b [n, k] -> [m, n]."""
        if fp8:
            return multiply("gemm_ag", self.name, a, b, bias, (m_counts,), fp8, out)
        return call("gemm_ag", self.name, a, b, bias, m_counts, None, out=out)

    def gemm_rs(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        k_counts: Counts = None,
        **fp8: Unpack[Fp8],
    ) -> Tensor:
        """a [m, own k], b [n, own k] -> [own m, n], summed over the ranks, then biased once."""
        if fp8:
            return multiply("gemm_rs", self.name, a, b, bias, (m_counts, k_counts), fp8)
        return call("gemm_rs", self.name, a, b, bias, m_counts, k_counts, None)

    def gemm_ar(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        k_counts: Counts = None,
        out: Tensor | None = None,
        **fp8: Unpack[Fp8],
    ) -> Tensor:
        """a [m, own k], b [n, own k] -> [m, n], summed over the ranks, then biased once."""
        if fp8:
            return multiply("gemm_ar", self.name, a, b, bias, (k_counts,), fp8, out)
        return call("gemm_ar", self.name, a, b, bias, k_counts, None, out=out)

    def gemm_ar_rmsnorm(
        self,
        a: Tensor,
        b: Tensor,
        residual: Tensor,
        weight: Tensor,
        eps: float,
        *,
        bias: Tensor | None = None,
        k_counts: Counts = None,
        unit_offset: bool = False,
        quantize: torch.dtype | None = None,
        inplace: bool = False,
        **fp8: Unpack[Fp8],
    ) -> tuple[Tensor, ...]:
        """As all_reduce_rmsnorm(), for the sum of gemm_ar(). `a` is [..., own k]."""
        norm = residual, weight, eps, unit_offset
        name, operands = "gemm_ar_rmsnorm", [a, b, bias]
        if fp8 and (args := scaled.read_or_refuse(self.name, a, [b], bias, residual, fp8)):
            name, operands = "scaled_" + name, args
        return call_with_norm(name, self.name, (*operands, k_counts), norm, quantize, inplace)

    def gemm_a2a(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        n_counts: Counts = None,
        out: Tensor | None = None,
        **fp8: Unpack[Fp8],
    ) -> Tensor:
        """a [own m, k], b [n, k] -> [m, own n]: the projection into Ulysses's attention."""
        if fp8:
            return multiply("gemm_a2a", self.name, a, b, bias, (m_counts, n_counts), fp8, out)
        return call("gemm_a2a", self.name, a, b, bias, m_counts, n_counts, None, out=out)

    def a2a_gemm(
        self,
        a: Tensor,
        b: Tensor,
        bias: Tensor | None = None,
        *,
        m_counts: Counts = None,
        k_counts: Counts = None,
        out: Tensor | None = None,
        **fp8: Unpack[Fp8],
    ) -> Tensor:
        """a [m, own k], b [n, k] -> [own m, n]: the projection out of Ulysses's attention."""
        if fp8:
            return multiply("a2a_gemm", self.name, a, b, bias, (m_counts, k_counts), fp8, out)
        return call("a2a_gemm", self.name, a, b, bias, m_counts, k_counts, None, out=out)

    def explain(self, operation: str, a: Tensor, b: Tensor, **options: Any) -> str:
        """Says where the plan of a GEMM method, such as "ag_gemm", would come from, and why.

        Further lines give the times that were compared, and the figures that were measured.
        It takes that method's counts and scales, and runs nothing. One rank may call it alone.
        """
        if operation not in GEMMS:
            raise ValueError(f"operation is {operation!r}; use {', '.join(GEMMS)}")
        counts = [options.pop(f"{name}_counts", None) for name in GEMMS[operation].dimensions]
        if unknown := options.keys() - Fp8.__annotations__.keys():
            raise TypeError(f"{operation} has no argument {min(unknown)!r}")
        return scaled.explain(find(self.name), GEMMS[operation], a, b, counts, cast(Fp8, options))

    def all_gather(
        self, input: Tensor, *, counts: Counts = None, out: Tensor | None = None
    ) -> Tensor:
        """Joins the ranks' inputs along the first dimension."""
        return call("all_gather", self.name, input, counts, out=out)

    def all_to_all(
        self,
        input: Tensor,
        *,
        counts: Sequence[Sequence[int]] | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """Rank i sends rank j the next `counts[i][j]` indices of its first dimension."""
        flat = None
        if counts is not None:
            if not _is_square(counts, self.ranks):
                error = ValueError(f"counts must be {self.ranks} lists of {self.ranks} integers")
                refused(self.name, error)
                raise error
            flat = [count for row in counts for count in row]
        return call("all_to_all", self.name, input, flat, out=out)

    def all_reduce(self, input: Tensor, *, out: Tensor | None = None) -> Tensor:
        """Sums the ranks' inputs, in rank order in float32. `out` may be `input`."""
        return call("all_reduce", self.name, input, None, out=out)

    def all_reduce_rmsnorm(
        self,
        x: Tensor,
        residual: Tensor,
        weight: Tensor,
        eps: float,
        *,
        unit_offset: bool = False,
        quantize: torch.dtype | None = None,
        inplace: bool = False,
    ) -> tuple[Tensor, ...]:
        """Returns `(normed, total)`: total = all_reduce(x) + residual, and its RMSNorm.

        `unit_offset` takes 1 + weight, as Gemma does. With `inplace`, `total` is `residual` itself.
        `quantize` names an FP8 type for `normed`, and adds a third result: a scale for each row.
        """
        norm = residual, weight, eps, unit_offset
        return call_with_norm("all_reduce_rmsnorm", self.name, (x,), norm, quantize, inplace)

    def reduce_scatter(
        self, input: Tensor, *, counts: Counts = None, out: Tensor | None = None
    ) -> Tensor:
        """This rank's part, along the first dimension, of the sum of the ranks' inputs."""
        return call("reduce_scatter", self.name, input, counts, out=out)

    @_untraced
    def signals(self, count: int) -> list[Signal]:
        """Collective. Words that start at 0, and last as long as the world."""
        try:
            return one_sided.signals(find(self.name), count)
        except BaseException as error:
            abandon(self.name, error)
            raise

    @_untraced
    def put(
        self, to: Tensor, source: Tensor, peer: int, *, signal: Signal | None = None, value: int = 1
    ) -> None:
        """Copies `source` to the peer's counterpart of `to`, then sets the peer's `signal`.

        `to` is in the heap. The copy runs beside the stream's later work, until quiet(peer).
        """
        one_sided.transfer(find(self.name), lib.ferry_put, (to, source), peer, signal, value)

    @_untraced
    def get(
        self, to: Tensor, source: Tensor, peer: int, *, signal: Signal | None = None, value: int = 1
    ) -> None:
        """Copies the peer's counterpart of `source` to `to`, then sets this rank's `signal`.

        `source` is in the heap. The copy runs beside the stream's later work, until quiet(peer).
        """
        one_sided.transfer(find(self.name), lib.ferry_get, (to, source), peer, signal, value)
        torch.autograd.graph.increment_version(to)

    @_untraced
    def signal(self, signal: Signal, peer: int, *, value: int = 1) -> None:
        """Sets the peer's signal, once the earlier puts and gets with that peer have landed."""
        one_sided.transfer(find(self.name), lib.ferry_put, None, peer, signal, value)

    @_untraced
    def wait(self, signal: Signal, peer: int, *, value: int = 1) -> None:
        """Holds the stream until `peer` has brought this rank's signal to `value`, or past it."""
        one_sided.wait(find(self.name), signal, peer, value)

    @_untraced
    def quiet(self, peer: int) -> None:
        """Holds the stream until this rank's puts and gets with the peer have landed."""
        one_sided.quiet(find(self.name), peer)

    @_untraced
    def open_all_gather(
        self, input: Tensor, *, counts: Counts = None, out: Tensor | None = None
    ) -> AbstractContextManager[Tensor]:
        """Collective, when entered. An all-gather that runs beside the kernels of a `with` block.

        It gives the output, in which those kernels must wait for the other ranks' rows.
        """
        return open_calls.all_gather(self.name, input, counts, out)

    @_untraced
    def triggered(self, transfers: Sequence[Transfer]) -> AbstractContextManager[None]:
        """Collective. A plan of this rank's transfers, each of which waits behind its gate.

        Every `with` of it is one collective round, whose kernels must trigger all these gates.
        """
        try:
            return open_calls.triggered(find(self.name), transfers)
        except BaseException as error:
            abandon(self.name, error)
            raise

    @_untraced
    def kernel_handle(self, block: Tensor | None = None) -> Tensor:
        """What the functions of ferry.triton take. It is valid until the world is closed.

        `block` is a heap tensor, into which a kernel may then ask for its peers' pointers.
        """
        return open_calls.kernel_handle(find(self.name), block)
