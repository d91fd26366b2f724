"""The part of the C API that the package uses. ctypes releases the GIL during every call."""

import ctypes
import os
import re
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

BF16, F16, F32, BYTE, E4M3FN, E4M3FNUZ, E5M2 = range(7)
LAYOUT_NK, LAYOUT_KN = range(2)
MEMORY_DEVICE = 0
ACTIVATION_SWIGLU = 1
MAX_SIGNALS, MAX_GATES, MAX_PAIRS = 16384, 128, 4
HANDLE_LAYOUT, HANDLE_WORDS = 1, 8  # of a ferry_handle, whose words have 64 bits
# In the order of ferry_dimension, ferry_collective_operation and ferry_status.
DIMENSIONS = ("", "m", "n", "k")
COLLECTIVES = ("all_gather", "all_to_all", "all_reduce", "reduce_scatter")
STATUSES = (
    "ok",
    "invalid_argument",
    "unsupported",
    "out_of_memory",
    "system",
    "timeout",
    "mismatch",
    "aborted",
    "internal",
)
OUT_OF_MEMORY, ABORTED = STATUSES.index("out_of_memory"), STATUSES.index("aborted")

AllGatherFn = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p, c_size_t)


class _Sized(ctypes.Structure):
    """Each struct starts with its size, so the library accepts it after it has gained fields."""

    _fields_: ClassVar[Any] = (("size", c_size_t),)

    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


class WorldOptions(_Sized):
    _fields_ = (
        ("rank", c_int32),
        ("ranks", c_int32),
        ("backend", c_char_p),
        ("device", c_int32),
        ("timeout_ms", c_uint32),
        ("all_gather", AllGatherFn),
        ("all_gather_context", c_void_p),
        ("rendezvous", c_char_p),
        ("device_heap_bytes", c_size_t),
        ("host_heap_bytes", c_size_t),
        ("workspace_bytes", c_size_t),
        ("settings", c_char_p),
        ("passive_peers", c_int32),
        ("kernel_queues", c_int32),
        ("mpi_family", c_char_p),
        ("mpi_comm", c_int64),
        ("tuning_table", c_char_p),
    )


class PlanInfo(_Sized):
    _fields_ = (
        ("choices", c_int32 * 14),  # which the package does not read
        ("reason", c_char_p),
        ("figures", c_char_p),
        ("compared", c_char_p),
    )


class GemmOperationInfo(_Sized):
    _fields_ = (
        ("name", c_char_p),
        ("summary", c_char_p),
        ("splits", c_int32 * 3),
        ("sums", c_int32),
        ("moves_a", c_int32),
        ("gathers_a", c_int32),
    )


class Norm(_Sized):
    _fields_ = (
        ("residual", c_void_p),
        ("weight", c_void_p),
        ("total", c_void_p),
        ("eps", ctypes.c_float),
        ("unit_offset", c_int32),
        ("quantize", c_int64),
        ("scales", c_void_p),
    )


class Scales(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("scaling", c_int64),
        ("row_stride", c_int64),
        ("block_stride", c_int64),
    )


class GemmPair(_Sized):
    _fields_ = (
        ("n", c_int64),
        ("n_counts", POINTER(c_int64)),
        ("b", c_void_p),
        ("ldb", c_int64),
        ("bias", c_void_p),
        ("c", c_void_p),
        ("ldc", c_int64),
        ("b_scales", Scales),
    )


class GemmArgs(_Sized):
    _fields_ = (
        ("operation", c_int64),
        ("m", c_int64),
        ("n", c_int64),
        ("k", c_int64),
        ("m_counts", POINTER(c_int64)),
        ("n_counts", POINTER(c_int64)),
        ("k_counts", POINTER(c_int64)),
        ("dtype", c_int32),
        ("b_layout", c_int32),
        ("a", c_void_p),
        ("lda", c_int64),
        ("b", c_void_p),
        ("ldb", c_int64),
        ("bias", c_void_p),
        ("c", c_void_p),
        ("ldc", c_int64),
        ("gathered_a", c_void_p),
        ("ld_gathered", c_int64),
        ("tuning", c_void_p),
        ("tag", c_uint64),
        ("average", c_int64),
        ("more_pairs", POINTER(GemmPair)),
        ("more_pair_count", c_int64),
        ("activation", c_int64),
        ("up", c_void_p),
        ("ld_up", c_int64),
        ("a_dtype", c_int64),
        ("b_dtype", c_int64),
        ("a_scales", Scales),
        ("b_scales", Scales),
        ("up_scales", Scales),
        ("fast_accumulation", c_int64),
        ("norm", POINTER(Norm)),
        ("own_bias", c_int64),
    )


class CollectiveArgs(_Sized):
    _fields_ = (
        ("operation", c_int32),
        ("dtype", c_int32),
        ("count", c_int64),
        ("counts", POINTER(c_int64)),
        ("input", c_void_p),
        ("output", c_void_p),
        ("row_length", c_int64),
        ("tuning", c_void_p),
        ("tag", c_uint64),
        ("norm", POINTER(Norm)),
    )


_RECTANGLE = (
    ("to", c_void_p),
    ("source", c_void_p),
    ("width", c_size_t),
    ("height", c_size_t),
    ("to_pitch", c_size_t),
    ("from_pitch", c_size_t),
)


class Transfer(_Sized):
    _fields_ = (
        *_RECTANGLE,
        ("signals", c_void_p),
        ("signal_index", c_int32),
        ("signal_value", c_uint32),
    )


