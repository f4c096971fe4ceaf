//! A coefficient on the cells of a mesh, whose values are checked as they are taken.

use std::sync::Arc;

use halogrid_cell::arrays::tabulate;
use halogrid_comm::{Error, Result, ensure_input};
use halogrid_mesh::{Label, Mesh, Region};
use nalgebra::Matrix3;
use rayon::prelude::*;

use super::{Coefficient, Definition, Values};
use crate::Formula;
use crate::form::Adapted;
use crate::geometry::Point;

/// What a place in a problem asks of its data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expected {
    NonNegative,
    /// A tensor without negative eigenvalues, or such a scalar.
    Tensor,
    Scalar,
    Vector,
}

impl Expected {
    pub(crate) fn vector_if(is_vector: bool) -> Self {
        if is_vector { Self::Vector } else { Self::Scalar }
    }
}

/// A coefficient on the local cells.
pub(crate) struct Data<'a> {
    expected: Expected,
    pieces: Vec<Piece<'a>>,
    choice: Choice,
    pub(crate) adapted: Adapted,
}

struct Piece<'a> {
    /// What messages call it.
    name: Arc<str>,
    /// One for a scalar or a vector, and three for a tensor.
    rows: Vec<Values<'a>>,
    /// The root of a constant tensor.
    root: Option<Matrix3<f64>>,
    formulas: Vec<Formula>,
}

/// Which piece holds in a cell. It is [`NONE`] where none does.
enum Choice {
    Everywhere(u32),
    /// The label of each cell, and the piece of each label.
    ByLabel(Arc<Vec<Label>>, Vec<u32>),
    ByCell(Vec<u32>),
}

const NONE: u32 = u32::MAX;

impl Choice {
    #[inline]
    fn at(&self, cell: usize) -> u32 {
        match self {
            Self::Everywhere(piece) => *piece,
            Self::ByLabel(labels, pieces) => pieces[labels[cell] as usize],
            Self::ByCell(pieces) => pieces[cell],
        }
    }

    /// The piece in all cells with a label, unless they may differ.
    fn of_label(&self, label: usize) -> Option<u32> {
        match self {
            Self::Everywhere(piece) => Some(*piece),
            Self::ByLabel(_, pieces) => Some(pieces[label]),
            Self::ByCell(_) => None,
        }
    }

    /// The first of some cells that has no piece.
    fn first_bare(&self, cells: usize) -> Option<usize> {
        let may_be_bare = match self {
            Self::Everywhere(piece) => *piece == NONE,
            Self::ByLabel(_, pieces) | Self::ByCell(pieces) => pieces.contains(&NONE),
        };
        (0..if may_be_bare { cells } else { 0 }).into_par_iter().find_first(|&cell| self.at(cell) == NONE)
    }
}

impl<'a> Coefficient<'a> {
    pub(crate) fn on(&self, mesh: &Mesh, name: &str, expected: Expected) -> Result<Data<'a>> {
        let mut data =
            Data { expected, pieces: Vec::new(), choice: Choice::Everywhere(0), adapted: Adapted::default() };
        data.choice = data.add(self, &name.into(), mesh)?;
        match data.choice.first_bare(mesh.cells().slots()) {
            None => Ok(data),
            Some(cell) => Err(Error::Input(format!(
                "{name} has no value in the material with tag {}; give one for every material",
                mesh.material(cell)
            ))),
        }
    }

    fn rows(&self) -> Vec<Values<'a>> {
        match &self.definition {
            Definition::Scalar(values) | Definition::Vector(values) => vec![values.clone()],
            Definition::Tensor(rows) => rows.iter().flat_map(Self::rows).collect(),
            Definition::Parts(_) | Definition::Cells(..) => Vec::new(),
        }
    }
}

impl Values<'_> {
    #[inline]
    fn evaluate(&self, cell: usize, points: &[Point], values: &mut Vec<Point>) {
        values.clear();
        values.resize(points.len(), [0.0; 3]);
        match self {
            Self::Constant(value) => values.fill(*value),
            Self::Function(function) => function(points, values),
            Self::ByCell(by_cell) => values.fill(by_cell[cell]),
            Self::InCell(function) => function(cell, points, values),
        }
    }

    /// The value in a cell, if it is known to be constant there.
    #[inline]
    fn constant(&self, cell: usize) -> Option<Point> {
        match self {
            Self::Constant(value) => Some(*value),
            Self::ByCell(by_cell) => Some(by_cell[cell]),
            Self::Function(_) | Self::InCell(_) => None,
        }
    }
}

