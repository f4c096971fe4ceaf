//! The names that an expression may use, and the derivatives of the fields among them.

use std::collections::{BTreeMap, HashMap, HashSet};

use halogrid_comm::{Error, Result};

use super::functions::Checked;
use super::graph::{Graph, Id, Node};
use super::input::{Input, Jet, Role, Uniform};
use super::tensor::Tensor;
use super::{Expression, Formula, LookupTable, TIME, VARIABLES, parse};
use crate::element::{Family, Operator};

/// Expressions by their names.
pub(crate) type Definitions = BTreeMap<String, Expression>;

/// What expressions must know of a field.
#[derive(Clone)]
pub(crate) struct FieldSymbol {
    pub(crate) name: String,
    pub(crate) family: Family,
    pub(crate) copies: usize,
    /// The components of each copy's value and of its derivative.
    pub(crate) components: [usize; 2],
    /// Whether it is given anew for each time.
    pub(crate) is_series: bool,
}

/// What becomes of `t` and `dt`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Clock {
    /// There is no `t`.
    #[default]
    Absent,
    /// `dt` gives zero.
    Steady,
    Running,
}

/// A graph under construction, with what the names in its expressions mean.
#[derive(Default)]
pub(crate) struct Scope<'a> {
    pub(crate) graph: Graph,
    pub(crate) dimension: usize,
    pub(crate) clock: Clock,
    pub(crate) parameters: &'a [(String, Formula)],
    pub(crate) tables: &'a [(String, LookupTable)],
    /// Earlier ones hide later ones, and all hide fields.
    pub(crate) definitions: Vec<&'a Definitions>,
    pub(crate) fields: &'a [FieldSymbol],
    /// The fields that are given, and the numbers that may be changed.
    pub(crate) data: &'a [FieldSymbol],
    pub(crate) variables: &'a [(String, f64)],
    /// In a body of revolution, the radius up to which a point lies on the axis.
    pub(crate) axis: Option<f64>,
    /// The angular frequency, if the fields are complex amplitudes.
    pub(crate) omega: Option<f64>,
    pub(crate) is_on_mesh: bool,
    pub(crate) has_normal: bool,
    /// The definitions that have been used. Each is lowered once, so a chain of them grows only linearly.
    pub(crate) values: HashMap<&'a str, Tensor>,
}

impl<'a> Scope<'a> {
    /// Adds an expression to the graph. The definitions that it uses come first, without recursion.
    pub(crate) fn lower(&mut self, expression: &'a Expression) -> Result<Tensor> {
        let (mut path, mut open) = (vec![("", expression, parse::names(expression)?)], HashSet::new());
        loop {
            let (name, current, uses) = path.last_mut().expect("the expression is the last to leave the path");
            let unknown = |name: &&str| !self.values.contains_key(name);
            if let Some((used, definition)) = uses.filter(unknown).find_map(|name| self.definition(name)) {
                if !open.insert(used) {
                    let circle = path.iter().map(|step| step.0).skip_while(|&name| name != used).chain([used]);
                    return Err(Error::Input(format!(
                        "{} is defined by itself, through {}; break that circle",
                        definition.name(),
                        Vec::from_iter(circle).join(" → ")
                    )));
                }
                path.push((used, definition, parse::names(definition)?));
                continue;
            }
            let (name, value) = (*name, parse::tensor(current, self)?);
            path.pop();
            if path.is_empty() {
                return Ok(value);
            }
            self.values.insert(name, value);
        }
    }

    fn definition(&self, name: &str) -> Option<(&'a str, &'a Expression)> {
        let found = self.definitions.iter().find_map(|&definitions| definitions.get_key_value(name));
        found.map(|(name, expression)| (name.as_str(), expression))
    }

    /// The value of one of the user's names.
    pub(super) fn value(&mut self, name: &str) -> Option<Tensor> {
        if let Some(value) = self.values.get(name) {
            return Some(value.clone());
        }
        if let Some((_, formula)) = self.parameters.iter().find(|(own, _)| own == name) {
            return Some(Tensor::scalar(self.graph.import(formula)));
        }
        if let Some(variable) = self.variables.iter().position(|(own, _)| own == name) {
            return Some(Tensor::scalar(self.graph.input(Input::Uniform(Uniform::Variable(variable)))));
        }
        let find = |symbols: &[FieldSymbol]| symbols.iter().position(|field| field.name == name);
        let unknown = find(self.fields).map(|field| (field, Role::State));
        let (field, role) = unknown.or(find(self.data).map(|field| (field, Role::Data)))?;
        Some(self.field(field, role, Operator::Value))
    }

