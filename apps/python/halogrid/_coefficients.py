"""Coefficients and boundary conditions, as the library reads them."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError
from ._options import count

Scalar: TypeAlias = float | str
"""A number, or a formula in x, y and z."""
Value: TypeAlias = Scalar | Sequence[Scalar] | Sequence[Sequence[Scalar]] | NDArray[Any]
"""A scalar, a vector or a symmetric tensor."""
Coefficient: TypeAlias = Value | Mapping[Any, Value]
"""One value for all, or one for each name or tag of a material or a boundary."""

Group: TypeAlias = int | str
"""A part or a surface of a mesh, by its tag or its name."""

REST = "*"
"""In a form, all that has no entry of its own."""

Text: TypeAlias = tuple[str, str]
Data: TypeAlias = tuple[str, list[tuple[int | str | None, list[Scalar]]]]


def by_material(name: str, given: Coefficient, dimension: int) -> Data:
    if not isinstance(given, Mapping):
        return name, [(None, _components(name, given, dimension))]
    return name, [
        (checked_group(group), _components(f"{name}[{group!r}]", value, dimension))
        for group, value in given.items()
    ]


def by_boundary(
    name: str, given: Coefficient | None, other: Coefficient | None, dimension: int
) -> list[tuple[object, Data]]:
    """One value holds wherever the `other` condition does not: a list means all but these."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        return [
            (checked_group(group), by_material(f"{name}[{group!r}]", value, dimension))
            for group, value in given.items()
        ]
    if other is not None and not isinstance(other, Mapping):
        raise InputError(
            "essential and natural both cover the whole boundary; "
            "give one of them as {boundary: value}"
        )
    others = [checked_group(group) for group in other or ()]
    return [(others, by_material(name, given, dimension))]


def expression(name: str, value: Value) -> Text:
    """A value in the language of forms, with its name in messages."""

    def text(value: object) -> str:
        if isinstance(value, np.ndarray):
            return text(value.tolist())
        if isinstance(value, str):
            return value
        if isinstance(value, Real):
            return repr(float(value))
        if isinstance(value, Sequence):
            return f"[{', '.join(map(text, value))}]"
        raise TypeError(f"{name} holds {value!r}; give numbers, or expressions as text")

    return name, text(value)


def checked_group(group: object) -> Group:
    if isinstance(group, str):
        return group
    if isinstance(group, Integral):
        return count("a tag", int(group))
    raise TypeError(f"{group!r} is no group of a mesh; give a name or a tag")


def _components(name: str, value: Value, dimension: int) -> list[Scalar]:
    """1, 3 or 9 of them: shorter vectors and tensors are filled up with zeros."""
    given = np.array(value, dtype=object)
    if given.shape not in [(), (3,), (3, 3), (dimension,), (dimension, dimension)]:
        raise InputError(
            f"{name} has the shape {given.shape}; give a scalar, "
            f"a vector of {dimension} or a tensor of {dimension} by {dimension}"
        )
    whole = np.zeros((3,) * given.ndim, dtype=object)
    for index in np.ndindex(given.shape):
        whole[index] = given[index]
    for scalar in whole.flat:
        if not isinstance(scalar, (Real, str)):
            raise TypeError(f"{name} holds {scalar!r}; give numbers, or formulas as text")
    return list(whole.flat)
