//! A key of a kind, and the checks of what a case gives for it.

use std::rc::Rc;

use halogrid::Result;

use super::Site;
use crate::case::scope::Scope;
use crate::case::tree::{Entry, Value};

/// A tensor is symmetric if its mirrored entries differ by no more than this share of its largest.
const ROUND_OFF: f64 = 1e-12;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Scalar,
    Vector,
    /// A vector of which only the components in the mesh's space count.
    Projected,
    /// A vector, or a table of some of its components.
    Components,
    /// A vector in 3D, and in 2D the scalar that stands across the mesh.
    Axial,
    /// A scalar, or a symmetric matrix by its diagonal or its rows.
    Tensor,
    Any,
    Flag,
    Choice,
    /// It has keys of its own.
    Table,
}

const SHAPES: [(&str, Shape); 8] = [
    ("vector", Shape::Vector),
    ("projected", Shape::Projected),
    ("components", Shape::Components),
    ("axial", Shape::Axial),
    ("tensor", Shape::Tensor),
    ("any", Shape::Any),
    ("flag", Shape::Flag),
    ("table", Shape::Table),
];

pub(super) struct Key {
    /// As a case spells it. One within a table is `coil.turns`.
    pub(super) key: String,
    /// What the kind's form and conditions call it.
    pub(super) name: String,
    pub(super) shape: Shape,
    choices: Vec<String>,
    pub(super) range: Range,
    pub(super) default: Option<Value>,
    /// The condition under which it must be given.
    pub(super) required: Option<String>,
    /// The keys that cannot go with it.
    pub(super) excludes: Vec<String>,
}

/// The values that a scalar, or the eigenvalues of a tensor, may have.
#[derive(Clone, Copy)]
pub(crate) struct Range {
    pub(crate) low: f64,
    has_low: bool,
    pub(crate) high: f64,
}

/// What a case gives for a key.
#[derive(Clone)]
pub(super) struct Setting {
    pub(super) key: Rc<Key>,
    pub(super) entry: Entry,
    pub(super) constant: Option<f64>,
}

impl Key {
    /// A scalar without checks.
    pub(super) fn plain(key: &str) -> Self {
        Self {
            key: key.into(),
            name: key.into(),
            shape: Shape::Scalar,
            choices: Vec::new(),
            range: Range { low: f64::NEG_INFINITY, has_low: true, high: f64::INFINITY },
            default: None,
            required: None,
            excludes: Vec::new(),
        }
    }

    /// From its declaration in the file of a kind.
    pub(super) fn new(entry: &Entry) -> Result<Self> {
        let [name, shape, choices, above, at_least, at_most, default, required, excludes] = entry
            .pick(["name", "shape", "choices", "above", "at_least", "at_most", "default", "required", "excludes"])?;
        let number =
            |entry: Option<&Entry>, default| entry.map_or(Ok(default), |own| Scope::default().number(own, &own.value));
        let words = |entry: Option<&Entry>| entry.map_or(Ok(Vec::new()), Entry::words);
        let usual = if choices.is_some() { Shape::Choice } else { Shape::Scalar };
        Ok(Self {
            key: entry.key.clone(),
            name: name.map_or(Ok(&*entry.key), Entry::word)?.into(),
            shape: shape.map_or(Ok(usual), |shape| shape.one_of(&SHAPES))?,
            choices: words(choices)?,
            range: Range {
                low: number(above.or(at_least), f64::NEG_INFINITY)?,
                has_low: above.is_none(),
                high: number(at_most, f64::INFINITY)?,
            },
            default: default.map(|default| default.value.clone()),
            // The empty condition always holds.
            required: required.map(|required| required.word().unwrap_or_default().into()),
            excludes: words(excludes)?,
        })
    }

    /// What follows its name in the message that asks for it.
    pub(super) fn advice(&self) -> String {
        let choices = Vec::from_iter(self.choices.iter().map(|choice| format!("{choice:?}")));
        if choices.is_empty() { String::new() } else { format!(", which is {}", choices.join(" or ")) }
    }

