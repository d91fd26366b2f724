"""One rank's membership of a world: its C world, its calls' order, its fault and its lifetime.

Operators cannot take objects, so they find a member by its name. A forked child finds none of its
parent's, so it touches neither their C worlds nor their locks.

A collective call runs between take_turn() and end_turn(), which also guard the cached argument
structs and keep close() out. Whatever any thread may do during a call uses borrow() instead.
`_lifetime` guards the giving up of the C world, and is never held across a wait.
"""

import contextlib
import ctypes
import itertools
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from ferry import _c
from ferry._c import Error, check, lib
from ferry._core import private, process_group
from ferry._core.turn import Turn

members: dict[str, "Member"] = {}
# A forked child must not drop these: their process groups would wait for threads that it lacks.
_inherited: dict[str, "Member"] = {}
_serials = itertools.count()
_current_stream: Callable[[int], int] = getattr(  # the public way takes a fifth of a call's time
    torch._C, "_cuda_getCurrentRawStream", lambda gpu: torch.cuda.current_stream(gpu).cuda_stream
)


def _disown_all() -> None:
    _inherited.update(members)
    members.clear()


os.register_at_fork(after_in_child=_disown_all)


def find(name: str) -> "Member":
    try:
        return members[name]
    except KeyError:
        if not is_inherited(name):
            raise ValueError("world is closed") from None
        raise Error(
            "this world belongs to the process from which this one was forked; a child needs a "
            "process group and a world of its own",
            "invalid_argument",
        ) from None


def is_inherited(name: str) -> bool:
    return name in _inherited


def settle(name: str, cause: BaseException) -> bool:
    """Notes that the call which `cause` leaves was made or skipped. False if that was known."""
    settled = vars(cause).get("_ferry_worlds", ())
    vars(cause)["_ferry_worlds"] = (*settled, name)
    return name not in settled


@contextlib.contextmanager
def after_enqueuing(name: str) -> Iterator[None]:
    """For the end of a call that peers have seen, which an exception must not turn into a skip."""
    try:
        yield
    except BaseException as error:
        settle(name, error)
        raise


def abandon(name: str, cause: BaseException) -> None:
    """Gives up the collective call that `cause` leaves, once, however many layers see it.

    Peers that made the call meet a mismatch, where they would pair it with this rank's next one.
    If PyTorch lacks a name that the call needs, it raises an error that says so.
    """
    member = members.get(name)
    if member is not None and settle(name, cause):
        member.skip()
    if private.is_lack(cause):
        with after_enqueuing(name):
            raise private.explain("this call", cause) from cause


def backend_of(device_type: str) -> str:
    """Never "auto", which could end at host for a GPU's pointers."""
    return "host" if device_type == "cpu" else "rocm" if torch.version.hip else "cuda"


