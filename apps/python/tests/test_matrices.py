import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import linalg

import halogrid
from halogrid import InputError, NotConvergedError, Setup


def random(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


@pytest.mark.parametrize("wind", [0.0, 5.0])
def test_the_solution_is_superlus(laplacian, wind):
    a, b = laplacian(wind=wind), random(900)
    x, report = halogrid.solve(a, b)
    assert_allclose(x, linalg.spsolve(a, b), atol=1e-8)
    assert report.converged and report.unknowns == 900
    assert report.relative_residual == pytest.approx(residual(a, x, b), abs=1e-14)
    assert len(report.residual_history) == report.iterations
    assert report.method in str(report)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_format_is_taken(laplacian, kind, layout):
    a, b = laplacian(8, wind=2.0), random(64)
    assert residual(a, halogrid.solve(kind(a).asformat(layout), b)[0], b) <= 1e-10


@pytest.mark.parametrize("index", ["i2", "u4", "i8", "u8", ">i4"])
@pytest.mark.parametrize("value", ["f4", "i8", ">f8"])
def test_the_types_of_the_arrays_do_not_matter(laplacian, index, value):
    a, b = laplacian(8), np.arange(64.0)
    arrays = a.data.astype(value), a.indices.astype(index), a.indptr.astype(index)
    x, _ = halogrid.solve(arrays, b.astype(value))
    assert_array_equal(x, halogrid.solve(a, b)[0])


def test_unsorted_and_repeated_entries_add_up_and_stay_as_they_are():
    a = sparse.csr_array(([-1.0, 1.5, 0.5, 2, -1], [1, 0, 0, 1, 0], [0, 3, 5]))
    assert_allclose(halogrid.solve(a, [3, 0])[0], [2, 1])
    assert a.indices.tolist() == [1, 0, 0, 1, 0]


def test_several_right_hand_sides_in_any_layout(laplacian):
    a, b = laplacian(), random(900, 6)
    setup = Setup(a)
    for rights in [b[:, :3], np.asfortranarray(b), b[::-1, ::2], b[:, :1]]:
        x, report = setup.solve(rights)
        assert x.shape == rights.shape and len(report.columns) == rights.shape[1]
        assert_array_equal(x[:, -1], setup.solve(rights[:, -1])[0])
        worst = max(column.relative_residual for column in report.columns)
        assert report.relative_residual == worst <= 1e-10


def test_a_missed_tolerance_keeps_the_iterate_to_go_on_from(laplacian):
    a, b = laplacian(), random(900)
    with pytest.raises(NotConvergedError) as caught:
        halogrid.solve(a, b, max_iterations=5)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.report.iterations == 5 and not error.report.converged
    x, report = halogrid.solve(a, b, error.solution)
    assert residual(a, x, b) <= 1e-10 < residual(a, error.solution, b)
    assert report.iterations < halogrid.solve(a, b)[1].iterations


def test_options_reach_the_solver(laplacian):
    a, b = laplacian(), 1e6 * random(900)
    x, report = halogrid.solve(a, b, atol=10, method="bicgstab", preconditioner="ilu0")
    assert 1e-3 < np.linalg.norm(b - a @ x) <= 10
    assert "bicgstab" in report.method.lower() and "ilu" in report.method.lower()


def test_near_null_vectors_help(laplacian):
    signs = sparse.diags_array(np.sign(random(3600)))
    a, b = signs @ laplacian(60) @ signs, random(3600)
    _, plain = halogrid.solve(a, b, preconditioner="amg")
    _, helped = halogrid.solve(a, b, preconditioner="amg", near_null=signs.diagonal())
    assert helped.iterations < plain.iterations


def test_a_set_up_preconditions_scipys_cg(laplacian):
    a, b, steps = laplacian(60), random(3600), []
    m = Setup(a).as_preconditioner()
    x, status = linalg.cg(a, b, M=m, rtol=1e-8, callback=steps.append)
    assert status == 0 and residual(a, x, b) < 2e-8 and len(steps) < 25


def test_the_inverse_gives_the_lowest_eigenvalue(laplacian):
    a = laplacian()
    inverse = Setup(a).as_inverse()
    values, _ = linalg.eigsh(a, k=1, sigma=0, OPinv=inverse, v0=np.ones(900))
    assert values[0] == pytest.approx(8 * np.sin(np.pi / 62) ** 2)
    assert_allclose(a @ (inverse @ np.eye(900, 2)), np.eye(900, 2), atol=1e-9)


def test_new_values_count_from_the_update(laplacian):
    a, b = laplacian(), random(900)
    setup = Setup(a)
    a.setdiag(4 + abs(b))
    assert residual(laplacian(), setup.solve(b)[0], b) <= 1e-10
    for new in [a, laplacian(wind=3.0), a @ a]:
        setup.update(new)
        assert residual(new, setup.solve(b)[0], b) <= 1e-10


def test_a_failed_update_leaves_no_half_made_set_up(laplacian):
    a, b = laplacian(), random(900)
    setup = Setup(a)
    for faulty, message in [(a * np.nan, "finite"), (laplacian(3), "had 900 rows")]:
        with pytest.raises(InputError, match=message):
            setup.update(faulty)
    assert residual(a, setup.solve(b)[0], b) <= 1e-10
    with pytest.raises(InputError):
        setup.update(a * 0)
    with pytest.raises(InputError, match="closed"):
        setup.solve(b)


@pytest.mark.parametrize(
    "a, message",
    [
        (([1, 1], [0, 2], [0, 1, 2]), "in row 1, has the column 2"),
        (([1, 1], [-1, 1], [0, 1, 2]), "the column -1"),
        (([1, 1], [0, 2**32 + 1], [0, 1, 2]), "the column 4294967297"),
        (([1, 1], [0, 1], [0, 3, 2]), "offsets fall"),
        (([1, 1], [0, 1], [0, 1, 3]), "end with 3"),
        (([1, 1], [0, 1], [0, 1, 2**32 + 2]), "indptr must lie"),
        (([1, 1], [0], [0, 1, 2]), "one length"),
        (([1, 1], [0.0, 1.0], [0, 1, 2]), "integers"),
        (([1, np.inf], [0, 1], [0, 1, 2]), "finite"),
        (([1, 1], [0, 1], [0, 2, 2]), "row 2"),
        (([1, 1j * np.nan], [0, 1], [0, 1, 2]), "finite"),
        (sparse.eye_array(2, 3), "square"),
        (sparse.csr_array((2, 2)), "no entries"),
    ],
)
def test_a_faulty_matrix_is_named(a, message):
    with pytest.raises(InputError, match=message):
        Setup(a)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"b": [1]}, "b has the shape"),
        ({"b": np.ones((2, 0))}, "b has the shape"),
        ({"b": [1, np.nan]}, "finite"),
        ({"x0": [1, 1j]}, "real"),
        ({"b": ["1", "2"]}, "real or complex"),
        ({"trans": "C"}, "trans is"),
        ({"atol": -1}, "tolerance"),
        ({"b": np.ma.array([1, 1], mask=[0, 1])}, "mask"),
        ({"x0": np.ones((2, 2))}, "x0 has 2 columns"),
        ({"x0": [1, np.inf]}, "finite"),
        ({"near_null": [1, np.nan]}, "near-null"),
        ({"block_size": 3}, "blocks of 3"),
        ({"rtol": np.nan}, "tolerance"),
        ({"maxiter": 1, "max_iterations": 1}, "choose one"),
        ({"max_iterations": -1}, "max_iterations"),
        ({"method": "sor"}, "no method"),
        ({"device": "tpu"}, "no device"),
    ],
)
def test_a_faulty_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        halogrid.solve(sparse.eye_array(2), **{"b": [1, 1], **arguments})


