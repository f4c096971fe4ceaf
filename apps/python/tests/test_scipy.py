"""SciPy's habits, complex matrices, auxiliary spaces, DLPack and ranks."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import linalg

import halogrid
from halogrid import InputError, NotConvergedError, Setup

REAL, IMAGINARY = np.random.default_rng(1).standard_normal((2, 900))


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


def test_the_looser_of_two_tolerances_ends_each_solve(laplacian):
    a, norm = laplacian(), np.linalg.norm(REAL)
    setup = Setup(a, rtol=1e-9, atol=1e-5)
    for scale, goal in [(1, 1e-5), (1e8, 0.1 * norm), (1j + 1, 1e-5)]:
        x, _ = setup.solve(scale * REAL)
        assert 1e-2 * goal < np.linalg.norm(scale * REAL - a @ x) <= goal
    for zero, other in [("atol", {"rtol": 1e-7}), ("rtol", {"atol": 1e-7}), ("atol", {})]:
        x, _ = halogrid.solve(a, REAL, **{zero: 0}, **other)
        assert_array_equal(x, halogrid.solve(a, REAL, **other)[0])


def test_maxiter_limits_the_iterations(laplacian):
    with pytest.raises(NotConvergedError, match="limit of 3"):
        halogrid.solve(laplacian(), REAL, maxiter=3)


@pytest.mark.parametrize("wind", [0.0, 2.0, 1j])
def test_a_callback_keeps_each_iterate(laplacian, wind):
    a, iterates = laplacian(wind=wind), []
    x, report = halogrid.solve(a, REAL, trans="T", callback=iterates.append, preconditioner="amg")
    residuals = [residual(a.T, iterate, REAL) for iterate in iterates]
    assert_allclose(residuals, report.residual_history, rtol=1e-2)
    assert_allclose(iterates[-1], x)


def test_a_callbacks_exception_ends_the_solve_and_spoils_nothing(laplacian):
    setup = Setup(laplacian())
    x, _ = setup.solve(REAL)
    with pytest.raises(ZeroDivisionError):
        setup.solve(REAL, callback=lambda _: 1 / 0)
    assert_array_equal(setup.solve(REAL)[0], x)


@pytest.mark.parametrize("wind", [0.0, 3.0, 2j])
def test_transposes_are_superlus_also_after_an_update(laplacian, wind):
    b = REAL + 1j * IMAGINARY
    setup = Setup(laplacian(wind=wind))
    for a in [laplacian(wind=wind), laplacian(wind=1 + wind), laplacian()]:
        setup.update(a)
        factors = linalg.splu(a.astype(complex).tocsc())
        for trans in "TNHT":
            assert_allclose(setup.solve(b, trans=trans)[0], factors.solve(b, trans), atol=1e-7)


def test_a_complex_symmetric_set_up_serves_its_adjoint(laplacian):
    a, iterates = laplacian() + sparse.diags_array(1j * abs(REAL)), []
    setup, b = Setup(a), REAL + 1j * IMAGINARY
    setup.solve(b)
    x, report = setup.solve(b, x0=REAL, trans="H", callback=iterates.append)
    assert residual(a.conj().T, x, b) <= 1e-10 and report.seconds["setup"] == 0
    assert_allclose(iterates[-1], x)
    assert_array_equal(setup.precondition(b, trans="T"), setup.precondition(b))


def test_operators_have_adjoints(laplacian):
    a = laplacian(wind=3.0)
    setup = Setup(a)
    assert residual(a.T, setup.as_inverse().T @ REAL, REAL) <= 1e-10
    x, status = linalg.gmres(a.T, REAL, M=setup.as_preconditioner().T, rtol=1e-5, maxiter=2)
    assert status == 0 and residual(a.T, x, REAL) <= 1e-5
    x, status = linalg.bicg(laplacian(), REAL, M=Setup(laplacian()).as_preconditioner(), maxiter=20)
    assert status == 0


def test_a_bsr_matrix_brings_its_block_size(laplacian):
    # The shift hides the nodes from the solver's own search.
    shifted = laplacian(12) + sparse.eye_array(144)
    a, b = sparse.kron(shifted, [[2.0, 1.0], [1.0, 3.0]], format="csr"), REAL[:288]
    x, _ = halogrid.solve(a.tobsr((2, 2)), b)
    assert_array_equal(x, halogrid.solve(a, b, block_size=2)[0])
    assert_array_equal(halogrid.solve(a.tobsr((2, 2)), b, block_size=1)[0], halogrid.solve(a, b)[0])
    assert not np.array_equal(x, halogrid.solve(a, b)[0])


def test_coordinates_add_up_in_any_order():
    a = ([2, -1, 1.5, -1, 0.5], ([1, 0, 0, 1, 0], [1, 1, 0, 0, 0]))
    assert_allclose(halogrid.solve(a, [3, 0])[0], [2, 1])
    for rows in ([0, -1], [0, 2**40]):
        with pytest.raises(InputError, match="count the rows from 0"):
            Setup(([1, 1], (rows, [0, 1])))


@pytest.mark.parametrize("kind", ["hermitian", "eddy currents", "waves"])
def test_a_complex_solution_is_superlus(laplacian, kind):
    phases, identity = sparse.diags_array(np.exp(0.2j * REAL)), sparse.eye_array(900)
    a = {
        "hermitian": phases @ laplacian() @ phases.conj(),
        "eddy currents": laplacian() + 0.1j * identity,
        "waves": laplacian() - (1 + 0.01j) * identity,
    }[kind]
    b = np.stack([REAL + 1j * IMAGINARY, REAL], axis=1)
    x, report = halogrid.solve(a, b)
    assert x.dtype == np.complex128 and report.unknowns == 900
    assert_allclose(x, linalg.spsolve(a.tocsc(), b), atol=1e-7)
    assert halogrid.solve(a, b, x0=x)[1].iterations == 0


def test_complex_near_null_vectors_help(laplacian):
    phases = sparse.diags_array(np.exp(3j * REAL))
    a = phases @ laplacian() @ phases.conj()
    _, helped = halogrid.solve(a, REAL, preconditioner="amg", near_null=phases.diagonal())
    assert helped.iterations < halogrid.solve(a, REAL, preconditioner="amg")[1].iterations


def test_a_real_set_up_takes_complex_vectors_but_no_complex_matrix(laplacian):
    a, b = laplacian(), np.stack([REAL + 1j * IMAGINARY, 1j * REAL], axis=1)
    setup = Setup(a)
    x, report = setup.solve(b, x0=b.real)
    assert residual(a, x, b) <= 1e-10 and len(report.columns) == 2
    with pytest.raises(InputError, match="now is complex"):
        setup.update(1j * a)


def de_rham(n):
    """The vertices, the gradient, the curl and the divergence on a cube of n³ cells."""
    d = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n, n + 1))

    def along(axis, cells_along):
        """The difference along an axis, of values that belong to cells along these axes."""
        x, y, z = (
            d if k == axis else sparse.eye_array(n + (k not in cells_along)) for k in range(3)
        )
        return sparse.kron(x, sparse.kron(y, z))

    curl = [[None] * 3 for _ in range(3)]
    for i, j, k in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]:
        curl[i][k], curl[i][j] = along(j, {k}), -along(k, {j})
    return (
        np.indices([n + 1] * 3).reshape(3, -1).T / n,
        sparse.vstack([along(k, {}) for k in range(3)]),
        sparse.bmat(curl),
        sparse.hstack([along(k, {0, 1, 2} - {k}) for k in range(3)]),
    )


@pytest.mark.parametrize("name", ["AMS", "ADS"])
def test_auxiliary_spaces_take_few_iterations_on_any_mesh(name):
    def iterations(n):
        coordinates, gradient, curl, divergence = de_rham(n)
        d, more = (curl, {}) if name == "AMS" else (divergence, {"curl": curl})
        a = d.T @ d + sparse.eye_array(d.shape[1]) / n**2
        b = np.resize(REAL, a.shape[0])
        # On a GPU, exact factors would take over at this size.
        options = {"preconditioner": "multigrid", "coordinates": coordinates, **more}
        x, report = halogrid.solve(a, b, gradient=gradient, **options)
        assert name in report.method and residual(a, x, b) <= 1e-10
        return report.iterations

    assert iterations(10) < min(60, 1.5 * iterations(5))


def test_faulty_auxiliary_spaces_are_named():
    coordinates, gradient, curl, _ = de_rham(2)
    a, good = sparse.eye_array(54), {"gradient": gradient, "coordinates": coordinates}
    for fault, message in [
        ({"coordinates": None}, "needs both"),
        ({"coordinates": coordinates.T}, "a row of 2 or 3"),
        ({"coordinates": coordinates[:-1]}, "in gradient.*26 columns"),
        ({"coordinates": coordinates * np.nan}, "not finite"),
        ({"gradient": gradient.T}, "27 rows and the matrix 54"),
        ({"gradient": abs(gradient)}, "-1 and 1"),
        ({"curl": curl}, "curl has 36 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            Setup(a, **{**good, **fault})


class Foreign:
    """An array of which only DLPack tells."""

    def __init__(self, array):
        self.held, self.dtype = array, array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __array_namespace__(self):
        return Foreign

    finfo = np.finfo

    @staticmethod
    def from_dlpack(array):
        return Foreign(np.from_dlpack(array))


def test_dlpack_arrays_come_back_in_their_library(laplacian):
    a = laplacian()
    arrays = Foreign(a.data), Foreign(a.indices), Foreign(a.indptr)
    x, _ = halogrid.solve(arrays, Foreign(REAL[::-1]))
    assert isinstance(x, Foreign)
    assert_array_equal(x.held, halogrid.solve(a, REAL[::-1])[0])


def test_ranks_give_their_own_rows(mpirun):
    folder = str(Path(__file__).parent)
    assert mpirun(f"import sys; sys.path.append({folder!r}); import rows").count("done") == 2
