//! How large a form's Jacobian is, told without assembling it.

use std::collections::BTreeSet;

use halogrid_comm::Result;
use halogrid_mesh::Shape;

use super::integrand::jets;
use super::{Language, Subdomain, WeakForm};
use crate::Space;
use crate::formula::graph::Node;
use crate::formula::input::{Input, Role};

impl WeakForm {
    /// The rows and the entries of its Jacobian, as if the mesh had no boundary. Both grow in proportion to the cells
    /// when it is refined. Prisms and pyramids count as tetrahedra, which have fewer. Collective.
    pub fn jacobian_size(&self, is_transient: bool) -> Result<[f64; 2]> {
        let is_box = |&cell: &usize| matches!(self.mesh.shape(cell), Shape::Quadrilateral | Shape::Hexahedron);
        let boxes = (0..self.mesh.cells().layout().owned_len()).filter(is_box).count() as u64;
        let boxes = self.mesh.comm().all_reduce(boxes, |a, b| a + b)?;
        let count = |spaces: &[&Space]| {
            let simplices = self.mesh.cell_count() - boxes;
            boxes as f64 * neighbours(spaces, true) + simplices as f64 * neighbours(spaces, false)
        };
        let rows = self.fields.iter().map(|field| field.copies as f64 * count(&[&field.space])).sum();
        let couplings = self.couplings(is_transient)?.into_iter();
        let entries = couplings.map(|pair| count(&pair.map(|(field, _)| &self.fields[usize::from(field)].space))).sum();
        Ok([rows, entries])
    }

    /// The pairs of a field's copy in the rows and one in the columns that the terms over the mesh couple.
    fn couplings(&self, is_transient: bool) -> Result<BTreeSet<[(u8, u8); 2]>> {
        let language = Language::of_problem(self, is_transient)?;
        let mut couplings = BTreeSet::new();
        for material in 0..self.materials.len().max(1) {
            let mut scope = language.scope(material, false);
            let terms = self.terms.iter().filter(|term| matches!(term.over, Subdomain::Mesh));
            // A mistake counts only in a material that has cells, which the assembler finds out.
            let terms = Vec::from_iter(terms.filter_map(|term| term.lowered(&language, &mut scope).ok()));
            let tests = jets(&scope.graph, &terms).into_iter().filter(|jet| jet.role == Role::Test);
            for row in BTreeSet::from_iter(tests.map(|jet| (jet.field, jet.copy))) {
                // The terms are linear in the test functions, so this keeps the parts that have those of the row.
                let mut graph = scope.graph.clone();
                let equation = graph.slopes(&terms, |graph, leaf| match leaf {
                    Node::Input(Input::Field(jet)) if jet.role == Role::Test && (jet.field, jet.copy) == row => {
                        graph.input(Input::Field(jet))
                    }
                    _ => graph.number(0.0),
                });
                let unknowns = jets(&graph, &equation).into_iter().filter(|jet| jet.role != Role::Test);
                couplings.extend(unknowns.map(|jet| [row, (jet.field, jet.copy)]));
            }
        }
        Ok(couplings)
    }
}

/// For each cell of a large mesh, the tuples of unknowns, one from each of `spaces`, that lie in a common cell.
///
/// By inclusion and exclusion, they are those in the cells, less those in the faces, plus those in the edges, less
/// those at the vertices.
fn neighbours(spaces: &[&Space], are_boxes: bool) -> f64 {
    let dimension = spaces[0].mesh().dimension();
    let entities_per_cell: &[f64] = match (dimension, are_boxes) {
        (3, true) => &[1.0, 3.0, 3.0, 1.0],
        (3, false) => &[1.0 / 6.0, 7.0 / 6.0, 2.0, 1.0],
        (2, true) => &[1.0, 2.0, 1.0],
        (2, false) => &[0.5, 1.5, 1.0],
        _ => &[1.0, 1.0],
    };
    // The unknowns of k-forms of order r on an entity of dimension d, with those on its boundary (Arnold and Logg,
    // "Periodic table of the finite elements", 2014).
    let unknowns = |space: &Space, d: usize| {
        let (k, r) = (space.family().form_degree(dimension), space.order());
        match d.checked_sub(k) {
            None => 0.0,
            Some(rest) if are_boxes => binomial(d, k) * (r.pow(k as u32) * (r + 1).pow(rest as u32)) as f64,
            Some(_) => binomial(r + d, r + k) * binomial(r + k - 1, k),
        }
    };
    let on_entities = entities_per_cell.iter().enumerate().map(|(d, count)| {
        let sign = if (dimension - d).is_multiple_of(2) { 1.0 } else { -1.0 };
        sign * count * spaces.iter().map(|space| unknowns(space, d)).product::<f64>()
    });
    on_entities.sum()
}

fn binomial(n: usize, k: usize) -> f64 {
    (0..k).map(|i| (n - i) as f64 / (i + 1) as f64).product()
}
