"""The differentiable solves, on the CPU and on CUDA. Each test skips without its library or GPU."""

import runpy
from importlib import import_module

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import halogrid
from halogrid import InputError, NotConvergedError, _native

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

KINDS = ["symmetric", "identity rows", "convection", "complex"]


class Problem:
    """The loss `Σ w |A⁻¹b|²` for two right-hand sides, and its differences by SciPy's solver."""

    def __init__(self, laplacian, kind):
        rng = np.random.default_rng(2)
        a = laplacian(16, wind={"convection": 3.0, "complex": 1 + 2j}.get(kind, 0.0))
        if kind == "identity rows":
            is_free = np.arange(256) >= 16
            a = sparse.diags_array(1.0 * is_free) @ a + sparse.diags_array(1.0 - is_free)
        self.a = a = a.tocsr()
        self.a.sort_indices()

        def random(*shape):
            real, imaginary = rng.standard_normal((2, *shape))
            return real + 1j * imaginary if kind == "complex" else real

        self.b, self.weights = random(256, 2), rng.random((256, 2))
        self.of_values, self.of_b = random(a.nnz), random(256, 2)

    def slopes(self):
        """Along `of_values`, and along `of_b`."""

        def loss(s, t):
            a = self.a.copy()
            a.data += s * self.of_values
            return np.sum(self.weights * abs(spsolve(a, self.b + t * self.of_b)) ** 2)

        return (loss(1e-6, 0) - loss(-1e-6, 0)) / 2e-6, (loss(0, 1e-3) - loss(0, -1e-3)) / 2e-3


@pytest.fixture
def set_ups(monkeypatch):
    """The names of the devices of the set-ups that are made."""
    made, set_up = [], _native.set_up

    def counted(*arguments):
        told = set_up(*arguments)
        made.append(told[0])
        return told

    monkeypatch.setattr(_native, "set_up", counted)
    return made


@pytest.fixture(params=["cpu", "cuda"])
def torch(request):
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    import_module("halogrid.torch")
    with torch.device(request.param):
        yield torch


@pytest.fixture(params=["cpu", "cuda"])
def jax(request):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    if request.param == "cuda" and jax.default_backend() == "cpu":
        pytest.skip("there is no GPU")
    import_module("halogrid.jax").clear()
    with jax.default_device(jax.devices(request.param)[0]):
        yield jax


@pytest.mark.parametrize("kind", KINDS)
def test_torchs_gradients_agree_with_differences(torch, laplacian, set_ups, kind):
    p = Problem(laplacian, kind)
    values, b = (torch.tensor(array, requires_grad=True) for array in (p.a.data, p.b))
    x = halogrid.torch.solve((values, p.a.indices, p.a.indptr), b)
    (torch.tensor(p.weights) * x.abs() ** 2).sum().backward()
    pairs = (values, p.of_values), (b, p.of_b)
    slopes = [np.vdot(leaf.grad.numpy(force=True), direction).real for leaf, direction in pairs]
    assert_allclose(slopes, p.slopes(), rtol=1e-6)
    assert x.device == b.device and len(set_ups) == 1
    assert set_ups[0].startswith("cuda") or not b.is_cuda


