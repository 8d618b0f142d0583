//! The copies of Fortran's array sections that no request keeps.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_runtime::{Annotated, StagedSection};

use crate::objects::annotated;
use crate::{Error, Result};

pub(crate) struct Sections {
    /// Those of the calls that are being made, by the address of the copy.
    in_calls: RefCell<BTreeMap<usize, Rc<StagedSection>>>,
    /// Those of one-sided and split file accesses, until a later call completes them.
    pending: RefCell<Vec<Pending>>,
    /// How many have ever been pending.
    issued: Cell<u64>,
}

struct Pending {
    section: Rc<StagedSection>,
    /// The identity of the window or the file.
    owner: usize,
    target: i32,
    number: u64,
    /// The access is over too when its request lets go of the section.
    has_request: bool,
}

impl Sections {
    pub const fn new() -> Self {
        Self {
            in_calls: RefCell::new(BTreeMap::new()),
            pending: RefCell::new(Vec::new()),
            issued: Cell::new(0),
        }
    }

    /// Returns the address of the copy.
    pub fn begin_call(&self, section: StagedSection) -> usize {
        let address = section.address().expose_provenance();
        self.in_calls.borrow_mut().insert(address, Rc::new(section));
        address
    }

    pub fn get(&self, address: usize) -> Result<Rc<StagedSection>> {
        let section = self.in_calls.borrow().get(&address).cloned();
        section.ok_or_else(|| Error::other("that is not the copy of an array section"))
    }

    /// Stores the section, unless an operation has kept it.
    pub fn end_call(&self, address: usize) {
        let section = self.in_calls.borrow_mut().remove(&address);
        section.and_then(Rc::into_inner).inspect(StagedSection::store);
    }

    /// Keeps a section until [`Sections::completing`] is called for its owner.
    pub fn keep(
        &self,
        section: Rc<StagedSection>,
        owner: &impl Annotated,
        target: i32,
        has_request: bool,
    ) {
        let mut pending = self.pending.borrow_mut();
        if pending.len() == pending.capacity() {
            pending.retain(|it| !it.has_request || Rc::strong_count(&it.section) > 1);
            let len = pending.len();
            pending.reserve(len);
        }
        let number = self.issued.replace(self.issued.get() + 1);
        pending.push(Pending { section, owner: annotated(owner), target, number, has_request });
    }

    /// Runs a call that completes the accesses of `owner` to one target or to all, and then stores
    /// their sections.
    #[inline(always)]
    pub fn completing<T>(
        &self,
        owner: &impl Annotated,
        target: Option<i32>,
        complete: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // Other threads may start further accesses while it waits.
        let issued = self.issued.get();
        let outcome = complete()?;
        if issued > 0 {
            self.store(annotated(owner), target, issued);
        }
        Ok(outcome)
    }

    #[cold]
    fn store(&self, owner: usize, target: Option<i32>, issued: u64) {
        let is_complete = |it: &mut Pending| {
            it.owner == owner && it.number < issued && target.is_none_or(|rank| rank == it.target)
        };
        self.pending.borrow_mut().extract_if(.., is_complete).for_each(|it| it.section.store());
    }
}
