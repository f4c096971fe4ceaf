//! Local refinement. It leaves hanging nodes, and the result is split anew.

use std::collections::HashMap;

use halogrid_cell::arrays::tabulate;
use halogrid_cell::{AffineMap, Element, Midpoints, sorted_key};
use halogrid_comm::{Comm, Result, ensure_input};

use super::template::{self, Template};
use crate::distribute::distribute;
use crate::draft::{BYTES_PER_CELL, Draft, MAX_CELLS, Tie};
use crate::mesh::Origin;
use crate::{Hanging, Mesh, hanging};

impl Mesh {
    /// The mesh with those cells refined once whose centre `is_chosen`. See [`Mesh::refined_at`].
    pub fn refined_where(&self, is_chosen: impl Fn([f64; 3]) -> bool) -> Result<Self> {
        let centre = |cell| self.geometry(cell).map(self.shape(cell).centre()).0;
        self.refined_at(&Vec::from_iter((0..self.cells().layout().owned_len()).map(centre).map(is_chosen)))
    }

    /// The mesh with the marked cells refined once, and the larger ones on which they hang. Each rank
    /// marks the cells that it owns.
    ///
    /// Rank 0 makes the whole new mesh, and splits it. It counts as unrefined.
    pub fn refined_at(&self, marks: &[bool]) -> Result<Self> {
        let (comm, owned) = (self.comm(), self.cells().layout().owned_len());
        comm.together(|| {
            ensure_input!(
                marks.len() == owned,
                "rank {} gave {} marks, but owns {owned} cells; give one for each",
                comm.rank(),
                marks.len()
            );
            ensure_input!(
                !self.0.properties.is_anisotropic,
                "local refinement of a mesh that was refined along single axes is not supported; refine it uniformly"
            );
            let marked = (0..owned).filter(|&cell| marks[cell]);
            let lineages = comm.all_gather(marked.map(|cell| self.lineage(cell)).collect())?;
            let cells = self.cell_count() as usize + 9 * lineages.len();
            ensure_input!(cells <= MAX_CELLS, "local refinement is limited to {MAX_CELLS} cells; mark fewer");
            distribute(comm, |root| {
                Comm::alone().ensure_memory(cells as f64 * BYTES_PER_CELL, &format!("refining to {cells} cells"))?;
                let mut draft = self.whole().draft();
                let mut marked: Vec<_> = lineages.iter().map(|&(ancestor, _)| ancestor as usize).collect();
                for level in 0..self.refinements() {
                    let firsts = draft.refine(&vec![true; draft.cells.len()]);
                    for (cell, (_, children)) in marked.iter_mut().zip(&lineages) {
                        *cell = firsts[*cell] + usize::from(children[level]);
                    }
                }
                let mut marks = vec![false; draft.cells.len()];
                marked.into_iter().for_each(|cell| marks[cell] = true);
                draft.mark_masters(&mut marks);
                draft.refine(&marks);
                draft.ensure_resolved()?;
                draft.connect(root)
            })
        })
    }

    /// The elements of a whole, unrefined mesh after it has been refined uniformly.
    pub(crate) fn refined_draft(&self, times: usize) -> Result<Draft> {
        let mut draft = self.draft();
        if times == 0 {
            return Ok(draft);
        }
        let cause = "a new group cuts through the cells of the unrefined mesh";
        let cure = "let the group's rim follow their faces, or give a finer mesh in place of refining it";
        let cells = (self.cell_count() as usize) << (self.dimension() * times);
        ensure_input!(!draft.properties.is_anisotropic, "{cause}, which has anisotropic hanging nodes; {cure}");
        ensure_input!(cells <= MAX_CELLS, "{cause}, and that is limited to {MAX_CELLS} refined cells; {cure}");
        Comm::alone().ensure_memory(cells as f64 * BYTES_PER_CELL, &format!("{cause}, so making {cells} on rank 0"))?;
        for _ in 0..times {
            draft.refine(&vec![true; draft.cells.len()]);
        }
        if !self.has_hanging_nodes() {
            draft.midpoints = Midpoints::new();
        }
        Ok(draft)
    }

    /// The place of a cell's ancestor in the whole mesh, and the child that leads to it on each level.
    fn lineage(&self, cell: usize) -> (u32, Vec<u8>) {
        match &self.0.origin {
            Origin::Unrefined(file) => (file.places.get(cell).copied().unwrap_or(cell as u32), Vec::new()),
            Origin::Refinement { coarser, parents, embeddings } => {
                let (ancestor, mut children) = coarser.lineage(parents[cell] as usize);
                children.push(embeddings[cell] % template::CHILDREN);
                (ancestor, children)
            }
        }
    }
}

