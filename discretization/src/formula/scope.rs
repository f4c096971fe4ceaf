//! The names that an expression may use, and the derivatives of the fields among them.

use std::collections::{BTreeMap, HashMap, HashSet};

use halogrid_comm::{Error, Result};

use super::functions::Checked;
use super::graph::{Graph, Id, Node};
use super::input::{Input, Jet, Role};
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
        let field = self.fields.iter().position(|field| field.name == name)?;
        Some(self.field(field, Role::State, Operator::Value))
    }

    /// The user's names, for advice.
    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let defined = self.definitions.clone().into_iter().flat_map(BTreeMap::keys);
        let fields = self.fields.iter().map(|field| &field.name);
        fields.chain(self.parameters.iter().map(|(name, _)| name)).chain(defined).map(String::as_str)
    }

    /// The components of all copies, one copy after the other.
    fn field(&mut self, field: usize, role: Role, operator: Operator) -> Tensor {
        let symbol = &self.fields[field];
        Tensor::from_fn(symbol.copies, symbol.components[operator as usize], |copy, component| {
            let [field, copy, component] = [field, copy, component].map(|index| index as u8);
            self.graph.input(Input::Field(Jet { role, field, copy, operator, component }))
        })
    }

    /// The derivative in the complex, if `a` is a whole field of this family.
    fn exterior_derivative(&mut self, a: &Tensor, family: Family) -> Option<Tensor> {
        let Node::Input(Input::Field(Jet { field, role, .. })) = self.graph.nodes[a.entries[0]] else { return None };
        let field = usize::from(field);
        let is_whole =
            self.fields[field].family == family && self.field(field, role, Operator::Value).entries == a.entries;
        is_whole.then(|| self.field(field, role, Operator::Derivative))
    }

    /// ∂/∂xₖ of some nodes. It is zero along an axis that the mesh does not have.
    fn partials(&mut self, entries: &[Id], axis: usize) -> Checked<Vec<Id>> {
        if axis >= self.dimension {
            return Ok(vec![self.graph.number(0.0); entries.len()]);
        }
        let fields = self.fields;
        self.graph.derived(entries, |graph, leaf| match leaf {
            Node::Input(Input::Field(jet)) => {
                let FieldSymbol { name, family, .. } = &fields[usize::from(jet.field)];
                match family {
                    _ if !jet.is_value() => Err(format!("`{name}` has no second derivatives; integrate by parts")),
                    Family::Hcurl => Err(format!("`{name}` is in H(curl), so its only derivative is `curl({name})`")),
                    Family::Hdiv => Err(format!("`{name}` is in H(div), so its only derivative is `div({name})`")),
                    Family::H1 | Family::L2 => Ok(graph.input(Input::Field(Jet {
                        operator: Operator::Derivative,
                        component: axis as u8,
                        ..jet
                    }))),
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
        let columns = (0..self.dimension).map(|axis| self.partials(&a.entries, axis)).collect::<Checked<Vec<_>>>()?;
        Ok(Some(Tensor::from_fn(a.rows, self.dimension, |i, j| columns[j][i])))
    }

    /// Of a vector, or of each row of a matrix.
    pub(super) fn divergence(&mut self, a: &Tensor) -> Checked<Option<Tensor>> {
        if let Some(divergence) = self.exterior_derivative(a, Family::Hdiv) {
            return Ok(Some(divergence));
        }
        let length = if a.is_matrix() { a.columns } else { a.rows };
        if length < self.dimension || length > 1 && self.dimension == 1 {
            return Ok(None);
        }
        let mut sums = Vec::new();
        for row in a.entries.chunks(length) {
            let terms = (0..length).map(|axis| self.partials(&row[axis..=axis], axis)).collect::<Checked<Vec<_>>>()?;
            sums.push(self.graph.sum(terms.concat()));
        }
        Ok(Some(Tensor::vector(sums)))
    }

    pub(super) fn curl(&mut self, a: &Tensor) -> Checked<Option<Tensor>> {
        if let Some(curl) = self.exterior_derivative(a, Family::Hcurl) {
            return Ok(Some(curl));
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
            entries.push(self.graph.sub(first[0], second[0]));
        }
        Ok(Some(Tensor::vector(entries)))
    }

    /// ∂/∂t.
    pub(super) fn rate(&mut self, a: &Tensor) -> Checked<Tensor> {
        if self.clock != Clock::Running {
            return Ok(a.map(|_| self.graph.number(0.0)));
        }
        let entries = self.graph.derived(&a.entries, |graph, leaf| match leaf {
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
            "e" => Tensor::scalar(graph.number(std::f64::consts::E)),
            "t" if as_typed == "t" && self.clock != Clock::Absent => Tensor::scalar(graph.insert(Node::Variable(TIME))),
            "identity" => Tensor::from_fn(dimension, dimension, |i, j| graph.number(f64::from(i == j))),
            "cell_size" if self.is_on_mesh => Tensor::scalar(graph.input(Input::CellSize)),
            "normal" if self.has_normal => Tensor::from_fn(dimension, 1, |i, _| graph.input(Input::Normal(i as u8))),
            "normal" if self.is_on_mesh => return Err("`normal` exists only in integrals over outer faces".into()),
            _ => return Ok(None),
        }))
    }
}
