//! Fields from a function that takes all its points at once, as one in an interpreted language must.

use halogrid_cell::lattice::{evenly, nodes};
use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::{DataArray, Shape};

use crate::element::{Element, Family, Operator};
use crate::geometry::{Point, Vector};
use crate::space::shapes;
use crate::{Field, Space};

impl Space {
    /// In H1 or L2, the components that take the function's values at the nodes. Each rank calls the function once,
    /// which gives an item for each point. Collective.
    ///
    /// The nodes of L2 lie inside the cells, so a jump at a face stays sharp. A jump within a cell would make its
    /// polynomial overshoot. So a component that is nowhere negative is kept at half its least value or more.
    pub fn sample(&self, function: impl FnOnce(&[Point]) -> Result<DataArray>) -> Result<Vec<Field>> {
        self.comm().together(|| {
            let family = self.family();
            ensure_input!(matches!(family, Family::H1 | Family::L2), "{family} has no nodes; sample in H1 or L2");
            let (mut points, count) = (self.nodes(), self.layout().owned_len());
            // The vertices show how low the function gets between the nodes.
            points.extend(if family == Family::L2 { self.mesh().points() } else { &[] });
            let array = function(&points)?;
            let (name, width) = (&array.name, array.components);
            ensure_input!(
                array.has_items(points.len()) && self.comm().max(width as f64)? == width as f64,
                "{name} gave {} numbers for {} points; give equally many for each",
                array.values.len(),
                points.len()
            );
            if let Some(index) = array.values[..count * width].iter().position(|value| !value.is_finite()) {
                let (value, point) = (array.values[index], &points[index / width][..self.mesh().space_dimension()]);
                return Err(Error::Input(format!("{name} is {value} at {point:?}; it must be finite")));
            }
            let component = |k: usize| {
                let mut values = Vec::from_iter(array.values.iter().skip(k).step_by(width).copied());
                let finite = values.iter().copied().filter(|value| value.is_finite());
                let least = -self.comm().max(-finite.fold(f64::MAX, f64::min))?;
                values.truncate(count);
                if family == Family::L2 && least >= 0.0 {
                    self.limit(&mut values, 0.5 * least)?;
                }
                Field::new(self, values)
            };
            (0..width).map(component).collect()
        })
    }

    /// Scales the polynomial of each cell of L2 about its nodal mean m, as u ← m + θ (u − m), with the largest θ ≤ 1 that
    /// keeps it at `floor` or above on a lattice. This is the limiter of Zhang and Shu.
    fn limit(&self, values: &mut [f64], floor: f64) -> Result<()> {
        let mut functions = Shape::ALL.map(|_| Vec::new());
        for shape in shapes(self.mesh())? {
            let steps = if self.order() <= 2 { 1 } else { self.order() + 1 };
            let lattice = evenly(&Vec::from_iter(nodes(shape, [steps; 3], 0)), steps);
            let lattice = Vec::from_iter(lattice.into_iter().map(Vector::from));
            let basis = Element::get(Family::L2, shape, self.order()).basis_at(Operator::Value, &lattice);
            let at = |point: usize| Vec::from_iter(basis.functions().map(|function| function[point]));
            functions[shape as usize] = (0..lattice.len()).map(at).collect();
        }
        for cell in 0..self.mesh().cells().layout().owned_len() {
            let slots = self.slots_owned_by(cell..cell + 1);
            let own = &mut values[slots.start as usize..slots.end as usize];
            let mean = own.iter().sum::<f64>() / own.len() as f64;
            let deviation = |at: &Vec<f64>| at.iter().zip(&*own).map(|(weight, value)| weight * (value - mean)).sum();
            let dip = -functions[self.mesh().shape(cell) as usize].iter().map(deviation).fold(0.0, f64::min);
            // The margin is for the round-off of those who evaluate it.
            let room = (mean - floor) * (1.0 - 1e-12);
            if dip > room {
                own.iter_mut().for_each(|value| *value = mean + room / dip * (*value - mean));
            }
        }
        Ok(())
    }
}
