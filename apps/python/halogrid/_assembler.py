"""The residual and the Jacobian of a weak form, for a solver of the caller's own."""

from __future__ import annotations

from contextlib import nullcontext
from importlib import import_module
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _native
from ._arrays import Array, span
from ._errors import InputError
from ._field import Field
from ._forms import WeakForm
from ._handles import Handle
from ._options import settings


class Assembler:
    """A form that has been compiled for a device.

    For a `u` of NumPy it gives arrays of NumPy and SciPy. For one of CuPy it gives CuPy's, which
    never leave the GPU.

    A vector `u` has the fields one after the other, each with the components of a node together.
    Unknowns that are not free have zeros in a residual, and the rows and columns of the identity
    in a matrix. So `u - spsolve(jacobian(u), residual(u))` is a step of Newton's method.
    """

    device: str
    """`cpu`, `cuda` or `opencl`, and then the hardware's name."""
    size: int
    slices: dict[str, slice]
    """Where each field is in a vector."""
    free: NDArray[np.bool_]
    """Whether each unknown neither has an essential value nor hangs."""

    def __init__(self, form: WeakForm, *, device: str = "auto") -> None:
        self._mesh, self._handle = form.mesh, Handle()
        chosen = settings({"device": device})
        sizes, self.device = form._native.assembler(self._handle.key, chosen)
        self._cuda = chosen.device[1] if self.device.startswith("cuda") else None
        ends = pairwise(accumulate(sizes, initial=0))
        self.slices = {name: slice(*own) for name, own in zip(form.fields, ends)}
        self.size = sum(sizes)
        self.free = self._given(0.0)[2] != 0

    def initial(self, time: float = 0.0) -> NDArray[np.float64]:
        """The form's initial values, with its essential values at `time`."""
        initial, essential, _ = self._given(time)
        return np.where(self.free, initial, essential)

    def residual(self, u: Array, time: float = 0.0) -> Array:
        """The residual without the terms in `dt`."""
        given = self._vector(u)
        residual = _arrays.empty_like(given)
        _native.residual(self._handle.key, span(given), time, span(residual))
        return residual

    def jacobian(self, u: Array, time: float = 0.0) -> Any:
        """The derivative of the residual by `u`, as SciPy's `csr_array` or CuPy's `csr_matrix`."""
        return self._matrix(u, time, (1.0, 0.0))

    def mass(self, u: Array, time: float = 0.0) -> Any:
        """Its derivative by `dt(u)`."""
        return self._matrix(u, time, (0.0, 1.0))

    def fields(self, u: Array) -> dict[str, Field]:
        """The fields that have these unknowns."""
        given = self._vector(u)
        split = _native.split(self._handle.key, span(given))
        return {name: Field(self._mesh, *parts) for name, parts in zip(self.slices, split)}

    def _given(self, time: float) -> NDArray[np.float64]:
        initial, essential, mask = vectors = np.empty((3, self.size))
        _native.given(self._handle.key, time, span(initial), span(essential), span(mask))
        return vectors

    def _matrix(self, u: Array, time: float, factors: tuple[float, float]) -> Any:
        given = self._vector(u)
        library, is_on_gpu = _arrays.library(given), _arrays.gpu_of(given) is not None
        sparse = import_module("cupyx.scipy.sparse" if is_on_gpu else "scipy.sparse")
        csr = sparse.csr_matrix if is_on_gpu else sparse.csr_array
        sizes = [own.stop - own.start for own in self.slices.values()]
        arrays: dict[tuple[int, int], tuple[Array, Array, Array]] = {}

        def allocate(i: int, j: int, entries: int) -> tuple[tuple[int, int], ...]:
            if entries >= 2**31:
                raise InputError(
                    f"the matrix has {entries} entries; take a mesh with fewer than 2³¹"
                )
            indices = library.empty(entries, "int32"), library.empty(sizes[i] + 1, "int32")
            arrays[i, j] = library.empty(entries), *indices
            return tuple(map(span, arrays[i, j]))

        def block(i: int, j: int) -> Any:
            shape = sizes[i], sizes[j]
            return csr(arrays[i, j], shape=shape) if (i, j) in arrays else csr(shape, dtype=float)

        with given.device if is_on_gpu else nullcontext():
            _native.jacobian(self._handle.key, span(given), time, factors, allocate)
            blocks = [[block(i, j) for j in range(len(sizes))] for i in range(len(sizes))]
            return blocks[0][0] if len(sizes) == 1 else csr(sparse.bmat(blocks, format="csr"))

    def _vector(self, u: Array) -> Array:
        """In NumPy or in CuPy."""
        library = import_module("cupy") if hasattr(u, "__cuda_array_interface__") else np
        given = _arrays.checked("u", library.asarray(u))
        if (gpu := _arrays.gpu_of(given)) not in (None, self._cuda):
            raise InputError(
                f"u is on cuda:{gpu}, but the assembler is not; use device='cuda:{gpu}'"
            )
        if given.shape != (self.size,):
            raise InputError(f"u has the shape {given.shape}; give a vector of {self.size}")
        return _arrays.packed(given)

    def __repr__(self) -> str:
        return f"<halogrid.Assembler of {self.size} unknowns>"
