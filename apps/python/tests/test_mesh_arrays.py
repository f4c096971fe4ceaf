"""Meshes from arrays and back, their pickles, and their files."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import halogrid
from halogrid import InputError, Mesh

POINTS = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [2, 0], [2, 1]])
CELLS = {"triangle": [[0, 1, 2], [0, 2, 3]], "quad": [[1, 4, 5, 2]]}
FILES = ["two-materials-v22-binary.msh", "ball-tet10-v41-ascii.msh", "hex-prism-v41-binary.msh"]


def facts(mesh):
    summary = mesh.summary()
    groups = summary["regions"] + summary["boundaries"]
    return [
        (own.get("name"), own["tags"], own["count"], round(own["measure"], 9)) for own in groups
    ]


def test_groups_come_from_masks_indices_and_faces():
    materials = {"soft": [True, True, False], 7: [2]}
    boundaries = {"left": POINTS[:, 0] == 0, "right": [[4, 5]]}
    mesh = Mesh.from_arrays(POINTS, CELLS, materials=materials, boundaries=boundaries)
    u, _ = halogrid.poisson(mesh, k={"soft": 1, 7: 3}, essential={"left": 0, "right": 4})
    assert_allclose(u.at(mesh.points), [0, 3, 3, 0, 4, 4], atol=1e-9)
    assert_array_equal(mesh.points, POINTS)
    assert {shape: rows.tolist() for shape, rows in mesh.cells.items()} == CELLS

    tagged = Mesh.from_arrays(POINTS, CELLS, materials=[5, 5, 7], boundaries=boundaries)
    v, _ = halogrid.poisson(tagged, k={5: 1, 7: 3}, essential={"left": 0, "right": 4})
    assert_allclose(v.values(), u.values())


def test_the_arrays_of_a_mesh_make_it_again(data):
    mesh = Mesh.read(data / "hex-prism-v41-binary.msh").refined()
    for shape, rows in mesh.cells.items():
        assert_allclose(mesh.points[rows].mean(axis=1), mesh.cell_centres[mesh.cell_indices[shape]])
    again = Mesh.from_arrays(mesh.points, mesh.cells)
    assert again.summary()["volume"] == pytest.approx(mesh.summary()["volume"])


@pytest.mark.parametrize("name", FILES)
def test_meshio_gives_the_mesh_of_the_file(data, name):
    given = pytest.importorskip("meshio").read(data / name)
    mesh, read = Mesh.from_meshio(given), Mesh.read(data / name)
    assert_allclose(mesh.cell_centres, read.cell_centres, atol=1e-12)
    assert facts(mesh) == facts(read)


@pytest.mark.parametrize(
    "cells, groups, message",
    [
        ({"triangle": [[1, 2, 6]]}, {}, "holds 6, but the points count from 0 to 5"),
        ({"triangle": [[-1, 2, 3]]}, {}, "holds -1"),
        ({"triangle": [[0.5, 2, 3]]}, {}, "whole numbers"),
        ({"triangle": [[0, 1, 2, 3]]}, {}, "a row of 3"),
        ({"polygon": [[0, 1, 2]]}, {}, "choose from vertex, line"),
        ({"triangle": [[0, 1, 4]]}, {}, "element 0"),
        ({}, {}, "no cells"),
        (CELLS, {"materials": [1, 2]}, "a tag for each of 3 cells"),
        (CELLS, {"materials": {"a": [True]}}, "a mask of 3 cells"),
        (CELLS, {"boundaries": {"a": POINTS[:, 0] > 9}}, "has no points"),
        (CELLS, {"boundaries": {"a": {"triangle": [[0, 1, 2]]}}}, "must hold faces"),
    ],
)
def test_faulty_arrays_are_named(cells, groups, message):
    with pytest.raises(InputError, match=message):
        Mesh.from_arrays(POINTS, cells, **groups)


@pytest.mark.parametrize("name", FILES)
def test_pickles_keep_groups_curves_and_unknowns(data, name):
    mesh = Mesh.read(data / name)
    form = halogrid.WeakForm(mesh, {"q": halogrid.Space("hdiv")}, energy="dot(q, q)")
    assembler = halogrid.Assembler(form, device="cpu")
    flux = assembler.fields(np.sin(np.arange(assembler.size)))["q"]
    copy = pickle.loads(pickle.dumps(flux))
    assert facts(copy.mesh) == facts(mesh)
    assert_array_equal(copy.at(mesh.cell_centres), flux.at(mesh.cell_centres))


def test_a_pickle_keeps_refinements_and_jumps():
    mesh = Mesh.from_arrays(POINTS, CELLS, boundaries={"joint": [[1, 2]], "a": [0, 3], "b": [4, 5]})
    case = {
        "mesh": {"file": mesh, "refine": 2},
        "physics": {"kind": "heat"},
        "materials": {"*": {"conductivity": 1}},
        "boundaries": {"a": {"value": 0}, "b": {"value": 3}, "joint": {"resistance": 1}},
    }
    u = pickle.loads(pickle.dumps(halogrid.run(case).fields["temperature"]))
    assert_allclose(u.at([[0.9, 0.5], [1.1, 0.5]]), [0.9, 2.1])


def test_a_file_has_the_format_of_its_ending(tmp_path):
    mesh = Mesh.from_arrays(POINTS, CELLS)
    u, _ = halogrid.poisson(mesh, essential="x")
    mesh.write(tmp_path / "a.vtu", {"u": u})
    mesh.write(tmp_path / "b.xdmf")
    with pytest.raises(InputError, match="use .h5, .xdmf or .vtu"):
        mesh.write(tmp_path / "c.msh")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.vtu", "b.h5", "b.xdmf"]
    assert Mesh.read(tmp_path / "b.xdmf").cell_count == 3
    written = pytest.importorskip("meshio").read(tmp_path / "a.vtu")
    assert_allclose(written.point_data["u"].ravel(), written.points[:, 0])
