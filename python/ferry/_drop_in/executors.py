"""Runs a process group's tasks for one device, in order, on a world that the first one creates.

On the CPU a call of Ferry's returns when it is done, so a thread makes them all: callers only put
tasks in its queue, and it alone creates and calls the world. On a GPU the caller enqueues them.

Ranks meet by a name, not through the group, on which other threads may be making calls meanwhile.
"""

import atexit
import os
import queue
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ferry._c import Error, WorldOptions
from ferry._core import calls, process_group, watchdog
from ferry._core.member import Member
from ferry._drop_in.collectives import Counts, Task
from ferry._drop_in.work import CpuWork, GpuWork

_CPU = torch.device("cpu")
_WORKSPACE_BYTES = 64 << 20  # to start with
_MOST_CACHED = 1024
_PATIENCE_S = 5  # for a thread whose world has been aborted

_open: set["Executor"] = set()
os.register_at_fork(after_in_child=_open.clear)


class Executor:
    def __init__(self, group: dist.ProcessGroup, device: torch.device, name: str) -> None:
        self.rank, self.ranks = group.rank(), group.size()
        self._group, self._device, self._name = group, device, name
        self._members: dict[torch.device, Member] = {}
        self._failure: BaseException | None = None  # which ends all later calls
        self._refusals = 0  # before the task that is running
        _open.add(self)

    def submit(self, task: Task, asynchronous: bool, refusals: int) -> dist.Work:
        """Ranks that have not had equally many calls refused meet a mismatch."""
        raise NotImplementedError

    def drain(self) -> None:
        """Waits for all that has been submitted."""
        raise NotImplementedError

    def _require_open(self) -> None:
        if self not in _open:
            raise Error(
                "this process group has been destroyed, or belongs to the process from which this "
                "one was forked",
                "invalid_argument",
            )

    def _member(self, device: torch.device) -> Member:
        if self._failure is not None:
            raise self._failure
        if (member := self._members.get(device)) is not None:
            return member
        options = WorldOptions(
            rendezvous=f"{self._name}-{device.type}".encode(),
            timeout_ms=process_group.timeout_ms_of(self._group, self._device),
            workspace_bytes=_WORKSPACE_BYTES,
            settings=b"measure=0" if device == _CPU else b"",  # its collectives have one method
        )
        try:
            member = self._members[device] = Member(self._group, device, options)
        except BaseException as error:
            self._failure = error
            raise
        watchdog.watch(member)
        if self._failure is not None:  # abort() came meanwhile
            member.abort()
        return member

    def run(self, operation: str, input: Tensor, output: Tensor, counts: Counts) -> None:
        member = self._member(input.device)
        key = (operation, input.dtype, input.numel(), counts)
        planned: dict[Any, Any] = member.calls
        if (call := planned.get(key)) is None:
            if len(planned) >= _MOST_CACHED:
                planned.clear()
            call = planned[key] = calls.plan_collective(member, operation, input, counts, output)
        if self._refusals:
            call = replace(call, tag=calls.tag_of(call.tag, self._refusals))
        calls.run_collective(member, call, input, output)

    def gather_on_host(self, row: list[int]) -> list[list[int]]:
        mine = torch.tensor(row, dtype=torch.int64, device=_CPU)
        everyones = mine.new_empty(self.ranks * len(row))
        self.run("all_gather", mine, everyones, None)
        return everyones.view(self.ranks, -1).tolist()

    def abort(self) -> None:
        if self in _open:
            self._failure = Error("the process group has been aborted", "aborted")
            for member in list(self._members.values()):
                member.abort()

    def close(self) -> None:
        if self in _open:
            _open.remove(self)
            if self._stop():
                for member in self._members.values():
                    watchdog.leave(member)

    def _stop(self) -> bool:
        """Returns whether nobody is using the worlds any more."""
        return True


class CpuExecutor(Executor):
    def __init__(self, group: dist.ProcessGroup, device: torch.device, name: str) -> None:
        super().__init__(group, device, name)
        self._queue: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        # gloo notices at once if a rank dies before it comes, and a meeting by name does not.
        self._arrival: dist.Work | None = group.allreduce([torch.zeros(1, device=_CPU)])
        self._thread = threading.Thread(target=self._serve, name="ferry group", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while (job := self._queue.get()) is not None:
            job()
            del job  # and with it the tensors

    def submit(self, task: Task, asynchronous: bool, refusals: int) -> dist.Work:
        self._require_open()
        work = CpuWork(task)

        def job() -> None:
            try:
                self._refusals = refusals
                if self._arrival is not None:
                    self._arrival.wait()
                    self._arrival = None
                with torch.inference_mode():  # the only mode that can write to any tensor
                    task.run(self)
            except BaseException as error:
                work.done.set_exception(error)
            else:
                work.done.set_result(None)

        self._queue.put(job)
        if threading.current_thread() is self._thread:  # a future's callback, which may wait for it
            self.drain()
        return work

    def drain(self) -> None:
        if threading.current_thread() is not self._thread:
            if self in _open:
                reached = threading.Event()
                self._queue.put(reached.set)
                reached.wait()
            return
        while not self._queue.empty():
            if (job := self._queue.get()) is None:
                self._queue.put(None)
                return
            job()

    def _stop(self) -> bool:
        self._queue.put(None)
        self._thread.join(None if self._failure is None else _PATIENCE_S)
        return not self._thread.is_alive()


class GpuExecutor(Executor):
    """The library keeps the calls of a world in order, whatever their streams."""

    def __init__(self, group: dist.ProcessGroup, device: torch.device, name: str) -> None:
        super().__init__(group, device, name)
        self._side = torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]

    def submit(self, task: Task, asynchronous: bool, refusals: int) -> dist.Work:
        self._require_open()
        if self._device not in self._members and torch.cuda.is_current_stream_capturing():
            raise Error("make a group's first collective before the graph capture", "unsupported")
        member = self._member(self._device)
        stream = torch.cuda.current_stream(self._device)
        if asynchronous:
            self._side.wait_stream(stream)
            stream = self._side
        self._refusals = refusals
        with torch.cuda.stream(stream), torch.inference_mode():
            task.run(self)
        return GpuWork(task, stream, asynchronous, member.check)

    def join(self) -> None:
        """Holds the current stream until the asynchronous calls have finished."""
        torch.cuda.current_stream(self._device).wait_stream(self._side)

    def drain(self) -> None:
        if self in _open and (member := self._members.get(self._device)):
            self._side.synchronize()
            member.synchronize()


@atexit.register
def _close_all() -> None:
    """Runs before the watchdog's handler, which would abort the calls that are still queued."""
    executors = list(_open)
    if hasattr(sys, "last_value"):  # after an uncaught exception, nobody should wait
        for executor in executors:
            executor.abort()
    for executor in executors:
        executor.close()
