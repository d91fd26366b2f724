"""PyTorch as a contender: `ferry-bench --torch FILE`.

In link/ and node/ the kernel is `torch.ops.symm_mem._async_input_mm`, which polls one signal for
each shard of A. It is fed as Ferry is, by one copy from pinned host memory for each peer. Its own
shard is in place and its signals are lowered before the clock starts, and it has no handshake.
In the FP8 rows of alone/ it is `torch._scaled_mm`.

ferry-bench sends a request on each line, and gets `ok VALUE`, `skip REASON` or `error MESSAGE`:

    version                 PyTorch's version
    load RANKS M N K LINKS  prepares a case; N is this rank's part; 1/LINKS of each copy crosses
    alone M N K KIND CALLS  prepares a graph of FP8 GEMMs; KIND is as in the row's name
    run REST                rests that many microseconds, then gives those of one checked replay
"""

import math
import os
import sys
import time
from collections.abc import Callable
from typing import TypeVar

import torch

CACHE_LINE = 64  # elements
TILE_ROWS = 128
SCALE_BLOCK = 128

Result = TypeVar("Result")


class UnsupportedError(Exception):
    """The kernel does not take this case."""


def uniform(rows: int, columns: int) -> torch.Tensor:
    return torch.empty(rows, columns, dtype=torch.bfloat16, device="cuda").uniform_(-1, 1)


def capture(enqueue: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = enqueue()
    return graph, result


def time_replay(graph: torch.cuda.CUDAGraph, rest_microseconds: float) -> float:
    start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    stop = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
    stream = torch.cuda.current_stream()
    stop.record(stream)  # an event is created when it is first recorded
    start.record(stream)
    torch.cuda.synchronize()
    end = time.perf_counter() + 1e-6 * rest_microseconds
    while time.perf_counter() < end:
        os.sched_yield()

    start.record(stream)
    graph.replay()
    stop.record(stream)
    stop.synchronize()
    return 1e3 * float(start.elapsed_time(stop))


# With a looseness of 1, the bounds are those that ferry-bench sets for cuBLAS.
def verify(found: torch.Tensor, expected: torch.Tensor, k: int, looseness: int = 1) -> None:
    bound = expected.abs().div_(16).add_(math.sqrt(k) / 3 / 32).mul_(looseness)
    right = (found - expected).abs_() <= bound
    if not right.all():
        wrong = right.numel() - int(right.sum())
        raise ValueError(f"wrong result: {wrong} of {right.numel()} elements")


class Version:
    def __init__(self, case: "Case") -> None:
        a = uniform(*case.gathered.shape)
        self.a = a
        self.pinned = torch.empty_like(a[case.rows :], device="cpu", pin_memory=True)
        self.pinned.copy_(a[case.rows :])
        self.graph, self.c = capture(lambda: case.enqueue(self.pinned))


class Case:
    def __init__(self, ranks: int, m: int, n: int, k: int, links: int) -> None:
        if m % (ranks * TILE_ROWS) != 0 or n % 8 != 0 or k % 8 != 0:
            raise UnsupportedError(f"it needs shards of {TILE_ROWS} x i rows, and 16-byte rows")
        self.rows = m // ranks
        self.crossing = CACHE_LINE * math.ceil(self.rows * k / links / CACHE_LINE)
        self.b = uniform(n, k)
        self.gathered = uniform(m, k)
        self.words = torch.ones(ranks, dtype=torch.int32, device="cuda")
        self.signals = self.words.view(torch.uint32)
        self.copies = torch.cuda.Stream(priority=-1)  # type: ignore[no-untyped-call]
        self.multiply()  # loads the kernel
        self.timed, self.spoiler = Version(self), Version(self)
        self.expected = self.timed.a @ self.b.T
        self.gathered.copy_(self.timed.a)

    def multiply(self) -> torch.Tensor:
        c: torch.Tensor = torch.ops.symm_mem._async_input_mm(
            self.gathered, self.b.T, self.signals, 0
        )
        return c

    # PyTorch itself sets a captured signal by a memset. That needs an SM, which the kernel may
    # never give up; a stream write needs none.
    def enqueue(self, pinned: torch.Tensor) -> torch.Tensor:
        write = torch._C._distributed_c10d._SymmetricMemory.stream_write_value32
        landings = torch.split(self.gathered, self.rows)
        self.copies.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.copies):
            for peer, shard in enumerate(torch.split(pinned, self.rows), start=1):
                part = slice(self.crossing)
                landings[peer].view(-1)[part].copy_(shard.view(-1)[part], non_blocking=True)
                write(self.signals, peer, 1)
        c = self.multiply()
        torch.cuda.current_stream().wait_stream(self.copies)
        return c

    def run(self, rest_microseconds: float) -> float:
        # Another version spoils what crosses, so that a replay that reads stale rows is wrong.
        self.words[1:].zero_()
        self.spoiler.graph.replay()
        self.words[1:].zero_()
        self.timed.c.fill_(math.nan)
        microseconds = time_replay(self.timed.graph, rest_microseconds)
        verify(self.timed.c, self.expected, self.b.shape[1])
        return microseconds