    /// Checks a value as far as that needs no mesh. A flag that is false is not given.
    pub(super) fn setting(self: &Rc<Self>, entry: &Entry, scope: &Scope) -> Result<Option<Setting>> {
        let (mut entry, place) = (entry.clone(), entry.place());
        match (self.shape, &entry.value) {
            (Shape::Flag, _) if !entry.flag()? => return Ok(None),
            (Shape::Flag, _) => {}
            (Shape::Table, _) => _ = entry.entries()?,
            (Shape::Choice, _) => {
                let choices = Vec::from_iter(self.choices.iter().map(|choice| (&**choice, choice)));
                entry.value = Value::Text(entry.one_of(&choices)?.clone());
            }
            (Shape::Components, Value::Table(_)) => {
                entry.pick(["x", "y", "z"])?.into_iter().flatten().try_for_each(|own| check(own, &own.value, scope))?;
            }
            (Shape::Tensor, Value::List(items)) => {
                entry.value = rows(items)
                    .ok_or_else(|| place.error("is not square; give its diagonal, or all its rows in full"))?;
                check(&entry, &entry.value, scope)?;
            }
            (Shape::Scalar, value @ Value::List(_)) => {
                return Err(place.error(format!("is {value}; give a number, or a formula in quotes")));
            }
            (_, value) => check(&entry, value, scope)?,
        }
        let constant = scope.constant(&entry.value);
        let unmet = match (&entry.value, constant) {
            (Value::List(rows), _) if self.shape == Shape::Tensor => self.range.unmet_by_tensor(rows, scope),
            (_, Some(value)) if !self.range.contains(value) => Some(self.range.to_string()),
            _ => None,
        };
        match unmet {
            Some(requirement) => Err(place.error(format!("is {}; it must be {requirement}", entry.value))),
            None => Ok(Some(Setting { key: self.clone(), entry, constant })),
        }
    }
}

/// Refuses what is no expression, and a formula that is not finite or has no time to depend on.
fn check(entry: &Entry, value: &Value, scope: &Scope) -> Result<()> {
    match (value, scope.parsed(value)) {
        (Value::List(items), _) => items.iter().try_for_each(|item| check(entry, item, scope)),
        (_, Some(formula)) if formula.is_time_dependent() && !scope.has_time => {
            Err(entry.place().error("depends on t, but the case is steady; add [time], or leave t out"))
        }
        (Value::Text(_), None) => Ok(()),
        _ => scope.formula(entry, value).map(drop),
    }
}

/// A square matrix, from its rows or its diagonal.
fn rows(items: &[Value]) -> Option<Value> {
    let has_rows = items.iter().any(|item| matches!(item, Value::List(_)));
    let row = |(i, item): (usize, &Value)| match item {
        Value::List(own) => (own.len() == items.len()).then(|| item.clone()),
        _ if has_rows => None,
        _ => Some(Value::List(
            (0..items.len()).map(|j| if i == j { item.clone() } else { Value::Number(0.0) }).collect(),
        )),
    };
    items.iter().enumerate().map(row).collect::<Option<_>>().map(Value::List)
}

impl Range {
    fn contains(self, value: f64) -> bool {
        (self.low < value || self.has_low && self.low == value) && value <= self.high
    }

    /// What the constant entries of a tensor must be and are not.
    fn unmet_by_tensor(self, rows: &[Value], scope: &Scope) -> Option<String> {
        let at = |i: usize, j: usize| match rows.get(i) {
            Some(Value::List(row)) if j < rows.len() => scope.constant(&row[j]).unwrap_or(f64::NAN),
            _ => f64::from(i == j),
        };
        let k: [[f64; 3]; 3] = std::array::from_fn(|i| std::array::from_fn(|j| at(i, j)));
        let cofactor = |j: usize| k[1][(j + 1) % 3] * k[2][(j + 2) % 3] - k[1][(j + 2) % 3] * k[2][(j + 1) % 3];
        let determinant = (0..3).map(|j| k[0][j] * cofactor(j)).sum();
        let minors = [k[0][0], k[1][1], k[2][2], k[0][0] * k[1][1] - k[0][1] * k[1][0], determinant];
        let is_zero = (0..rows.len()).all(|i| (0..rows.len()).all(|j| at(i, j) == 0.0));
        let size = (0..rows.len()).map(|i| at(i, i).abs()).fold(0.0, f64::max);
        if [(0, 1), (0, 2), (1, 2)].into_iter().any(|(i, j)| (k[i][j] - k[j][i]).abs() > ROUND_OFF * size) {
            return Some("symmetric".into());
        }
        (minors.iter().any(|&minor| minor <= 0.0) && !(is_zero && self.has_low)).then(|| "positive definite".into())
    }
}

