#!/usr/bin/env python3
"""Measures how much longer a call takes the calling thread from Python than from C.

The C side is a compiled loop that repeats the very struct that the package passes. The Python side
is the public call, and includes allocating the result. A world of one rank keeps waits for peers
out of both; the package does the same work for any number.
On a GPU the calls only enqueue, and each batch is short enough not to fill the stream.
"""

import argparse
import ctypes
import inspect
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

import ferry
from ferry import _c
from ferry._core.member import find

BATCH = 20
LOOP = """
int repeat(int (*call)(void*, void*, void*), void* world, void* args, void* stream, int count) {
  int status = 0;
  while (count-- > 0 && status == 0) status = call(world, args, stream);
  return status;
}
"""


def compile_loop() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "loop.so")
        command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", "-xc", "-", f"-o{path}"]
        subprocess.run(command, input=LOOP, text=True, check=True)
        repeat = ctypes.CDLL(str(path)).repeat
    repeat.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_int]
    return repeat


def measure(
    world: ferry.World, call: Callable[[], Tensor], expected: Tensor, repeat: Any, batches: int
) -> list[float]:
    """The median microseconds of a call from C and from Python, in alternating batches."""
    member = find(world.name)
    member.calls.clear()
    result = call()
    cached = inspect.getclosurevars(next(iter(member.calls.values()))).nonlocals["call"]
    function = (
        _c.lib.ferry_gemm if isinstance(cached.args, _c.GemmArgs) else _c.lib.ferry_collective
    )
    args = type(cached.args).from_buffer_copy(cached.args)  # whose output stays `result`
    result.zero_()

    def from_c() -> None:
        _c.check(repeat(function, member.handle, ctypes.byref(args), member.stream(), BATCH))

    def from_python() -> None:
        for _ in range(BATCH):
            call()

    samples: list[list[float]] = [[], []]
    for _ in range(batches + 1):
        for times, batch in zip(samples, (from_c, from_python), strict=True):
            start = time.perf_counter()
            batch()
            times.append((time.perf_counter() - start) * 1e6 / BATCH)
            world.synchronize()
    if not torch.equal(result, expected) or not torch.equal(call(), expected):
        raise SystemExit("a result is wrong")
    return [statistics.median(times[1:]) for times in samples]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--batches", type=int, default=200, help=f"of {BATCH} calls each")
    options = parser.parse_args()
    if options.batches < 1:
        parser.error("--batches must be at least 1")

    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    store = dist.HashStore()  # type: ignore[attr-defined]
    dist.init_process_group("gloo", store=store, rank=0, world_size=1)
    assert dist.group.WORLD is not None
    group = dist.group.WORLD.group_name
    a, b = torch.randint(-2, 3, (2, 16, 32)).to(options.device, torch.bfloat16)
    bt, c, out = b.t(), a @ b.t(), torch.empty_like(a)
    world = ferry.World(device=a.device)
    ferry.use_world(world)
    rows: dict[str, tuple[Callable[[], Tensor], Tensor]] = {
        "ag_gemm": (lambda: world.ag_gemm(a, b), c),
        "ag_gemm_k": (lambda: world.ag_gemm_k(a, b), c),
        "gemm_ag": (lambda: world.gemm_ag(a, b), c),
        "gemm_rs": (lambda: world.gemm_rs(a, b), c),
        "gemm_ar": (lambda: world.gemm_ar(a, b), c),
        "all_gather": (lambda: world.all_gather(a), a),
        "all_to_all": (lambda: world.all_to_all(a), a),
        "all_reduce": (lambda: world.all_reduce(a), a),
        "all_reduce(out=)": (lambda: world.all_reduce(a, out=out), a),
        "reduce_scatter": (lambda: world.reduce_scatter(a), a),
        "fused_all_gather_matmul": (
            lambda: ferry.fused_all_gather_matmul(a, [bt], 0, group, return_A=False)[1][0],
            c,
        ),
        "fused_matmul_reduce_scatter": (
            lambda: ferry.fused_matmul_reduce_scatter(a, bt, "sum", 0, group),
            c,
        ),
    }
    repeat = compile_loop()
    print(f"{f'us a call, on {world.device}':28} {'C':>8} {'Python':>8} {'more':>8}")
    for name, (call, expected) in rows.items():
        in_c, in_python = measure(world, call, expected, repeat, options.batches)
        print(f"{name:28} {in_c:8.1f} {in_python:8.1f} {in_python - in_c:8.1f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