impl Draft {
    /// Marks the cells on which marked ones hang, so that the steps in size do not grow. Tied cells mark each other.
    fn mark_masters(&self, marks: &mut [bool]) {
        let mut hanging = hanging::find(self, || self.facet_incidences().lone());
        let ties = hanging.iter().filter(|facet| facet.is_tie());
        hanging.extend(Vec::from_iter(ties.map(|&tie| Hanging { cell: tie.master, master: tie.cell, ..tie })));
        hanging.sort_by_key(|facet| facet.cell);
        let mut waiting = Vec::from_iter((0..marks.len() as u32).filter(|&cell| marks[cell as usize]));
        while let Some(cell) = waiting.pop() {
            let own = hanging[hanging.partition_point(|facet| facet.cell < cell)..].iter();
            for facet in own.take_while(|facet| facet.cell == cell) {
                if !std::mem::replace(&mut marks[facet.master as usize], true) {
                    waiting.push(facet.master);
                }
            }
        }
    }

    /// Replaces each marked cell by its children. Returns where each cell, or its first child, now is.
    fn refine(&mut self, marks: &[bool]) -> Vec<usize> {
        let lone = if self.ties.is_empty() { Vec::new() } else { self.facet_incidences().lone() };
        let ties = self.tied_facets(&hanging::by_keys(self, lone)).into_iter();
        let ties = Vec::from_iter(ties.map(|(tie, facet)| (tie.clone(), marks[facet.cell as usize])));
        let listed = self.facets.take().into_iter();
        let labels: HashMap<_, _> = listed.map(|facet| (facet.key::<4>(), facet.label)).collect();
        let mut firsts = Vec::with_capacity(marks.len());
        for (cell, &is_marked) in self.cells.take().into_iter().zip(marks) {
            let (first, d) = (self.cells.len(), cell.shape.dimension() - 1);
            firsts.push(first);
            let template = is_marked.then(|| self.push_children(&cell));
            for (facet, corners) in cell.shape.entities(d).iter().enumerate() {
                let Some(&label) = labels.get(&sorted_key(cell.select(corners))) else { continue };
                let Some(template) = template else {
                    self.facets.push(cell.facet(facet, label, 0));
                    continue;
                };
                for &(child, i) in &template.facets[facet] {
                    self.facets.push(self.cells.get(first + usize::from(child)).facet(i.into(), label, 0));
                }
            }
            if !is_marked {
                self.cells.push(cell);
            }
        }
        let parent = |cell: usize| firsts.partition_point(|&first| first <= cell) - 1;
        self.data.indices = tabulate(self.cells.len(), |cell| self.data.indices[parent(cell)]);
        self.halve_marked_segments();
        let pieces = |(tie, is_marked): (Tie, bool)| if is_marked { tie.pieces(&self.midpoints) } else { vec![tie] };
        self.ties = ties.into_iter().flat_map(pieces).collect();
        firsts
    }

    fn push_children(&mut self, cell: &Element) -> &'static Template {
        let (shape, geometry) = (cell.shape, cell.geometry(&self.points));
        let template = Template::of(shape, template::best_variant(&geometry));
        // The new vertex in each entity, edges first. The centre of a quadrilateral has two names.
        let mut vertices: Vec<_> = shape.vertices().iter().copied().zip(cell.vertices().iter().copied()).collect();
        for host in template.hosts[0].iter().filter(|host| host.dimension > 0) {
            let corners = shape.entities(host.dimension)[host.index];
            let centre = template::centre_of(shape, corners);
            let around: Vec<_> = cell.select(corners).collect();
            let middle =
                |midpoints: &Midpoints, i: usize| midpoints[&sorted_key([around[i], around[(i + 1) % 4]].into_iter())];
            let names = match around[..] {
                [a, b] => vec![[a, b]],
                [_, _, _, _] => Vec::from_iter((0..2).map(|i| [i, i + 2].map(|i| middle(&self.midpoints, i)))),
                _ => Vec::new(),
            };
            let names: Vec<[u32; 2]> = names.into_iter().map(|ends| sorted_key(ends.into_iter())).collect();
            let vertex = names.iter().find_map(|name| self.midpoints.get(name).copied()).unwrap_or_else(|| {
                self.points.push(geometry.map(centre).0);
                self.data.push_vertex(&around);
                self.midpoints.extend(names.first().map(|&name| (name, self.points.len() as u32 - 1)));
                self.points.len() as u32 - 1
            });
            vertices.push((centre, vertex));
        }
        for child in &template.children {
            let vertex = |x: &[f64; 3]| vertices.iter().find(|known| known.0 == *x).map(|known| known.1);
            let mut element =
                Element::new(child.shape, child.vertices.iter().filter_map(vertex), cell.label, cell.number);
            element.curve = cell.curve.clone();
            if let Some(curve) = &mut element.curve {
                curve.restrict(&AffineMap::onto(child.shape, |corner| child.vertices[corner]));
            }
            self.cells.push(element);
        }
        template
    }

    /// Refuses cells so small that round-off in their coordinates would distort them.
    fn ensure_resolved(&self) -> Result<()> {
        for cell in 0..self.cells.len() {
            let [a, b] =
                [0, 1].map(|corner| nalgebra::Vector3::from(self.points[self.cells.vertices(cell)[corner] as usize]));
            ensure_input!(
                (a - b).norm() > 1e-12 * a.norm() && (a - b).norm() > 1e-18,
                "the cells near {:?} are too small to refine again in double precision; stop earlier",
                a.as_slice()
            );
        }
        Ok(())
    }
}
