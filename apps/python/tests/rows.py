"""Matrices that the ranks give by rows. `test_scipy.py` runs this on two ranks."""

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import splu
from test_scipy import de_rham

import halogrid
from halogrid import InputError, NotConvergedError, Setup

comm = MPI.COMM_WORLD


def own(whole, share=0.4):
    """The first rank has this share of the rows."""
    ends = [0, int(share * whole.shape[0]), whole.shape[0]]
    return (whole.tocsr() if sparse.issparse(whole) else whole)[
        ends[comm.rank] : ends[comm.rank + 1]
    ]


def laplacian(wind):
    line = sparse.diags_array([-1 - wind, 2 + wind, -1], offsets=[-1, 0, 1], shape=(20, 20))
    return sparse.kronsum(line, line, format="csc")


b = np.random.default_rng(1).standard_normal((400, 2))
for wind, share in [(0.0, 0.4), (2.0, 0.4), (1j, 0.4), (2.0, 0), (0.0, 1)]:
    with Setup(own(laplacian(wind), share), comm=comm, device="cpu") as setup:
        assert setup.shape == (400, 400)
        for a in [laplacian(wind), laplacian(wind) + sparse.eye_array(400)]:
            setup.update(own(a, share))
            for trans in "NT":
                x, report = setup.solve(own(b, share), trans=trans)
                assert_allclose(x, own(splu(a.tocsc()).solve(b, trans), share), atol=1e-7)
                assert report.unknowns == 400

coordinates, gradient, curl, divergence = de_rham(4)
a = divergence.T @ divergence + sparse.eye_array(240) / 16
spaces = {"gradient": own(gradient), "curl": own(curl), "coordinates": own(coordinates)}
x, report = halogrid.solve(own(a), own(b[:240]), comm=comm, device="cpu", **spaces)
assert "ADS" in report.method
assert_allclose(x, own(splu(a.tocsc()).solve(b[:240])), atol=1e-7)

# One rank's fault is an error on all, and they go on.
a, b, is_last = own(laplacian(0.0)), own(b), comm.rank == 1
for fault, message in [
    ({"a": a * np.nan}, "finite"),
    ({"a": a[:-1]}, "400 columns"),
    ({"a": (a.data, a.indices + 1, a.indptr)}, "the column 400"),
    ({"b": b[:-1]}, "b has the shape"),
    ({"b": b[:, 0]}, "differ in `the columns`"),
    ({"rtol": 1e-3}, "differ in `rtol`"),
]:
    with pytest.raises(InputError, match=message):
        halogrid.solve(**{"a": a, "b": b, **(fault if is_last else {})}, comm=comm, device="cpu")
setup = Setup(a, comm=comm, device="cpu")
with pytest.raises(ZeroDivisionError if is_last else halogrid.Error):
    setup.solve(b, callback=lambda _: 1 / (not is_last))
with pytest.raises(NotConvergedError):
    halogrid.solve(a, b, comm=comm, device="cpu", maxiter=1)
assert setup.solve(b)[1].converged
print("done")
