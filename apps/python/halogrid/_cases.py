"""Running a case."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from . import _native
from ._case_report import CaseReport
from ._errors import InputError
from ._field import Field
from ._mesh import Mesh
from ._options import settings
from ._progress import Display
from ._ranks import Communicator, is_root, ranks_of, together
from ._results import Result, load
from ._statement import Overrides, Statement

if TYPE_CHECKING:
    from _typeshed import StrPath


def run(
    case: StrPath | Mapping[str, Any],
    set: Overrides = (),
    *,
    output: StrPath | None = None,
    resume: bool = False,
    rtol: float | None = None,
    device: str = "auto",
    progress: bool | Callable[[str], object] = True,
    comm: Communicator = None,
) -> Result:
    """Runs a case file, or the same as a dictionary, as `halogrid run` does.

    `set` overrides keys, as in `{"mesh.refine": 2}`, and `None` removes one. There and in a
    dictionary, the mesh may be a `Mesh`. A coefficient may be an array with an item for each cell,
    a `Field`, or a function such as `lambda x, y, t: ...` of NumPy arrays.

    Files are left only if `output` names a result, from which a run in time can `resume`.
    `progress` may be `False`, or a function that gets a line ten times a second. With mpi4py's
    `comm`, all its ranks make the same call.
    """
    ranks = ranks_of(comm)
    with ExitStack() as stack:
        with together(comm):
            if not isinstance(case, (str, os.PathLike, Mapping)):
                raise TypeError(f"case is a {type(case).__name__}; give a path or a dictionary")
            tables, file = (case, None) if isinstance(case, Mapping) else (None, case)
            statement = Statement(tables, set, is_shared=comm is not None and comm.size > 1)
            path = _result_path(output, resume, stack)
            request = {
                "path": file,
                "text": statement.text,
                "overrides": statement.overrides,
                "mesh": statement.mesh and statement.mesh._native,
                "data": list(statement.data.items()),
                "output": path,
                "resume": bool(resume),
                "rtol": _tolerance(rtol),
                "device": settings({"device": device}).device,
            }
        show = progress if callable(progress) else None
        if progress is True and is_root(comm):
            show = stack.enter_context(closing(Display()))
        told, named = _native.run(request, ranks, show)
        with together(comm):
            result = load(path) if is_root(comm) else Result()

    native, mesh = named[0][1][0].mesh, statement.mesh
    if mesh is None or not mesh._native.is_same(native):
        mesh = Mesh(native)
    fields = {name: Field(mesh, *parts) for name, parts in named}
    return dataclasses.replace(result, report=CaseReport(*told), mesh=mesh, fields=fields)


def _result_path(output: StrPath | None, resume: bool, stack: ExitStack) -> Path:
    """Without an `output`, it is in a folder that lasts as long as the `stack`."""
    if output is None:
        if resume:
            raise InputError("a run is resumed from its result; give that as output")
        return Path(stack.enter_context(TemporaryDirectory(prefix="halogrid-")), "result.h5")
    if Path(output).suffix.lower() not in (".h5", ".hdf5"):
        raise InputError(f"output is {output}; a result is in HDF5, so end its name in .h5")
    return Path(output)


def _tolerance(rtol: float | None) -> float | None:
    if rtol is not None and not 0 < rtol < 1:
        raise InputError(f"rtol is {rtol}; give a number between 0 and 1, such as 1e-8")
    return rtol
