"""Result files, as NumPy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

if TYPE_CHECKING:
    from _typeshed import StrPath

_FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A steady result, or one step of a series. `result[name]` is a field of either kind."""

    point_fields: dict[str, NDArray[np.float64]]
    cell_fields: dict[str, NDArray[np.float64]]
    points: NDArray[np.float64] | None
    """Points by 3; None on a grid, as are `cells` and `material`."""
    cells: NDArray[Any] | None
    """Pieces by corners; for mixed shapes, one list with each piece's XDMF code first."""
    material: NDArray[Any] | None
    spacing: NDArray[np.float64] | None
    """On a grid, point `[k, j, i]` lies at `(i + 1, j + 1, k + 1) * spacing`."""
    residuals: NDArray[np.float64]
    time: float | None
    times: NDArray[np.float64] | None
    """Those of all saved steps of a series."""

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return (self.cell_fields | self.point_fields)[name]

    def __repr__(self) -> str:
        return f"<halogrid.Result of {[*self.point_fields, *self.cell_fields]}>"


def load(path: StrPath, step: int = -1) -> Result:
    """Reads a result. In a series, `step` is an index into its `times`."""
    import h5py

    path = Path(path)
    try:
        with h5py.File(path) as file:
            _check_version(path, file.attrs.get("format_version"))
            times = _array(file, "steps/time")
            saved = 1 if times is None else len(times)
            if not -saved <= step < saved:
                raise InputError(f"step is {step}, but {path} holds {saved}, from 0")
            if times is None:
                return _result(file, None)
            step_path = path.resolve().parent / file["steps/file"].asstr()[step]
        with h5py.File(step_path) as file:
            return _result(file, times)
    except (OSError, KeyError) as error:
        raise InputError(f"{path} cannot be read as a result: {error}") from error


def _check_version(path: Path, version: object) -> None:
    if version is None:
        raise InputError(f"{path} is not a result of Halogrid")
    if version != _FORMAT_VERSION:
        raise InputError(f"{path} has the format {version}; use a newer Halogrid")


def _array(file: Any, name: str) -> Any:
    return file[name][()] if name in file else None


def _result(file: Any, times: NDArray[np.float64] | None) -> Result:
    mesh, names = file["mesh"], list(file["fields"].asstr())
    # A dataset's name has %XX for some characters, but a field's own % is left as it is.
    name_of = {unquote(name): name for name in names}

    def fields(kind: str) -> dict[str, NDArray[np.float64]]:
        return {
            key if key in names else name_of[unquote(key)]: data[()]
            for key, data in file.get(kind, {}).items()
        }

    return Result(
        point_fields=fields("point_fields"),
        cell_fields=fields("cell_fields"),
        points=_array(mesh, "points"),
        cells=_array(mesh, "cells"),
        material=_array(mesh, "material"),
        spacing=file.attrs.get("spacing"),
        residuals=file["residuals"][()],
        time=float(file["time"][()]) if "time" in file else None,
        times=times,
    )
