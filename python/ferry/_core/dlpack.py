"""Memory that Ferry owns, as a tensor."""

import ctypes
from ctypes import c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import torch

_DEVICE_TYPES = {"host": 1, "cuda": 2, "rocm": 10}
_UNSIGNED = 1
_CAPSULE_NAME = b"dltensor"  # a capsule does not copy its name


class _ManagedTensor(ctypes.Structure):
    """DLManagedTensor, flattened, and followed by its one extent."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("extent", c_int64),
    )


_libc = ctypes.CDLL(None)
_calloc = ctypes.CFUNCTYPE(c_void_p, c_size_t, c_size_t)(("calloc", _libc))
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def bytes_at(address: int, size: int, backend: str, ordinal: int) -> torch.Tensor:
    """A uint8 tensor that does not own its memory.

    The deleter is C's free(), of the description alone: a tensor can die after the interpreter
    has, when a Python callback would crash.
    """
    place = _calloc(1, ctypes.sizeof(_ManagedTensor))
    if not place:
        raise MemoryError
    managed = _ManagedTensor.from_address(place)
    managed.data = address
    managed.device_type, managed.device_id = _DEVICE_TYPES[backend], ordinal
    managed.code, managed.bits, managed.lanes = _UNSIGNED, 8, 1
    managed.ndim, managed.extent = 1, size
    managed.shape = place + _ManagedTensor.extent.offset
    managed.deleter = ctypes.cast(_libc.free, c_void_p)
    return torch.from_dlpack(_new_capsule(place, _CAPSULE_NAME, None))  # type: ignore[attr-defined]
