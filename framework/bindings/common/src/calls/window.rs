//! Asking about windows, freeing them, and their epochs.

use std::cell::Cell;
use std::rc::Rc;

use mortise_runtime::window::{Assertions, Extent, Flavor, Lock, Window};
use mortise_runtime::{Group, Info};

use super::attribute::{self, Cache, Fact};
use crate::constants::*;
use crate::objects::annotated;
use crate::value::bad;
use crate::{Abi, Class, Process, Result};

/// The numbers that a window's predefined attributes point to.
pub(crate) struct Facts {
    size: Cell<isize>,
    unit: Cell<i32>,
    flavor: Cell<i32>,
    model: Cell<i32>,
}

impl Cache for Window {
    fn predefined(&self, mpi: &Process, key: i32) -> Option<Fact> {
        let all = mpi.window_facts.borrow();
        let facts = all.get(&annotated(self))?;
        Some(match key {
            MPI_WIN_BASE => {
                let base = self.own().0.expose_provenance();
                Fact { in_c: base, in_fortran: base }
            }
            MPI_WIN_SIZE => Fact {
                in_c: facts.size.as_ptr().expose_provenance(),
                in_fortran: facts.size.get() as usize,
            },
            MPI_WIN_DISP_UNIT => Fact::int(&facts.unit),
            MPI_WIN_CREATE_FLAVOR => Fact::int(&facts.flavor),
            MPI_WIN_MODEL => Fact::int(&facts.model),
            _ => return None,
        })
    }
}

/// Gives a new window its predefined attributes.
pub(super) fn record_facts(mpi: &Process, window: &Window, abi: &Abi) {
    let flavor = match window.flavor() {
        Flavor::Created => MPI_WIN_FLAVOR_CREATE,
        Flavor::Allocated => MPI_WIN_FLAVOR_ALLOCATE,
        Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
        Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
    };
    let encode = |set, constant: i32| Cell::new(abi.encode(set, constant.into()) as i32);
    let Extent { size, unit } = window.own().1;
    let facts = Facts {
        size: Cell::new(size as isize),
        unit: Cell::new(i32::try_from(unit).unwrap_or(MPI_UNDEFINED)),
        flavor: encode(Set::Flavor, flavor),
        model: encode(Set::Model, MPI_WIN_UNIFIED),
    };
    mpi.window_facts.borrow_mut().insert(annotated(window), Box::new(facts));
}

pub fn free(mpi: &Process, window: Window) -> Result<Option<Window>> {
    mpi.sections.completing(&window, None, || window.close())?;
    attribute::clear(mpi, &window)?;
    mpi.window_facts.borrow_mut().remove(&annotated(&window));
    mpi.windows.release(&window);
    Ok(None)
}

pub fn group(_: &Process, window: Window) -> Result<Group> {
    Ok(window.group().clone())
}

pub fn set_info(_: &Process, window: Window, info: Info) -> Result<()> {
    window.set_info(&info);
    Ok(())
}

pub fn info(_: &Process, window: Window) -> Result<Info> {
    Ok(window.info())
}

fn assertions(bits: i32, allowed: i32) -> Result<Assertions> {
    if bits & !allowed != 0 {
        let reason = "this call does not take all of those modes";
        return Err(bad(Class::ASSERT, "assert", bits, reason));
    }
    Ok(Assertions {
        no_check: bits & MPI_MODE_NOCHECK != 0,
        no_succeed: bits & MPI_MODE_NOSUCCEED != 0,
    })
}

pub fn fence(mpi: &Process, bits: i32, window: Window) -> Result<()> {
    let allowed = MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED;
    mpi.sections.completing(&window, None, || window.fence(assertions(bits, allowed)?))
}

pub fn post(_: &Process, origins: Rc<Group>, bits: i32, window: Window) -> Result<()> {
    window.post(&origins, assertions(bits, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT)?)
}

pub fn start(_: &Process, targets: Rc<Group>, bits: i32, window: Window) -> Result<()> {
    window.start(&targets, assertions(bits, MPI_MODE_NOCHECK)?)
}

pub fn complete(mpi: &Process, window: Window) -> Result<()> {
    mpi.sections.completing(&window, None, || window.complete())
}

pub fn wait(_: &Process, window: Window) -> Result<()> {
    window.end_exposure(true).map(drop)
}

pub fn test(_: &Process, window: Window) -> Result<bool> {
    window.end_exposure(false)
}

pub fn lock(_: &Process, kind: i32, rank: i32, bits: i32, window: Window) -> Result<()> {
    let kind = match kind {
        MPI_LOCK_SHARED => Lock::Shared,
        MPI_LOCK_EXCLUSIVE => Lock::Exclusive,
        _ => {
            let reason = "it must be MPI_LOCK_SHARED or _EXCLUSIVE";
            return Err(bad(Class::LOCKTYPE, "lock_type", kind, reason));
        }
    };
    window.lock(kind, rank, assertions(bits, MPI_MODE_NOCHECK)?)
}

pub fn unlock(mpi: &Process, rank: i32, window: Window) -> Result<()> {
    mpi.sections.completing(&window, Some(rank), || window.unlock(rank))
}

pub fn lock_all(_: &Process, bits: i32, window: Window) -> Result<()> {
    window.lock_all(assertions(bits, MPI_MODE_NOCHECK)?)
}

pub fn unlock_all(mpi: &Process, window: Window) -> Result<()> {
    mpi.sections.completing(&window, None, || window.unlock_all())
}

#[inline(always)]
pub fn flush(mpi: &Process, rank: i32, window: Window) -> Result<()> {
    mpi.sections.completing(
        &window,
        Some(rank),
        #[inline(always)]
        || window.flush(Some(rank), false),
    )
}

pub fn flush_all(mpi: &Process, window: Window) -> Result<()> {
    mpi.sections.completing(&window, None, || window.flush(None, false))
}

pub fn flush_local(mpi: &Process, rank: i32, window: Window) -> Result<()> {
    mpi.sections.completing(&window, Some(rank), || window.flush(Some(rank), true))
}

pub fn flush_local_all(mpi: &Process, window: Window) -> Result<()> {
    mpi.sections.completing(&window, None, || window.flush(None, true))
}

pub fn sync(_: &Process, window: Window) -> Result<()> {
    window.sync();
    Ok(())
}
