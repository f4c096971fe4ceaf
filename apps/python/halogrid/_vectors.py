"""A caller's vectors as the packed rows that the library solves for, and the way back."""

from typing import Literal, TypeAlias

from . import _arrays
from ._arrays import Array
from ._errors import InputError

Trans: TypeAlias = Literal["N", "T", "H"]
"""The matrix itself, its transpose or its conjugate transpose, as in SciPy's `SuperLU.solve`."""


def as_rows(name: str, array: Array, size: int) -> Array:
    """A checked vector as one row, or the columns of an array as rows."""
    if array.ndim not in (1, 2) or len(array) != size or 0 in array.shape[1:]:
        raise InputError(
            f"{name} has the shape {tuple(array.shape)}; the matrix needs ({size},) or ({size}, k)"
        )
    return array[None] if array.ndim == 1 else array.T


class Vectors:
    """The right-hand sides for a matrix of `size` rows that holds `dtype`."""

    is_split: bool
    """Whether they are complex and the matrix is real. The rows then hold all real parts, and after
    those all imaginary parts."""

    def __init__(self, name: str, array: Array, size: int, dtype: str, trans: Trans) -> None:
        if trans not in ("N", "T", "H"):
            raise InputError(f"trans is {trans!r}; choose from 'N', 'T' and 'H'")
        self._original, self.given = array, _arrays.checked(name, array, may_be_complex=True)
        self._size, self._dtype, self._trans = size, dtype, trans
        self.count = len(as_rows(name, self.given, size))
        self.is_split = dtype == "float64" and _arrays.is_complex(self.given)
        # The library has Aᴴ, and Aᵀx = b is Aᴴx̄ = b̄.
        self._is_conjugated = dtype == "complex128" and trans == "T"

    def counts(self) -> dict[str, object]:
        """What all ranks must have alike."""
        return {"the columns": self.count, "is complex": self.is_split, "trans": self._trans}

    def checked_guess(self, x0: Array) -> Array:
        guess = _arrays.checked("x0", x0, self.is_split or self._dtype == "complex128")
        if (count := len(as_rows("x0", guess, self._size))) != self.count:
            raise InputError(f"x0 has {count} columns, but b has {self.count}")
        return guess

    def rows(self, array: Array) -> Array:
        """Those of the `given` vectors, or of a checked guess."""
        rows = as_rows("b", array, self._size)
        with _arrays.on_device_of(rows):
            if self.is_split:
                rows = _arrays.packed(rows, "complex128")
                rows = _arrays.library(rows).concatenate([rows.real, rows.imag])
            return _arrays.packed(rows.conj() if self._is_conjugated else rows, self._dtype)

    def result(self, rows: Array) -> Array:
        """The solved rows in the shape and the library of the given vectors."""
        if self.is_split:
            with _arrays.on_device_of(rows):
                rows = rows[: self.count] + 1j * rows[self.count :]
        return self._returned(rows.T.reshape(self.given.shape))

    def copy_of_row(self, row: Array) -> Array:
        """One of those rows, in that library."""
        with _arrays.on_device_of(row):
            return self._returned(1.0 * row)

    def _returned(self, array: Array) -> Array:
        if self._is_conjugated:
            with _arrays.on_device_of(array):
                array = _arrays.packed(array.conj(), self._dtype)
        return _arrays.returned_like(self._original, array)