impl<'a> Data<'a> {
    /// The labels are visited once for all parts that are not divided themselves.
    fn add_parts(
        &mut self,
        parts: &[(Option<Region>, Coefficient<'a>)],
        name: &Arc<str>,
        mesh: &Mesh,
    ) -> Result<Choice> {
        let (labels, mut so_far) = (mesh.labels(), Choice::Everywhere(NONE));
        let is_plain = |(region, part): &(Option<Region>, Coefficient)| {
            region.is_some() && !matches!(part.definition, Definition::Parts(_))
        };
        for run in parts.chunk_by(|a, b| is_plain(a) && is_plain(b)) {
            let choices = run.iter().map(|(_, part)| self.add(part, name, mesh)).collect::<Result<Vec<_>>>()?;
            let mut part_of = mesh.last_regions_by_label(run.iter().filter_map(|(region, _)| region.as_ref()))?;
            if let [(None, _)] = run {
                part_of.fill(Some(0));
            }
            let part = |label: usize| part_of[label].map_or(&Choice::Everywhere(NONE), |part| &choices[part as usize]);
            let later = |earlier: u32, piece: u32| if piece == NONE { earlier } else { piece };
            let of_label = |label| Some(later(so_far.of_label(label)?, part(label).of_label(label)?));
            let of_cell = |cell| later(so_far.at(cell), part(labels[cell] as usize).at(cell));
            so_far = match (0..part_of.len()).map(of_label).collect() {
                Some(pieces) => Choice::ByLabel(labels.clone(), pieces),
                None => Choice::ByCell(tabulate(mesh.cells().slots(), of_cell)),
            };
        }
        Ok(so_far)
    }

    /// Adds the pieces of a coefficient.
    fn add(&mut self, coefficient: &Coefficient<'a>, name: &Arc<str>, mesh: &Mesh) -> Result<Choice> {
        let (name, wants_vector) = (coefficient.name.as_ref().unwrap_or(name), self.expected == Expected::Vector);
        let (given, fits) = match &coefficient.definition {
            Definition::Scalar(_) => ("scalar", !wants_vector),
            Definition::Vector(_) => ("vector", wants_vector),
            Definition::Tensor(_) => ("tensor", self.expected == Expected::Tensor),
            Definition::Parts(parts) => return self.add_parts(parts, name, mesh),
            Definition::Cells(piece_of, pieces) => {
                let choices = pieces.iter().map(|piece| self.add(piece, name, mesh)).collect::<Result<Vec<_>>>()?;
                let chosen = piece_of.iter().enumerate().map(|(cell, &piece)| choices[piece as usize].at(cell));
                return Ok(Choice::ByCell(chosen.collect()));
            }
        };
        ensure_input!(!coefficient.is_time_dependent(), "{name} depends on t; fix the time with `at_time`");
        let mut piece =
            Piece { name: name.clone(), rows: coefficient.rows(), root: None, formulas: coefficient.formulas.clone() };
        let cure = if wants_vector { "a vector [x, y, z]" } else { "a scalar" };
        ensure_input!(fits || piece.is_zero(), "{name} is a {given}, which does not fit here; give {cure}");
        match piece.rows[..] {
            [Values::Constant(value)] if !self.admits(&value) => return Err(self.refusal(&piece, &value, "")),
            [Values::Constant(x), Values::Constant(y), Values::Constant(z)] => {
                piece.root = Some(piece.root_of([x, y, z], None)?);
            }
            _ => {}
        }
        self.pieces.push(piece);
        Ok(Choice::Everywhere(self.pieces.len() as u32 - 1))
    }

    #[inline]
    fn admits(&self, value: &Point) -> bool {
        let least = if matches!(self.expected, Expected::NonNegative | Expected::Tensor) { 0.0 } else { f64::MIN };
        value.iter().fold(true, |admits, v| admits & (least..=f64::MAX).contains(v))
    }

    #[cold]
    fn refusal(&self, piece: &Piece, value: &Point, place: &str) -> Error {
        let (value, cure) = match self.expected {
            Expected::NonNegative | Expected::Tensor => (value[0].to_string(), "finite and not negative"),
            Expected::Scalar => (value[0].to_string(), "finite"),
            Expected::Vector => (format!("{value:?}"), "finite"),
        };
        Error::Input(format!("{} is {value}{place}; it must be {cure}", piece.name))
    }

    #[inline]
    fn piece(&self, cell: usize) -> &Piece<'a> {
        &self.pieces[self.piece_number(cell)]
    }

    #[inline]
    pub(crate) fn piece_number(&self, cell: usize) -> usize {
        self.choice.at(cell) as usize
    }

    /// The name of each piece, and the formulas of its components if it has any.
    pub(crate) fn formulas(&self) -> impl Iterator<Item = (&str, &[Formula])> {
        self.pieces.iter().map(|piece| (&*piece.name, &piece.formulas[..]))
    }

    /// The scalar value in a cell, if it is known to be constant there.
    #[inline]
    pub(crate) fn constant(&self, cell: usize) -> Option<f64> {
        let [row] = &self.piece(cell).rows[..] else { return None };
        // A value that is not admitted is refused where it is evaluated.
        row.constant(cell).filter(|value| self.admits(value)).map(|value| value[0])
    }

    /// Whether it is known to be zero in a cell.
    #[inline]
    pub(crate) fn is_zero_in(&self, cell: usize) -> bool {
        self.piece(cell).is_zero()
    }

    /// Whether it is known to be zero everywhere.
    pub(crate) fn is_zero(&self) -> bool {
        self.pieces.iter().all(Piece::is_zero)
    }

    /// Whether one value or function gives it in both cells.
    #[inline]
    pub(crate) fn is_same_piece(&self, cell: usize, other: usize) -> bool {
        self.choice.at(cell) == self.choice.at(other)
    }

    /// Makes it zero, except in the cells whose entry in `cells` is to be kept.
    pub(crate) fn restrict<T: Copy + Sync>(&mut self, cells: &[T], is_kept: impl Fn(T) -> bool + Sync) {
        let zero = self.pieces.len() as u32;
        self.pieces.push(Piece {
            name: "zero".into(),
            rows: vec![Values::Constant([0.0; 3])],
            root: None,
            formulas: Vec::new(),
        });
        let piece = |cell| if is_kept(cells[cell]) { self.choice.at(cell) } else { zero };
        self.choice = Choice::ByCell(tabulate(cells.len(), piece));
    }

    /// Whether it is one constant in both cells.
    #[inline]
    pub(crate) fn is_same_constant(&self, cell: usize, other: usize) -> bool {
        let is_same = |row: &Values| row.constant(cell).is_some_and(|value| row.constant(other) == Some(value));
        let rows = &self.piece(cell).rows[..];
        self.is_same_piece(cell, other) && (matches!(rows, [Values::Constant(_)]) || rows.iter().all(is_same))
    }

    pub(crate) fn is_vector(&self) -> bool {
        self.expected == Expected::Vector
    }

    #[inline]
    pub(crate) fn is_tensor(&self, cell: usize) -> bool {
        self.piece(cell).rows.len() > 1
    }

    /// Sets `values` to those of a scalar or a vector at some points of a cell.
    #[inline]
    pub(crate) fn evaluate(&self, cell: usize, points: &[Point], values: &mut Vec<Point>) -> Result<()> {
        let piece = self.piece(cell);
        piece.rows[0].evaluate(cell, points, values);
        if !matches!(piece.rows[0], Values::Constant(_))
            && let Some(q) = values.iter().position(|value| !self.admits(value))
        {
            return Err(self.refusal(piece, &values[q], &format!(" at {:?}", points[q])));
        }
        Ok(())
    }

    /// Sets `roots` to an R at each of some points of a cell, for which a tensor or a scalar is RᵀR.
    pub(crate) fn evaluate_roots(&self, cell: usize, points: &[Point], roots: &mut Vec<Matrix3<f64>>) -> Result<()> {
        let (piece, mut rows) = (self.piece(cell), <[Vec<Point>; 3]>::default());
        let scalar = |value: f64| Matrix3::from_diagonal_element(value.sqrt());
        roots.clear();
        if let Some(root) = piece.root.or(self.constant(cell).map(scalar)) {
            roots.resize(points.len(), root);
        } else if let [x, y, z] = &piece.rows[..]
            && let [Some(x), Some(y), Some(z)] = [x, y, z].map(|row| row.constant(cell))
        {
            roots.resize(points.len(), piece.root_of([x, y, z], points.first())?);
        } else if self.is_tensor(cell) {
            piece.rows.iter().zip(&mut rows).for_each(|(row, values)| row.evaluate(cell, points, values));
            for (q, point) in points.iter().enumerate() {
                roots.push(piece.root_of(rows.each_ref().map(|row| row[q]), Some(point))?);
            }
        } else {
            self.evaluate(cell, points, &mut rows[0])?;
            roots.extend(rows[0].iter().map(|value| scalar(value[0])));
        }
        Ok(())
    }
}

impl Piece<'_> {
    #[inline]
    fn is_zero(&self) -> bool {
        matches!(self.rows[..], [Values::Constant([0.0, 0.0, 0.0])])
    }

    /// Cholesky's factor. It skips a pivot of zero, as in the third row of a plane tensor.
    fn root_of(&self, rows: [Point; 3], point: Option<&Point>) -> Result<Matrix3<f64>> {
        let tensor = Matrix3::from(rows);
        let (mut rest, mut root) = (tensor, Matrix3::zeros());
        for k in 0..3 {
            if rest[(k, k)] > 4.0 * f64::EPSILON * tensor[(k, k)].abs() {
                let row = rest.row(k) / rest[(k, k)].sqrt();
                rest -= row.tr_mul(&row);
                root.set_row(k, &row);
            }
        }
        ensure_input!(
            rest.iter().all(|entry| entry.abs() <= 1e-12 * tensor.amax() && entry.is_finite()),
            "{} is {rows:?}{}; it must be finite and symmetric, with no negative eigenvalue",
            self.name,
            point.map_or(String::new(), |point| format!(" at {point:?}"))
        );
        Ok(root)
    }
}
