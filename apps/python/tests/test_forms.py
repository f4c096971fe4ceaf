import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import eigsh, spsolve

import halogrid
from halogrid import Assembler, InputError, Mesh, NotConvergedError, Space, WeakForm

DIFFUSION = "dot(grad(u), grad(test(u)))"


def line(order=2, **statement):
    return WeakForm(Mesh.cuboid("segment", [16]), {"u": Space("h1", order)}, **statement)


@pytest.fixture
def channel():
    """Poiseuille flow, with u = (y (1 - y), 0) and p = 2 mu (2 - x)."""
    return WeakForm(
        Mesh.cuboid("triangle", [6, 3], [2, 1]),
        {"u": Space("h1", 2, components=2), "p": Space("h1")},
        residual="inner(mu*grad(u) - p*identity, grad(test(u))) - div(u)*test(p)",
        parameters={"mu": 0.5},
        essential={"xmin": {"u": ["y*(1 - y)", 0]}, "ymin": {"u": 0}, "ymax": {"u": 0}},
    )


def test_a_stretched_block_has_its_stress_and_its_reactions(tmp_path):
    form = WeakForm(
        Mesh.cuboid("hexahedron", [4, 2, 2], [2, 1, 1]),
        {"u": Space("h1", components=3)},
        parameters={
            "mu": 210e9 / 2.6,
            "stress": "2*mu*sym(grad(u)) + 1.5*mu*div(u)*identity",
            "traction": np.array([21e6, 0, 0]),
        },
        residual="inner(stress, grad(test(u)))",
        residual_on={"xmax": "-dot(traction, test(u))"},
        essential={f"{axis}min": {f"u.{axis}": 0} for axis in "xyz"},
        outputs={"sigma": "stress"},
    )
    solution, report = form.solve()
    assert report.newton_iterations is None and list(solution) == ["u", "sigma"]
    points, strain = np.random.default_rng(1).random((5, 3)), np.array([1, -0.3, -0.3]) * 1e-4
    stress = np.diag([21e6, 0, 0])
    assert_allclose(solution["u"].at(points), points * strain, atol=1e-10)
    assert_allclose(solution["u"].integral(), [2, 1, 1] * strain, rtol=1e-6)
    assert solution["u"].values().shape == (45, 3)
    assert solution["u"].l2_error(["1e-4*x", "-3e-5*y", "-3e-5*z"]) < 1e-10
    assert_allclose(solution["sigma"].at(points), [stress] * 5, atol=100)
    assert_allclose(solution.value("stress", at=points[0]), stress, atol=100)
    assert_allclose(solution.integral("stress*normal", on="xmax"), stress[0], atol=100)
    assert_allclose(solution.reactions()["xmin"]["u"], -stress[0], atol=100)
    assert_allclose([solution.min("u.y"), solution.max("u.x")], [-3e-5, 2e-4], rtol=1e-6)

    form.mesh.write(tmp_path / "block.h5", solution)
    result = halogrid.load(tmp_path / "block.h5")
    assert_allclose(result["u"], result.points * strain, atol=1e-10)


def test_materials_and_terms_hold_in_their_parts(data):
    mesh = Mesh.read(data / "two-materials-v22-binary.msh")
    fields, ends = {"u": Space("h1")}, {"hot": 100, "cold": 0}
    expected, _ = halogrid.poisson(mesh, k={"copper": 400, "steel": 50}, essential=ends)
    square = "dot(grad(u), grad(u))"
    for terms in [
        {"residual": f"k*{DIFFUSION}", "materials": {"steel": {"k": 50}, "*": {"k": 400}}},
        {"residual": f"50*{DIFFUSION}", "residual_in": {"copper": f"350*{DIFFUSION}"}},
        {"energy_in": {"copper": f"200*{square}", "steel": f"25*{square}"}},
    ]:
        solution, _ = WeakForm(mesh, fields, essential=ends, **terms).solve()
        assert_allclose(solution["u"].values(), expected.values(), atol=1e-4)
    parts = [solution.integral("u", within=part) for part in ("copper", "steel")]
    assert_allclose(sum(parts), expected.integral(), rtol=1e-6)


def test_the_rest_is_all_that_no_entry_names():
    form = line(energy="grad(u)^2/2", energy_on={"xmax": "-3*u"}, essential={"*": 1})
    assert_allclose(form.solve()[0].mean("u", on="xmax"), 4)


def test_stokes_flow_scales_with_a_parameter(channel):
    for mu in (0.5, 1e-3):
        solution, _ = replace(channel, parameters={"mu": mu}).solve()
        assert_allclose(solution.mean("p", on="xmin"), 4 * mu, rtol=1e-5)
        assert_allclose(solution["u"].at([1.3, 0.25]), [3 / 16, 0], atol=1e-6)


def test_newton_solves_bratus_problem_where_it_has_a_solution():
    form = line(residual=f"{DIFFUSION} - rate*exp(u)*test(u)", essential={"*": 0})
    theta = 2.0
    rate = theta**2 / (2 * np.cosh(theta / 4) ** 2)
    solution, report = replace(form, parameters={"rate": rate}).solve()
    assert_allclose(solution.max("u"), 2 * np.log(np.cosh(theta / 4)), rtol=1e-5)
    assert 2 <= report.newton_iterations <= 6
    with pytest.raises(NotConvergedError):
        replace(form, parameters={"rate": 4}).solve()


