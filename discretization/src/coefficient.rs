//! Given data: coefficients, sources, boundary values and exact solutions.

use std::sync::Arc;

use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::{Mesh, Region};

use crate::geometry::Point;

/// A scalar or a vector at each point of the mesh.
///
/// It is made from an `f64`, from a [`Point`], from a closure that takes a `Point` and returns one
/// of these, or by [`Coefficient::by_material`]. The number 0 also serves as the zero vector.
#[derive(Clone)]
pub struct Coefficient<'a>(Kind<'a>);

/// Sets its second argument, all zeros, to the values at a cell's points; a scalar is the first entry.
type Function<'a> = dyn Fn(&[Point], &mut [Point]) + Send + Sync + 'a;

#[derive(Clone)]
enum Kind<'a> {
    Everywhere { is_vector: bool, piece: Piece<'a> },
    ByMaterial(Vec<(Region, Coefficient<'a>)>),
}

#[derive(Clone)]
enum Piece<'a> {
    Constant(Point),
    Function(Arc<Function<'a>>),
}

mod sealed {
    use super::Point;

    /// What a coefficient's closure may return: `f64` or `[f64; 3]`.
    pub trait Value {
        const IS_VECTOR: bool;

        fn padded(self) -> Point;
    }

    impl Value for f64 {
        const IS_VECTOR: bool = false;

        #[inline]
        fn padded(self) -> Point {
            [self, 0.0, 0.0]
        }
    }

    impl Value for Point {
        const IS_VECTOR: bool = true;

        #[inline]
        fn padded(self) -> Point {
            self
        }
    }
}

impl From<f64> for Coefficient<'_> {
    fn from(value: f64) -> Self {
        Self(Kind::Everywhere { is_vector: false, piece: Piece::Constant([value, 0.0, 0.0]) })
    }
}

impl From<Point> for Coefficient<'_> {
    fn from(value: Point) -> Self {
        Self(Kind::Everywhere { is_vector: true, piece: Piece::Constant(value) })
    }
}

impl<'a, F, V> From<F> for Coefficient<'a>
where
    F: Fn(Point) -> V + Send + Sync + 'a,
    V: sealed::Value,
{
    fn from(function: F) -> Self {
        Self::of_points(V::IS_VECTOR, move |points, values| {
            values.iter_mut().zip(points).for_each(|(value, &x)| *value = function(x).padded());
        })
    }
}

/// What a place in a problem asks of its data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expected {
    NonNegative,
    Scalar,
    Vector,
}

impl Expected {
    pub(crate) fn vector_if(is_vector: bool) -> Self {
        if is_vector { Self::Vector } else { Self::Scalar }
    }
}

/// A coefficient on the local cells of a mesh, whose values are checked as they are taken.
pub(crate) struct Data<'a> {
    /// What messages call it.
    name: &'static str,
    expected: Expected,
    pieces: Vec<Piece<'a>>,
    /// For each cell; empty if there is one piece.
    piece_of: Vec<u32>,
}

impl<'a> Coefficient<'a> {
    /// One coefficient for each material, given by name or by tag. Together they must cover the
    /// mesh; where they overlap, the later one counts.
    pub fn by_material<R: Into<Region>, C: Into<Self>>(parts: impl IntoIterator<Item = (R, C)>) -> Self {
        Self(Kind::ByMaterial(parts.into_iter().map(|(r, c)| (r.into(), c.into())).collect()))
    }

    /// From a [`Function`].
    pub(crate) fn of_points(is_vector: bool, function: impl Fn(&[Point], &mut [Point]) + Send + Sync + 'a) -> Self {
        Self(Kind::Everywhere { is_vector, piece: Piece::Function(Arc::new(function)) })
    }

    pub(crate) fn on(&self, mesh: &Mesh, name: &'static str, expected: Expected) -> Result<Data<'a>> {
        let mut data = Data { name, expected, pieces: Vec::new(), piece_of: Vec::new() };
        if matches!(self.0, Kind::ByMaterial(_)) {
            data.piece_of = vec![u32::MAX; mesh.cells().slots()];
        }
        data.add(self, mesh, &vec![true; data.piece_of.len()])?;
        match data.piece_of.iter().position(|&piece| piece == u32::MAX) {
            None => Ok(data),
            Some(cell) => Err(Error::Input(format!(
                "{name} has no value in the material with tag {}; give one for every material",
                mesh.material(cell)
            ))),
        }
    }
}

impl<'a> Data<'a> {
    fn add(&mut self, coefficient: &Coefficient<'a>, mesh: &Mesh, cells: &[bool]) -> Result<()> {
        let (is_vector, piece) = match &coefficient.0 {
            Kind::Everywhere { is_vector, piece } => (*is_vector, piece),
            Kind::ByMaterial(parts) => {
                return parts.iter().try_for_each(|(region, part)| {
                    let mut inside = mesh.cells_of(region.clone())?;
                    inside.iter_mut().zip(cells).for_each(|(inside, chosen)| *inside &= chosen);
                    self.add(part, mesh, &inside)
                });
            }
        };
        let (given, cure) = if is_vector { ("vector", "a scalar") } else { ("scalar", "a vector [x, y, z]") };
        ensure_input!(
            is_vector == (self.expected == Expected::Vector) || matches!(piece, Piece::Constant([0.0, 0.0, 0.0])),
            "{} is a {given}, which does not fit here; give {cure}",
            self.name
        );
        if let Piece::Constant(value) = piece
            && !self.admits(value)
        {
            return Err(self.refusal(value, ""));
        }
        let chosen = self.piece_of.iter_mut().zip(cells).filter(|(_, chosen)| **chosen);
        chosen.for_each(|(piece, _)| *piece = self.pieces.len() as u32);
        self.pieces.push(piece.clone());
        Ok(())
    }

    #[inline]
    fn admits(&self, value: &Point) -> bool {
        let least = if self.expected == Expected::NonNegative { 0.0 } else { f64::MIN };
        value.iter().fold(true, |admits, v| admits & (least..=f64::MAX).contains(v))
    }

    #[cold]
    fn refusal(&self, value: &Point, place: &str) -> Error {
        let (value, cure) = match self.expected {
            Expected::NonNegative => (value[0].to_string(), "finite and not negative"),
            Expected::Scalar => (value[0].to_string(), "finite"),
            Expected::Vector => (format!("{value:?}"), "finite"),
        };
        Error::Input(format!("{} is {value}{place}; it must be {cure}", self.name))
    }

    #[inline]
    fn piece(&self, cell: usize) -> &Piece<'a> {
        &self.pieces[self.piece_of.get(cell).map_or(0, |&piece| piece as usize)]
    }

    /// The scalar value in a cell, if it is known to be constant there.
    #[inline]
    pub(crate) fn constant(&self, cell: usize) -> Option<f64> {
        if let Piece::Constant(value) = self.piece(cell) { Some(value[0]) } else { None }
    }

    /// Sets `values` to those at some points of a cell.
    #[inline]
    pub(crate) fn evaluate(&self, cell: usize, points: &[Point], values: &mut Vec<Point>) -> Result<()> {
        values.clear();
        values.resize(points.len(), [0.0; 3]);
        match self.piece(cell) {
            Piece::Constant(value) => values.fill(*value),
            Piece::Function(function) => {
                function(points, values);
                if let Some(q) = values.iter().position(|value| !self.admits(value)) {
                    return Err(self.refusal(&values[q], &format!(" at {:?}", points[q])));
                }
            }
        }
        Ok(())
    }
}
