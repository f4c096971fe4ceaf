"""The arrays of NumPy, CuPy and PyTorch. Each library converts its own, where they are. Those of
any other library are viewed as NumPy's or CuPy's.

The library's copies wait for all streams of the device, and are complete when they return.
So whichever stream `__cuda_array_interface__` names, its rules are met.
"""

import math
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from ._errors import InputError

Array: TypeAlias = Any
"""An array of NumPy, CuPy or PyTorch, or any other that has DLPack."""

Span: TypeAlias = tuple[int, int]
"""An address, and the bytes from there on."""

# DLPack's kinds of memory: plain and pinned on the host, and plain and managed on a CUDA device.
_HOST_MEMORY = (1, 3)
_CUDA_MEMORY = (2, 13)


def _is_instance(array: object, module: str, name: str) -> bool:
    """Whether it is of a type whose module need not be installed."""
    return module in sys.modules and isinstance(array, getattr(sys.modules[module], name))


def is_tensor(array: object) -> bool:
    return _is_instance(array, "torch", "Tensor")


def is_complex(array: Array) -> bool:
    return bool(array.is_complex() if is_tensor(array) else array.dtype.kind == "c")


def is_integer(array: Array) -> bool:
    if is_tensor(array):
        return not (array.is_floating_point() or array.is_complex())
    return array.dtype.kind in "iu"


def library(array: Array) -> Any:
    """The module of an array from `checked`."""
    if is_tensor(array):
        return sys.modules["torch"]
    return np if isinstance(array, np.ndarray) else sys.modules["cupy"]


def gpu_of(array: Array) -> int | None:
    """The number of the CUDA device that holds an array from `checked`."""
    if isinstance(array, np.ndarray):
        return None
    memory, number = array.__dlpack_device__()
    return int(number) if memory in _CUDA_MEMORY else None


def on_device_of(array: Array) -> AbstractContextManager[object]:
    """CuPy computes on its current device, and not on that of its operands."""
    return array.device if _is_instance(array, "cupy", "ndarray") else nullcontext()


def checked(name: str, array: Array, may_be_complex: bool = False) -> Array:
    """A dense array of numbers in one of the three libraries."""
    if is_tensor(array):
        if array.requires_grad:
            raise InputError(
                f"{name} needs a gradient, which is lost; use halogrid.torch.solve, or .detach()"
            )
        if array.device.type not in ("cpu", "cuda"):
            raise InputError(f"{name} is on {array.device}; use the CPU or CUDA")
        is_fit = array.layout == library(array).strided
    else:
        array = _viewed(name, array)
        is_fit = array.dtype.kind in "biufc"
    if not is_fit or (is_complex(array) and not may_be_complex):
        numbers = "real or complex" if may_be_complex else "real"
        raise InputError(f"{name} must be dense and {numbers}, but holds {array.dtype}")
    return array


def _viewed(name: str, array: Array) -> Array:
    if _is_instance(array, "jax.core", "Tracer"):
        raise InputError(f"{name} is being traced by JAX; use halogrid.jax.solve")
    if np.ma.is_masked(array):
        raise InputError(f"{name} has a mask; fill in the missing values")
    if isinstance(array, np.ndarray):
        return np.asarray(array)
    if _is_instance(array, "cupy", "ndarray"):
        return array
    if hasattr(array, "__dlpack_device__"):
        memory, number = array.__dlpack_device__()
        if memory in _HOST_MEMORY:
            return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)
        if memory not in _CUDA_MEMORY:
            raise InputError(f"{name} is on DLPack's device type {memory}; use the CPU or CUDA")
        with _cupy(name).cuda.Device(number):
            return _cupy(name).from_dlpack(array)
    if interface := getattr(array, "__cuda_array_interface__", None):
        if interface.get("mask") is not None:
            raise InputError(f"{name} has a mask; fill in the missing values")
        return _cupy(name).asarray(array)
    return np.asarray(array)


def _cupy(name: str) -> Any:
    try:
        return import_module("cupy")
    except ImportError as error:
        raise InputError(
            f"{name} is on a GPU, and is read through CuPy; install that, or use "
            "halogrid.jax.solve or a tensor of PyTorch"
        ) from error


def returned_like(given: Array, result: Array) -> Array:
    """A `result` in the library of the array that the caller has `given`.

    It stays NumPy's or CuPy's if that library is not known, or would round it, as JAX does by default.
    """
    is_own = isinstance(given, (np.ndarray, type(result)))
    if is_own or not hasattr(given, "__array_namespace__"):
        return result
    namespace = given.__array_namespace__()
    with on_device_of(result):
        converted = namespace.from_dlpack(packed(result, result.dtype.name))
    return converted if namespace.finfo(converted.dtype).bits == 64 else result


def packed(array: Array, dtype: str = "float64") -> Array:
    """The array itself if it is contiguous, aligned and of that type, or else a copy."""
    if is_tensor(array):
        return array.to(getattr(library(array), dtype)).resolve_conj().resolve_neg().contiguous()
    if isinstance(array, np.ndarray):
        return np.require(array, dtype, ["C", "A"])
    with on_device_of(array):
        return array.astype(dtype, order="C", copy=False)


def empty_like(array: Array) -> Array:
    with on_device_of(array):
        return library(array).empty_like(array)


def span(array: Array) -> Span:
    """The address and the bytes of a `packed` array, which must outlive their use."""
    if is_tensor(array):
        return array.data_ptr(), array.nbytes
    size = math.prod(array.shape) * array.dtype.itemsize
    if gpu_of(array) is not None:
        return array.__cuda_array_interface__["data"][0], size
    return np.asarray(array).ctypes.data, size


def row_spans(array: Array) -> list[Span]:
    """The `span` of each row."""
    (address, size), rows = span(array), array.shape[0]
    return [(address + row * size // rows, size // rows) for row in range(rows)]
