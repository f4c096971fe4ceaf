"""Large matrices as users' own codes make them, in the numbering that those codes leave.

    matrices.py NAME ARGUMENT OUT

It writes OUT.mtx, and for elasticity OUT_modes.mtx. ARGUMENT is a mesh of meshes.py for p1, p2
and elasticity, and a size for reservoir, channel and rotated. CuPy is used if it is there.
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import gmsh
import numpy as np
import scipy.io
import scipy.ndimage
import scipy.sparse

try:
    import cupy as xp
    from cupyx.scipy import sparse
except ImportError:
    xp, sparse = np, scipy.sparse

Array = Any
Matrix = Any
System = tuple[Matrix, Array | None]
"""A matrix, with its near-null vectors if it has any."""

CONDUCTIVITY = {"die": 130, "paste": 3, "spreader": 390, "sink": 200, "iron": 1000}


def host(array: Array) -> Array:
    return array.get() if hasattr(array, "get") else array


def tetrahedra(path: str) -> tuple[Array, Array, Array, Array]:
    """The points, the cells, each cell's conductivity times its volume, and its four barycentric gradients."""
    gmsh.initialize()
    gmsh.option.setNumber("General.Verbosity", 2)
    gmsh.open(path)
    tags, coordinates, _ = gmsh.model.mesh.getNodes()
    points = xp.asarray(coordinates.reshape(-1, 3)[np.argsort(tags)])
    cells, weights = [], []
    for _, group in gmsh.model.getPhysicalGroups(3):
        for volume in gmsh.model.getEntitiesForPhysicalGroup(3, group):
            cells.append(
                gmsh.model.mesh.getElementsByType(4, volume)[1]
                .reshape(-1, 4)
                .astype(np.int64)
            )
            weights.append(
                np.full(
                    len(cells[-1]),
                    CONDUCTIVITY.get(gmsh.model.getPhysicalName(3, group), 1.0),
                )
            )
    cells = xp.asarray(
        np.searchsorted(np.sort(tags).astype(np.int64), np.concatenate(cells))
    )
    a, b, c = (points[cells[:, i]] - points[cells[:, 0]] for i in (1, 2, 3))
    normals = xp.stack([xp.cross(b, c), xp.cross(c, a), xp.cross(a, b)], 1)
    determinant = (a * normals[:, 0]).sum(1)
    gradients = (
        xp.concatenate([-normals.sum(1, keepdims=True), normals], 1)
        / determinant[:, None, None]
    )
    return (
        points,
        cells,
        xp.asarray(np.concatenate(weights)) * abs(determinant) / 6,
        gradients,
    )


def summed(dofs: Array, blocks: Callable[[slice], Array], free: Array) -> Matrix:
    """The sum of the cells' matrices, without the rows and columns that are not free."""
    n, width, total = len(free), dofs.shape[1], None
    for start in range(0, len(dofs), 500_000):
        part = dofs[start : start + 500_000].astype(xp.int32)
        places = xp.repeat(part, width, 1).ravel(), xp.tile(part, (1, width)).ravel()
        piece = sparse.coo_matrix(
            (blocks(slice(start, start + 500_000)).ravel(), places), shape=(n, n)
        ).tocsr()
        total = piece if total is None else total + piece
    keep = host(free)
    return host(total)[keep][:, keep]


def gram(weights: Array, gradients: Array) -> Array:
    return weights[:, None, None] * xp.einsum("cik,cjk->cij", gradients, gradients)


def p1(path: str) -> System:
    points, cells, weights, gradients = tetrahedra(path)
    return summed(
        cells,
        lambda c: gram(weights[c], gradients[c]),
        points[:, 2] < points[:, 2].max() - 1e-9,
    ), None


