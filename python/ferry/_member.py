"""One rank's membership of a world: its C worlds, their lifetime, and the heap.

Operators cannot take objects, so they find a member by its name.

`Member.lock` is held across every collective call, and guards the cached argument structs. check()
and abort() must work while another thread is blocked in a call, so they take only `_lifetime`,
which is held wherever a C world is given up.
"""

import atexit
import ctypes
import itertools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from ferry import _c, _dlpack
from ferry._c import Error, check, lib

_members: dict[str, "Member"] = {}
_serials = itertools.count()
_lifetime = threading.RLock()


def find(name: str) -> "Member":
    try:
        return _members[name]
    except KeyError:
        raise ValueError("world is closed") from None


def abandon(name: str, cause: BaseException) -> None:
    """Aborts a world whose collective call this rank has failed to make.

    Its peers would otherwise wait, and then pair their call with this rank's next one. A lack of
    room is the same on every rank, so then nobody waits.
    """
    member = _members.get(name)
    shared = isinstance(cause, Error) and cause.status == "out_of_memory"
    if member is not None and member.ranks > 1 and not shared:
        member.abort()


def _all_gather(group: dist.ProcessGroup, device: torch.device, mine: bytes) -> bytes:
    if "cpu:" in dist.get_backend_config(group):
        device = torch.device("cpu")
    elif device.type == "cpu":
        device = torch.device("cuda")
    # gloo's threads cannot write to tensors made in inference mode.
    with torch.inference_mode(False):
        part = torch.tensor(list(mine), dtype=torch.uint8, device=device)
        parts = [torch.empty_like(part) for _ in range(group.size())]
        dist.all_gather(parts, part, group)
        return bytes(torch.cat(parts).tolist())


