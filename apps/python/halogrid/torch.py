"""A sparse solve that PyTorch can differentiate.

With `x = A⁻¹b` and the adjoint `λ = A⁻ᴴ ∂L/∂x`, the gradients are `∂L/∂b = λ` and `∂L/∂aᵢⱼ = −λᵢ x̄ⱼ`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from . import _arrays
from ._arrays import Array
from ._errors import InputError
from ._matrices import Entries, Matrix, by_rows, compressed, entries
from ._options import MatrixOptions
from ._reuse import ReusedSetup, check_options
from ._vectors import as_rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["solve"]


def solve(a: Matrix, b: Array, **options: Unpack[MatrixOptions]) -> Tensor:
    """`A⁻¹b` in double precision on the device of the tensors, with gradients for `b` and for the
    values of `a`. The set-up lives as long as the graph, and serves the adjoint too."""
    check_options(options)
    if isinstance(a, Tensor) and a.layout == torch.strided and a.requires_grad:
        raise InputError("a dense matrix would get no gradient at its zeros; give a sparse one")
    given = entries(a)
    given.ensure_square()
    devices = {array.device for array in (given.values, b) if isinstance(array, Tensor)}
    if len(devices) > 1:
        raise InputError(f"the matrix is on {given.values.device} and b on {b.device}; move one")
    device = devices.pop() if devices else None
    values, columns, rows, b = (
        _tensor(array, device) for array in (given.values, given.columns, given.rows, b)
    )
    given = replace(given, values=values, columns=columns, rows=rows)
    given.ensure_vectors()

    size = given.size_for(b)
    if not given.is_compressed:
        given = by_rows(torch, given, torch.arange(size + 1, device=device))
    dtype = torch.complex128 if values.is_complex() or b.is_complex() else torch.float64
    setup = ReusedSetup({"block_size": given.block_size, **options})
    rights = as_rows("b", b, size).to(dtype)
    x: Tensor = _Solve.apply(
        given.values.to(dtype), rights, given.columns.long(), given.rows.long(), setup, False
    )
    return x.T.reshape(b.shape)


def _tensor(array: Array, device: torch.device | None) -> Tensor:
    # On its own, PyTorch would round a list of floats to single precision.
    known = array if isinstance(array, Tensor) else _arrays.checked("an array", array, True)
    return torch.as_tensor(known, device=device)


class _Solve(torch.autograd.Function):
    """Solves with `A` or `Aᴴ` for each row of `b`."""

    @staticmethod
    def forward(
        values: Tensor,
        b: Tensor,
        columns: Tensor,
        offsets: Tensor,
        setup: ReusedSetup,
        is_adjoint: bool,
    ) -> Tensor:
        a = compressed(Entries(values.detach(), columns, offsets, is_compressed=True))
        rights = _arrays.packed(b.detach(), "complex128" if a.is_complex else "float64")
        x = torch.empty_like(rights)
        setup.solve(a, rights, x, is_adjoint)
        return x

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        values, _, columns, offsets, ctx.setup, ctx.is_adjoint = inputs
        ctx.save_for_backward(values, columns, offsets, output)
        ctx.save_for_forward(values, columns, offsets, output)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        values, columns, offsets, x = ctx.saved_tensors
        adjoint = _Solve.apply(
            values, gradients[0], columns, offsets, ctx.setup, not ctx.is_adjoint
        )
        of_values = None
        if ctx.needs_input_grad[0]:
            left, right = (x, adjoint) if ctx.is_adjoint else (adjoint, x)
            of_values = -(left[:, _rows(offsets, columns)] * right[:, columns].conj()).sum(0)
        return of_values, adjoint, None, None, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        """`ẋ = A⁻¹(ḃ − Ȧx)`."""
        values, columns, offsets, x = ctx.saved_tensors
        of_values, of_b = tangents[:2]
        targets, sources = _rows(offsets, columns), columns
        if ctx.is_adjoint:
            of_values, targets, sources = of_values.conj(), sources, targets
        rest = of_b.index_add(1, targets, -of_values * x[:, sources])
        tangent: Tensor = _Solve.apply(values, rest, columns, offsets, ctx.setup, ctx.is_adjoint)
        return tangent

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *inputs: Any) -> tuple[Tensor, int]:
        """One after the other."""
        solutions = []
        for k in range(info.batch_size):
            own = (x if axis is None else x.select(axis, k) for x, axis in zip(inputs, in_dims))
            solutions.append(_Solve.apply(*own))
        return torch.stack(solutions), 0


def _rows(offsets: Tensor, columns: Tensor) -> Tensor:
    """The row of each entry."""
    return torch.repeat_interleave(offsets.diff(), output_size=len(columns))
