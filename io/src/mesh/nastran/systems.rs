//! Nastran's coordinate systems. Each may be given in another, or by nodes that are.

use std::collections::HashMap;

use halogrid_comm::{Error, Result, ensure_input};

use crate::mesh::frame::{Frame, from_cylindrical, from_spherical};
use crate::mesh::ids::Ids;

const MAX_DEPTH: usize = 100;

/// A system, by its origin, a point on its z axis and one in its xz plane.
pub(super) struct System {
    /// The last letter of its card: `R` if it is rectangular, `C` if cylindrical, and `S` if spherical.
    pub(super) kind: u8,
    pub(super) definition: Definition,
}

pub(super) enum Definition {
    /// In the system with this id.
    Points(u32, [[f64; 3]; 3]),
    Nodes([u32; 3]),
}

/// The nodes as their cards give them.
pub(super) struct Nodes<'a> {
    pub(super) ids: &'a Ids,
    /// The coordinates of each in its system.
    pub(super) points: &'a [[f64; 3]],
    pub(super) system_of: &'a dyn Fn(usize) -> u32,
    pub(super) systems: &'a HashMap<u32, System>,
}

impl Nodes<'_> {
    /// Their positions in the basic system.
    pub(super) fn positions(&self) -> Result<Vec<[f64; 3]>> {
        let mut frames = HashMap::new();
        (0..self.points.len())
            .map(|node| self.to_basic((self.system_of)(node), self.points[node], &mut frames, 0))
            .collect()
    }

    /// `frames` are those of the systems that have been worked out.
    fn to_basic(&self, id: u32, x: [f64; 3], frames: &mut HashMap<u32, Frame>, depth: usize) -> Result<[f64; 3]> {
        if id == 0 {
            return Ok(x);
        }
        let fault =
            |cause: &str| Error::Input(format!("the coordinate system {id} {cause}; correct its CORD1 or CORD2 card"));
        let system = self.systems.get(&id).ok_or_else(|| fault("is missing"))?;
        if !frames.contains_key(&id) {
            ensure_input!(depth < MAX_DEPTH, "{}", fault("depends on itself"));
            let mut point = |i: usize| match &system.definition {
                Definition::Points(reference, points) => self.to_basic(*reference, points[i], frames, depth + 1),
                Definition::Nodes(ids) => {
                    let node = self.ids.index(ids[i].into()).ok_or_else(|| fault("uses a missing node"))? as usize;
                    self.to_basic((self.system_of)(node), self.points[node], frames, depth + 1)
                }
            };
            let frame = Frame::through([point(0)?, point(1)?, point(2)?], 2);
            frames.insert(id, frame.ok_or_else(|| fault("has its three points on a line"))?);
        }
        Ok(frames[&id].to_global(match system.kind {
            b'C' => from_cylindrical(x),
            b'S' => from_spherical(x),
            _ => x,
        }))
    }
}