@pytest.mark.parametrize("wind", [2.0, 2j])
def test_torch_has_forward_and_second_derivatives(torch, laplacian, wind):
    a = laplacian(2, wind).tocoo()
    values = torch.tensor(a.data, requires_grad=True)
    b = torch.arange(4.0, dtype=torch.float64, requires_grad=True)

    def solve(values, b):
        return halogrid.torch.solve((values, (a.row, a.col)), b)

    assert torch.autograd.gradcheck(solve, (values, b), check_forward_ad=True, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(
        solve, (values, b), check_fwd_over_rev=True, fast_mode=True, nondet_tol=1e-12
    )


def test_torch_batches_gradients(torch, laplacian):
    a, b = laplacian(4, wind=1.0), torch.ones(16)
    values, scales = torch.tensor(a.data), torch.tensor([1.0, 2.0, 4.0], dtype=torch.float64)

    def total(scale):
        return halogrid.torch.solve((scale * values, a.indices, a.indptr), b).sum()

    slopes = torch.func.vmap(torch.func.grad(total))(scales)
    assert_allclose(slopes.cpu(), -spsolve(a, np.ones(16)).sum() / np.array([1, 4, 16]))


@pytest.mark.parametrize("layout", ["csr", "coo", "csc"])
def test_a_sparse_tensor_gets_a_sparse_gradient(torch, laplacian, layout):
    dense, b = laplacian(3, wind=1.0).toarray(), np.arange(9.0)
    a = getattr(torch.tensor(dense), f"to_sparse_{layout}")().requires_grad_()
    (gradient,) = torch.autograd.grad(halogrid.torch.solve(a, b).sum(), a)
    exact = -np.outer(np.linalg.solve(dense.T, np.ones(9)), np.linalg.solve(dense, b))
    assert gradient.layout != torch.strided
    assert_allclose(gradient.to_dense().cpu(), exact * (dense != 0))


def test_torch_solves_in_the_order_of_a_side_stream(torch, laplacian):
    if not torch.ones(1).is_cuda:
        pytest.skip("the CPU has no streams")
    a, b = laplacian(), torch.zeros(900, dtype=torch.float64)
    halogrid.torch.solve(a, b + 1)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        b = (b + 1).requires_grad_()
        halogrid.torch.solve(a, b).sum().backward()
        gradient = b.grad.cpu()
    assert_allclose(gradient, spsolve(a, np.ones(900)))


def test_torchs_faults_are_named(torch, laplacian):
    a, b = laplacian(), torch.ones(900)
    with pytest.raises(NotConvergedError):
        halogrid.torch.solve(a, b, maxiter=1)
    with pytest.raises(InputError, match="use rtol"):
        halogrid.torch.solve(a, b, atol=1e-8)
    with pytest.raises(InputError, match="b has the shape"):
        halogrid.torch.solve(a, b[1:])
    with pytest.raises(InputError, match="give a sparse one"):
        halogrid.torch.solve(torch.eye(900, requires_grad=True), b)


def test_the_example_finds_the_conductivity(data):
    torch = pytest.importorskip("torch")
    try:
        found = runpy.run_path(str(data.parent / "examples/conductivity.py"))
    finally:
        torch.set_default_device(None)
    assert found["misfit"].sqrt() < 0.006 and found["error"] < 0.15


@pytest.mark.parametrize("kind", KINDS)
def test_jaxs_gradients_agree_with_differences(jax, laplacian, set_ups, kind):
    p = Problem(laplacian, kind)

    def loss(values, b):
        x = halogrid.jax.solve((values, p.a.indices, p.a.indptr), b)
        return (p.weights * abs(x) ** 2).sum()

    gradients = jax.jit(jax.grad(loss, argnums=(0, 1)))(p.a.data, p.b)
    # JAX's gradient is the conjugate of PyTorch's.
    slopes = [np.sum(np.asarray(g) * d).real for g, d in zip(gradients, (p.of_values, p.of_b))]
    assert_allclose(slopes, p.slopes(), rtol=1e-6)
    assert len(set_ups) == 1
    assert set_ups[0].startswith("cuda") or gradients[0].device.platform == "cpu"


def test_jax_batches_and_has_second_derivatives(jax, laplacian):
    a, scales = laplacian(4, wind=1.0).tocoo(), np.array([1.0, 2.0, 4.0])

    def total(scale):
        return halogrid.jax.solve((scale * a.data, (a.row, a.col)), np.ones(16)).sum()

    curvatures = jax.jit(jax.vmap(jax.hessian(total)))(scales)
    assert_allclose(curvatures, 2 * spsolve(a.tocsr(), np.ones(16)).sum() / scales**3)


def test_jax_steps_in_time_with_one_set_up(jax, laplacian, set_ups):
    a = laplacian(4, wind=1.0)

    def last(u):
        return jax.lax.fori_loop(0, 3, lambda _, u: halogrid.jax.solve(a, u), u)

    inverse = np.linalg.matrix_power(np.linalg.inv(a.toarray()), 3)
    assert_allclose(jax.jacrev(last)(np.ones(16)), inverse, atol=1e-10)
    assert len(set_ups) == 1


def test_jaxs_arrays_and_padded_matrices_are_taken(jax, laplacian):
    formats = import_module("jax.experimental.sparse")
    a, b = laplacian(4, wind=1.0), jax.numpy.arange(32.0).reshape(16, 2)
    padded = formats.BCOO.fromdense(a.toarray(), nse=a.nnz + 3)
    for matrix in [padded, formats.BCSR.from_scipy_sparse(a)]:
        for x in [halogrid.jax.solve(matrix, b), halogrid.solve(matrix, b)[0]]:
            assert isinstance(x, jax.Array) and x.device == b.device
            assert_allclose(x, spsolve(a, np.asarray(b)))


def test_jaxs_faults_are_named(jax, laplacian):
    a, b = laplacian(), np.ones(900)
    with pytest.raises(Exception, match="limit of 1 iterations"):
        halogrid.jax.solve(a, b, maxiter=1).block_until_ready()
    with pytest.raises(InputError, match="use halogrid.jax.solve"):
        jax.jit(lambda b: halogrid.solve(a, b)[0])(b)
    with jax.enable_x64(False):
        with pytest.raises(InputError, match="jax_enable_x64"):
            halogrid.jax.solve(a, b)
        assert halogrid.solve(a, jax.numpy.ones(900))[0].dtype == np.float64
