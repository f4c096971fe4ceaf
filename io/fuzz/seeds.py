"""Writes the first inputs of the fuzzer into FOLDER/plain, FOLDER/includes and FOLDER/hdf5:  seeds.py FOLDER"""

import io
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np

DATA = Path(__file__).resolve().parents[2] / "data"
FORMATS = DATA / "formats"
ENDINGS = [".msh", ".mesh", ".meshb", ".vtk", ".vtu", ".xdmf", ".exo", ".inp", ".bdf"]
# It stands between the files of one input, which are called 0, 1, 2 and so on.
SEPARATOR = b"\n=====\n"


def plain() -> list[bytes]:
    return [
        path.read_bytes()
        for path in DATA.rglob("*")
        if path.suffix in ENDINGS and path.stat().st_size < 9000
    ]


def includes() -> list[bytes]:
    nodes = b"1,0,0,0\n2,1,0,0\n3,0,1,0\n4,0,0,1\n"
    part = (
        b"*Node, input=2\n*Element, type=C3D4, elset=all, input=3\n*Include, input=4\n"
    )
    sets = b"*Nset, nset=base, generate\n1,3\n*Surface, name=lid\nall, S1\n"
    instances = b"".join(
        b"*Instance, name=%d, part=p\n%d,0,0\n*End Instance\n" % (i, 2 * i)
        for i in range(2)
    )
    assembly = (
        b"*Part, name=p\n*Include, input=1\n*End Part\n*Assembly\n"
        + instances
        + b"*End Assembly\n"
    )
    grids = b"GRID,1\nGRID,2,,1.\nGRID,3,,,1.\nINCLUDE './\n 2'\n"
    xdmf = (
        b'<Xdmf><Domain><Grid><Geometry><DataItem Format="Binary" Precision="8" Dimensions="4 3">1</DataItem>'
        b'</Geometry><Topology Type="Tetrahedron"><DataItem Format="Binary" NumberType="Int" Endian="Big" Seek="4" '
        b'Dimensions="1 4">2</DataItem></Topology></Grid></Domain></Xdmf>'
    )
    inputs = [
        [b'*Heading\n*Include, input="1"\n', part, nodes, b"1,1,2,3,4\n", sets],
        [assembly, part, nodes, b"1,1,2,3,4\n", sets],
        [b"*Include, input=%d\n" % i * 2 for i in range(1, 6)] + [b"*Node\n" + nodes],
        [
            b"BEGIN BULK\nINCLUDE '1'\nCTETRA,1,1,1,2,3,4\nENDDATA\n",
            grids,
            b"GRID,4,,,,1.\nPSOLID,1,1\n",
        ],
        [b"INCLUDE '%d'\n" % i * 2 for i in range(1, 6)] + [b"$ a comment\n"],
        [xdmf, np.eye(4, 3).tobytes(), np.arange(-1, 4, dtype=">i4").tobytes()],
    ]
    return [SEPARATOR.join(files) for files in inputs]


def rewritten(name: str, **storage: Any) -> bytes:
    """A sample in HDF5's oldest layout, which has no checksums that would stop a change at once."""
    buffer = io.BytesIO()
    with (
        h5py.File(FORMATS / name) as source,
        h5py.File(buffer, "w", libver="earliest") as target,
    ):
        for key, dataset in source.items():
            if not key.startswith("length_") and dataset.size > 0:
                copy = target.create_dataset(key, data=dataset[()], **storage)
                if "elem_type" in dataset.attrs:
                    kind = dataset.attrs["elem_type"]
                    # Texts of both fixed and variable length.
                    copy.attrs["elem_type"] = (
                        kind.decode() if key.endswith("1") else kind
                    )
    return buffer.getvalue()


def hdf5() -> list[bytes]:
    xdmf = (FORMATS / "rod-p2.xdmf").read_bytes().replace(b"rod-p2.h5", b"1")
    inputs = [(FORMATS / "rod-p1.e").read_bytes(), rewritten("rod-p1.e")]
    storages: list[dict[str, Any]] = [
        {},
        {"chunks": True},
        {"compression": "gzip", "shuffle": True},
    ]
    return inputs + [
        xdmf + SEPARATOR + rewritten("rod-p2.h5", **storage) for storage in storages
    ]


for kind in [plain, includes, hdf5]:
    folder = Path(sys.argv[1]) / kind.__name__
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(kind()):
        (folder / f"seed-{index}").write_bytes(seed)
