"""Two problems that need no form."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._coefficients import Coefficient, by_boundary, by_material
from ._field import Field
from ._mesh import Mesh
from ._options import Options, count, settings
from ._report import Report, ensure_converged, parsed

if TYPE_CHECKING:
    from typing_extensions import Unpack


def poisson(
    mesh: Mesh,
    *,
    order: int = 1,
    k: Coefficient = 1,
    mass: Coefficient = 0,
    source: Coefficient = 0,
    essential: Coefficient | None = None,
    natural: Coefficient | None = None,
    **options: Unpack[Options],
) -> tuple[Field, Report]:
    """Solves `-div(k grad u) + mass u = source` with Lagrange elements.

    `essential` gives u on the boundary, and `natural` gives `k grad u . n`. Where nothing
    fixes the level of u, the sources must balance, and its mean is zero.
    """
    return _solve(mesh, False, order, k, mass, source, essential, natural, options)


def hdiv(
    mesh: Mesh,
    *,
    order: int = 1,
    k: Coefficient = 1,
    mass: Coefficient = 1,
    source: Coefficient = 0,
    essential: Coefficient | None = None,
    natural: Coefficient | None = None,
    **options: Unpack[Options],
) -> tuple[Field, Report]:
    """Solves `-grad(k div u) + mass u = source` with Raviart-Thomas elements.

    `essential` gives a vector whose normal part u takes, and `natural` gives `k div u`.
    """
    return _solve(mesh, True, order, k, mass, source, essential, natural, options)


def _solve(
    mesh: Mesh,
    is_hdiv: bool,
    order: int,
    k: Coefficient,
    mass: Coefficient,
    source: Coefficient,
    essential: Coefficient | None,
    natural: Coefficient | None,
    options: Options,
) -> tuple[Field, Report]:
    problem = {
        "is_hdiv": is_hdiv,
        "order": count("order", order),
        "stiffness": by_material("k", k, mesh.space_dimension),
        "mass": by_material("mass", mass, mesh.space_dimension),
        "source": by_material("source", source, mesh.space_dimension),
        "essential": by_boundary("essential", essential, natural, mesh.space_dimension),
        "natural": by_boundary("natural", natural, essential, mesh.space_dimension),
    }
    native, told = mesh._native.solve(problem, settings(options))
    u, report = Field(mesh, native), parsed(told)
    ensure_converged(u, report)
    return u, report
