//! The built-in functions and operators, with their rules of shape and of linearity in the test functions.
//!
//! A mistake is a message, which the parser places in the text.

use super::graph::{Binary, Graph, Unary};
use super::scope::Scope;
use super::tensor::Tensor;

pub(super) type Checked<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub(super) enum Function {
    Unary(Unary),
    Binary(Binary),
    Min,
    Max,
    If,
    Dot,
    Inner,
    Cross,
    Outer,
    Transpose,
    Sym,
    Trace,
    Det,
    Inv,
    Norm,
    Real,
    Imag,
    Conj,
    Complex,
    Grad,
    Div,
    Curl,
    Dt,
    Test,
}

/// No parameter may have one of these names.
pub(super) const RESERVED: [(&str, Function); 23] = [
    ("sin", Function::Unary(Unary::Sin)),
    ("cos", Function::Unary(Unary::Cos)),
    ("tan", Function::Unary(Unary::Tan)),
    ("asin", Function::Unary(Unary::Asin)),
    ("acos", Function::Unary(Unary::Acos)),
    ("atan", Function::Unary(Unary::Atan)),
    ("sinh", Function::Unary(Unary::Sinh)),
    ("cosh", Function::Unary(Unary::Cosh)),
    ("tanh", Function::Unary(Unary::Tanh)),
    ("exp", Function::Unary(Unary::Exp)),
    ("log", Function::Unary(Unary::Log)),
    ("ln", Function::Unary(Unary::Log)),
    ("log10", Function::Unary(Unary::Log10)),
    ("sqrt", Function::Unary(Unary::Sqrt)),
    ("abs", Function::Unary(Unary::Abs)),
    ("sign", Function::Unary(Unary::Sign)),
    ("floor", Function::Unary(Unary::Floor)),
    ("ceil", Function::Unary(Unary::Ceil)),
    ("atan2", Function::Binary(Binary::Atan2)),
    ("pow", Function::Binary(Binary::Pow)),
    ("min", Function::Min),
    ("max", Function::Max),
    ("if", Function::If),
];

/// These also make good names for parameters, such as `dt` and `inner`. The parenthesis tells the two apart.
pub(super) const OTHERS: [(&str, Function); 20] = [
    ("log1p", Function::Unary(Unary::Log1p)),
    ("dot", Function::Dot),
    ("inner", Function::Inner),
    ("cross", Function::Cross),
    ("outer", Function::Outer),
    ("transpose", Function::Transpose),
    ("sym", Function::Sym),
    ("trace", Function::Trace),
    ("det", Function::Det),
    ("inv", Function::Inv),
    ("norm", Function::Norm),
    ("real", Function::Real),
    ("imag", Function::Imag),
    ("conj", Function::Conj),
    ("complex", Function::Complex),
    ("grad", Function::Grad),
    ("div", Function::Div),
    ("curl", Function::Curl),
    ("dt", Function::Dt),
    ("test", Function::Test),
];

impl Function {
    /// The number of its arguments, and what messages call them.
    pub(super) fn arguments(self) -> (usize, &'static str) {
        match self {
            Self::If => (3, "a condition and 2 values"),
            Self::Binary(_) | Self::Min | Self::Max | Self::Dot | Self::Inner | Self::Cross | Self::Outer => {
                (2, "2 values")
            }
            Self::Complex => (2, "a real and an imaginary part"),
            _ => (1, "1 value"),
        }
    }

