//! Watches file access.

use std::rc::Rc;

use mortise_sdk::Result;
use mortise_sdk::io::{Direction, FileRef, FileWrapper, IoRef, IoWrapper, SiteRef, Transfer};
use mortise_sdk::task::{Routine, TaskRef};

use crate::activity::Activity;
use crate::ledger::Ledger;

pub fn watch(inner: IoRef, ledger: &Rc<Ledger>) -> IoRef {
    IoRef::wrapping(Watched { inner, ledger: ledger.clone() })
}

struct Watched<T> {
    inner: T,
    ledger: Rc<Ledger>,
}

impl IoWrapper for Watched<IoRef> {
    fn inner(&self) -> &IoRef {
        &self.inner
    }

    fn create(&self, site: &SiteRef) -> Result<FileRef> {
        Ok(FileRef::wrapping(Watched {
            inner: self.inner.create(site)?,
            ledger: self.ledger.clone(),
        }))
    }
}

impl FileWrapper for Watched<FileRef> {
    fn inner(&self) -> &FileRef {
        &self.inner
    }

    unsafe fn start(&self, transfer: &Transfer, task: &TaskRef) -> Result<Routine> {
        let activity = match transfer.direction {
            Direction::Read => Activity::FileRead,
            Direction::Write => Activity::FileWrite,
        };
        let timer = self.ledger.start();
        // SAFETY: the same contract.
        let moving = unsafe { self.inner.start(transfer, task) }?;
        let timed = async move {
            let outcome = moving.await;
            self.ledger.call(activity, timer, transfer.moved.get(), None);
            outcome
        };
        // SAFETY: it borrows `transfer` and this file, which outlive the routine.
        unsafe { Routine::new::<Self, _>(task, timed) }
    }
}
