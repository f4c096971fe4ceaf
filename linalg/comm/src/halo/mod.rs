//! Ghosts, and the messages that fill them, derived from the global ids in use.

mod transfer;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::transfer::{InFlight, Pending};
use crate::{Layout, Result, ensure_input};

/// Numbers the ids that a rank uses: first those that it owns, then its *ghosts*, in the order of
/// their first use. Such a local number is a *slot*.
#[derive(Clone)]
pub struct Halo {
    layout: Layout,
    ghosts: Vec<u64>,
    ghost_index: HashMap<u64, u32>,
    /// For each owner of ghosts, their indices in `ghosts`.
    sources: Vec<(usize, Vec<u32>)>,
    /// The owned slots that other ranks use, rank after rank.
    shared: Vec<u32>,
    /// For each such rank, its part of `shared`.
    targets: Vec<(usize, Range<usize>)>,
}

impl Halo {
    /// The only constructor. `used` may repeat ids, and may include or omit owned ones.
    #[track_caller]
    pub fn covering(layout: &Layout, used: impl IntoIterator<Item = u64>) -> Result<Self> {
        layout.comm().together(|| {
            let owned = layout.owned();
            let (mut ghosts, mut ghost_index) = (Vec::new(), HashMap::new());
            let mut sources = BTreeMap::<usize, Vec<u32>>::new();
            for id in used.into_iter().filter(|id| !owned.contains(id)) {
                let count = layout.global_len();
                ensure_input!(id < count, "the global id {id} is used, but the ids end below {count}");
                ghost_index.entry(id).or_insert_with(|| {
                    let index = ghosts.len() as u32;
                    ghosts.push(id);
                    sources.entry(layout.owner(id)).or_default().push(index);
                    index
                });
            }

            let ids = |indices: &[u32]| indices.iter().map(|&index| ghosts[index as usize]).collect();
            let requests = sources.iter().map(|(&owner, indices)| (owner, ids(indices))).collect();
            let (mut shared, mut targets) = (Vec::new(), Vec::new());
            for (rank, ids) in layout.comm().exchange::<Vec<u64>>(requests)? {
                targets.push((rank, shared.len()..shared.len() + ids.len()));
                shared.extend(ids.iter().map(|id| (id - owned.start) as u32));
            }
            let sources = sources.into_iter().collect();
            Ok(Self { layout: layout.clone(), ghosts, ghost_index, sources, shared, targets })
        })
    }

    /// Who owns which ids.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of slots: owned ids and ghosts.
    pub fn slots(&self) -> usize {
        self.layout.owned_len() + self.ghosts.len()
    }

    /// The ids of the ghosts, in the order of their slots.
    pub fn ghosts(&self) -> &[u64] {
        &self.ghosts
    }

    /// The slot of a global id, if this rank owns or uses it.
    #[inline]
    pub fn slot(&self, id: u64) -> Option<u32> {
        let owned = self.layout.owned();
        if owned.contains(&id) {
            return Some((id - owned.start) as u32);
        }
        self.ghost_index.get(&id).map(|index| (owned.end - owned.start) as u32 + index)
    }

    /// The global id in a slot.
    #[inline]
    pub fn id(&self, slot: u32) -> u64 {
        let owned = self.layout.owned();
        let id = owned.start + u64::from(slot);
        if id < owned.end { id } else { self.ghosts[(id - owned.end) as usize] }
    }

    /// The ghosts' values, from `value(slot)` on their owners.
    #[track_caller]
    pub fn fetch<T>(&self, value: impl Fn(usize) -> T) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let comm = self.layout.comm();
        comm.together(|| {
            for (rank, part) in &self.targets {
                let slots = self.shared[part.clone()].iter();
                comm.send(*rank, &slots.map(|&slot| value(slot as usize)).collect::<Vec<_>>())?;
            }
            let mut ghosts: Vec<T> = self.ghosts.iter().map(|_| T::default()).collect();
            for (rank, indices) in &self.sources {
                for (&index, value) in indices.iter().zip(comm.receive::<Vec<T>>(*rank)?) {
                    ghosts[index as usize] = value;
                }
            }
            Ok(ghosts)
        })
    }

    /// The owned slots whose values [`Halo::post`] takes. One may occur several times.
    pub fn shared(&self) -> &[u32] {
        &self.shared
    }
}
