"""Solving a matrix of the caller's own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _arrays, _native
from ._arrays import Array, span
from ._errors import InputError
from ._handles import Handle
from ._matrices import Matrix, compressed
from ._options import Options, count, settings
from ._report import Report, ensure_converged, parsed

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Setup:
    """A copy of a square matrix on a device, with its preconditioner, for many solves.

    Each `block_size` consecutive rows belong to one node.
    The columns of `near_null` are vectors that the matrix nearly annihilates, such as
    rigid-body modes. Any thread may use a set-up, and drop it.
    """

    shape: tuple[int, int]
    device: str
    """`cpu`, `cuda` or `opencl`, and then the hardware's name."""

    def __init__(
        self,
        a: Matrix,
        *,
        block_size: int = 1,
        near_null: Array | None = None,
        **options: Unpack[Options],
    ) -> None:
        csr = compressed(a)
        chosen = settings(options, csr.gpu)
        self.shape = (csr.size, csr.size)
        self._handle, self._gpu = Handle(), csr.gpu
        block_size = count("block_size", block_size, least=1)
        if csr.size % block_size:
            raise InputError(f"{csr.size} rows make no whole blocks of {block_size}")
        vectors = [] if near_null is None else self._rows("near_null", near_null)
        if len(vectors) and _arrays.gpu_of(vectors) is not None:
            raise InputError("near_null is on a GPU; give it on the host")

        spans = [span(vector) for vector in vectors]
        self.device = _native.set_up(self._handle.key, csr.spans(), block_size, spans, chosen)
        self._cuda = chosen.device[1] if self.device.startswith("cuda") else None

    def solve(self, b: Array, x0: Array | None = None) -> tuple[Array, Report]:
        """Solves `Ax = b` from zero or from `x0`, or raises `NotConvergedError`.

        `b` is a vector, or has one in each column. `x` is a new array of doubles, of the
        shape, the library and the device of `b`.
        """
        b = self._reachable("b", b)
        rights = self._rows("b", b)
        guesses = None if x0 is None else self._rows("x0", self._reachable("x0", x0))
        if guesses is not None and len(guesses) != len(rights):
            raise InputError(f"x0 has {len(guesses)} columns, but b has {len(rights)}")
        rows, reports = _arrays.empty_like(rights), []
        for k, (right, row) in enumerate(zip(rights, rows)):
            guess = None if guesses is None else span(guesses[k])
            reports.append(parsed(_native.solve(self._handle.key, span(right), guess, span(row))))
        x = rows.T.reshape(b.shape)
        report = max(reports, key=lambda r: (not r.converged, r.relative_residual))
        if b.ndim == 2:
            report = replace(report, columns=tuple(reports))
        ensure_converged(x, report)
        return x, report

    def precondition(self, r: Array) -> Array:
        """Applies the preconditioner once, to a vector or to each column."""
        r = self._reachable("r", r)
        residuals = self._rows("r", r)
        rows = _arrays.empty_like(residuals)
        for residual, row in zip(residuals, rows):
            _native.precondition(self._handle.key, span(residual), span(row))
        return rows.T.reshape(r.shape)

    def update(self, a: Matrix) -> None:
        """Takes a matrix of the same size. On the same pattern, much of the set-up is kept.

        Faulty arrays change nothing. If the set-up itself then fails, it is closed.
        """
        csr = compressed(a)
        self._reachable("the matrix", csr.values)
        if csr.size != self.shape[0]:
            raise InputError(
                f"the matrix had {self.shape[0]} rows, and now has {csr.size}; make a new set-up"
            )
        _native.update(self._handle.key, csr.spans())

    def as_preconditioner(self) -> Any:
        """`precondition` as a `LinearOperator`: CuPy's if the matrix came on a GPU, else SciPy's."""
        return self._operator(self.precondition)

    def as_inverse(self) -> Any:
        """`solve` as a `LinearOperator`, as in `as_preconditioner`."""
        return self._operator(lambda b: self.solve(b)[0])

    def close(self) -> None:
        """Frees the set-up's memory now."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Setup cannot be copied or pickled; make one from the matrix")

    def __repr__(self) -> str:
        return f"<halogrid.Setup of {self.shape[0]} rows on {self.device}>"

    def _operator(self, apply: Callable[[Array], Array]) -> Any:
        package = "scipy" if self._gpu is None else "cupyx.scipy"
        return import_module(f"{package}.sparse.linalg").LinearOperator(
            self.shape, matvec=apply, matmat=apply, dtype=np.float64
        )

    def _reachable(self, name: str, array: Array) -> Array:
        array = _arrays.checked(name, array)
        if (gpu := _arrays.gpu_of(array)) not in (None, self._cuda):
            raise InputError(
                f"{name} is on cuda:{gpu}, but the set-up is not; use device='cuda:{gpu}'"
            )
        return array

    def _rows(self, name: str, array: Array) -> Array:
        """A vector or the columns of an array, as contiguous rows of doubles."""
        array, size = _arrays.checked(name, array), self.shape[0]
        if array.ndim not in (1, 2) or len(array) != size or 0 in array.shape:
            raise InputError(
                f"{name} has the shape {tuple(array.shape)}; "
                f"the matrix needs ({size},) or ({size}, k)"
            )
        return _arrays.packed(array[None] if array.ndim == 1 else array.T)


def solve(
    a: Matrix,
    b: Array,
    x0: Array | None = None,
    *,
    block_size: int = 1,
    near_null: Array | None = None,
    **options: Unpack[Options],
) -> tuple[Array, Report]:
    """Solves `Ax = b` with a `Setup` that is used once."""
    with Setup(a, block_size=block_size, near_null=near_null, **options) as setup:
        return setup.solve(b, x0)
