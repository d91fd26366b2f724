"""Jobs of two ranks whose processes' ends matter. test_jobs.py starts this, and judges them.

All are forked from one process and run side by side, so PyTorch is imported once and their idle
seconds overlap. Rank R of a job leaves JOB.R.out, JOB.R.err and JOB.R.status in the given folder.
"""

import atexit
import gc
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

atexit.register(print, "a later exit handler ran")  # than Ferry's, since they run in reverse

import ferry  # noqa: E402

PAST_THE_WATCHDOG = 8


def join(job, rank):
    store = dist.FileStore(f"{job}.store", 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2)


def faulted_world(rank):
    """Rank 0 has been told of the fault, and rank 1 has not."""
    dist.barrier()  # the timeout holds for the creation too
    world = ferry.World(device="cpu", timeout=3)
    dist.barrier()
    if rank == 0:
        with pytest.raises(ferry.Error, match="waiting for rank 1"):
            world.all_reduce(torch.ones(1))
    dist.barrier()
    return world


def idling(rank):
    faulted_world(rank)
    print("began")
    time.sleep(60 if rank else PAST_THE_WATCHDOG)
    print("ended")


def aborting(rank):
    world = ferry.World(device="cpu")
    dist.barrier()
    world.abort()
    time.sleep(PAST_THE_WATCHDOG)


def exiting(rank):
    faulted_world(rank)


def raising(rank):
    faulted_world(rank)
    if rank == 1:
        raise KeyError("the rank's own bug")


def working(rank):
    """Under multiprocessing, which ends its forked processes without exit handlers."""

    def work():
        join("worker", rank)
        faulted_world(rank)

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)


def dying(rank):
    world = ferry.World(device="cpu", heap_bytes=256)
    kept = world.empty(4, torch.float32)
    dist.barrier()
    if rank == 1:
        raise KeyError("the rank's own bug")
    with pytest.raises(ferry.Error, match="rank 1 aborted"):
        world.all_reduce(kept)


def be_a_child(world, A):
    group = dist.group.WORLD.group_name
    for call in (
        world.check,
        world.abort,
        world.barrier,
        lambda: world.all_gather(A),
        lambda: world.empty(1, A.dtype),
        lambda: ferry.fused_matmul_reduce_scatter(A, A, "sum", 0, group),
    ):
        with pytest.raises(ferry.Error, match="forked"):
            call()
    with ferry.World(dist.ProcessGroup(dist.HashStore(), 0, 1), "cpu") as own:
        assert torch.equal(own.all_gather(A), A)


def forking(rank):
    """A child fails inside its parent's `with`, while a thread of the parent is in a call."""
    A, group = torch.ones(2, 2, dtype=torch.bfloat16), dist.group.WORLD.group_name
    sums, is_child = [], False
    ferry.fused_matmul_reduce_scatter(A, A, "sum", 0, group)
    try:
        with ferry.World(device="cpu", heap_bytes=256) as world:
            block = world.empty(4, A.dtype)
            caller = threading.Thread(target=lambda: sums.append(world.all_reduce(A)))
            if rank == 0:
                caller.start()
                time.sleep(0.5)
                if is_child := (child := os.fork()) == 0:
                    be_a_child(world, A)
                    del block
                    sys.exit(3)
                assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
            dist.barrier()
            if rank == 1:
                caller.start()
            caller.join()
    except SystemExit:
        atexit._run_exitfuncs()
        os._exit(3)  # gloo cannot be shut down without its threads
    finally:
        if is_child:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert (sums[0] == 2).all()
    assert (ferry.fused_matmul_reduce_scatter(A, A, "sum", 0, group) == 4).all()


def start(job, rank):
    if process := os.fork():
        return process
    name = job.__name__
    for descriptor, kind in enumerate(("out", "err"), 1):
        os.dup2(os.open(f"{name}.{rank}.{kind}", os.O_WRONLY | os.O_CREAT), descriptor)
    if job is not working:
        join(name, rank)
    job(rank)
    sys.exit()


os.chdir(sys.argv[1])
gc.freeze()  # or each exit would spend a second on collecting PyTorch
JOBS = (idling, aborting, exiting, raising, working, dying, forking)
processes = {f"{job.__name__}.{rank}": start(job, rank) for job in JOBS for rank in (0, 1)}
for name, process in processes.items():
    Path(f"{name}.status").write_text(str(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])))
