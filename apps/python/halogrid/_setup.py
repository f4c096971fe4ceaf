"""Solving a matrix of the caller's own."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

from . import _arrays, _native
from ._arrays import Array, row_spans
from ._errors import InputError
from ._handles import Handle
from ._matrices import Csr, Matrix, compressed, entries
from ._options import MatrixOptions, Settings, settings, solver_options
from ._ranks import ranks_of, together
from ._report import Report, ensure_converged, parsed, worst
from ._structure import structure
from ._vectors import Trans, Vectors

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Callback: TypeAlias = Callable[[Array], object]


class Setup:
    """A copy of a square matrix on a device, with its preconditioner, for many solves.

    Any thread may use a set-up, and drop it. With a `comm`, each rank gives its rows of the matrix
    and of each vector, and all ranks make the same calls.
    """

    shape: tuple[int, int]
    """The rows and columns on all ranks."""
    dtype: str
    """`float64` or `complex128`."""
    device: str
    """`cpu`, `cuda` or `opencl`, and then the hardware's name."""

    def __init__(self, a: Matrix, **options: Unpack[MatrixOptions]) -> None:
        self._comm, self._handle = options.get("comm"), Handle()
        ranks = ranks_of(self._comm)
        csr = self._compressed(a, as_complex=False)
        with together(self._comm):
            self._settings = settings(solver_options(options), csr.gpu)
            known = structure(csr, options)
        self._ensure_alike(
            {
                **vars(self._settings),
                **known.counts(),
                "device": self._settings.device[0],
                "the matrix is on a GPU": csr.gpu is not None,
            }
        )
        self.device, size = _native.set_up(
            self._handle.key, ranks, csr.spans(), known.spans(), self._settings, csr.gpu
        )
        self.shape, self.dtype = (size, size), "complex128" if csr.is_complex else "float64"
        self._own_rows, self._gpu = csr.size, csr.gpu

    def solve(
        self,
        b: Array,
        x0: Array | None = None,
        *,
        trans: Trans = "N",
        callback: Callback | None = None,
    ) -> tuple[Array, Report]:
        """Solves `Ax = b` from zero or from `x0`, or raises `NotConvergedError`.

        `b` is a vector, or has one in each column. `x` is a new array in double precision, of the
        shape, the library and the device of `b`. `callback` gets each iterate of each column.
        """
        with together(self._comm):
            if callback is not None and not callable(callback):
                raise TypeError(f"callback is {callback!r}; give a function of the iterate")
            vectors = self._vectors("b", b, trans)
            rights, guesses = vectors.rows(vectors.given), None
            if x0 is not None:
                guess = vectors.checked_guess(x0)
                self._ensure_reachable("x0", guess)
                guesses = vectors.rows(guess)
        self._ensure_alike({**vectors.counts(), "x0 is given": x0 is not None})

        def show(row: int) -> None:
            if callback is not None:
                callback(vectors.copy_of_row(rows[row]))

        chosen, rows = self._settings, _arrays.empty_like(rights)
        if vectors.is_split and chosen.atol is not None:
            chosen = replace(chosen, atol=chosen.atol / math.sqrt(2))
        reports = self._solve_rows(
            rights, guesses, rows, trans != "N", chosen, None if callback is None else show
        )
        if vectors.is_split:
            half = len(reports) // 2
            reports = [worst(parts) for parts in zip(reports[:half], reports[half:])]
        x, report = vectors.result(rows), worst(reports)
        if vectors.given.ndim == 2:
            report = replace(report, columns=tuple(reports))
        ensure_converged(x, report)
        return x, report

    def precondition(self, r: Array, *, trans: Trans = "N") -> Array:
        """Applies the preconditioner once, to a vector or to each column."""
        with together(self._comm):
            vectors = self._vectors("r", r, trans)
        self._ensure_alike(vectors.counts())
        residuals = vectors.rows(vectors.given)
        rows = _arrays.empty_like(residuals)
        for residual, row in zip(row_spans(residuals), row_spans(rows)):
            _native.precondition(self._handle.key, residual, row, trans != "N")
        return vectors.result(rows)

    def update(self, a: Matrix) -> None:
        """Takes a matrix of the same size. On the same pattern, much of the set-up is kept.

        Faulty arrays change nothing. If the set-up itself then fails, it is closed.
        """
        csr = self._compressed(a, as_complex=self.dtype == "complex128")
        with together(self._comm):
            self._ensure_reachable("the matrix", csr.values)
            if csr.size != self._own_rows:
                raise InputError(
                    f"the matrix had {self._own_rows} rows, and now has {csr.size}; "
                    "make a new set-up"
                )
            if csr.is_complex and self.dtype == "float64":
                raise InputError("the matrix was real, and now is complex; make a new set-up")
        _native.update(self._handle.key, csr.spans())

    def as_preconditioner(self) -> Any:
        """`precondition` as a `LinearOperator`: CuPy's if the matrix came on a GPU, else SciPy's."""
        return self._operator(self.precondition)

    def as_inverse(self) -> Any:
        """`solve` as a `LinearOperator`, as in `as_preconditioner`."""
        return self._operator(lambda b, trans="N": self.solve(b, trans=trans)[0])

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

    def _solve_rows(
        self,
        rights: Array,
        guesses: Array | None,
        rows: Array,
        is_adjoint: bool,
        chosen: Settings,
        show: Callable[[int], None] | None = None,
    ) -> list[Report]:
        """Solves with `A` or `Aᴴ` for the rows of packed arrays. `show(k)` finds an iterate in row k."""
        reports = []
        starts = None if guesses is None else row_spans(guesses)
        for k, (right, row) in enumerate(zip(row_spans(rights), row_spans(rows))):
            guess = None if starts is None else starts[k]
            shown = None if show is None else partial(show, k)
            told = _native.solve(self._handle.key, (right, guess, row), is_adjoint, chosen, shown)
            reports.append(parsed(told))
        return reports

    def _compressed(self, a: Matrix, as_complex: bool) -> Csr:
        if isinstance(a, Csr):
            return a
        with together(self._comm):
            given = entries(a)
            if self._comm is None:
                given.ensure_square()
            csr = compressed(given, as_complex=as_complex)
        own = (csr.size, len(csr.columns), csr.is_complex)
        sizes, counts, kinds = zip(*([own] if self._comm is None else self._comm.allgather(own)))
        if not any(counts):
            raise InputError("the matrix has no entries")
        with together(self._comm):
            if given.shape is not None and given.shape[1] != sum(sizes):
                raise InputError(
                    f"the matrix has {given.shape[1]} columns, but the ranks have {sum(sizes)} "
                    "rows together; give each rank its own rows, with all columns"
                )
        return compressed(given, as_complex=True) if any(kinds) and not csr.is_complex else csr

    def _vectors(self, name: str, array: Array, trans: Trans) -> Vectors:
        vectors = Vectors(name, array, self._own_rows, self.dtype, trans)
        self._ensure_reachable(name, vectors.given)
        return vectors

    def _ensure_reachable(self, name: str, array: Array) -> None:
        gpu, is_cuda = _arrays.gpu_of(array), self.device.startswith("cuda")
        # The GPU of a rank follows from its place on the node.
        is_own = self._comm is not None or gpu == self._settings.device[1]
        if gpu is not None and not (is_cuda and is_own):
            raise InputError(
                f"{name} is on cuda:{gpu}, but the set-up is not; use device='cuda:{gpu}'"
            )

    def _ensure_alike(self, facts: dict[str, object]) -> None:
        """Ranks that differ in these would make different collective calls."""
        if self._comm is None:
            return
        first, *others = self._comm.allgather(facts)
        for rank, other in enumerate(others, 1):
            for name in first:
                if repr(first[name]) != repr(other[name]):
                    raise InputError(
                        f"the ranks differ in `{name}`: {first[name]} on rank 0, and "
                        f"{other[name]} on rank {rank}; make the same call on each"
                    )

    def _operator(self, apply: Callable[..., Array]) -> Any:
        if self._comm is not None and self._comm.size > 1:
            raise InputError("a LinearOperator has whole vectors; use solve or precondition")
        package, adjoint = (
            "scipy" if self._gpu is None else "cupyx.scipy",
            partial(apply, trans="H"),
        )
        return import_module(f"{package}.sparse.linalg").LinearOperator(
            self.shape, apply, rmatvec=adjoint, matmat=apply, rmatmat=adjoint, dtype=self.dtype
        )


def solve(
    a: Matrix,
    b: Array,
    x0: Array | None = None,
    *,
    trans: Trans = "N",
    callback: Callback | None = None,
    **options: Unpack[MatrixOptions],
) -> tuple[Array, Report]:
    """Solves `Ax = b` with a `Setup` that is used once."""
    with Setup(a, **options) as setup:
        return setup.solve(b, x0, trans=trans, callback=callback)
