//! Handles are numbers that are never used twice, so a stale one is found out and never followed.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use halogrid::{Comm, Error, Result};

use crate::resources::Resources;

/// The high bits hold the number of its resources, and the low bits a serial number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Handle(u64);

const RESOURCES_SHIFT: u32 = 40;

impl Handle {
    pub(crate) const NULL: Self = Self(0);

    fn resources(self) -> Self {
        Self(self.0 >> RESOURCES_SHIFT << RESOURCES_SHIFT)
    }
}

/// What a handle can stand for.
pub(crate) trait Object: 'static {
    /// As in `AMGX_{KIND}_create`.
    const KIND: &str;
}

pub(crate) type Shared<T> = Rc<RefCell<T>>;

pub(crate) struct Handles {
    objects: BTreeMap<Handle, Rc<dyn Any>>,
    resources: BTreeMap<Handle, Rc<Resources>>,
    resources_made: u64,
    objects_made: u64,
}

impl Handles {
    pub(crate) const fn new() -> Self {
        Self { objects: BTreeMap::new(), resources: BTreeMap::new(), resources_made: 0, objects_made: 0 }
    }

    pub(crate) fn add_resources(&mut self, resources: Resources) -> Handle {
        self.resources_made += 1;
        let handle = Handle(self.resources_made << RESOURCES_SHIFT);
        self.resources.insert(handle, Rc::new(resources));
        handle
    }

    pub(crate) fn resources(&self, handle: Handle) -> Result<Rc<Resources>> {
        self.resources.get(&handle).cloned().ok_or_else(|| unknown("resources", handle))
    }

    /// Objects that were made from them keep them alive.
    pub(crate) fn remove_resources(&mut self, handle: Handle) -> Result<()> {
        self.resources.remove(&handle).map(drop).ok_or_else(|| unknown("resources", handle))
    }

    /// The resources that a handle was made from, even if it is stale.
    pub(crate) fn resources_of(&self, handle: Handle) -> Option<&Rc<Resources>> {
        self.resources.get(&handle.resources())
    }

    /// The resources that a call must have meant, though one of its handles is bad: the other ranks wait there.
    pub(crate) fn meant_by(&self, given: &[Handle]) -> Option<&Rc<Resources>> {
        let only = self.resources.values().next().filter(|_| self.resources.len() == 1);
        given.iter().find_map(|&handle| self.resources_of(handle)).or(only)
    }

    /// The ranks that share a call's error, if its own matrix cannot tell.
    pub(crate) fn ranks_meant_by(&self, given: &[Handle]) -> Comm {
        let resources = self.meant_by(given).filter(|resources| resources.is_distributed.get());
        resources.map_or_else(Comm::alone, |resources| resources.comm.clone())
    }

    pub(crate) fn add<T: Object>(&mut self, object: T, resources: Handle) -> Handle {
        self.objects_made += 1;
        let handle = Handle(resources.0 | self.objects_made);
        self.objects.insert(handle, Rc::new(RefCell::new(object)));
        handle
    }

    pub(crate) fn get<T: Object>(&self, handle: Handle) -> Result<Shared<T>> {
        let object = self.objects.get(&handle).ok_or_else(|| unknown(T::KIND, handle))?;
        object
            .clone()
            .downcast()
            .map_err(|_| Error::Input(format!("a handle is no {}; check the arguments' order", T::KIND)))
    }

    pub(crate) fn remove<T: Object>(&mut self, handle: Handle) -> Result<()> {
        self.get::<T>(handle).map(|_| drop(self.objects.remove(&handle)))
    }
}

fn unknown(kind: &str, handle: Handle) -> Error {
    let fault = if handle == Handle::NULL { "NULL" } else { "stale: it was destroyed, or never made" };
    Error::Input(format!("the {kind} handle is {fault}; call AMGX_{kind}_create"))
}
