import shutil
import subprocess

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

import halogrid
from halogrid import InputError, Mesh, hdiv, poisson

SQUARE = Mesh.cuboid("triangle", [4, 4])


@pytest.mark.parametrize("order", [1, 2])
def test_poisson_converges_at_its_order(order):
    exact = "sin(pi*x) * sin(pi*y)"
    coarse, fine = [
        poisson(mesh, order=order, mass=1, source=f"(1 + 2*pi^2) * {exact}", essential=0)
        for mesh in (SQUARE.refined(1), SQUARE.refined(2))
    ]
    rate = np.log2(coarse[0].l2_error(exact) / fine[0].l2_error(exact))
    assert rate == pytest.approx(order + 1, abs=0.1)
    assert fine[0].integral() == pytest.approx(4 / np.pi**2, rel=0.02)
    assert len(fine[0].values()) == fine[1].unknowns == (16 * order + 1) ** 2


def test_parts_that_touch_are_refused_unless_merged(tmp_path):
    rods = tmp_path / "rods.mesh"
    rods.write_text(
        "MFEM mesh v1.0 dimension 1 elements 2 1 1 0 1 1 1 2 3 boundary 0 vertices 4 1 0 1 1 2"
    )
    with pytest.raises(InputError, match="touch without sharing faces"):
        Mesh.read(rods)
    # The integral of x (L - x) / 2 over a rod is L^3 / 12.
    for touching, integral in [("merge", 8 / 12), ("apart", 2 / 12)]:
        u, _ = poisson(Mesh.read(rods, touching=touching), order=2, source=1, essential=0)
        assert u.integral() == pytest.approx(integral)


def test_materials_in_series_add_their_resistances(data):
    mesh = Mesh.read(data / "two-materials-v22-binary.msh")
    assert (mesh.dimension, mesh.cell_count) == (3, 1806)
    assert [group["name"] for group in mesh.summary()["regions"]] == ["copper", "steel"]
    u, _ = poisson(mesh, k={"copper": 4, 2: 1}, essential={"hot": 9, "cold": 0})
    assert u.l2_error({"copper": "9 - 2*x", "steel": "12 - 8*x"}) < 1e-8
    assert_allclose(u.at([[0.5, 0.3, 0.3], [1, 0.5, 0.5]]), [8, 4])


def test_one_condition_holds_where_the_other_does_not():
    exact, k = "x + 2*y", np.array([[2, 1], [1, 3]])
    u, _ = poisson(SQUARE, k=k, essential=exact, natural={"xmax": 4, "ymax": 7})
    assert u.l2_error(exact) < 1e-8
    u, _ = poisson(SQUARE, k=k, essential=exact, natural={"xmax": 0})
    assert u.l2_error(exact) > 1e-2


def test_a_line_is_a_mesh_too():
    u, _ = poisson(Mesh.cuboid("segment", [4], [2]), source=2, essential=0)
    assert_allclose(u.at([[0.5], [1]]), [0.75, 1])


def test_a_floating_solution_has_a_mean_of_zero():
    u, _ = poisson(SQUARE, natural={"xmin": -1, "xmax": 1})
    assert u.l2_error("x - 0.5") < 1e-8


@pytest.mark.parametrize("shape", ["quadrilateral", "tetrahedron"])
def test_hdiv_holds_a_field_of_its_space(shape):
    dimension = 2 if shape == "quadrilateral" else 3
    mesh, exact = Mesh.cuboid(shape, [2] * dimension).refined(), [*"xyz"][:dimension]
    points = np.random.default_rng(1).random((4, 5, dimension))
    for condition in [{"essential": exact}, {"natural": 5 * dimension}]:
        u, _ = hdiv(mesh, k=5, source=exact, **condition)
        assert u.l2_error(exact) < 1e-7
        assert_allclose(u.at(points), points, atol=1e-6)


def test_a_written_result_loads(tmp_path):
    u, _ = poisson(SQUARE, essential="x + 2*y")
    flux, _ = hdiv(SQUARE, source=[1, 2], essential=[1, 2])
    SQUARE.write(tmp_path / "result.h5", {"u %41": u, "W/m²": flux})
    result = halogrid.load(tmp_path / "result.h5")
    assert_allclose(result["u %41"], result.points @ [1, 2, 0], atol=1e-8)
    assert_allclose(result["W/m²"], [[1, 2, 0]] * 32, atol=1e-7)
    assert result.cells.shape == (32, 3) and result.time is None


def run(folder, program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the PATH")
    subprocess.run([program, *arguments, "--device", "cpu"], cwd=folder, check=True)


def test_a_grid_loads(tmp_path):
    run(tmp_path, "poisson3d", "-n", "15")
    result = halogrid.load(tmp_path / "poisson3d.h5")
    z, y, x = (np.indices((15, 15, 15)) + 1) * result.spacing[0]
    exact = np.sin(np.pi * np.array([x, y, z])).prod(axis=0) + x
    assert_allclose(result["u"], exact, atol=5e-3)
    assert result.points is None and result.residuals[-1] <= 1e-8


def test_each_step_of_a_series_loads(data, tmp_path):
    case, path = data / "cases/cooling.toml", tmp_path / "cooling.h5"
    run(tmp_path, "halogrid", "run", case, "--set", "mesh.refine=0", "--output", path)
    last = halogrid.load(path)
    assert last.time == last.times[-1] == pytest.approx(0.05)
    for step, time in enumerate(last.times):
        result = halogrid.load(path, step)
        peak = result["temperature"].max()
        assert peak == pytest.approx(np.exp(-3 * np.pi**2 * time), rel=0.05)
    with pytest.raises(InputError, match="step is 9"):
        halogrid.load(path, 9)


def test_other_files_are_no_results(data, tmp_path):
    h5py.File(tmp_path / "other.h5", "w").close()
    for path in [tmp_path / "other.h5", tmp_path / "none.h5", data / "star.mesh"]:
        with pytest.raises(InputError, match=path.name):
            halogrid.load(path)


def test_the_librarys_warnings_are_pythons(data):
    with pytest.warns(RuntimeWarning, match="mirror image"):
        Mesh.read(data / "awkward/mirrored_cells.msh")


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Mesh.read("none.msh"), "none.msh"),
        (lambda: Mesh.cuboid("ball", [1, 1]), "ball"),
        (lambda: Mesh.cuboid("point", []), ""),
        (lambda: Mesh.cuboid("hexahedron", [1, 1]), "needs 3 counts"),
        (lambda: SQUARE.refined(40), "cells"),
        (lambda: poisson(SQUARE, order=0), "order"),
        (lambda: poisson(SQUARE, source="sin(", essential=0), "source"),
        (lambda: poisson(SQUARE, source=[1, 2], essential=0), "source"),
        (lambda: poisson(SQUARE, source=np.ones(25)), "shape"),
        (lambda: poisson(SQUARE, source=1), "balance"),
        (lambda: poisson(SQUARE, k=-1, essential=1), r"\bk\b"),
        (lambda: poisson(SQUARE, k={}, essential=1), "every material"),
        (lambda: poisson(SQUARE, essential={"inlet": 1}), "inlet"),
        (lambda: poisson(SQUARE, essential=0, natural=1), "whole boundary"),
        (lambda: poisson(SQUARE, essential=0)[0].at([2, 2]), "outside"),
        (lambda: poisson(SQUARE, essential=0)[0].at([0.5]), "2 coordinates"),
    ],
)
def test_a_faulty_problem_is_named(call, message):
    with pytest.raises(InputError, match=message or None):
        call()
