"""What a caller knows of a matrix beside its entries, for multigrid."""

from dataclasses import dataclass

from . import _arrays
from ._arrays import Array
from ._errors import InputError
from ._matrices import Csr, Matrix, compressed, entries
from ._options import MatrixOptions, count
from ._vectors import as_rows


@dataclass(frozen=True)
class Structure:
    """Arrays of the right types and lengths, with a row for each vector and each axis."""

    block_size: int
    near_null: Array | None
    gradient: Csr | None
    curl: Csr | None
    coordinates: Array | None

    def counts(self) -> dict[str, object]:
        """What all ranks must have alike."""
        return {
            "block_size": self.block_size,
            "the columns of near_null": None if self.near_null is None else len(self.near_null),
            "the axes of coordinates": None if self.coordinates is None else len(self.coordinates),
            "curl is given": self.curl is not None,
        }

    def spans(self) -> dict[str, object]:
        return {
            "block_size": self.block_size,
            "near_null": [] if self.near_null is None else _arrays.row_spans(self.near_null),
            "gradient": self.gradient and self.gradient.spans(),
            "curl": self.curl and self.curl.spans(),
            "coordinates": [] if self.coordinates is None else _arrays.row_spans(self.coordinates),
        }


def structure(a: Csr, options: MatrixOptions) -> Structure:
    given_size = options.get("block_size")
    block_size = a.block_size if given_size is None else count("block_size", given_size, least=1)
    if a.size % block_size:
        raise InputError(f"{a.size} rows make no whole blocks of {block_size}")
    near_null = options.get("near_null")
    if near_null is not None:
        near_null = _near_null(a, near_null)
    gradient, curl = options.get("gradient"), options.get("curl")
    coordinates = options.get("coordinates")
    if gradient is None and curl is None and coordinates is None:
        return Structure(block_size, near_null, None, None, None)

    if gradient is None or coordinates is None:
        raise InputError("AMS needs both gradient and coordinates, and ADS needs curl too")
    if near_null is not None or given_size not in (None, 1):
        raise InputError("AMS and ADS take no near_null and no block_size; leave those out")
    if a.is_complex:
        raise InputError(
            "AMS and ADS need a real matrix; set up the sum of the real and imaginary parts, "
            "and give its as_preconditioner() to SciPy's gmres"
        )
    coordinates = _arrays.checked("coordinates", coordinates)
    axes = (2, 3) if curl is None else (3,)
    if coordinates.ndim != 2 or coordinates.shape[1] not in axes:
        raise InputError(
            f"coordinates has the shape {tuple(coordinates.shape)}; "
            f"give a row of {' or '.join(map(str, axes))} for each vertex"
        )
    if curl is None:
        gradient = _incidence("gradient", gradient, a.size)
    else:
        gradient, curl = _incidence("gradient", gradient), _incidence("curl", curl, a.size)
    return Structure(1, None, gradient, curl, _arrays.packed(coordinates.T))


def _near_null(a: Csr, vectors: Array) -> Array:
    vectors = _arrays.checked("near_null", vectors, may_be_complex=a.is_complex)
    rows = as_rows("near_null", vectors, a.size)
    if not a.is_complex:
        return _arrays.packed(rows)
    # In the real form of the matrix, v and iv are independent.
    with _arrays.on_device_of(rows):
        return _arrays.packed(_arrays.library(rows).concatenate([rows, 1j * rows]), "complex128")


def _incidence(name: str, matrix: Matrix, rows: int | None = None) -> Csr:
    csr = compressed(entries(matrix), name)
    if csr.is_complex:
        raise InputError(f"{name} must be real")
    if rows not in (None, csr.size):
        raise InputError(f"{name} has {csr.size} rows and the matrix {rows}; give the same")
    return csr
