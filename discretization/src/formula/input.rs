//! What an expression in a form may depend on, beside x, y, z and t.

use crate::element::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// A component of the outward unit normal.
    Normal(u8),
    CellSize,
    /// An entry of J⁻ᵀJ⁻¹, for the Jacobian J of the cell's map.
    Metric(u8, u8),
    /// The imaginary unit.
    Imaginary,
    /// A given field on the cell. Its role is [`Role::Data`].
    Data(Jet),
    /// On the cell.
    Field(Jet),
    /// On the reference cell, before the Piola map.
    Reference(Jet),
    /// The same at all points of one launch.
    Uniform(Uniform),
}

/// In a body of revolution, u/x counts as this component of the derivative of a field in H1 or L2. So the hoop terms
/// are a part of the stiffness, and are not taken for a mass.
pub(crate) const HOOP: u8 = 2;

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
    /// A given field, or a coefficient that the host samples. Its copies are its components.
    Data,
    /// The parts of a complex amplitude.
    Real,
    Imaginary,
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
    /// The factor on the measure: ½ on each side of an interior face, the weight of a lone point, and else 1.
    Share,
    /// One of the form's variables.
    Variable(usize),
}

impl Jet {
    pub(crate) fn with_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Its value on the cell.
    pub(crate) fn input(self) -> Input {
        if self.role == Role::Data { Input::Data(self) } else { Input::Field(self) }
    }

    pub(crate) fn is_value(self) -> bool {
        self.operator == Operator::Value
    }
}
