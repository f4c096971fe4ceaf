"""CuPy's and PyTorch's arrays. Each test skips without its library, or without a GPU."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import spsolve

import halogrid
from halogrid import InputError, Setup

RIGHTS = np.random.default_rng(1).standard_normal((900, 3)).astype(np.float32)


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("there is no GPU")
    return cupy


@pytest.fixture
def sparse(cupy):
    return pytest.importorskip("cupyx.scipy.sparse")


@pytest.fixture(params=["cpu", "cuda"])
def tensor(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return lambda array: torch.tensor(array, device=request.param)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_cupy_arrays_come_back_as_such(cupy, sparse, laplacian, layout):
    a = laplacian(wind=2.0)
    setup = Setup(sparse.csr_matrix(a).asformat(layout))
    x, report = setup.solve(cupy.asarray(RIGHTS))
    assert isinstance(x, cupy.ndarray) and report.device.startswith("cuda")
    assert_allclose(x.get(), spsolve(a, RIGHTS), atol=1e-8)
    assert setup.solve(RIGHTS, x0=x)[1].iterations == 0
    setup.update(sparse.csr_matrix(2 * a))
    assert_allclose(setup.solve(RIGHTS)[0], x.get() / 2, atol=1e-8)


def test_a_solve_waits_for_the_stream_that_fills_its_array(cupy, laplacian):
    source = """extern "C" __global__ void fill(double* b) {
        for (long long start = clock64(); clock64() - start < 500000000;) {}
        b[threadIdx.x] = 1;
    }"""
    a, b = laplacian(), cupy.zeros(900)
    cupy.cuda.Device().synchronize()
    setup = Setup(a)
    setup.solve(RIGHTS)
    with cupy.cuda.Stream(non_blocking=True):
        cupy.RawKernel(source, "fill")((1,), (900,), (b,))
        x, _ = setup.solve(b)
    assert_allclose(x.get(), spsolve(a, np.ones(900)), atol=1e-7)


def test_any_array_with_the_interface_is_taken(cupy, laplacian):
    class Foreign:
        held = cupy.ones(1800)[::2]
        __cuda_array_interface__ = held.__cuda_array_interface__

    x, _ = halogrid.solve(laplacian(), Foreign())
    assert_allclose(x.get(), spsolve(laplacian(), np.ones(900)), atol=1e-7)


def test_any_array_with_dlpack_is_taken(cupy, laplacian):
    class Foreign:
        held = cupy.ones(1800)[::2]
        __dlpack__, __dlpack_device__ = held.__dlpack__, held.__dlpack_device__

    x, _ = halogrid.solve(laplacian(), Foreign())
    assert_allclose(x.get(), spsolve(laplacian(), np.ones(900)), atol=1e-7)


@pytest.mark.parametrize("wind", [0.0, 2.0, 2j])
def test_transposes_and_complex_numbers_stay_on_the_device(cupy, sparse, laplacian, wind):
    a, b, iterates = laplacian(wind=wind).tocoo(), RIGHTS[:, 0] + 1j * RIGHTS[:, 1], []
    setup = Setup((cupy.asarray(a.data), (cupy.asarray(a.row), cupy.asarray(a.col))))
    x, _ = setup.solve(cupy.asarray(b), trans="T", callback=iterates.append)
    assert isinstance(iterates[0], cupy.ndarray)
    assert_allclose(x.get(), spsolve(a.T.tocsr(), b.astype(complex)), atol=1e-7)
    assert_allclose((setup.as_inverse().T @ cupy.asarray(b)).get(), x.get(), atol=1e-7)


def test_a_set_up_preconditions_cupys_cg(cupy, sparse, laplacian):
    cg = pytest.importorskip("cupyx.scipy.sparse.linalg").cg
    a, b = sparse.csr_matrix(laplacian(60)), cupy.ones(3600)
    x, status = cg(a, b, M=Setup(a).as_preconditioner(), maxiter=20)
    assert status == 0 and cupy.linalg.norm(b - a @ x) < 2e-5 * 60


def test_faults_on_the_device_are_named(cupy, sparse, laplacian):
    a = sparse.csr_matrix(laplacian())
    with pytest.raises(InputError, match="the matrix is on cuda"):
        Setup(a, device="cpu")
    with pytest.raises(InputError, match="b is on cuda"):
        halogrid.solve(laplacian(), cupy.ones(900), device="cpu")
    a.indices[3] = 900
    with pytest.raises(InputError, match="entry 3, in row 1, has the column 900"):
        Setup(a)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_tensors_come_back_as_such(tensor, laplacian):
    a, b = laplacian(wind=2.0), tensor(RIGHTS)
    dense = tensor(a.toarray())
    for matrix in [a, dense.to_sparse_csr(), dense.to_sparse_coo(), dense.to_sparse_bsr((2, 2))]:
        x, _ = halogrid.solve(matrix, b)
        assert (type(x), x.device) == (type(b), b.device)
        assert_allclose(x.cpu().numpy(), spsolve(a, RIGHTS), atol=1e-8)
    assert Setup(a).precondition(b[:, 1]).shape == (900,)
    with pytest.raises(InputError, match="detach"):
        halogrid.solve(a, b.requires_grad_())


def test_an_assembler_gives_cupy_arrays_for_a_vector_of_cupy(cupy, sparse):
    form = halogrid.WeakForm(
        halogrid.Mesh.cuboid("triangle", [4, 4]),
        {"u": halogrid.Space("h1", 2), "p": halogrid.Space("l2")},
        residual="dot(grad(u), grad(test(u))) + u^3*test(u) + (p - u)*test(p)",
        essential={"xmin": {"u": 1}},
    )
    assembler = halogrid.Assembler(form, device="cuda")
    u = np.sin(np.arange(assembler.size))
    matrix, residual = assembler.jacobian(cupy.asarray(u)), assembler.residual(cupy.asarray(u))
    assert sparse.issparse(matrix) and isinstance(residual, cupy.ndarray)
    assert_allclose(matrix.toarray().get(), assembler.jacobian(u).toarray())
    assert_allclose(residual.get(), assembler.residual(u))