    /// Its value for the right number of `arguments`. Messages call it `name`.
    pub(super) fn call(self, name: &str, arguments: &[Tensor], scope: &mut Scope) -> Checked<Tensor> {
        let (a, b) = (&arguments[0], &arguments[arguments.len() - 1]);
        let (a, b, graph) = (&scope.fitted(a, b), &scope.fitted(b, a), &mut scope.graph);
        let is_tested = match self {
            Self::Dot | Self::Inner | Self::Cross | Self::Outer => is_product_tested(a, b)?,
            Self::Transpose | Self::Sym | Self::Trace | Self::Grad | Self::Div | Self::Curl | Self::Dt => a.is_tested,
            Self::If => ensure_scalars(name, &[a]).and_then(|()| is_sum_tested(graph, &arguments[1], b))?,
            Self::Det | Self::Inv | Self::Norm | Self::Real | Self::Imag | Self::Conj => {
                ensure_untested(name, a).map(|()| false)?
            }
            Self::Complex if !scope.is_on_mesh => return Err("`complex` is for a problem with a frequency".into()),
            Self::Complex => ensure_untested(name, a).and(ensure_untested(name, b)).map(|()| false)?,
            Self::Test => ensure_untested(name, a).map(|()| true)?,
            Self::Unary(_) | Self::Binary(_) | Self::Min | Self::Max => {
                ensure_scalars(name, &[a, b]).map(|()| false)?
            }
        };
        let (first, last, is_square) = (a.entries[0], b.entries[0], a.rows == a.columns);
        let result = match self {
            Self::Norm | Self::Unary(Unary::Abs) => Some(scope.modulus(a)?),
            Self::Unary(function) => Some(Tensor::scalar(graph.unary(function, first))),
            Self::Binary(operator) => Some(Tensor::scalar(graph.binary(operator, first, last))),
            Self::Min => Some(Tensor::scalar(graph.min(first, last))),
            Self::Max => Some(Tensor::scalar(graph.max(first, last))),
            Self::If => arguments[1].has_shape_of(b).then(|| arguments[1].zip(b, |a, b| graph.select(first, a, b))),
            Self::Dot => graph.contracted(a, b),
            Self::Inner => graph.inner(a, b).map(Tensor::scalar),
            Self::Cross => graph.cross(a, b).map(|product| scope.handed(product)),
            Self::Outer => (!a.is_matrix() && !b.is_matrix())
                .then(|| Tensor::from_fn(a.rows, b.rows, |i, j| graph.mul(a.entries[i], b.entries[j]))),
            Self::Transpose => (a.is_matrix() || a.is_scalar()).then(|| a.transposed()),
            Self::Sym => is_square.then(|| a.zip(&a.transposed(), |a, b| graph.mean(a.min(b), a.max(b)))),
            Self::Trace => is_square.then(|| Tensor::scalar(graph.sum((0..a.rows).map(|i| a.at(i, i))))),
            Self::Det => graph.cofactors(a).map(|(_, determinant)| Tensor::scalar(determinant)),
            Self::Inv => graph.inverse(a),
            Self::Real => Some(scope.parts(a)?[0].clone()),
            Self::Imag => Some(scope.parts(a)?[1].clone()),
            Self::Conj => Some(scope.conjugate(a)?),
            Self::Complex => a.has_shape_of(b).then(|| graph.complex(a, b)),
            Self::Grad => scope.gradient(a)?,
            Self::Div => scope.divergence(a)?,
            Self::Curl => scope.curl(a)?,
            Self::Dt => Some(scope.rate(a)?),
            Self::Test => Some(scope.variation(a)?),
        };
        let Some(result) = result else {
            let given = Vec::from_iter(arguments.iter().map(Tensor::to_string)).join(" and ");
            return Err(format!("`{name}` takes {}, not {given}", self.shapes(scope.dimension)));
        };
        Ok(Tensor { is_tested, ..result })
    }

    /// What it takes, for a message.
    fn shapes(self, dimension: usize) -> String {
        match self {
            Self::If => "a condition and two values of one shape".into(),
            Self::Dot => "vectors or matrices of matching sizes".into(),
            Self::Inner | Self::Complex => "two values of one shape".into(),
            Self::Cross => "two vectors of 2, or two of 3".into(),
            Self::Outer => "two vectors".into(),
            Self::Transpose => "a matrix".into(),
            Self::Grad => "a scalar or a vector".into(),
            Self::Div => format!("a vector of {dimension}, or a matrix with rows of {dimension}"),
            Self::Curl => "a vector of 3, or in 2D one of 2 or a scalar".into(),
            _ => "a square matrix".into(),
        }
    }
}

