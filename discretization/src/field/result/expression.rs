//! An expression of the fields of a result.

use halogrid_comm::{Result, ensure_input};
use halogrid_io::result::ResultFile;

use super::components::{COUNTS, columns, padded};
use super::stored::space_of;
use crate::element::{Family, Operator};
use crate::formula::graph::{Id, Node};
use crate::formula::input::Input;
use crate::formula::scope::{Clock, FieldSymbol, Scope};
use crate::formula::{Expression, TIME};
use crate::geometry::Point;

/// A scalar, a vector or a tensor that follows at each point from x, y, z, the time, and some [`Operand`]s.
pub struct StoredExpression {
    /// 1, or 3 for a vector, or 9 for a tensor.
    pub components: usize,
    /// What it needs at each point.
    pub operands: Vec<Operand>,
    steps: Vec<Step>,
    /// The column and the step of each component.
    outputs: Vec<(usize, Id)>,
}

/// A field of the result, or its [derivative](super::StoredField::derivative).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The field's name.
    pub name: String,
    /// Whether its derivative is meant.
    pub is_derivative: bool,
}

enum Step {
    Read { operand: usize, column: usize },
    Compute(Node),
}

impl StoredExpression {
    /// Parses `text` for a result in a space of `dimension`, at its `time` unless it is steady. In a body of
    /// revolution, `axis` is the radius up to which a point lies on the axis.
    ///
    /// Two fields such as `B_real` and `B_imag` make a complex `B`. The expression as a whole must be real.
    pub fn parse(
        file: &ResultFile,
        text: &str,
        dimension: usize,
        axis: Option<f64>,
        time: Option<f64>,
    ) -> Result<Self> {
        // The fields that the text names come first, as an input can number only so many.
        let mut names = file.fields()?;
        names.sort_by_key(|name| !text.contains(name));
        names.truncate(u8::MAX.into());
        let fields = names.iter().map(|name| symbol(file, name, dimension)).collect::<Result<Vec<_>>>()?;
        let text = names.iter().zip(&fields).fold(text.to_string(), |text, (name, own)| text.replace(name, &own.name));
        let expression = Expression::from(text).named("the field");

        let is_field = |name: &str| fields.iter().any(|own| own.name == name);
        let stems = fields.iter().filter_map(|own| own.name.strip_suffix("_real"));
        let stems = stems.filter(|stem| is_field(&format!("{stem}_imag")) && !is_field(stem));
        let parts = |stem| ["real", "imag"].map(|part| Expression::from(format!("{stem}_{part}")));
        let amplitudes = Vec::from_iter(stems.map(|stem| (stem, parts(stem))));

        // Given fields have no `dt`, so any frequency serves to turn on complex numbers.
        let clock = if time.is_some() { Clock::Running } else { Clock::Absent };
        let mut scope = Scope { dimension, clock, axis, omega: Some(1.0), data: &fields, ..Scope::default() };
        for (name, [real, imag]) in &amplitudes {
            let (real, imag) = (scope.lower(real)?, scope.lower(imag)?);
            let amplitude = scope.graph.complex(&real, &imag);
            scope.values.insert(name, amplitude);
        }
        let whole = scope.lower(&expression)?;
        let [result, imag] =
            scope.parts(&whole).map_err(|message| expression.error(format!("has a mistake: {message}")))?;
        ensure_input!(imag.is_zero(&scope.graph), "the field is complex; take its `real`, `imag`, `abs` or `norm`");
        let (nodes, outputs) = scope.graph.extracted(&result.entries);

        let (mut operands, mut steps) = (Vec::new(), Vec::new());
        for node in nodes {
            steps.push(match node {
                Node::Variable(TIME) => Step::Compute(Node::Number(time.unwrap_or(0.0).to_bits())),
                Node::Input(Input::Data(jet)) => {
                    let (name, copies) = (&names[usize::from(jet.field)], fields[usize::from(jet.field)].copies);
                    let wanted = Operand { name: name.clone(), is_derivative: !jet.is_value() };
                    let operand = operands.iter().position(|known| *known == wanted).unwrap_or(operands.len());
                    let copy = columns(copies, padded(copies))[usize::from(jet.copy)];
                    let column = usize::from(jet.component) + if wanted.is_derivative { 3 * copy } else { copy };
                    operands.extend((operand == operands.len()).then_some(wanted));
                    Step::Read { operand, column }
                }
                _ => Step::Compute(node),
            });
        }
        let (components, stride) = match (result.rows, result.columns) {
            (1, 1) => (1, 1),
            (_, 1) => (3, 1),
            _ => (9, 3),
        };
        let column = |k: usize| k / result.columns * stride + k % result.columns;
        let outputs = outputs.into_iter().enumerate().map(|(k, step)| (column(k), step)).collect();
        Ok(Self { components, operands, steps, outputs })
    }

    /// Its components at a point, and then zeros, given the value of each operand there.
    pub fn at(&self, point: Point, operands: &[[f64; 9]]) -> [f64; 9] {
        let mut values = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            values.push(match *step {
                Step::Read { operand, column } => operands[operand][column],
                Step::Compute(node) => node.value(point, &[], |id| values[id]),
            });
        }
        let mut result = [0.0; 9];
        self.outputs.iter().for_each(|&(column, step)| result[column] = values[step]);
        result
    }
}

/// The space and the shape of a stored field. A name such as `darcy.flux` is made one word.
fn symbol(file: &ResultFile, name: &str, dimension: usize) -> Result<FieldSymbol> {
    let mut copies = file.given_components(name)?;
    let family = match file.find("coefficients", name) {
        Some(group) => space_of(file, &group)?.0,
        None => {
            // A flux, or a vector on a grid, does not tell how many components were given.
            let path = file.find("point_fields", name).or_else(|| file.find("cell_fields", name));
            let shape = file.dimensions(&path.ok_or_else(|| file.damaged(name, "it is missing"))?)?;
            if let (1, [_, width] | [_, _, _, width]) = (copies, &shape[..]) {
                copies = if *width == 3 { dimension } else { *width };
            }
            Family::H1
        }
    };
    if !COUNTS.contains(&copies) {
        return Err(file.damaged(name, "it is no scalar, vector or tensor"));
    }
    let components = [Operator::Value, Operator::Derivative];
    let components = components.map(|operator| family.piola(operator, dimension).components(dimension));
    Ok(FieldSymbol { name: name.replace('.', "_"), family, copies, components, is_series: true })
}