def p2(path: str) -> System:
    points, cells, weights, gradients = tetrahedra(path)
    pairs = list(itertools.combinations(range(4), 2))
    ends = xp.sort(cells[:, xp.asarray(pairs)], axis=2)
    keys, edges = xp.unique(
        (ends[..., 0] * len(points) + ends[..., 1]).ravel(), return_inverse=True
    )
    dofs = xp.concatenate([cells, len(points) + edges.reshape(-1, 6)], 1)
    z = xp.concatenate(
        [
            points[:, 2],
            (points[keys // len(points), 2] + points[keys % len(points), 2]) / 2,
        ]
    )
    table, unit = np.zeros((4, 4, 10, 10)), np.eye(4)
    for at in (
        5 - 5**0.5
    ) / 20 + unit / 5**0.5:  # the four-point rule, in barycentric coordinates
        slopes = np.array(
            [(4 * at[i] - 1) * unit[i] for i in range(4)]
            + [4 * (at[i] * unit[j] + at[j] * unit[i]) for i, j in pairs]
        )
        table += np.einsum("ai,bj->ijab", slopes, slopes) / 4
    table = xp.asarray(table.reshape(16, 100))
    return summed(
        dofs,
        lambda c: gram(weights[c], gradients[c]).reshape(-1, 16) @ table,
        z < z.max() - 1e-9,
    ), None


def elasticity(path: str, nu: float = 0.3) -> System:
    points, cells, weights, gradients = tetrahedra(path)
    lam, mu = nu / ((1 + nu) * (1 - 2 * nu)), 1 / (2 * (1 + nu))

    def blocks(c: slice) -> Array:
        outer = xp.einsum("c,cai,cbj->caibj", weights[c], gradients[c], gradients[c])
        shear = (
            gram(weights[c], gradients[c])[:, :, None, :, None]
            * xp.eye(3)[None, None, :, None, :]
        )
        return lam * outer + mu * (outer.transpose(0, 1, 4, 3, 2) + shear)

    free = points[:, 0] > points[:, 0].min() + 1e-9
    x = host(points[free])
    modes = [np.broadcast_to(e, x.shape).ravel() for e in np.eye(3)] + [
        np.cross(e, x).ravel() for e in np.eye(3)
    ]
    dofs = (3 * cells[:, :, None] + xp.arange(3)).reshape(-1, 12)
    return summed(dofs, blocks, xp.repeat(free, 3)), np.column_stack(modes)


def finite_volumes(widths: list[Array], conductivities: tuple[Array, ...]) -> System:
    """Two-point fluxes on a tensor grid, with a given value on the first wall of the last axis."""
    shape = tuple(map(len, widths))
    index, sizes = (
        np.arange(np.prod(shape)).reshape(shape),
        np.meshgrid(*widths, indexing="ij", sparse=True),
    )
    volume = sizes[0] * sizes[1] * sizes[2]
    links: Matrix = 0
    for axis in range(3):
        half = np.moveaxis(
            sizes[axis] ** 2 / (2 * conductivities[axis] * volume), axis, 0
        )
        at = np.moveaxis(index, axis, 0)
        entries = (
            (1 / (half[:-1] + half[1:])).ravel(),
            (at[:-1].ravel(), at[1:].ravel()),
        )
        links = links + scipy.sparse.csr_matrix(entries, shape=(index.size,) * 2)
    links = links + links.T
    diagonal = np.asarray(links.sum(1)).ravel()
    diagonal[at[0].ravel()] += 1 / half[0].ravel()
    return (scipy.sparse.diags(diagonal) - links).tocsr(), None


def reservoir(size: str) -> System:
    """Cells of 20 x 10 x 2, and a layered log-normal permeability with channels, over about ten decades."""
    shape = tuple(round(n * float(size)) for n in (85, 220, 60))
    noise = [
        scipy.ndimage.gaussian_filter(
            np.random.default_rng(seed).normal(size=shape), (0.7, 8, 3)
        )
        for seed in (1, 2)
    ]
    k = np.exp(
        1.8 * noise[0] / noise[0].std() + 7 * (abs(noise[1]) < 0.3 * noise[1].std())
    )
    return finite_volumes(
        [np.full(n, h) for n, h in zip(shape, (2.0, 10.0, 20.0))], (0.1 * k, k, k)
    )


def channel(size: str) -> System:
    """The pressure of a flow between two walls, at which the cells are some 1,000 times longer than thick."""
    n = int(size)
    across = np.diff(np.tanh(3.5 * np.linspace(-1, 1, n + 1)))
    return finite_volumes([np.full(n, 3 / n), across, np.full(n, 12 / n)], (1, 1, 1))


def rotated(size: str) -> System:
    """Bilinear elements on a square, with an anisotropy of 1,000 that is turned by 30 degrees."""
    n, c, s = int(size), 3**0.5 / 2, 0.5

    def band(*values: float) -> Matrix:
        return scipy.sparse.diags(values, (-1, 0, 1), shape=(n, n))

    k, m, d, kron = (
        band(-1.0, 2.0, -1.0),
        band(1 / 6, 2 / 3, 1 / 6),
        band(-0.5, 0.0, 0.5),
        scipy.sparse.kron,
    )
    a = (
        (c * c + 1e-3 * s * s) * kron(m, k)
        + (s * s + 1e-3 * c * c) * kron(k, m)
        - 2 * (1 - 1e-3) * c * s * kron(d, d)
    )
    return a.tocsr(), None


def write(matrix: Matrix, modes: Array | None, stem: str) -> None:
    scipy.io.mmwrite(f"{stem}.mtx", scipy.sparse.tril(matrix), symmetry="symmetric")
    if modes is not None:
        scipy.io.mmwrite(f"{stem}_modes.mtx", modes)
    print(stem, matrix.shape[0], "rows", matrix.nnz, "entries")


KINDS = {
    kind.__name__: kind for kind in (p1, p2, elasticity, reservoir, channel, rotated)
}
if __name__ == "__main__":
    write(*KINDS[sys.argv[1]](sys.argv[2]), sys.argv[3])
