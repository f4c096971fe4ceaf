//! What an expression in a form may depend on, beside x, y, z and t.

use crate::element::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// A component of the outward unit normal.
    Normal(u8),
    CellSize,
    /// On the cell.
    Field(Jet),
    /// On the reference cell, before the Piola map.
    Reference(Jet),
    /// The same at all points of one launch.
    Uniform(Uniform),
}

/// One component of a field's value or of its derivative in the de Rham complex.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Jet {
    pub(crate) role: Role,
    pub(crate) field: u8,
    /// A vector-valued field in H1 or L2 has a copy of its space for each of its components.
    pub(crate) copy: u8,
    pub(crate) operator: Operator,
    pub(crate) component: u8,
}

/// Which function of a field's space a [`Jet`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Role {
    /// The unknown.
    State,
    /// Its derivative in time.
    Rate,
    /// What the Jacobian is applied to.
    Trial,
    Test,
    /// The map of the cell, whose copies are the coordinates.
    Geometry,
    /// A coefficient that the host samples, whose copies are its components.
    Data,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Uniform {
    /// The factors of ∂F/∂u and ∂F/∂u̇ in the Jacobian.
    Stiffness,
    Mass,
    /// The sign that makes a diagonal block positive.
    Sign,
    /// The mass that a preconditioner adds, over its stiffness.
    Shift,
    /// A component of the normal of the reference cell's facet.
    Normal(u8),
    /// The factor on the measure: ½ on each side of an interior face, and else 1.
    Share,
}

impl Jet {
    pub(crate) fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    pub(crate) fn is_value(self) -> bool {
        self.operator == Operator::Value
    }
}
