"""A sparse solve that JAX can compile, batch and differentiate.

`lax.custom_linear_solve` gives the derivatives from the matrix's product and from solves with it and
its transpose. Those call the library on XLA's own buffers, so nothing leaves the device.
"""

from __future__ import annotations

import threading
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.buffer_callback import buffer_callback

from . import _arrays
from ._arrays import Array
from ._errors import InputError
from ._matrices import Csr, Entries, Matrix, by_rows, entries, real_blocks
from ._options import MatrixOptions
from ._reuse import ReusedSetup, check_options
from ._vectors import as_rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["clear", "solve"]

# A compiled function has no place for a set-up, so the last few are kept here, the oldest first.
_MOST_SETUPS = 4
_SETUPS: dict[Hashable, ReusedSetup] = {}
_LOCK = threading.Lock()


def solve(a: Matrix, b: Array, **options: Unpack[MatrixOptions]) -> jax.Array:
    """`A⁻¹b` in double precision on the device of the arrays, with derivatives by `b` and by the
    values of `a`. The set-up is kept for the adjoint, and for later matrices of its size."""
    if jax.dtypes.canonicalize_dtype("float64") != "float64":
        raise InputError(
            "a solve needs double precision; first call jax.config.update('jax_enable_x64', True)"
        )
    check_options(options)
    given = entries(a)
    given.ensure_square()
    values, columns, rows, b = map(jnp.asarray, (given.values, given.columns, given.rows, b))
    given = replace(given, values=values, columns=columns, rows=rows)
    given.ensure_vectors()
    if len(values) == 0:
        raise InputError("the matrix has no entries")

    size = given.size_for(b)
    chosen = _StaticOptions({"block_size": given.block_size, **options})
    x: jax.Array = _solve(values, columns, rows, as_rows("b", b, size), given.is_compressed, chosen)
    return x.T.reshape(b.shape)


def clear() -> None:
    """Frees the set-ups that are kept."""
    with _LOCK:
        _SETUPS.clear()


class _StaticOptions:
    """Options that `jit` can compare. Arrays and matrices among them count by their identity."""

    def __init__(self, options: MatrixOptions) -> None:
        self.options = options
        self._key = frozenset(
            (name, value if isinstance(value, (str, int, float)) else id(value))
            for name, value in options.items()
        )

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _StaticOptions) and self._key == other._key


@partial(jax.jit, static_argnums=(4, 5))
def _solve(
    values: Array,
    columns: Array,
    rows: Array,
    b: Array,
    is_compressed: bool,
    chosen: _StaticOptions,
) -> jax.Array:
    """Solves for each row of `b`."""
    size, dtype = b.shape[1], jnp.result_type(values, b, jnp.float64)
    values, b = values.astype(dtype), b.astype(dtype)
    # XLA would sort constant indices while it compiles, which takes far longer.
    columns, rows = lax.optimization_barrier((columns.astype("int64"), rows.astype("int64")))
    if is_compressed:
        a = Entries(values, columns, rows, is_compressed)
        rows = jnp.repeat(jnp.arange(size), jnp.diff(a.rows), total_repeat_length=len(values))
    else:
        a = by_rows(jnp, Entries(values, columns, rows, is_compressed), jnp.arange(size + 1))

    def product(x: jax.Array) -> jax.Array:
        return jnp.zeros_like(x).at[:, rows].add(values * x[:, columns])

    def solved(right: jax.Array, is_adjoint: bool) -> jax.Array:
        call = partial(_solve_buffers, chosen, is_adjoint)
        result = jax.ShapeDtypeStruct(right.shape, dtype)
        numbers = real_blocks(jnp, a.values) if jnp.iscomplexobj(a.values) else a.values
        # An offset that 32 bits cannot hold must stay a wrong one.
        offsets = jnp.clip(a.rows, -1, 2**31 - 1).astype("int32")
        x: jax.Array = buffer_callback(call, result, vmap_method="sequential")(
            numbers, a.columns, offsets, right
        )
        return x

    x: jax.Array = lax.custom_linear_solve(
        product,
        b,
        solve=lambda _, right: solved(right, is_adjoint=False),
        transpose_solve=lambda _, right: solved(right.conj(), is_adjoint=True).conj(),
    )
    return x


def _solve_buffers(
    chosen: _StaticOptions,
    is_adjoint: bool,
    _context: object,
    x: Any,
    values: Any,
    columns: Any,
    offsets: Any,
    b: Any,
) -> None:
    """XLA calls this once the work that fills the buffers is in its stream. The library waits for
    that work, and has filled `x` when it returns."""
    key = (chosen, values.shape, offsets.shape, _arrays.gpu_of(values))
    with _LOCK:
        setup = _SETUPS.pop(key) if key in _SETUPS else ReusedSetup(chosen.options)
        _SETUPS[key] = setup
        if len(_SETUPS) > _MOST_SETUPS:
            del _SETUPS[next(iter(_SETUPS))]
    setup.solve(Csr(values, columns, offsets), b, x, is_adjoint)
