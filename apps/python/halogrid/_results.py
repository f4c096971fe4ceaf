"""Results, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from . import _exports, _native
from ._case_report import CaseReport
from ._errors import InputError
from ._field import Field
from ._mesh import Mesh
from ._pictures import Picture, Style, arguments

if TYPE_CHECKING:
    from _typeshed import StrPath
    from typing_extensions import Unpack

_FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """A steady result, or one step of a series. `result[name]` is an array of either kind.

    It is all in memory, and does not depend on any file. Its points and cells have an order of
    their own. Of several ranks, only rank 0 has the arrays.
    """

    point_fields: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    cell_fields: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    points: NDArray[np.float64] | None = None
    """Points by 3; None on a grid, as are `cells` and `material`."""
    cells: NDArray[Any] | None = None
    """Pieces by corners; for mixed shapes, one list with each piece's XDMF code first."""
    material: NDArray[Any] | None = None
    spacing: NDArray[np.float64] | None = None
    """On a grid, point `[k, j, i]` lies at `(i + 1, j + 1, k + 1) * spacing`."""
    residuals: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    time: float | None = None
    times: NDArray[np.float64] | None = None
    """Those of all saved steps of a series."""
    history: dict[str, dict[str, NDArray[np.float64]]] = field(default_factory=dict)
    """The columns of a case's tables, such as `history["probes"]["time"]`."""

    report: CaseReport | Any = None
    """The next three come from `run`, and not from `load`."""
    mesh: Mesh | None = None
    """The last one, with the case's groups and refinements."""
    fields: dict[str, Field] = field(default_factory=dict)

    _datasets: dict[str, NDArray[Any]] = field(default_factory=dict)
    _attributes: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        self._ensure_arrays()
        arrays = self.cell_fields | self.point_fields
        if name not in arrays:
            raise KeyError(f"the result has no `{name}`; choose from {', '.join(self)}")
        return arrays[name]

    def __iter__(self) -> Iterator[str]:
        """The names of its arrays, with the solution first."""
        return iter(name.decode() for name in self._datasets.get("fields", ()))

    def to_meshio(self) -> Any:
        """A `meshio.Mesh` with the arrays and `material`."""
        self._ensure_arrays()
        return _exports.to_meshio(self)

    def to_pyvista(self) -> Any:
        """The same as PyVista's `UnstructuredGrid`, or on a grid its `ImageData`."""
        self._ensure_arrays()
        return _exports.to_pyvista(self)

    def plot(
        self, field: str | None = None, output: StrPath | None = None, **style: Unpack[Style]
    ) -> Picture:
        """Draws a field, by default the first, or an expression such as `"norm(grad(u))"`.

        A solid is seen from outside, unless there is a `plane`. `output` names a PNG file to write.
        """
        self._ensure_arrays()
        words = arguments(style, self.points) + [f"--field={field or next(iter(self), '')}"]
        with TemporaryDirectory(prefix="halogrid-") as folder:
            source, target = Path(folder, "result"), Path(output or Path(folder, "picture.png"))
            self._store(source)
            try:
                _native.post([str(source), *words, f"--output={target}"])
            except InputError as error:
                raise InputError(str(error).replace(str(source), "the result")) from None
            return Picture(target.read_bytes())

    def _ensure_arrays(self) -> None:
        if not self._datasets:
            raise InputError("only rank 0 has a result's arrays; on all ranks, use its `fields`")

    def _store(self, path: Path) -> None:
        import h5py

        with h5py.File(path, "w") as file:
            file.attrs.update(self._attributes)
            for name, values in self._datasets.items():
                dtype = h5py.string_dtype() if values.dtype == object else values.dtype
                file.create_dataset(name, data=values, dtype=dtype)

    def __getstate__(self) -> dict[str, Any]:
        """What is spread over several ranks stays behind."""
        is_spread = self.mesh is not None and self.mesh._native.ranks > 1
        return vars(self) | ({"mesh": None, "fields": {}} if is_spread else {})

    def __repr__(self) -> str:
        return f"<halogrid.Result of {[*self] or [*self.fields]}>"


def load(path: StrPath, step: int = -1) -> Result:
    """Reads a result. In a series, `step` is an index into its `times`."""
    import h5py

    path = Path(path)
    try:
        with h5py.File(path) as file:
            _check_version(path, file.attrs.get("format_version"))
            times = file["steps/time"][()] if "steps" in file else None
            saved = 1 if times is None else len(times)
            if not -saved <= step < saved:
                raise InputError(f"step is {step}, but {path} holds {saved}, from 0")
            if times is None:
                return _result(file, None, path)
            step_path = path.resolve().parent / file["steps/file"].asstr()[step]
        with h5py.File(step_path) as file:
            return _result(file, times, path)
    except (OSError, KeyError) as error:
        raise InputError(f"{path} cannot be read as a result: {error}") from error


def _check_version(path: Path, version: object) -> None:
    if version is None:
        raise InputError(f"{path} is not a result of Halogrid")
    if version != _FORMAT_VERSION:
        raise InputError(f"{path} has the format {version}; use a newer Halogrid")


def _read_all(group: Any, prefix: str = "") -> dict[str, NDArray[Any]]:
    """By their paths, and through links."""
    datasets: dict[str, NDArray[Any]] = {}
    for name, item in group.items():
        if item is None:
            raise KeyError(f"the file that holds its {prefix}{name} is missing")
        if hasattr(item, "items"):
            datasets |= _read_all(item, f"{prefix}{name}/")
        else:
            datasets[prefix + name] = item[...]
    return datasets


def _history(path: Path) -> dict[str, dict[str, NDArray[np.float64]]]:
    return {
        name: dict(zip(columns, np.frombuffer(rows).reshape(-1, len(columns)).T))
        for name, columns, rows in _native.history(path)
    }


def _result(file: Any, times: NDArray[np.float64] | None, path: Path) -> Result:
    datasets = _read_all(file)
    names = [name.decode() for name in datasets["fields"]]
    # A dataset's name has %XX for some characters, but a field's own % is left as it is.
    name_of = {unquote(name): name for name in names}

    def fields(kind: str) -> dict[str, NDArray[np.float64]]:
        return {
            key if key in names else name_of[unquote(key)]: datasets[f"{kind}/{key}"]
            for key in file.get(kind, ())
        }

    return Result(
        point_fields=fields("point_fields"),
        cell_fields=fields("cell_fields"),
        points=datasets.get("mesh/points"),
        cells=datasets.get("mesh/cells"),
        material=datasets.get("mesh/material"),
        spacing=file.attrs.get("spacing"),
        residuals=datasets["residuals"],
        time=float(datasets["time"]) if "time" in datasets else None,
        times=times,
        history=_history(path) if "history" in file or times is not None else {},
        _datasets=datasets,
        _attributes=dict(file.attrs),
    )