class Fp8Layers:
    """Calls back to back, each with other weights. The data is drawn as ferry-bench draws it."""

    def __init__(self, m: int, n: int, k: int, kind: str, calls: int) -> None:
        width = SCALE_BLOCK if kind == "fp8-blocks" else k  # of the columns that share a scale
        height = SCALE_BLOCK if kind == "fp8-blocks" else 1  # of B's rows that do
        self.fast = kind == "fp8-fast"
        self.a = uniform(m, k).to(torch.float8_e4m3fn)
        self.bs = [uniform(n, k).to(torch.float8_e4m3fn) for _ in range(calls)]
        self.a_scales = (torch.rand(k // width, m, device="cuda") + 0.5).T
        self.b_scales = torch.rand(math.ceil(n / height), k // width, device="cuda") + 0.5

        def scaled(values: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
            return (values.float() * scales.repeat_interleave(width, 1)).bfloat16()

        a = scaled(self.a, self.a_scales)
        by_row = self.b_scales.repeat_interleave(height, 0)[:n]
        self.expected = [a @ scaled(b, by_row).T for b in self.bs]
        try:
            self.multiply()  # loads the kernel
        except (NotImplementedError, ValueError) as reason:
            raise UnsupportedError(reason) from reason
        self.graph, self.cs = capture(self.multiply)

    def multiply(self) -> list[torch.Tensor]:
        return [
            torch._scaled_mm(
                self.a,
                b.T,
                self.a_scales,
                self.b_scales.T,
                out_dtype=torch.bfloat16,
                use_fast_accum=self.fast,
            )
            for b in self.bs
        ]

    def run(self, rest_microseconds: float) -> float:
        for c in self.cs:
            c.fill_(math.nan)
        microseconds = time_replay(self.graph, rest_microseconds)
        for c, expected in zip(self.cs, self.expected, strict=True):
            verify(c, expected, self.a.shape[1], 2)
        return microseconds


class Server:
    def __init__(self) -> None:
        self.case: Case | Fp8Layers | None = None

    def answer(self, words: list[str]) -> object:
        match words:
            case ["version"]:
                if not torch.cuda.is_available():
                    raise ValueError(f"PyTorch {torch.__version__} sees no CUDA device")
                torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
                return torch.__version__
            case ["load", ranks, m, n, k, links]:
                self.case = None
                self.case = Case(int(ranks), int(m), int(n), int(k), int(links))
                return ""
            case ["alone", m, n, k, kind, calls]:
                self.case = None
                self.case = Fp8Layers(int(m), int(n), int(k), kind, int(calls))
                return ""
            case ["run", rest] if self.case is not None:
                return self.case.run(float(rest))
        raise ValueError(f"cannot serve '{' '.join(words)}'")


def main() -> None:
    server = Server()
    for request in sys.stdin:
        try:
            reply = f"ok {server.answer(request.split())}"
        except UnsupportedError as reason:
            reply = f"skip {reason}"
        except (AttributeError, RuntimeError, ValueError) as error:
            reply = f"error {error}"
        print(" ".join(reply.splitlines()), flush=True)


if __name__ == "__main__":
    main()
