"""`run`, against the program and against exact solutions."""

import json
import pickle
import signal
import subprocess
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halogrid
from halogrid import InputError, Mesh, run

BOX = {"box": {"size": [1, 1], "cells": [6, 4]}}
ENDS = {"xmin": {"value": 0}, "xmax": {"value": 1}}
HOURS = {"step": 1e-3, "end": 1e4}


def heat(mesh=BOX, order=1, boundaries=ENDS, **material):
    return {
        "mesh": mesh,
        "physics": {"kind": "heat", "order": order},
        "materials": {"*": {"conductivity": 1, **material}},
        "boundaries": boundaries,
    }


def test_a_file_gives_the_report_and_the_result_of_the_program(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = data / "cases/wall.toml"
    result = run(case, set={"mesh.refine": 1}, device="cpu")
    assert not list(tmp_path.iterdir())

    command = ["halogrid", "run", case, "--set", "mesh.refine=1", "-d", "cpu", "--report", "r.json"]
    subprocess.run(command, check=True, capture_output=True)
    report = json.loads((tmp_path / "r.json").read_text())
    assert (
        result.report.keys()
        == report.keys()
        == run(case, ["mesh.refine=1"]).report.keys() - {"peak_device_bytes"}
    )
    assert result.report.boundary_flow == pytest.approx(report["boundary_flow"])
    assert_allclose(result["temperature"], halogrid.load("wall.h5")["temperature"])
    assert_allclose(
        result.fields["temperature"].at(result.points), result["temperature"], atol=1e-12
    )


@pytest.mark.parametrize("kind, key", [("heat", "conductivity"), ("darcy", "permeability")])
@pytest.mark.parametrize("refine", [0, 1])
def test_layers_in_the_users_order_conduct_in_series(kind, key, refine):
    box = Mesh.cuboid("quadrilateral", [8, 3])
    cells = np.random.default_rng(1).permutation(box.cells["quad"])
    x = box.points[:, 0]
    mesh = Mesh.from_arrays(
        box.points, {"quad": cells}, boundaries={"xmin": x == 0, "xmax": x == 1}
    )
    layers = 10.0 ** np.array([0, -3, 2, -1, 1, -2, 0, 3])
    k = layers[(8 * x[cells].mean(axis=1)).astype(int)]
    case = heat({"file": mesh, "refine": refine})
    result = run(case, {"physics.kind": kind, "materials.*": {key: k}})
    assert result.report.boundary_flow["xmin"] == pytest.approx(1 / np.mean(1 / layers), rel=1e-6)


def test_an_array_may_be_for_a_refined_mesh_and_hold_diagonals():
    mesh = Mesh.cuboid("triangle", [1, 1]).refined(2)
    along = np.where(mesh.cell_centres[:, 0] < 0.25, 1.0, 3.0)
    k = np.column_stack([along, np.full(mesh.cell_count, 7.0)])
    assert run(heat(mesh, conductivity=k)).report.boundary_flow["xmin"] == pytest.approx(2)


def test_a_short_array_is_a_tensor_unless_there_are_so_few_cells():
    k, pair = np.array([1.0, 3.0]), {"box": {"size": [1, 1], "cells": [2, 1]}}
    assert run(heat(conductivity=k)).report.boundary_flow["xmin"] == pytest.approx(1)
    assert run(heat(pair, conductivity=k)).report.boundary_flow["xmin"] == pytest.approx(1.5)


@pytest.mark.parametrize("shape", ["triangle", "quadrilateral"])
def test_functions_keep_a_quadratic_solution_exact(shape):
    def exact(x, y):
        return x**2 + x * y

    case = heat(
        Mesh.cuboid(shape, [3, 3]),
        order=2,
        boundaries={"*": {"value": exact}},
        conductivity=lambda x: 1 + x[0],
        source=lambda x, y, z: -(2 + 4 * x + y + z),
    )
    assert run(case, {"physics.exact": exact}).report.l2_error < 1e-8


@pytest.mark.parametrize("order", [1, 2])
def test_a_function_that_jumps_within_cells_stays_positive(order):
    def flow(at):
        case = heat(order=order, conductivity=lambda x, y: np.where(x < at, 1e-3, 1e3))
        return run(case).report.boundary_flow["xmin"]

    assert flow(0.5) == pytest.approx(2e-3, rel=1e-5)
    assert 0.9 * flow(0.5) < flow(0.41) < 1.1 * flow(1 / 3)


def test_a_function_may_depend_on_the_time():
    case = heat(boundaries={}, capacity=1, source=lambda t: 2 * t)
    result = run(case, {"time": {"step": 0.25, "end": 1}, "output.probes.middle": [0.5, 0.5]})
    probes = result.history["probes"]
    assert_allclose(probes["middle"], probes["time"] ** 2, atol=1e-8)
    assert run(case, {"materials.*.source": 0, "boundaries": ENDS}).time is None
    assert result.time == 1 and result.fields["temperature"].integral() == pytest.approx(1)


def test_a_field_of_another_mesh_is_a_coefficient_and_a_function_may_use_one():
    ramp = run(heat(Mesh.cuboid("triangle", [5, 5]))).fields["temperature"]
    for source in [ramp, lambda points: ramp.at(points.T)]:
        assert run(heat(source=source)).report.balance["generated"] == pytest.approx(0.5)


def test_a_run_resumes_only_with_the_same_arrays(tmp_path):
    def cooled(end, k):
        case = heat(conductivity=np.full(24, k), capacity=1) | {"time": {"step": 0.01, "end": end}}
        return run(case, output=tmp_path / "bar.h5", resume=end > 0.02)

    cooled(0.02, 1.0)
    with pytest.raises(InputError, match="other numbers"):
        cooled(0.04, 2.0)
    assert_allclose(cooled(0.04, 1.0).times, [0, 0.01, 0.02, 0.03, 0.04])


@pytest.mark.parametrize(
    "k, message",
    [
        (np.ones(23), "conductivity has 23 numbers.* 24 cells"),
        (np.ones((4, 6)), r"conductivity has the shape \(4, 6\)"),
        (np.r_[np.ones(23), np.nan], "conductivity is nan in cell 23"),
        (np.r_[np.ones(23), -1], "conductivity is -1 at"),
        (np.ones(24) * 1j, "must be dense and real"),
        (lambda x: x[:, 0], "conductivity returned the shape"),
        (lambda x, y: np.log(x - 0.5), "conductivity is NaN at"),
        (lambda T: 1 + T, "conductivity takes `T`"),
        (lambda x, t: 1 + t, "depends on t, but the case is steady"),
    ],
)
def test_a_faulty_coefficient_is_named(k, message):
    with pytest.raises(InputError, match=message):
        run(heat(conductivity=k))


def test_names_stay_text_and_a_functions_exception_is_raised_as_it_is():
    name = 'a.b "c"\n\x7f= é'
    box = Mesh.cuboid("segment", [4])
    mesh = Mesh.from_arrays(box.points, box.cells, boundaries={name: box.points[:, 0] == 0})
    case = heat(mesh, boundaries={name: {"value": 0}}, source=3)
    assert run(case).report.boundary_flow[name] == pytest.approx(3)
    with pytest.raises(ZeroDivisionError):
        run(heat(source=lambda x, y: 1 / 0))
    with pytest.raises(InputError, match="<case>: materials.* did you mean `source`"):
        run(heat(sorce=1))


def test_progress_is_told_and_ctrl_c_stops_a_run():
    lines = []

    def interrupt(line):
        lines.append(line)
        if line.startswith("step"):
            threading.Thread(target=signal.raise_signal, args=[signal.SIGINT]).start()

    with pytest.raises(KeyboardInterrupt):
        run(heat(capacity=1) | {"time": HOURS}, progress=interrupt)
    assert " of 10000000, t = " in lines[-1]
    assert run(heat()).report.converged


def test_a_result_is_pickled_drawn_and_exported(data, tmp_path):
    pytest.importorskip("meshio")
    mesh = Mesh.read(data / "hex-prism-v41-binary.msh")
    case = heat(mesh, order=2, boundaries={"*": {"value": "x"}})
    first = run(case)
    result = pickle.loads(pickle.dumps(first))
    assert result.report == first.report and result.fields["temperature"].mesh is result.mesh
    assert result.plot(log=True).png == first.plot("temperature", tmp_path / "a.png", log=True).png
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="the result has no field `u`"):
        result.plot("u")

    exported = result.to_meshio()
    assert {block.type for block in exported.cells} == {"hexahedron", "wedge"}
    assert_array_equal(exported.point_data["temperature"], first["temperature"])
    assert Mesh.from_meshio(exported).summary()["volume"] == pytest.approx(mesh.summary()["volume"])
    pytest.importorskip("pyvista")
    integrals = result.to_pyvista().integrate_data()
    assert integrals["temperature"][0] == pytest.approx(first.fields["temperature"].integral())


