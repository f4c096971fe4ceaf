//! Systems whose matrix is never assembled.

use std::borrow::Borrow;

use halogrid_comm::{Error, Layout, Result};
use halogrid_discretization::{CellSystem, Field, Gauge};
use halogrid_linalg::cellwise::Cellwise;
use halogrid_linalg::{Levels, Matrix};

use crate::system::{Parts, with_norm};
use crate::{Footprint, Solvable};

impl Solvable for CellSystem {
    type Solution = Field;

    fn parts(&self) -> &dyn Parts {
        self
    }

    fn rhs(&self) -> &[f64] {
        self.rhs()
    }

    fn solution(&self, x: Vec<f64>, _: Option<Vec<f64>>) -> Result<(Field, f64)> {
        with_norm(self.field(x)?)
    }
}

impl Parts for CellSystem {
    fn layout(&self) -> &Layout {
        self.space().layout()
    }

    fn unknowns(&self) -> u64 {
        self.space().unknowns()
    }

    fn cells(&self) -> Option<u64> {
        Some(self.space().mesh().cell_count())
    }

    fn footprint(&self) -> Result<Footprint> {
        Ok(Footprint::matrix(self.layout().global_len(), 0.0))
    }

    fn matrix(&self) -> Result<Box<dyn Borrow<Matrix> + '_>> {
        Err(Error::Input(
            "an algebraic solve and an update need the matrix, and this system has none; assemble it in full".into(),
        ))
    }

    fn cellwise(&self) -> Option<&Cellwise> {
        Some(self.cellwise())
    }

    fn is_definite(&self) -> bool {
        true
    }

    fn gauge(&self) -> Option<&Gauge> {
        self.gauge()
    }

    fn levels(&self) -> Result<Levels> {
        self.levels()
    }
}