    /// The user's names, for advice.
    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let defined = self.definitions.clone().into_iter().flat_map(BTreeMap::keys);
        let fields = self.fields.iter().chain(self.data).map(|field| &field.name).filter(|name| !name.is_empty());
        let numbers = self.parameters.iter().map(|(name, _)| name).chain(self.variables.iter().map(|(name, _)| name));
        fields.chain(numbers).chain(defined).map(String::as_str)
    }

    fn symbols(&self, role: Role) -> &'a [FieldSymbol] {
        if role == Role::Data { self.data } else { self.fields }
    }

    /// The components of all copies, one copy after the other. Four or nine copies are a matrix.
    fn field(&mut self, field: usize, role: Role, operator: Operator) -> Tensor {
        let symbol = &self.symbols(role)[field];
        let all = Tensor::from_fn(symbol.copies, symbol.components[operator as usize], |copy, component| {
            let [field, copy, component] = [field, copy, component].map(|index| index as u8);
            self.graph.input(Jet { role, field, copy, operator, component }.input())
        });
        let size = symbol.copies.isqrt();
        if size > 1 { Tensor { rows: size, columns: size, ..all } } else { all }
    }

    /// The derivative in the complex, if `a` is a whole field of this family.
    fn exterior_derivative(&mut self, a: &Tensor, family: Family) -> Option<Tensor> {
        let Node::Input(Input::Field(jet) | Input::Data(jet)) = self.graph.nodes[a.entries[0]] else { return None };
        let (field, role) = (usize::from(jet.field), jet.role);
        let is_whole =
            self.symbols(role)[field].family == family && self.field(field, role, Operator::Value).entries == a.entries;
        is_whole.then(|| self.field(field, role, Operator::Derivative))
    }

    /// ∂/∂xₖ of some nodes. It is zero along an axis that the mesh does not have.
    pub(super) fn partials(&mut self, entries: &[Id], axis: usize) -> Checked<Vec<Id>> {
        if axis >= self.dimension {
            return Ok(vec![self.graph.number(0.0); entries.len()]);
        }
        let (fields, data) = (self.fields, self.data);
        self.graph.derived(entries, |graph, leaf| match leaf {
            Node::Input(Input::Field(jet) | Input::Data(jet)) => {
                let symbols = if jet.role == Role::Data { data } else { fields };
                let FieldSymbol { name, family, .. } = &symbols[usize::from(jet.field)];
                match family {
                    _ if !jet.is_value() => Err(format!("`{name}` has no second derivatives; integrate by parts")),
                    Family::Hcurl => Err(format!("`{name}` is in H(curl), so its only derivative is `curl({name})`")),
                    Family::Hdiv => Err(format!("`{name}` is in H(div), so its only derivative is `div({name})`")),
                    Family::H1 | Family::L2 => {
                        Ok(graph.input(Jet { operator: Operator::Derivative, component: axis as u8, ..jet }.input()))
                    }
                }
            }
            Node::Input(Input::Normal(_)) => Err("`normal` has no derivatives".into()),
            _ => Ok(graph.number(f64::from(leaf == Node::Variable(axis)))),
        })
    }

    /// Row i has the derivatives of entry i. This and the next two give `None` for a shape that they do not take.
    pub(super) fn gradient(&mut self, a: &Tensor) -> Checked<Option<Tensor>> {
        if a.is_matrix() {
            return Ok(None);
        }
        if self.axis.is_some() && !a.is_scalar() {
            return self.revolved_gradient(a).map(Some);
        }
        let columns = (0..self.dimension).map(|axis| self.partials(&a.entries, axis)).collect::<Checked<Vec<_>>>()?;
        Ok(Some(Tensor::from_fn(a.rows, self.dimension, |i, j| columns[j][i])))
    }

    /// Of a vector, or of each row of a matrix.
    pub(super) fn divergence(&mut self, a: &Tensor) -> Checked<Option<Tensor>> {
        if let Some(divergence) = self.exterior_derivative(a, Family::Hdiv) {
            let hoop = self.hoop_divergence(a, 0);
            return Ok(Some(divergence.map(|entry| self.graph.add(entry, hoop))));
        }
        let length = if a.is_matrix() { a.columns } else { a.rows };
        if length < self.dimension || length > 1 && self.dimension == 1 {
            return Ok(None);
        }
        let mut sums = Vec::new();
        for (i, row) in a.entries.chunks(length).enumerate() {
            let terms = (0..length).map(|axis| self.partials(&row[axis..=axis], axis)).collect::<Checked<Vec<_>>>()?;
            let hoop = self.hoop_divergence(a, i);
            sums.push(self.graph.sum(terms.concat().into_iter().chain([hoop])));
        }
        // Without a swirl, it is a vector in the plane.
        if self.axis.is_some() && sums.len() == 3 && self.graph.is_zero(sums[2]) {
            sums.pop();
        }
        Ok(Some(Tensor::vector(sums)))
    }

    pub(super) fn curl(&mut self, a: &Tensor) -> Checked<Option<Tensor>> {
        if let Some(curl) = self.exterior_derivative(a, Family::Hcurl) {
            return Ok(Some(self.handed(curl)));
        }
        // In 2D a scalar is the z component of a vector, and the curl of a vector has no other.
        let zero = self.graph.number(0.0);
        let (vector, wanted) = match (&a.entries[..], self.dimension) {
            _ if a.is_matrix() => return Ok(None),
            (&[z], 2) => ([zero, zero, z], 0..2),
            (&[x, y], 2) => ([x, y, zero], 2..3),
            (&[x, y, z], _) => ([x, y, z], 0..3),
            _ => return Ok(None),
        };
        let mut entries = Vec::new();
        for (i, j) in wanted.map(|k| ((k + 1) % 3, (k + 2) % 3)) {
            let (first, second) = (self.partials(&[vector[j]], i)?, self.partials(&[vector[i]], j)?);
            let hoop = if j == 0 { self.hoop(vector[2]) } else { zero };
            let second = self.graph.add(second[0], hoop);
            entries.push(self.graph.sub(first[0], second));
        }
        Ok(Some(self.handed(Tensor::vector(entries))))
    }

    /// ∂/∂t.
    pub(super) fn rate(&mut self, a: &Tensor) -> Checked<Tensor> {
        if self.clock != Clock::Running {
            return Ok(a.map(|_| self.graph.number(0.0)));
        }
        let data = self.data;
        let entries = self.graph.derived(&a.entries, |graph, leaf| match leaf {
            Node::Input(Input::Data(jet)) if data[usize::from(jet.field)].is_series => {
                Err("a field that is given in time, or is averaged, has no `dt`; give its rate as a field of its own")
            }
            Node::Input(Input::Field(jet)) if matches!(jet.role, Role::Real | Role::Imaginary) => {
                Err("a part of a complex amplitude has no `dt`; take `dt` first")
            }
            Node::Input(Input::Field(jet)) if jet.role == Role::State => {
                Ok(graph.input(Input::Field(jet.with_role(Role::Rate))))
            }
            Node::Input(Input::Field(jet)) if jet.role == Role::Rate => {
                Err("there is no second derivative in time; add a field for the velocity, and take `dt` of that")
            }
            _ => Ok(graph.number(f64::from(leaf == Node::Variable(TIME)))),
        })?;
        Ok(Tensor { entries, ..*a })
    }

    /// The derivative in the direction of the test functions. That of a field is its test function.
    pub(crate) fn variation(&mut self, a: &Tensor) -> Checked<Tensor> {
        let mut has_field = false;
        let entries = self.graph.slopes(&a.entries, |graph, leaf| match leaf {
            Node::Input(Input::Field(jet)) if jet.role == Role::State => {
                has_field = true;
                graph.input(Input::Field(jet.with_role(Role::Test)))
            }
            _ => graph.number(0.0),
        });
        if !has_field {
            let fields = Vec::from_iter(self.fields.iter().map(|field| format!("`{}`", field.name)));
            return Err(format!("only a field has a test function, and the fields are: {}", fields.join(", ")));
        }
        Ok(Tensor { entries, is_tested: true, ..*a })
    }

    /// The value of a built-in name that is no function, in lower case and as it was typed.
    pub(super) fn built_in(&mut self, name: &str, as_typed: &str) -> Checked<Option<Tensor>> {
        let (graph, dimension) = (&mut self.graph, self.dimension);
        if let Some(axis) = VARIABLES.iter().position(|&own| own == name) {
            return Ok(Some(Tensor::scalar(graph.insert(Node::Variable(axis)))));
        }
        Ok(Some(match name {
            "pi" => Tensor::scalar(graph.number(std::f64::consts::PI)),
            "e" if as_typed == "e" => Tensor::scalar(graph.number(std::f64::consts::E)),
            "e" => return Err("`E` is unknown; define it, or write `e` for Euler's number".into()),
            "t" if as_typed == "t" && self.clock != Clock::Absent => Tensor::scalar(graph.insert(Node::Variable(TIME))),
            "identity" => {
                let size = if self.axis.is_some() { 3 } else { dimension };
                Tensor::from_fn(size, size, |i, j| graph.number(f64::from(i == j)))
            }
            "cell_metric" if self.is_on_mesh => {
                Tensor::from_fn(dimension, dimension, |i, j| graph.input(Input::Metric(i.min(j) as u8, i.max(j) as u8)))
            }
            "cell_size" if self.is_on_mesh => Tensor::scalar(graph.input(Input::CellSize)),
            "normal" if self.has_normal => Tensor::from_fn(dimension, 1, |i, _| graph.input(Input::Normal(i as u8))),
            "normal" if self.is_on_mesh => return Err("`normal` exists only in integrals over outer faces".into()),
            _ => return Ok(None),
        }))
    }
}