def test_ranks_give_the_result_of_one(mpirun):
    script = """
        from mpi4py import MPI
        import halogrid, numpy as np, pytest

        comm = MPI.COMM_WORLD
        mesh = halogrid.Mesh.cuboid("triangle", [6, 6])
        ramp, _ = halogrid.poisson(mesh, essential="x")
        case = {
            "mesh": {"file": mesh, "refine": 1},
            "physics": {"kind": "heat"},
            "materials": {"*": {"conductivity": 1 + np.arange(72), "source": ramp}},
            "boundaries": {"xmin": {"value": lambda x, y: y}},
        }
        one, all = halogrid.run(case), halogrid.run(case, comm=comm)
        assert all.report.ranks == 2 and (all.points is None) == (comm.rank > 0)
        u, v = (own.fields["temperature"].at(mesh.points) for own in (one, all))
        assert np.allclose(u, v)
        # What fails on one rank fails on both.
        for fault in [lambda x, y: 1 / comm.rank + x, [1, object()][comm.rank]]:
            with pytest.raises((ZeroDivisionError, TypeError, halogrid.Error)):
                halogrid.run(case, {"materials.*.source": fault}, comm=comm)
        assert halogrid.run(case, comm=comm.Split(comm.rank)).report.ranks == 1
        if comm.rank == 0:
            with pytest.raises(halogrid.MachineError, match="rank 1 has ended"):
                halogrid.run(case, comm=comm)
    """
    mpirun(script)