class TriggeredTransfer(_Sized):
    _fields_ = (
        ("peer", c_int32),
        ("get", c_int32),
        ("gate", c_int32),
        ("announce", c_int32),
        ("arrival", c_int32),
        *_RECTANGLE,
    )


class Error(RuntimeError):
    """A failure or fault, with Ferry's message.

    `status` is "timeout", "mismatch", "aborted", "out_of_memory", "unsupported", "system",
    "internal", or "invalid_argument" for a world that was misused.
    """

    __module__ = "ferry"

    def __init__(self, message: str, status: str = "internal") -> None:
        super().__init__(message)
        self.status = status


def _load(path: Path) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise ImportError(
            f"cannot load Ferry's library: {error}. Install the package with pip, on a machine "
            "with the libraries that it was built against, or set FERRY_LIBRARY to a libferry.so"
        ) from error
    signatures: dict[str, tuple[type | None, list[type]]] = {
        "last_error": (c_char_p, []),
        "version": (c_char_p, []),
        "world_create": (c_int32, [c_void_p, c_void_p]),
        "world_destroy": (None, [c_void_p]),
        "world_check": (c_int32, [c_void_p]),
        "world_leave": (c_int32, [c_void_p]),
        "world_abort": (c_int32, [c_void_p]),
        "synchronize": (c_int32, [c_void_p, c_void_p]),
        "barrier": (c_int32, [c_void_p, c_void_p]),
        "skip": (c_int32, [c_void_p, c_void_p]),
        "grow_workspace": (c_int32, [c_void_p, c_size_t]),
        "alloc": (c_int32, [c_void_p, c_int32, c_size_t, c_void_p]),
        "free": (c_int32, [c_void_p, c_void_p]),
        "gemm_operation_count": (c_int32, []),
        "gemm_operation_get_info": (c_int32, [c_int64, c_void_p]),
        "gemm_workspace": (c_int32, [c_void_p, c_int32, c_void_p]),
        "gemm": (c_int32, [c_void_p, c_void_p, c_void_p]),
        "gemm_explain": (c_int32, [c_void_p, c_void_p, c_void_p]),
        "collective_workspace": (c_int32, [c_void_p, c_int32, c_void_p]),
        "collective": (c_int32, [c_void_p, c_void_p, c_void_p]),
        "collective_begin": (c_int32, [c_void_p, c_void_p, c_void_p]),
        "triggered_create": (c_int32, [c_void_p, c_void_p, c_int32, c_void_p]),
        "triggered_begin": (c_int32, [c_void_p, c_void_p]),
        "finish": (c_int32, [c_void_p, c_void_p]),
        "world_get_handle": (c_int32, [c_void_p, c_uint32, c_void_p, c_void_p, c_void_p]),
        "signals_create": (c_int32, [c_void_p, c_int32, c_void_p]),
        "wait": (c_int32, [c_void_p, c_int32, c_uint32, c_int32, c_void_p]),
        "queue_create": (c_int32, [c_void_p, c_int32, c_void_p]),
        "put": (c_int32, [c_void_p, c_void_p, c_void_p]),
        "get": (c_int32, [c_void_p, c_void_p, c_void_p]),
        "quiet": (c_int32, [c_void_p, c_void_p]),
    }
    for name, (result, arguments) in signatures.items():
        function = getattr(library, f"ferry_{name}")
        function.restype, function.argtypes = result, arguments
    return library


PATH = Path(
    os.environ.get("FERRY_LIBRARY") or str(resources.files("ferry") / "lib" / "libferry.so.0")
).resolve()
lib = _load(PATH)
VERSION: str = lib.ferry_version().decode()


def last_error() -> str:
    message: bytes = lib.ferry_last_error()
    return message.decode(errors="replace")


def name_of(status: int) -> str:
    return STATUSES[status] if status < len(STATUSES) else "internal"


def error_of(status: int) -> Exception:
    """For a call that this thread has just made."""
    if name_of(status) == "invalid_argument":
        message = re.sub(r"^(c|output)\b", "out", last_error())
        return ValueError(re.sub(r"(^|: |overlaps )from\b", r"\1source", message))
    return Error(last_error(), name_of(status))


def check(status: int) -> None:
    if status != 0:
        raise error_of(status)


class Gemm(NamedTuple):
    """A row of the library's table of fused GEMMs, from which all else about one follows."""

    value: int
    name: str  # its method's
    a: str  # the dimension along which the ranks split A, or "" if each has all of it
    b: str
    c: str
    dimensions: str  # those that are split, in the order of their counts
    sums: bool
    gathers_a: bool


def _read_gemm(value: int) -> Gemm:
    info = GemmOperationInfo()
    check(lib.ferry_gemm_operation_get_info(value, ctypes.byref(info)))
    name = info.name.decode().replace("-", "_")
    a, b, c = (DIMENSIONS[split] for split in info.splits)
    dimensions = "".join(each for each in DIMENSIONS if each in (a, b, c))
    return Gemm(value, name, a, b, c, dimensions, bool(info.sums), bool(info.gathers_a))


GEMMS = {gemm.name: gemm for gemm in map(_read_gemm, range(lib.ferry_gemm_operation_count()))}


def has_backend(backend: str) -> bool:
    return PATH.with_name(f"libferry-{backend}.so").exists()


def require_backend(backend: str) -> None:
    needs = {"host": "OpenBLAS", "cuda": "the CUDA toolkit", "rocm": "ROCm"}
    built = list(filter(has_backend, needs))
    if backend not in built:
        raise Error(
            f"this build of Ferry lacks the {backend} back end (it has: {', '.join(built)}); "
            f"build it again where {needs[backend]} is installed",
            "unsupported",
        )
