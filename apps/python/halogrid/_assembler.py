"""The residual and the Jacobian of a weak form, for a solver of the caller's own."""

from __future__ import annotations

from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _arrays, _native
from ._arrays import span
from ._elements import Field
from ._errors import InputError
from ._forms import WeakForm
from ._handles import Handle
from ._options import settings


class Assembler:
    """A form that has been compiled for a device. Its vectors and matrices are on the host.

    A vector `u` has the fields one after the other, each with the components of a node together.
    Unknowns that are not free have zeros in a residual, and the rows and columns of the identity
    in a matrix. So `u - spsolve(jacobian(u), residual(u))` is a step of Newton's method.
    """

    size: int
    slices: dict[str, slice]
    """Where each field is in a vector."""
    free: NDArray[np.bool_]
    """Whether each unknown neither has an essential value nor hangs."""

    def __init__(self, form: WeakForm, *, device: str = "auto") -> None:
        self._mesh, self._handle = form.mesh, Handle()
        sizes = form._native.assembler(self._handle.key, settings({"device": device}))
        ends = pairwise(accumulate(sizes, initial=0))
        self.slices = {name: slice(*own) for name, own in zip(form.fields, ends)}
        self.size = sum(sizes)
        self.free = self._given(0.0)[2] != 0

    def initial(self, time: float = 0.0) -> NDArray[np.float64]:
        """The form's initial values, with its essential values at `time`."""
        initial, essential, _ = self._given(time)
        return np.where(self.free, initial, essential)

    def residual(self, u: ArrayLike, time: float = 0.0) -> NDArray[np.float64]:
        """The residual without the terms in `dt`."""
        given, residual = self._vector(u), np.empty(self.size)
        _native.residual(self._handle.key, span(given), time, span(residual))
        return np.where(self.free, residual, 0.0)

    def jacobian(self, u: ArrayLike, time: float = 0.0) -> Any:
        """The derivative of the residual by `u`, as SciPy's `csr_array`."""
        return self._matrix(u, time, (1.0, 0.0))

    def mass(self, u: ArrayLike, time: float = 0.0) -> Any:
        """Its derivative by `dt(u)`."""
        return self._matrix(u, time, (0.0, 1.0))

    def fields(self, u: ArrayLike) -> dict[str, Field]:
        """The fields that have these unknowns."""
        given = self._vector(u)
        split = _native.split(self._handle.key, span(given))
        return {name: Field(self._mesh, *parts) for name, parts in zip(self.slices, split)}

    def _given(self, time: float) -> NDArray[np.float64]:
        initial, essential, mask = vectors = np.empty((3, self.size))
        _native.given(self._handle.key, time, span(initial), span(essential), span(mask))
        return vectors

    def _matrix(self, u: ArrayLike, time: float, factors: tuple[float, float]) -> Any:
        sparse, given = import_module("scipy.sparse"), self._vector(u)
        sizes = [own.stop - own.start for own in self.slices.values()]
        blocks = [[sparse.csr_array((rows, columns)) for columns in sizes] for rows in sizes]
        for i, j, values, *indices in _native.jacobian(
            self._handle.key, span(given), time, factors
        ):
            arrays = np.frombuffer(values), *(np.frombuffer(own, np.int32) for own in indices)
            blocks[i][j] = sparse.csr_array(arrays, shape=(sizes[i], sizes[j]), copy=True)
        return sparse.csr_array(sparse.bmat(blocks, format="csr"))

    def _vector(self, u: ArrayLike) -> NDArray[np.float64]:
        given = _arrays.checked("u", np.asarray(u))
        if given.shape != (self.size,):
            raise InputError(f"u has the shape {given.shape}; give a vector of {self.size}")
        return np.asarray(_arrays.packed(given))

    def __repr__(self) -> str:
        return f"<halogrid.Assembler of {self.size} unknowns>"
