"""Pictures of results, which `halogrid post` draws."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError


class Style(TypedDict, total=False):
    """The options of `halogrid post slice` and `surface`. `True` takes an option's default."""

    view: Literal["slice", "surface"]
    plane: str
    """Such as `"z=0.5"`."""
    view_from: str | Sequence[float]
    up: str
    range: Sequence[float]
    log: bool
    zoom: str
    """Such as `"x=0:1,y=0.5:"`."""
    material: str | Sequence[str]
    contours: bool | int
    levels: Sequence[float]
    contours_of: str
    arrows: bool | str
    deform: bool | str
    scale: float
    mesh: bool
    title: str


@dataclass(frozen=True, repr=False)
class Picture:
    """A notebook shows it, and elsewhere `show()` does."""

    png: bytes

    def to_array(self) -> Any:
        """Rows of pixels, for Matplotlib's `imshow`."""
        return import_module("matplotlib.image").imread(io.BytesIO(self.png))

    def show(self) -> None:
        """Opens a window of Matplotlib."""
        pyplot, pixels = import_module("matplotlib.pyplot"), self.to_array()
        pyplot.figure(figsize=(pixels.shape[1] / 100, pixels.shape[0] / 100), dpi=100).figimage(
            pixels
        )
        pyplot.show()

    def _repr_png_(self) -> bytes:
        return self.png

    def __repr__(self) -> str:
        return "<halogrid.Picture; use show(), or give plot an output>"


def arguments(style: Mapping[str, Any], points: NDArray[Any] | None) -> list[str]:
    """The action and the options of `halogrid post`, for a result with these points or a grid."""
    if unknown := style.keys() - Style.__annotations__.keys():
        known = ", ".join(Style.__annotations__)
        raise TypeError(f"`{min(unknown)}` is no option of a picture; choose from {known}")
    options = {key: own for key, own in style.items() if own is not None and own is not False}
    is_solid = points is not None and bool(points[:, 2].any())
    is_surface = "plane" not in options and (is_solid or "view_from" in options or "up" in options)
    view = options.pop("view", "surface" if is_surface else "slice")
    if view not in ("slice", "surface"):
        raise InputError(f"view is {view!r}; choose slice or surface")
    words = [view]
    if points is not None and not points[:, 1:].any():
        words = ["line", f"--from={points[:, 0].min()},0,0", f"--to={points[:, 0].max()},0,0"]
    for key, value in options.items():
        option = "--from" if key == "view_from" else f"--{key.replace('_', '-')}"
        if value is True or value is np.True_:
            words.append(option)
        elif isinstance(value, str) or not isinstance(value, Iterable):
            words.append(f"{option}={value}")
        elif key == "material":
            words += [f"{option}={name}" for name in value]
        else:
            words.append(f"{option}={','.join(map(str, value))}")
    return words