def test_wrong_types_are_type_errors():
    with pytest.raises(TypeError, match="no sparse matrix"):
        Setup(np.eye(2))
    with pytest.raises(TypeError, match="`tol` is no option"):
        Setup(sparse.eye_array(2), tol=1e-3)
    with pytest.raises(TypeError, match="copied"):
        copy.copy(Setup(sparse.eye_array(2)))


def test_opencl_agrees_with_the_cpu(laplacian):
    a, b = laplacian(8), random(64)
    try:
        x, report = halogrid.solve(a, b, device="opencl", preconditioner="jacobi")
    except halogrid.MachineError as error:
        if "OpenCL" not in str(error):
            raise
        pytest.skip(str(error))
    assert report.device.startswith("opencl")
    assert_allclose(x, halogrid.solve(a, b, device="cpu")[0], atol=1e-8)


def test_a_body_between_weak_links_gets_its_level_and_a_loose_tolerance_is_warned_of():
    links = np.ones(6001)
    links[[2000, 4000]] = 2.0**-40
    a = sparse.diags_array([-links[1:-1], links[:-1] + links[1:], -links[1:-1]], offsets=[-1, 0, 1])
    b = np.eye(1, 6000).ravel()
    x, report = halogrid.solve(a, b)
    assert abs(x[3000] - 0.5) < 1e-5
    assert report.error_estimate < 1e-5
    with pytest.warns(RuntimeWarning, match="error may be"):
        halogrid.solve(a, b, rtol=0.3, preconditioner="jacobi")
