"""The sparse matrices of SciPy, CuPy, PyTorch and JAX, as compressed rows."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from . import _arrays
from ._arrays import Array
from ._errors import InputError

Matrix: TypeAlias = Any
"""A sparse matrix of SciPy, CuPy, PyTorch or JAX, or one of the tuples `(data, indices, indptr)`
and `(data, (row, col))`."""


@dataclass(frozen=True)
class Entries:
    """The arrays of a matrix, in the caller's library and with their gradients."""

    values: Array
    columns: Array
    rows: Array
    """Where each row starts if it `is_compressed`, or else the row of each entry."""
    is_compressed: bool
    shape: tuple[int, ...] | None = None
    block_size: int = 1

    def size_for(self, b: Array) -> int:
        """The number of rows. Coordinates without a shape leave that to the right-hand side."""
        if self.is_compressed:
            return len(self.rows) - 1
        if self.shape is not None:
            return self.shape[0]
        return len(b) if b.ndim else 0

    def ensure_square(self) -> None:
        if self.shape is not None and self.shape[0] != self.shape[1]:
            raise InputError(f"the matrix has the shape {self.shape}; it must be square")

    def ensure_vectors(self, name: str = "the matrix") -> None:
        """Checks the shapes and types. The library checks what the arrays hold."""
        shapes = [tuple(array.shape) for array in (self.values, self.columns, self.rows)]
        if self.is_compressed:
            names, alike, rule = "indices and indptr", shapes[:2], "the first two of one length"
        else:
            names, alike, rule = "col and row", shapes, "of one length"
        if any(len(shape) != 1 for shape in shapes) or len(set(alike)) > 1:
            raise InputError(
                f"{name}'s data, {names} have the shapes {', '.join(map(str, shapes))}; "
                f"give three vectors, {rule}"
            )
        if shapes[0] != (0,) and not all(map(_arrays.is_integer, (self.columns, self.rows))):
            raise InputError(f"{name}'s {names} must be integers")
        if self.is_compressed and self.shape is not None and len(self.rows) != self.shape[0] + 1:
            raise InputError(f"indptr has {len(self.rows)} values for {self.shape[0]} rows")


def entries(a: Matrix) -> Entries:
    match a:
        case tuple((values, columns, offsets)):
            return Entries(values, columns, offsets, is_compressed=True)
        case tuple((values, coordinates)) if len(coordinates) == 2:
            return Entries(values, coordinates[1], coordinates[0], is_compressed=False)
    return _of_object(a)


def _of_object(a: Matrix) -> Entries:
    is_jax = type(a).__name__ in ("BCOO", "BCSR")
    if not (hasattr(a, "tocsr") or _arrays.is_tensor(a) or is_jax):
        raise TypeError(
            f"a {type(a).__name__} is no sparse matrix; give one of SciPy, CuPy, PyTorch or JAX, "
            "or (data, indices, indptr), or (data, (row, col))"
        )
    shape = tuple(a.shape)
    if len(shape) != 2:
        raise InputError(f"the matrix has the shape {shape}; it must be square")
    if is_jax:
        return _of_jax(a)
    if _arrays.is_tensor(a):
        return _of_tensor(a)
    csr, block = a.tocsr(), getattr(a, "blocksize", (1, 1))
    return Entries(csr.data, csr.indices, csr.indptr, True, shape, _block_size(block))


def _of_tensor(a: Matrix) -> Entries:
    torch, shape = _arrays.library(a), tuple(a.shape)
    if a.layout == torch.sparse_csr:
        return Entries(a.values(), a.col_indices(), a.crow_indices(), True, shape)
    has_blocks = a.layout in (torch.sparse_bsr, torch.sparse_bsc)
    block = a.values().shape[1:] if has_blocks else (1, 1)
    coo = a.to_sparse_coo().coalesce()
    return Entries(
        coo.values(), coo.indices()[1], coo.indices()[0], False, shape, _block_size(block)
    )


