//! Ghosts, and the messages that fill them, derived from the global ids in use.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bytemuck::Pod;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Layout, Result, Route, Scatter, ensure_input};

/// Numbers the ids that a rank uses: first those that it owns, then its *ghosts*, in the order of
/// their first use. Such a local number is a *slot*. Cloning it is cheap.
#[derive(Clone)]
pub struct Halo {
    layout: Layout,
    ghosts: Arc<Ghosts>,
}

struct Ghosts {
    ids: Vec<u64>,
    /// The place of each in `ids`, from the first time that it is needed.
    indices: OnceLock<FxHashMap<u64, u32>>,
    scatter: Scatter,
}

impl Halo {
    /// `used` may repeat ids, and may include or omit owned ones.
    #[track_caller]
    pub fn covering(layout: &Layout, used: impl IntoIterator<Item = u64>) -> Result<Self> {
        let (owned, mut ids, mut indices) = (layout.owned(), Vec::new(), FxHashMap::default());
        layout.comm().together(|| {
            for id in used.into_iter().filter(|id| !owned.contains(id)) {
                indices.entry(id).or_insert_with(|| {
                    ids.push(id);
                    ids.len() as u32 - 1
                });
            }
            Self::new(layout, ids, indices.into())
        })
    }

    /// The same, and faster, from the ghosts alone. Each gets a slot, also if its id repeats.
    #[track_caller]
    pub fn with_ghosts(layout: &Layout, ghosts: Vec<u64>) -> Result<Self> {
        Self::new(layout, ghosts, OnceLock::new())
    }

    #[track_caller]
    fn new(layout: &Layout, ids: Vec<u64>, indices: OnceLock<FxHashMap<u64, u32>>) -> Result<Self> {
        let (comm, count, owned) = (layout.comm(), layout.global_len(), layout.owned());
        comm.together(|| {
            let mut by_owner = BTreeMap::<usize, Vec<u32>>::new();
            for (&id, index) in ids.iter().zip(0..) {
                ensure_input!(id < count, "the global id {id} is used, but the ids end below {count}");
                ensure_input!(!owned.contains(&id), "rank {} owns the id {id}, so that is no ghost", comm.rank());
                by_owner.entry(layout.owner(id)).or_default().push(index);
            }
            let (mut outgoing, mut incoming) = (Route::default(), Route::default());
            let users = comm.exchange(by_owner.keys().map(|&owner| (owner, ())).collect())?;
            for (owner, indices) in by_owner {
                let slot_there = |&index: &u32| (ids[index as usize] - layout.range_of(owner).start) as u32;
                comm.send_slice(owner, &Vec::from_iter(indices.iter().map(slot_there)))?;
                incoming.push(owner, indices);
            }
            for (user, ()) in users {
                outgoing.push(user, comm.receive_vec(user)?);
            }
            let scatter = Scatter { comm: comm.clone(), outgoing, incoming };
            Ok(Self { layout: layout.clone(), ghosts: Arc::new(Ghosts { ids, indices, scatter }) })
        })
    }

    /// Who owns which ids.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The number of slots: owned ids and ghosts.
    pub fn slots(&self) -> usize {
        self.layout.owned_len() + self.ghosts().len()
    }

    /// The ids of the ghosts, in the order of their slots.
    #[inline]
    pub fn ghosts(&self) -> &[u64] {
        &self.ghosts.ids
    }

    /// The slot of a global id, if this rank owns or uses it.
    #[inline]
    pub fn slot(&self, id: u64) -> Option<u32> {
        let owned = self.layout.owned();
        if owned.contains(&id) {
            return Some((id - owned.start) as u32);
        }
        let indices = self.ghosts.indices.get_or_init(|| self.ghosts().iter().copied().zip(0..).collect());
        indices.get(&id).map(|index| (owned.end - owned.start) as u32 + index)
    }

    /// The global id in a slot.
    #[inline]
    pub fn id(&self, slot: u32) -> u64 {
        let owned = self.layout.owned();
        let id = owned.start + u64::from(slot);
        if id < owned.end { id } else { self.ghosts()[(id - owned.end) as usize] }
    }

    /// From owned slots to places in [`Halo::ghosts`].
    pub fn scatter(&self) -> &Scatter {
        &self.ghosts.scatter
    }

    /// The owned slots that other ranks use, rank after rank. One may occur several times.
    pub fn shared(&self) -> &[u32] {
        &self.scatter().outgoing.indices
    }

    /// The ghosts' values, from `value(slot)` on their owners.
    #[track_caller]
    pub fn fetch<T>(&self, value: impl Fn(usize) -> T) -> Result<Vec<T>>
    where
        T: Serialize + DeserializeOwned + Default,
    {
        let Scatter { comm, outgoing, incoming } = self.scatter();
        comm.together(|| {
            for (rank, slots) in outgoing.lists() {
                comm.send(rank, &slots.iter().map(|&slot| value(slot as usize)).collect::<Vec<_>>())?;
            }
            let mut ghosts: Vec<T> = self.ghosts().iter().map(|_| T::default()).collect();
            for (rank, indices) in incoming.lists() {
                for (&index, value) in indices.iter().zip(comm.receive::<Vec<T>>(rank)?) {
                    ghosts[index as usize] = value;
                }
            }
            Ok(ghosts)
        })
    }

    /// The same at the speed of a copy, from `width` numbers for each of [`Halo::shared`]. Call it inside
    /// [`Comm::together`](crate::Comm::together).
    pub fn exchange<T: Pod>(&self, mut shared: Vec<T>, width: usize) -> Result<Vec<T>> {
        self.scatter().exchange(&mut shared, width, || Ok(()))?;
        let mut ghosts = bytemuck::zeroed_vec(self.ghosts().len() * width);
        let received = shared[self.shared().len() * width..].chunks_exact(width);
        for (&index, value) in self.scatter().incoming.indices.iter().zip(received) {
            ghosts[index as usize * width..][..width].copy_from_slice(value);
        }
        Ok(ghosts)
    }
}