@pytest.mark.parametrize(
    "steps, error",
    [
        ({}, 1e-3),
        ({"tolerance": 1e-5}, 2e-5),
        ({"step": 0.003}, 5e-5),
        ({"step": 0.003, "scheme": "backward-euler"}, 1e-2),
    ],
)
def test_a_sine_decays_at_its_rate(steps, error):
    form = line(
        residual=f"dt(u)*test(u) + {DIFFUSION}", essential={"*": 0}, initial={"u": "sin(pi*x)"}
    )
    times = np.linspace(0, 0.1, 3)
    solutions = [solution for solution, _ in form.evolve(times, **steps)]
    assert [solution.time for solution in solutions] == list(times)
    peaks = [solution["u"].at([0.5]) for solution in solutions]
    assert_allclose(peaks, np.exp(-(np.pi**2) * times), atol=error)


def test_a_table_delivers_its_integral():
    form = line(residual="(dt(u) - power(t))*test(u)", tables={"power": [[0, 0], [1, 8], [3, 0]]})
    [(solution, _)] = form.evolve([5], step=5)
    assert_allclose(solution.mean("u"), 12)


def test_a_cavity_has_its_resonances():
    form = WeakForm(
        Mesh.cuboid("quadrilateral", [8, 4], [2, 1]),
        {"E": Space("hcurl", 3)},
        residual="curl(E)*curl(test(E)) + dot(dt(E), test(E))",
        essential={"*": 0},
    )
    eigenvalues, modes, _ = form.modes(4)
    assert_allclose(eigenvalues / np.pi**2, [0.25, 1, 1, 1.25], rtol=1e-4)
    assert_allclose(modes[0].integral("dot(E, E)"), 1)
    assert_allclose(abs(modes[0]["E"].at([1, 0.4])[:2]), [0, 1], atol=1e-3)


def test_scipy_solves_an_assembled_system(channel):
    assembler = Assembler(channel)
    u = assembler.initial()
    u -= spsolve(assembler.jacobian(u), assembler.residual(u))
    assert_allclose(assembler.residual(u), 0, atol=1e-12)
    assert assembler.fields(u)["p"].l2_error("2 - x") < 1e-11
    assert_allclose(u[assembler.slices["u"]], channel.solve()[0]["u"].values().ravel(), atol=1e-6)


def test_the_jacobian_is_the_derivative_of_the_residual():
    assembler = Assembler(line(residual=f"(1 + t*u^2)*{DIFFUSION}", essential={"xmin": "t"}))
    u, direction = np.random.default_rng(2).random((2, assembler.size))
    direction *= assembler.free
    ahead, behind = (assembler.residual(u + h * direction, time=2) for h in (1e-6, -1e-6))
    assert_allclose(assembler.jacobian(u, time=2) @ direction, (ahead - behind) / 2e-6, atol=1e-6)
    assert list(assembler.initial(time=2)[~assembler.free]) == [2]


def test_the_mass_matrix_gives_scipy_the_eigenvalues():
    assembler = Assembler(line(3, residual=f"dt(u)*test(u) + {DIFFUSION}", essential={"*": 0}))
    u, free = assembler.initial(), np.flatnonzero(assembler.free)
    k, m = (matrix[free][:, free] for matrix in (assembler.jacobian(u), assembler.mass(u)))
    assert_allclose(np.sort(eigsh(k, 2, m, sigma=0)[0]) / np.pi**2, [1, 4], rtol=1e-6)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"residual": "nu*div(u)*test(p)"}, "residual has a mistake in column 1 .*`nu`"),
        ({"residual_on": {"xmax": "test(u)"}}, r"residual_on\['xmax'\] is a vector"),
        ({"parameters": {"mu": "1 +"}}, r"parameters\['mu'\] has a mistake in column 4"),
        ({"parameters": {"mu": 1, "t": 0.01}}, "`t` cannot be defined"),
        ({"essential": {"xmin": 0}}, "must name its field"),
        ({"essential": {"xmin": {"v": 0}}}, "there is no field `v`"),
        ({"essential": {"inlet": {"u": 0}}}, "inlet"),
        ({"fields": {"u": Space("p2")}}, "choose from h1"),
        ({"tables": {"f": [1, 2]}}, "give rows"),
        ({"outputs": {"p": "2*p"}}, "is a field"),
    ],
)
def test_mistakes_name_their_place(channel, change, message):
    with pytest.raises(InputError, match=message):
        replace(channel, **change).solve()


def test_wrong_arguments_are_refused(channel):
    solution, _ = channel.solve()
    for call, message in [
        (lambda: solution.max("u"), "has no extremes"),
        (lambda: solution.value("p", at=[5, 5]), "outside the mesh"),
        (lambda: list(channel.evolve([1, 0.5], step=1)), "rising"),
        (lambda: channel.evolve([1], step=1, tolerance=0.1), "choose one"),
        (lambda: Assembler(channel).residual([1, 2]), "has the shape"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    for call in [
        lambda: replace(channel, parameters={"mu": None}),
        lambda: replace(channel, fields={"u": "h1"}),
        lambda: replace(channel, essential=0),
    ]:
        with pytest.raises(TypeError):
            call()


def test_data_may_be_arrays_fields_and_functions():
    mesh = halogrid.Mesh.cuboid("quadrilateral", [4, 2])
    ramp, _ = halogrid.poisson(mesh, essential="x")
    form = halogrid.WeakForm(
        mesh,
        {"u": halogrid.Space("l2", 2)},
        data={"k": 1 + np.arange(8), "ramp": ramp, "f": lambda x, y: [y, 2]},
        residual="(u - k - ramp - f.x*f.y)*test(u)",
    )
    x, y = mesh.cell_centres.T
    for own in [form, pickle.loads(pickle.dumps(replace(form, data={**form.data, "f": pair})))]:
        assert_allclose(own.solve()[0]["u"].at(mesh.cell_centres), 1 + np.arange(8) + x + 2 * y)


def pair(x, y):
    return [y, 2]