def _of_jax(a: Matrix) -> Entries:
    if a.n_batch or a.n_dense:
        raise InputError("the matrix has batch or dense dimensions; give one without")
    coo = a.to_bcoo() if hasattr(a, "indptr") else a
    # JAX pads with entries beyond the last row or column. They become zeros in the first.
    rows, columns = coo.indices.T
    is_inside = (rows < a.shape[0]) & (columns < a.shape[1])
    return Entries(coo.data * is_inside, columns * is_inside, rows * is_inside, False, a.shape)


def _block_size(block: tuple[int, ...]) -> int:
    return int(block[0]) if block[0] == block[1] else 1


def by_rows(library: Any, given: Entries, row_numbers: Array) -> Entries:
    """Compresses the rows. `row_numbers` go from 0 to the count of rows, on the arrays' device."""
    order = given.rows.argsort()
    offsets = library.searchsorted(given.rows[order], row_numbers)
    values, columns = given.values[order], given.columns[order]
    return Entries(values, columns, offsets, True, given.shape, given.block_size)


def real_blocks(library: Any, values: Array) -> Array:
    """The block `[a −b; b a]` for each complex value `a + ib`, which is how the library takes it."""
    real, imaginary = values.real, values.imag
    return library.stack([real, -imaginary, imaginary, real], 1)


@dataclass(frozen=True)
class Csr:
    """Packed arrays of the types that the library takes."""

    values: Array
    """Doubles, or the `real_blocks` of a complex matrix."""
    columns: Array
    offsets: Array
    block_size: int = 1

    @property
    def size(self) -> int:
        return int(self.offsets.shape[0]) - 1

    @property
    def is_complex(self) -> bool:
        return bool(self.values.ndim == 2)

    @property
    def gpu(self) -> int | None:
        return _arrays.gpu_of(self.values)

    def spans(self) -> dict[str, object]:
        return {
            "values": _arrays.span(self.values),
            "columns": _arrays.span(self.columns),
            "offsets": _arrays.span(self.offsets),
            "is_wide": self.columns.dtype.itemsize == 8,
            "is_complex": self.is_complex,
        }


def compressed(given: Entries, name: str = "the matrix", as_complex: bool = False) -> Csr:
    values = _arrays.checked(f"{name}'s data", given.values, may_be_complex=True)
    columns = _arrays.checked(f"{name}'s columns", given.columns)
    rows = _arrays.checked(f"{name}'s rows", given.rows)
    given = Entries(values, columns, rows, given.is_compressed, given.shape, given.block_size)
    given.ensure_vectors(name)
    if len({_arrays.gpu_of(array) for array in (values, columns, rows)}) > 1:
        raise InputError(f"the three arrays of {name} must be on one device")

    with _arrays.on_device_of(values):
        if not given.is_compressed:
            given = _by_checked_rows(name, given)
        values, columns, offsets = given.values, given.columns, given.rows
        if len(offsets) == 0:
            raise InputError(f"{name}'s indptr is empty; give one value more than there are rows")
        if not _is_int32(offsets) and (offsets.min() < 0 or int(offsets.max()) >= 2**31):
            raise InputError(f"{name}'s indptr must lie between 0 and {2**31 - 1}")
        if as_complex or _arrays.is_complex(values):
            values = real_blocks(_arrays.library(values), _arrays.packed(values, "complex128"))
    return Csr(
        _arrays.packed(values),
        _arrays.packed(columns, "int32" if _is_int32(columns) else "int64"),
        _arrays.packed(offsets, "int32"),
        given.block_size,
    )


def _by_checked_rows(name: str, given: Entries) -> Entries:
    rows, library = given.rows, _arrays.library(given.rows)
    least, most = (int(rows.min()), int(rows.max())) if len(rows) else (0, -1)
    # Without a shape, more rows than entries would leave some empty, which is refused in any case.
    limit = len(rows) if given.shape is None else given.shape[0]
    if least < 0 or most >= limit:
        raise InputError(
            f"{name} has {len(rows)} entries in the rows {least} to {most}; "
            "count the rows from 0, and leave none empty"
        )
    count = most + 1 if given.shape is None else given.shape[0]
    place = {"device": rows.device} if _arrays.is_tensor(rows) else {}
    return by_rows(library, given, library.arange(count + 1, **place))


def _is_int32(array: Array) -> bool:
    return bool(array.dtype == _arrays.library(array).int32)
