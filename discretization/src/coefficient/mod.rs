//! Given data: coefficients, sources, boundary values and exact solutions.

mod data;
mod time;

use std::sync::Arc;

use halogrid_mesh::Region;

pub(crate) use self::data::{Data, Expected};
use crate::Formula;
use crate::geometry::Point;

/// A scalar, a vector or a symmetric tensor at each point of the mesh.
///
/// It is made from an `f64`, from a [`Point`], from a tensor's three rows, from a closure that
/// takes a `Point` and returns one of these, from [`Formula`]s, or by [`Coefficient::by_material`].
/// The number 0 also serves as the zero vector.
#[derive(Clone)]
pub struct Coefficient<'a> {
    /// What messages call it, if not by its place in the problem.
    name: Option<Arc<str>>,
    definition: Definition<'a>,
    /// The components of a scalar or a vector, if formulas give them.
    formulas: Vec<Formula>,
}

/// Sets its second argument, all zeros, to the values at a cell's points; a scalar is the first entry.
type Function<'a> = dyn Fn(&[Point], &mut [Point]) + Send + Sync + 'a;

/// The same, given the local cell too.
type CellFunction<'a> = dyn Fn(usize, &[Point], &mut [Point]) + Send + Sync + 'a;

#[derive(Clone)]
enum Definition<'a> {
    Scalar(Values<'a>),
    Vector(Values<'a>),
    /// Three vectors.
    Tensor(Box<[Coefficient<'a>; 3]>),
    /// Later parts take the place of earlier ones. `None` is the whole mesh.
    Parts(Vec<(Option<Region>, Coefficient<'a>)>),
    /// The number of the piece of each local cell, and the pieces, which do not depend on time.
    Cells(Vec<u32>, Vec<Coefficient<'a>>),
}

#[derive(Clone)]
enum Values<'a> {
    Constant(Point),
    Function(Arc<Function<'a>>),
    /// For each local cell.
    ByCell(Arc<Vec<Point>>),
    InCell(Arc<CellFunction<'a>>),
}

mod sealed {
    use std::sync::Arc;

    use super::{Coefficient, Point};

    /// What a coefficient's closure may return: `f64`, `[f64; 3]` or `[[f64; 3]; 3]`.
    pub trait Value {
        fn coefficient<'a>(function: impl Fn(Point) -> Self + Send + Sync + 'a) -> Coefficient<'a>;
    }

    impl Value for f64 {
        fn coefficient<'a>(function: impl Fn(Point) -> Self + Send + Sync + 'a) -> Coefficient<'a> {
            Coefficient::of_points(false, move |points, values| {
                values.iter_mut().zip(points).for_each(|(value, &x)| value[0] = function(x));
            })
        }
    }

    impl Value for Point {
        fn coefficient<'a>(function: impl Fn(Point) -> Self + Send + Sync + 'a) -> Coefficient<'a> {
            Coefficient::of_points(true, move |points, values| {
                values.iter_mut().zip(points).for_each(|(value, &x)| *value = function(x));
            })
        }
    }

    impl Value for [Point; 3] {
        fn coefficient<'a>(function: impl Fn(Point) -> Self + Send + Sync + 'a) -> Coefficient<'a> {
            let function = Arc::new(function);
            Coefficient::of_rows([0, 1, 2].map(|row| {
                let function = Arc::clone(&function);
                Point::coefficient(move |x| function(x)[row])
            }))
        }
    }
}

impl From<f64> for Coefficient<'_> {
    fn from(value: f64) -> Self {
        Self::new(Definition::Scalar(Values::Constant([value, 0.0, 0.0])))
    }
}

impl From<Point> for Coefficient<'_> {
    fn from(value: Point) -> Self {
        Self::new(Definition::Vector(Values::Constant(value)))
    }
}

impl From<[Point; 3]> for Coefficient<'_> {
    fn from(rows: [Point; 3]) -> Self {
        Self::of_rows(rows.map(Self::from))
    }
}

impl<'a, F, V> From<F> for Coefficient<'a>
where
    F: Fn(Point) -> V + Send + Sync + 'a,
    V: sealed::Value,
{
    fn from(function: F) -> Self {
        V::coefficient(function)
    }
}

impl<'a> Coefficient<'a> {
    /// One coefficient for each material, given by name or by tag. Together they must cover the
    /// mesh; where they overlap, the later one counts.
    pub fn by_material<R: Into<Region>, C: Into<Self>>(parts: impl IntoIterator<Item = (R, C)>) -> Self {
        Self::of_parts(parts.into_iter().map(|(region, part)| (Some(region.into()), part.into())))
    }

    /// The same, where `None` stands for the whole mesh. Put that first to give the value outside the other parts.
    pub fn of_parts(parts: impl IntoIterator<Item = (Option<Region>, Self)>) -> Self {
        Self::new(Definition::Parts(parts.into_iter().collect()))
    }

    /// See [`Definition::Cells`].
    pub(crate) fn of_cells(piece_of: Vec<u32>, pieces: Vec<Self>) -> Self {
        Self::new(Definition::Cells(piece_of, pieces))
    }

    /// Gives it the name by which messages call it.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("a formula")
    }

    fn new(definition: Definition<'a>) -> Self {
        Self { name: None, definition, formulas: Vec::new() }
    }

    /// Notes the formulas of its components, whose bounds tell where quadrature must take care.
    pub(crate) fn given_by(self, formulas: Vec<Formula>) -> Self {
        Self { formulas, ..self }
    }

    /// From a [`Function`].
    pub(crate) fn of_points(is_vector: bool, function: impl Fn(&[Point], &mut [Point]) + Send + Sync + 'a) -> Self {
        Self::of_values(is_vector, Values::Function(Arc::new(function)))
    }

    /// From a [`CellFunction`].
    pub(crate) fn in_cells(
        is_vector: bool,
        function: impl Fn(usize, &[Point], &mut [Point]) + Send + Sync + 'a,
    ) -> Self {
        Self::of_values(is_vector, Values::InCell(Arc::new(function)))
    }

    /// From its value in each local cell.
    pub(crate) fn by_cell(is_vector: bool, values: Vec<Point>) -> Self {
        Self::of_values(is_vector, Values::ByCell(values.into()))
    }

    fn of_values(is_vector: bool, values: Values<'a>) -> Self {
        Self::new(if is_vector { Definition::Vector(values) } else { Definition::Scalar(values) })
    }

    /// The tensor whose rows are these vectors.
    pub(crate) fn of_rows(rows: [Self; 3]) -> Self {
        Self::new(Definition::Tensor(rows.into()))
    }
}
