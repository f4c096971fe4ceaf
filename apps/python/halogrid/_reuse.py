"""What the differentiable solves of PyTorch and JAX share."""

import threading

from ._arrays import Array
from ._errors import InputError
from ._matrices import Csr
from ._options import MatrixOptions, settings, solver_options
from ._report import ensure_converged, worst
from ._setup import Setup


def check_options(options: MatrixOptions) -> None:
    if options.get("comm") is not None:
        raise InputError("a differentiable solve runs in one process; leave comm out")
    if options.get("atol"):
        raise InputError("atol does not suit the adjoint, which has another scale; use rtol")
    settings(solver_options(options))


class ReusedSetup:
    """Solves with whichever matrix it is given, and sets up only what has changed since the last.

    A derivative usually needs the matrix of the solve before it. But batching and compiling may
    change the order of the solves, so each names its matrix.
    """

    def __init__(self, options: MatrixOptions) -> None:
        self._options, self._lock = options, threading.Lock()
        self._setup: Setup | None = None

    def solve(self, a: Csr, rights: Array, rows: Array, is_adjoint: bool) -> None:
        """Solves with `A` or `Aᴴ` for each packed row of `rights`, into `rows`."""
        with self._lock:
            # A set-up whose update fails is not kept.
            setup, self._setup = self._setup, None
            if setup is None:
                setup = Setup(a, **self._options)
            else:
                setup.update(a)
            self._setup = setup
            reports = setup._solve_rows(rights, None, rows, is_adjoint, setup._settings)
        ensure_converged(None, worst(reports))
