"""The sparse matrices of SciPy, CuPy and PyTorch, as compressed rows."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _arrays
from ._arrays import Array
from ._errors import InputError

Matrix: TypeAlias = Any
"""A sparse matrix of SciPy, CuPy or PyTorch, or the tuple `(data, indices, indptr)`."""


@dataclass(frozen=True)
class Csr:
    """Arrays of the right types and lengths. The library checks what they hold."""

    values: Array
    columns: Array
    offsets: Array

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def gpu(self) -> int | None:
        return _arrays.gpu_of(self.values)

    def spans(self) -> dict[str, object]:
        spans = {name: _arrays.span(array) for name, array in vars(self).items()}
        return {**spans, "size": self.size}


def compressed(a: Matrix) -> Csr:
    names = ("the matrix's data", "the matrix's indices", "the matrix's indptr")
    arrays = [_arrays.checked(*named) for named in zip(names, _three_arrays(a))]
    values, columns, offsets = arrays
    if any(array.ndim != 1 for array in arrays) or len(values) != len(columns):
        shapes = ", ".join(str(tuple(array.shape)) for array in arrays)
        raise InputError(
            f"data, indices and indptr have the shapes {shapes}; "
            "give three vectors, the first two of one length"
        )
    if len({_arrays.gpu_of(array) for array in arrays}) > 1:
        raise InputError("data, indices and indptr must be on one device")
    if len(offsets) < 2 or len(values) == 0:
        raise InputError("the matrix has no entries")
    if not (_is_integer(columns) and _is_integer(offsets)):
        raise InputError("the matrix's indices and indptr must be integers")
    if not _is_int32(offsets) and (offsets.min() < 0 or int(offsets.max()) >= 2**31):
        raise InputError(f"the matrix's indptr must lie between 0 and {2**31 - 1}")
    return Csr(
        _arrays.packed(values),
        _arrays.packed(columns, "int32" if _is_int32(columns) else "int64"),
        _arrays.packed(offsets, "int32"),
    )


def _is_integer(array: Array) -> bool:
    return not array.is_floating_point() if _arrays.is_tensor(array) else array.dtype.kind in "iu"


def _is_int32(array: Array) -> bool:
    return bool(array.dtype == _arrays.library(array).int32)


def _three_arrays(a: Matrix) -> tuple[Array, Array, Array]:
    if isinstance(a, tuple) and len(a) == 3:
        return a
    if not (hasattr(a, "tocsr") or _arrays.is_tensor(a)):
        raise TypeError(
            f"a {type(a).__name__} is no sparse matrix; "
            "give one of SciPy, CuPy or PyTorch, or (data, indices, indptr)"
        )
    if len(a.shape) != 2 or a.shape[0] != a.shape[1]:
        raise InputError(f"the matrix has the shape {tuple(a.shape)}; it must be square")
    if _arrays.is_tensor(a):
        a = a.to_sparse_csr()
        return a.values(), a.col_indices(), a.crow_indices()
    a = a.tocsr()
    if len(a.indptr) != a.shape[0] + 1:
        raise InputError(f"indptr has {len(a.indptr)} values for {a.shape[0]} rows")
    return a.data, a.indices, a.indptr