/// `a` and `b` joined by an operator, which is spelled `name`.
pub(super) fn operate(graph: &mut Graph, name: &str, operator: Binary, a: &Tensor, b: &Tensor) -> Checked<Tensor> {
    match operator {
        Binary::Add | Binary::Sub => {
            if !a.has_shape_of(b) {
                let is_mixed = a.is_scalar() && b.is_matrix() || a.is_matrix() && b.is_scalar();
                let cure = if is_mixed { "; multiply the scalar by `identity`" } else { "" };
                return Err(format!("`{name}` needs two values of one shape, not {a} and {b}{cure}"));
            }
            let is_tested = is_sum_tested(graph, a, b)?;
            Ok(Tensor { is_tested, ..a.zip(b, |a, b| graph.binary(operator, a, b)) })
        }
        Binary::Mul => {
            let product = if a.is_scalar() {
                b.map(|entry| graph.mul(a.entries[0], entry))
            } else if b.is_scalar() {
                a.map(|entry| graph.mul(entry, b.entries[0]))
            } else if a.is_matrix() || b.is_matrix() {
                graph.contracted(a, b).ok_or_else(|| format!("`*` needs matching sizes, not {a} and {b}"))?
            } else {
                return Err("`*` does not multiply two vectors; use `dot`, `cross` or `outer`".into());
            };
            Ok(Tensor { is_tested: is_product_tested(a, b)?, ..product })
        }
        Binary::Div if b.is_scalar() => ensure_untested(name, b).map(|()| a.map(|a| graph.div(a, b.entries[0]))),
        Binary::Div => Err(format!("`/` divides by a scalar, not by {b}; for a matrix, use `inv`")),
        _ => ensure_scalars(name, &[a, b]).map(|()| Tensor::scalar(graph.binary(operator, a.entries[0], b.entries[0]))),
    }
}

/// The vector of some scalars, or the matrix with some vectors as its rows.
pub(super) fn list(graph: &Graph, items: &[Tensor]) -> Checked<Tensor> {
    if items.len() > 3 {
        return Err(format!("a list has at most 3 entries, not {}", items.len()));
    }
    for item in items {
        if item.is_matrix() || !item.has_shape_of(&items[0]) {
            return Err(format!("a list holds scalars, or vectors of one length, not {} and {item}", items[0]));
        }
        items.iter().try_for_each(|other| is_sum_tested(graph, item, other).map(drop))?;
    }
    let is_tested = items.iter().any(|item| item.is_tested);
    Ok(Tensor { is_tested, ..Tensor::from_fn(items.len(), items[0].rows, |i, j| items[i].entries[j]) })
}

/// `a.x` or `a.xy`. In 1D a scalar is a vector too.
pub(super) fn component(a: &Tensor, letters: &str, dimension: usize) -> Checked<Tensor> {
    let indices: Option<Vec<_>> = letters.chars().map(|letter| "xyz".find(letter)).collect();
    let entry = match indices.as_deref() {
        Some([0] | [0, 0]) if a.is_scalar() => (dimension == 1).then_some(0),
        Some(&[i]) if !a.is_matrix() && i < a.rows => Some(i),
        Some(&[i, j]) if a.is_matrix() && i < a.rows && j < a.columns => Some(i * a.columns + j),
        _ => None,
    };
    let entry =
        entry.ok_or_else(|| format!("{a} has no component `{letters}`; components are written u.x and s.xy"))?;
    Ok(Tensor { is_tested: a.is_tested, ..Tensor::scalar(a.entries[entry]) })
}

/// Refuses what a function that is neither linear nor one of vectors cannot take.
pub(super) fn ensure_scalars(name: &str, arguments: &[&Tensor]) -> Checked<()> {
    match arguments.iter().find(|argument| !argument.is_scalar()) {
        Some(other) => {
            Err(format!("`{name}` takes a scalar, not {other}; give it a component such as u.x, or a `norm`"))
        }
        None => arguments.iter().try_for_each(|argument| ensure_untested(name, argument)),
    }
}

fn ensure_untested(name: &str, a: &Tensor) -> Checked<()> {
    if a.is_tested {
        return Err(format!("`{name}` is applied to a test function, but a form must be linear in those"));
    }
    Ok(())
}

fn is_product_tested(a: &Tensor, b: &Tensor) -> Checked<bool> {
    if a.is_tested && b.is_tested {
        return Err("both factors have a test function, but a form must be linear in those".into());
    }
    Ok(a.is_tested || b.is_tested)
}

fn is_sum_tested(graph: &Graph, a: &Tensor, b: &Tensor) -> Checked<bool> {
    if a.is_tested != b.is_tested && !a.is_zero(graph) && !b.is_zero(graph) {
        let side = if a.is_tested { "second" } else { "first" };
        return Err(format!(
            "the {side} term has no test function, but the other has; multiply it by one, as `test(u)`"
        ));
    }
    Ok(a.is_tested || b.is_tested)
}