class Member:
    def __init__(
        self,
        group: dist.ProcessGroup,
        device: torch.device,
        heap_bytes: int,
        workspace_bytes: int,
        timeout_ms: int,
        settings: str,
        tuning_table: bytes,
    ) -> None:
        self.group, self.device = group, device
        self.rank, self.ranks = group.rank(), group.size()
        self.on_gpu = device.type == "cuda"
        # Never "auto", which could end at host for a GPU's pointers.
        self.backend = "host" if not self.on_gpu else "rocm" if torch.version.hip else "cuda"
        self.ordinal = device.index if self.on_gpu else 0
        self.lock = threading.RLock()
        self.calls: dict[tuple[Any, ...] | None, Callable[..., Any]] = {}
        self.workspace_bytes = workspace_bytes
        # A larger workspace takes a new C world, which would leave a heap behind.
        self.grows = heap_bytes == 0 and self.ranks > 1
        self._options = _c.WorldOptions(
            size=ctypes.sizeof(_c.WorldOptions),
            rank=self.rank,
            ranks=self.ranks,
            backend=self.backend.encode(),
            device=self.ordinal,
            timeout_ms=timeout_ms,
            device_heap_bytes=heap_bytes,
            settings=settings.encode(),
            tuning_table=tuning_table,
        )
        self._process = os.getpid()
        self._blocks: dict[int, bool] = {}  # by address, oldest first: whether a tensor uses it
        self._captured = False  # whether a graph may use `handle`
        self._outgrown: list[int] = []  # C worlds that graphs may still use
        self._closed = False
        self.handle = self._create(workspace_bytes)
        # Results' shapes depend on the rank and the size, so the compiler's caches must see them.
        self.name = f"world {next(_serials)}, rank {self.rank} of {self.ranks}"
        _members[self.name] = self

    def _create(self, workspace_bytes: int) -> int:
        _c.require_backend(self.backend)
        failures: list[BaseException] = []

        def all_gather(_context: int, mine: int, everyones: int, size: int) -> int:
            try:
                data = _all_gather(self.group, self.device, ctypes.string_at(mine, size))
            except BaseException as failure:  # it cannot pass through C
                failures.append(failure)
                return 1
            ctypes.memmove(everyones, data, len(data))
            return 0

        options = _c.WorldOptions.from_buffer_copy(self._options)
        options.all_gather = _c.AllGatherFn(all_gather)
        options.workspace_bytes = workspace_bytes
        handle = ctypes.c_void_p()
        status = lib.ferry_world_create(ctypes.byref(options), ctypes.byref(handle))
        if failures:
            raise failures[0]
        check(status)
        assert handle.value is not None
        return handle.value

    def stream(self) -> int:
        # torch.cuda.current_stream() would take a fifth of a call's time.
        return torch._C._cuda_getCurrentRawStream(self.ordinal) if self.on_gpu else 0

    def capturing(self) -> bool:
        return self.on_gpu and torch.cuda.is_current_stream_capturing()

    def require_no_capture(self, what: str) -> None:
        if self.capturing():
            raise Error(f"{what} waits for the device, so a graph cannot capture it", "unsupported")

    def prepare(self, workspace_bytes: int, required: bool) -> int:
        """Returns the C world for a call that wants this workspace. Every rank decides alike."""
        if self._closed:
            raise ValueError("world is closed")
        if not self.grows:
            return self.handle
        capturing = self.capturing()
        if workspace_bytes > self.workspace_bytes:
            if not capturing:
                self._grow(max(workspace_bytes, 2 * self.workspace_bytes))
            elif required:
                raise Error(
                    f"this call needs a workspace of {workspace_bytes} bytes, and the world's "
                    f"{self.workspace_bytes} cannot grow during a graph capture; make the call "
                    "once before the capture, or give the world more workspace_bytes",
                    "out_of_memory",
                )
        self._captured |= capturing
        return self.handle

    def _grow(self, workspace_bytes: int) -> None:
        # If only some ranks are here, the barrier says so at once; the group would wait for long.
        check(lib.ferry_barrier(self.handle, self.stream()))
        check(lib.ferry_synchronize(self.handle, self.stream()))
        larger = self._create(workspace_bytes)
        with _lifetime:
            old, self.handle, self.workspace_bytes = self.handle, larger, workspace_bytes
            if self._captured:
                self._outgrown.append(old)
        if not self._captured:
            lib.ferry_world_destroy(old)
        self._captured = False

    def _handles(self) -> list[int]:
        return [*self._outgrown, self.handle] if self.handle else []

    def check(self) -> None:
        with _lifetime:
            for handle in self._handles():
                check(lib.ferry_world_check(handle))

    def abort(self) -> None:
        with _lifetime:
            for handle in self._handles():
                lib.ferry_world_abort(handle)

    def synchronize(self) -> None:
        self.require_no_capture("synchronize()")
        with self.lock:
            check(lib.ferry_synchronize(self.prepare(0, False), self.stream()))
        self.check()

    def barrier(self) -> None:
        with self.lock:
            check(lib.ferry_barrier(self.prepare(0, False), self.stream()))

    def allocate(self, size: int) -> torch.Tensor:
        """Collective. The bytes' storage keeps the block, and the C world, alive."""
        self.require_no_capture("empty()")
        with self.lock:
            handle = self.prepare(0, False)
            self._free_unused_blocks()
            pointer = ctypes.c_void_p()
            check(lib.ferry_alloc(handle, _c.MEMORY_DEVICE, size, ctypes.byref(pointer)))
            assert pointer.value is not None
            block = _dlpack.bytes_at(pointer.value, size, self.backend, self.ordinal)
            self._blocks[pointer.value] = True
            weakref.finalize(block.untyped_storage(), self._release, pointer.value).atexit = False
            return block

    def _free_unused_blocks(self) -> None:
        """Tensors die at different times on different ranks, yet all must free the same blocks."""
        if not self._blocks:
            return
        blocks = list(self._blocks.items())
        users = torch.tensor([used for _, used in blocks], dtype=torch.float32, device=self.device)
        if self.on_gpu:
            torch.cuda.synchronize(self.device)  # work on any stream may use a dead tensor's block
        counts = torch.ops.ferry.all_reduce(self.name, users, None).tolist()
        self.check()
        for (address, _), count in zip(blocks, counts, strict=True):
            if count == 0:
                check(lib.ferry_free(self.handle, address))
                del self._blocks[address]

    def _release(self, address: int) -> None:
        self._blocks[address] = False
        # Destroying waits for the device, which would spoil a capture. The exit then frees it.
        if self._closed and self._process == os.getpid() and not self.capturing():
            self._destroy_if_unused()

    def close(self) -> None:
        self.require_no_capture("close()")
        with self.lock:
            self._closed = True
            _members.pop(self.name, None)
            del self.group
            self.calls.clear()
            if self.on_gpu and any(self._blocks.values()):
                torch.cuda.synchronize(self.device)  # peers need the work that is still queued
            self._destroy_if_unused()

    def _destroy_if_unused(self) -> None:
        with _lifetime:
            if any(self._blocks.values()):
                return
            handles = self._handles()
            self.handle, self._outgrown = 0, []
        for handle in handles:
            lib.ferry_world_destroy(handle)


def close(name: str) -> None:
    if member := _members.get(name):
        member.close()


@atexit.register
def _leave_all() -> None:
    for member in list(_members.values()):
        if member._process != os.getpid():
            continue
        # After an uncaught exception, or with a daemon thread still in a call, nobody should wait.
        idle = member.lock.acquire(blocking=False)
        if not idle or hasattr(sys, "last_value"):
            member.abort()
        member.close()