class Member:
    def __init__(
        self, group: dist.ProcessGroup, device: torch.device, options: _c.WorldOptions
    ) -> None:
        self.group, self.device = group, device
        self.rank, self.ranks = group.rank(), group.size()
        self.on_gpu = device.type == "cuda"
        self.ordinal = device.index if self.on_gpu else 0
        self.stream: Callable[[], int] = (
            partial(_current_stream, self.ordinal) if self.on_gpu else lambda: 0
        )
        self.calls: dict[tuple[Any, ...] | None, Callable[..., Any]] = {}
        self.workspace_bytes: int = options.workspace_bytes
        self.blocks: dict[int, bool] = {}  # of the heap, oldest first: whether a tensor uses it
        self.queues: dict[int, int] = {}  # by peer
        # By peer, the storages that its queue may still be using.
        self.in_flight: defaultdict[int, dict[int, object]] = defaultdict(dict)
        self.reported = False  # whether the program has been told of the fault
        self.aborted = False  # whether the program has given the world up
        self.closed = False
        self._raced = False
        self._unaffordable = 2**64  # the least workspace that there was no memory for
        self._turn = Turn()
        self.end_turn, self.is_in_call = self._turn.lock.release, self._turn.is_taken
        self._lifetime = threading.RLock()
        self._borrowers = 0
        self._process = os.getpid()
        self.handle = self._create(options)
        # Results' shapes depend on the rank and the size, so the compiler's caches must see them.
        self.name = f"world {next(_serials)}, rank {self.rank} of {self.ranks}"
        members[self.name] = self

    def _create(self, options: _c.WorldOptions) -> int:
        backend = backend_of(self.device.type)
        _c.require_backend(backend)
        options.rank, options.ranks = self.rank, self.ranks
        options.backend, options.device = backend.encode(), self.ordinal
        failures: list[BaseException] = []

        def all_gather(_context: int, mine: int, everyones: int, size: int) -> int:
            try:
                data = process_group.all_gather(
                    self.group, self.device, ctypes.string_at(mine, size)
                )
            except BaseException as failure:  # it cannot pass through C
                failures.append(failure)
                return 1
            ctypes.memmove(everyones, data, len(data))
            return 0

        if not options.rendezvous:
            options.all_gather = _c.AllGatherFn(all_gather)
        handle = ctypes.c_void_p()
        status = lib.ferry_world_create(ctypes.byref(options), ctypes.byref(handle))
        if failures:
            raise failures[0]
        check(status)
        assert handle.value is not None
        return handle.value

    def capturing(self) -> bool:
        return self.on_gpu and torch.cuda.is_current_stream_capturing()

    def require_no_capture(self, what: str) -> None:
        if self.capturing():
            raise Error(f"{what} waits for the device, so a graph cannot capture it", "unsupported")

    # Collective calls.

    def take_turn(self, report: bool = True) -> None:
        """Raises if the world is closed, or if threads have raced."""
        turn = self._turn
        if not turn.lock.acquire(False) and not turn.try_again():
            if not self.closed:
                self._raced = True
            self._refuse_turn(report)
        try:
            if turn.holder is not turn.local.__dict__:
                turn.take_over()
            if self.closed or self._raced:
                self._refuse_turn(report)
        except BaseException:
            self.end_turn()
            raise

    def _refuse_turn(self, report: bool) -> NoReturn:
        self._poison()
        if fault := self.fault():
            if report:
                self.reported = True
            raise fault
        raise ValueError("world is closed")

    def enqueue(self, function: Callable[..., int], address: int | None = None) -> None:
        """Makes a collective C call on a stream, with its struct if any. It needs the turn."""
        stream = self.stream()
        try:
            if address is None:
                status = function(self.handle, stream)
            else:
                status = function(self.handle, address, stream)
        except BaseException as interruption:  # a signal's handler runs once the call has returned
            settle(self.name, interruption)
            raise
        if status:
            self.fail(status)
        if self._raced:
            self._refuse_turn(True)

    def skip(self) -> None:
        try:
            self.take_turn(report=False)
        except (Error, ValueError):  # no call can follow
            return
        try:
            if lib.ferry_skip(self.handle, self.stream()):
                self._poison()  # nothing else keeps the next call from pairing wrongly
        finally:
            self.end_turn()

    def barrier(self) -> None:
        try:
            self.take_turn()
            try:
                self.enqueue(lib.ferry_barrier)
            finally:
                self.end_turn()
        except BaseException as error:
            abandon(self.name, error)
            raise

    def create(self, what: str, function: Callable[..., int], *args: Any) -> int:
        """Makes a collective C call that blocks, and returns the object that it has made."""
        self.require_no_capture(what)
        made = ctypes.c_void_p()
        self.take_turn()
        try:
            self.enqueue(lib.ferry_barrier)  # whose handshake finds a rank that has skipped this
            self.synchronize()
            if status := function(self.handle, *args, ctypes.byref(made)):
                self.fail(status)
        finally:
            self.end_turn()
        assert made.value is not None
        return made.value

    def grow(self, wanted: int, required: bool) -> None:
        """Collective, for a call that wants more workspace. The caller has the turn."""
        if self.ranks == 1 or self.capturing() or (wanted >= self._unaffordable and not required):
            return
        # If only some ranks are here, the barrier's handshake tells them at once.
        if status := lib.ferry_barrier(self.handle, self.stream()):
            self.fail(status)
        # Outgrown workspaces stay for the graphs that use them, so doubling bounds their sum.
        for size in sorted({wanted, max(wanted, 2 * self.workspace_bytes)}, reverse=True):
            status = lib.ferry_grow_workspace(self.handle, size)
            if status != _c.OUT_OF_MEMORY:
                break
        if status == 0:
            self.workspace_bytes = size
        elif status == _c.OUT_OF_MEMORY and not required:
            self._unaffordable = wanted
        else:
            self.fail(status)

    # Faults.

    def fault(self) -> Error | None:
        """The world's first fault. Asking does not count as reporting it."""
        with self._lifetime:
            status = lib.ferry_world_check(self.handle) if self.handle else 0
        if status == 0:
            return None
        if self._raced and status == _c.ABORTED:
            return Error(
                f"two threads of rank {self.rank} called the world at once, so their calls have no "
                "order; make them take turns, or give each a world",
                "invalid_argument",
            )
        return Error(_c.last_error(), _c.name_of(status))

    def take_unreported_fault(self) -> Error | None:
        """The caller must raise or print it. An abort is no news to a program that has aborted."""
        fault = None if self.reported else self.fault()
        if fault is None or (self.aborted and fault.status == "aborted"):
            return None
        self.reported = True
        return fault

    def fail(self, status: int) -> NoReturn:
        """Raises the failure of the C call that this thread has just made, or the world's fault."""
        error = _c.error_of(status)
        if fault := self.fault():
            self.reported, error = True, fault
        raise error

    def check(self) -> None:
        if fault := self.fault():
            self.reported = True
            raise fault

    def _poison(self) -> None:
        with self._lifetime:
            if not self.closed:
                lib.ferry_world_abort(self.handle)

    def abort(self) -> None:
        self.aborted = True
        with self._lifetime:
            if self.handle:
                lib.ferry_world_abort(self.handle)

    def synchronize(self) -> None:
        self.require_no_capture("synchronize()")
        with self.borrow() as handle:
            if status := lib.ferry_synchronize(handle, self.stream()):
                self.fail(status)

    # Lifetime.

    @contextlib.contextmanager
    def borrow(self) -> Iterator[int]:
        """Keeps the C world alive for a call that is not collective."""
        with self._lifetime:
            if self.closed:
                raise ValueError("world is closed")
            self._borrowers += 1
        try:
            yield self.handle
        finally:
            with self._lifetime:
                self._borrowers -= 1
            self._destroy_if_unused()

    def release(self, address: int) -> None:
        """No tensor uses this block of the heap any more."""
        self.blocks[address] = False
        # Destroying waits for the device, which would spoil a capture. The exit then frees it.
        if self.closed and self._process == os.getpid() and not self.capturing():
            self._destroy_if_unused()

    def close(self) -> Error | None:
        """Returns a fault that has not been reported, which the caller must raise or print."""
        self.require_no_capture("close()")
        with self._lifetime:
            self.closed = True
        with self._turn.lock:
            if self.name not in members:
                return None
            try:
                if self.on_gpu:  # queued work may yet fault, and peers need it
                    torch.cuda.synchronize(self.device)
                return self.take_unreported_fault()
            finally:
                lib.ferry_world_leave(self.handle)  # heap tensors may keep the C world for long
                del members[self.name], self.group
                self.calls.clear()
                self.in_flight.clear()
                self._destroy_if_unused()

    def _destroy_if_unused(self) -> None:
        with self._lifetime:
            if self.name in members or self._borrowers or any(self.blocks.values()):
                return
            handle, self.handle = self.handle, 0
        lib.ferry_world_destroy(handle)
