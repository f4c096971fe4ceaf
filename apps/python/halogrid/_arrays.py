"""The arrays of NumPy, CuPy and PyTorch. Each library converts its own, where they are.

The library's copies wait for all streams of the device, and are complete when they return.
So whichever stream `__cuda_array_interface__` names, its rules are met.
"""

import sys
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from ._errors import InputError

Array: TypeAlias = Any
"""An array of NumPy, CuPy or PyTorch."""


def is_tensor(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def library(array: Array) -> Any:
    if is_tensor(array):
        return sys.modules["torch"]
    return import_module("cupy") if hasattr(array, "__cuda_array_interface__") else np


def gpu_of(array: Array) -> int | None:
    """The number of the CUDA device that holds an array from `checked`."""
    if is_tensor(array):
        return int(array.device.index) if array.is_cuda else None
    return None if isinstance(array, np.ndarray) else int(array.device.id)


def checked(name: str, array: Array) -> Array:
    """A dense array of real numbers in one of the three libraries."""
    if is_tensor(array):
        if array.requires_grad:
            raise InputError(f"{name} needs a gradient, which is lost; use .detach()")
        if array.device.type not in ("cpu", "cuda"):
            raise InputError(f"{name} is on {array.device}; use the CPU or CUDA")
        is_real = array.layout == library(array).strided and not array.is_complex()
    else:
        mask = getattr(array, "__cuda_array_interface__", {}).get("mask")
        if mask is not None or np.ma.is_masked(array):
            raise InputError(f"{name} has a mask; fill in the missing values")
        array = library(array).asarray(array)
        is_real = array.dtype.kind in "biuf"
    if not is_real:
        raise InputError(f"{name} must be dense and real, but holds {array.dtype}")
    return array


def packed(array: Array, dtype: str = "float64") -> Array:
    """The array itself if it is contiguous, aligned and of that type, or else a copy."""
    if is_tensor(array):
        return array.to(getattr(library(array), dtype)).resolve_neg().contiguous()
    if isinstance(array, np.ndarray):
        return np.require(array, dtype, ["C", "A"])
    with array.device:
        return array.astype(dtype, order="C", copy=False)


def empty_like(array: Array) -> Array:
    if gpu_of(array) is None or is_tensor(array):
        return library(array).empty_like(array)
    with array.device:
        return library(array).empty_like(array)


def span(array: Array) -> tuple[int, int]:
    """The address and the bytes of a `packed` array, which must outlive their use."""
    if gpu_of(array) is not None:
        return array.__cuda_array_interface__["data"][0], array.nbytes
    return np.asarray(array).ctypes.data, array.nbytes
