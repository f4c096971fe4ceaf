//! Poisson's equation, −div(k A grad u) = f with A diagonal.

use clap::ValueEnum;
use halogrid::{Boundary, Form, Formula, Grid, GridSystem, Result, Space, Stencil};

/// The source and the boundary values.
#[derive(Clone, Copy, ValueEnum)]
pub enum PoissonData {
    /// Those of u = sin(pi x) sin(pi y) sin(pi z) + x
    Sine,
    /// f = 1, and u = 0 on the boundary
    Unit,
}

/// The equation with all its data.
pub struct Poisson {
    k: Formula,
    anisotropy: [f64; 3],
    source: Formula,
    exact: Option<Formula>,
}

impl Poisson {
    /// `anisotropy` is the diagonal of A, which on a mesh must be the identity.
    pub fn new(problem: PoissonData, k: Formula, anisotropy: [f64; 3], dimension: usize) -> Result<Self> {
        let exact: Formula = match (problem, dimension) {
            (PoissonData::Unit, _) => {
                return Ok(Self { k, anisotropy, source: 1.0.into(), exact: None });
            }
            (PoissonData::Sine, 1) => "sin(pi*x) + x".parse()?,
            (PoissonData::Sine, 2) => "sin(pi*x) * sin(pi*y) + x".parse()?,
            (PoissonData::Sine, _) => "sin(pi*x) * sin(pi*y) * sin(pi*z) + x".parse()?,
        };
        // f = −Σ ∂ᵢ(aᵢ k ∂ᵢu)
        let mut source = Formula::from(0.0);
        for (axis, slope) in exact.gradient().into_iter().enumerate() {
            let flux = slope * &k * anisotropy[axis];
            source = source - &flux.gradient()[axis];
        }
        Ok(Self { k, anisotropy, source, exact: Some(exact) })
    }

    /// The solution, if it is known.
    pub fn exact(&self) -> Option<&Formula> {
        self.exact.as_ref()
    }

    /// Whether k is the same everywhere.
    pub fn is_uniform(&self) -> bool {
        self.k.constant().is_some()
    }

    /// Assembles by finite differences.
    pub fn on_grid(&self, grid: &Grid) -> Result<GridSystem> {
        Stencil::new(grid)
            .coefficient(&self.k)
            .anisotropy(self.anisotropy)
            .source(&self.source)
            .essential(self.boundary_values())
            .assemble()
    }

    /// The weak form in a space of H1 elements.
    pub fn form(&self, space: &Space) -> Form<'_> {
        Form::new(space).grad_grad(&self.k).source(&self.source).essential(Boundary::All, self.boundary_values())
    }

    fn boundary_values(&self) -> Formula {
        self.exact.clone().unwrap_or_else(|| 0.0.into())
    }
}
