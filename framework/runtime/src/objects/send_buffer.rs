//! The buffers of buffered sends.
//!
//! An attached buffer sets how much may be waiting, but the copies live on the heap. So a send
//! fails only when the buffer is really full, never because its free space is in pieces.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mortise_abi::Class;
use mortise_plugin::Result;

use crate::progress::engine::Engine;

/// What each waiting message costs beyond its data: the least that any ABI tells programs to allow.
/// That is Intel MPI's `MPI_BSEND_OVERHEAD`, whose programs use the MPICH ABI.
const BSEND_OVERHEAD: usize = 88;

/// What a program attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Memory {
        address: *mut u8,
        size: usize,
    },
    /// As much as is needed.
    Automatic,
}

/// The place for an [`Attachment`], on a process, a session or a communicator.
#[derive(Default)]
pub struct SendBuffer {
    attached: Cell<Option<Attachment>>,
    used: Rc<Cell<usize>>,
    /// Shared by the sends since the last flush began.
    batch: RefCell<Rc<Batch>>,
}

/// It lives until its own sends, and those of every earlier batch, have ended.
#[derive(Default)]
struct Batch {
    next: Cell<Option<Rc<Batch>>>,
}

/// One waiting message's share of a buffer.
pub(crate) struct Share {
    cost: usize,
    used: Rc<Cell<usize>>,
    _batch: Rc<Batch>,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.used.update(|used| used - self.cost);
    }
}

impl SendBuffer {
    /// Attaches a buffer.
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        if self.attached.get().is_some() {
            return Err(Class::BUFFER
                .error("a buffer is attached already")
                .help("detach it first"));
        }
        self.attached.set(Some(attachment));
        Ok(())
    }

    /// Waits until its messages have left, and gives back what was attached.
    pub(crate) fn detach(&self, engine: &Engine) -> Option<Attachment> {
        self.flush(engine);
        self.attached.take()
    }

    /// Waits until the messages that are in it now have left.
    pub(crate) fn flush(&self, engine: &Engine) {
        if self.used.get() > 0 {
            engine.wait_until(self.close_batch());
        }
    }

    pub(crate) fn is_attached(&self) -> bool {
        self.attached.get().is_some()
    }

    /// Gives a test for whether the messages that are in it now have left.
    pub(crate) fn close_batch(&self) -> impl Fn() -> bool + use<> {
        let closed = self.batch.take();
        closed.next.set(Some(self.batch.borrow().clone()));
        let closed = Rc::downgrade(&closed);
        move || closed.strong_count() == 0
    }

    pub(crate) fn share(&self, len: usize) -> Result<Share> {
        let (cost, used) = (len + BSEND_OVERHEAD, self.used.get());
        let lack = match self.attached.get() {
            None => "no buffer is attached".to_owned(),
            Some(Attachment::Memory { size, .. }) if used + cost > size => {
                format!(
                    "the attached buffer has {} of {size} bytes free",
                    size.saturating_sub(used)
                )
            }
            Some(_) => {
                self.used.set(used + cost);
                let batch = self.batch.borrow().clone();
                return Ok(Share { cost, used: self.used.clone(), _batch: batch });
            }
        };
        Err(Class::BUFFER
            .error(format!("a buffered send needs {cost} bytes, but {lack}"))
            .help("attach a larger buffer, or MPI_BUFFER_AUTOMATIC"))
    }
}