impl std::fmt::Display for Range {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self { low: 0.0, has_low: false, high: f64::INFINITY } => f.write_str("positive"),
            Self { low: 0.0, has_low: true, high: f64::INFINITY } => f.write_str("zero or positive"),
            Self { low, has_low: true, high } => write!(f, "from {low} to {high}"),
            Self { low, has_low: false, high } => write!(f, "above {low} and at most {high}"),
        }
    }
}

/// A tensor whose constants below the diagonal are those above it. Its inverse would magnify their round-off.
fn symmetrized(rows: &[Value], scope: &Scope) -> Value {
    let constant = |i: usize, j: usize| match rows.get(i)? {
        Value::List(row) => row.get(j).filter(|entry| scope.constant(entry).is_some()),
        _ => None,
    };
    let mut mirrored = rows.to_vec();
    for (i, j) in [(1, 0), (2, 0), (2, 1)] {
        if let (Some(_), Some(above), Some(Value::List(row))) = (constant(i, j), constant(j, i), mirrored.get_mut(i)) {
            row[j] = above.clone();
        }
    }
    Value::List(mirrored)
}

impl Setting {
    /// Its value as the form takes it, with the size that fits the mesh. `None` if it is no expression.
    pub(super) fn sized(&self, site: &Site, scope: &Scope) -> Result<Option<Value>> {
        let (value, place, dimension) = (&self.entry.value, self.entry.place(), site.dimension);
        let misfit = |size| Err(place.error(format!("has {size} entries, but the mesh has {dimension} dimensions")));
        let is_zero = |value: &Value| scope.constant(value) == Some(0.0);
        Ok(Some(match (self.key.shape, value) {
            (Shape::Flag | Shape::Choice | Shape::Table, _) => return Ok(None),
            (Shape::Tensor, Value::List(rows)) if rows.len() != dimension => return misfit(rows.len()),
            (Shape::Tensor, Value::List(rows)) => symmetrized(rows, scope),
            (Shape::Scalar | Shape::Tensor | Shape::Any, _) => value.clone(),
            (Shape::Axial, Value::List(items)) if site.is_plane() && items.iter().all(is_zero) => Value::Number(0.0),
            (Shape::Axial, Value::List(_)) if site.is_plane() => {
                return Err(place.error(format!("is {value}; in 2D give a scalar, the component across the mesh")));
            }
            (Shape::Axial, _) if site.is_plane() => value.clone(),
            (Shape::Projected, Value::List(items)) if items.len() == 3 => Value::List(items[..dimension].into()),
            (_, Value::List(items)) if items.len() >= dimension && items[dimension..].iter().all(is_zero) => {
                Value::List(items[..dimension].into())
            }
            (_, Value::List(items)) => return misfit(items.len()),
            _ if is_zero(value) => site.zero(),
            _ if dimension > 1 && scope.parsed(value).is_some() => {
                return Err(place.error(format!("is {value}; give a vector of {dimension}, such as {}", site.zero())));
            }
            _ => value.clone(),
        }))
    }

    /// The scalars in it that must lie in the key's range, and that only the mesh can tell.
    pub(super) fn open_scalars(&self, scope: &Scope) -> Vec<Value> {
        let scalars = match &self.entry.value {
            _ if self.key.range.low.is_infinite() => Vec::new(),
            Value::List(rows) => Vec::from_iter(rows.iter().enumerate().filter_map(|(i, row)| match row {
                Value::List(row) => row.get(i).cloned(),
                _ => None,
            })),
            Value::Text(text) if self.key.shape == Shape::Tensor && self.constant.is_none() => {
                vec![Value::Text(format!("trace({text})"))]
            }
            value => vec![value.clone()],
        };
        scalars.into_iter().filter(|scalar| scope.constant(scalar).is_none()).collect()
    }
}
