//! Systems from which the unknowns inside the cells have been eliminated.

use std::borrow::Borrow;

use halogrid_comm::{Layout, Result};
use halogrid_discretization::{Condensed, Field, Hybrid};
use halogrid_linalg::{Auxiliary, Level, Levels, Matrix};

use crate::system::{Parts, with_norm};
use crate::{Footprint, Solvable};

impl Solvable for Condensed<'_> {
    type Solution = Field;

    fn parts(&self) -> &dyn Parts {
        self
    }

    fn rhs(&self) -> &[f64] {
        self.skeleton().rhs()
    }

    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Field, f64)> {
        with_norm(self.field(x, tail)?)
    }
}

impl Parts for Condensed<'_> {
    fn layout(&self) -> &Layout {
        self.skeleton().layout()
    }

    fn unknowns(&self) -> u64 {
        self.space().unknowns()
    }

    fn size(&self) -> u64 {
        self.size()
    }

    fn cells(&self) -> Option<u64> {
        self.skeleton().cells()
    }

    fn footprint(&self) -> Result<Footprint> {
        self.skeleton().footprint()
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Ok(Box::new(self.skeleton().matrix()))
    }

    fn rhs_tail(&self) -> Option<&[f64]> {
        self.skeleton().rhs_tail()
    }

    fn is_definite(&self) -> bool {
        true
    }

    fn auxiliary(&self) -> Result<Option<Auxiliary>> {
        self.skeleton().auxiliary()
    }

    fn levels(&self) -> Result<Levels> {
        self.skeleton().levels()
    }

    fn tentative_levels(&self) -> Result<Vec<Level>> {
        self.skeleton().tentative_levels()
    }
}

impl Solvable for Hybrid<'_> {
    /// u, and p if the form has a divergence.
    type Solution = (Field, Option<Field>);

    fn parts(&self) -> &dyn Parts {
        self
    }

    fn rhs(&self) -> &[f64] {
        self.rhs()
    }

    fn solution(&self, x: Vec<f64>, tail: Option<Vec<f64>>) -> Result<(Self::Solution, f64)> {
        let (u, p) = self.fields_with_tail(x, tail)?;
        u.norm2().map(|norm| ((u, p), norm))
    }
}

impl Parts for Hybrid<'_> {
    fn layout(&self) -> &Layout {
        self.matrix().row_layout()
    }

    fn unknowns(&self) -> u64 {
        self.space().unknowns()
    }

    fn size(&self) -> u64 {
        self.size()
    }

    fn cells(&self) -> Option<u64> {
        Some(self.space().mesh().cell_count())
    }

    fn footprint(&self) -> Result<Footprint> {
        self.matrix().footprint()
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Ok(Box::new(self.matrix()))
    }

    fn rhs_tail(&self) -> Option<&[f64]> {
        self.rhs_tail()
    }

    fn is_definite(&self) -> bool {
        true
    }
}
