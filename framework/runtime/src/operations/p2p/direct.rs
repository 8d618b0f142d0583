//! A blocking receive without a request: a rank that has nothing else to do watches one cheap
//! btl for a moment, and has the pml copy the next message straight to the buffer.

use mortise_abi::btl::{BtlRef, Client, Event};
use mortise_abi::pml::{Envelope, Receipt};

use crate::objects::Data;
use crate::progress::engine::Engine;

/// Polls before the receive is posted after all. A reply through shared memory comes sooner.
const POLLS: u32 = 256;

impl Engine {
    /// `None` leaves it to an ordinary receive, which finds whatever has arrived meanwhile.
    #[inline(always)]
    pub(super) fn receive_directly(&self, pattern: &Envelope, into: &Data<'_>) -> Option<Receipt> {
        let into = &into.buffer();
        let (pml, (btl, others)) = (self.pml(), self.transports().cheap_in_use().split_last()?);
        if !(self.may_ignore_all_else() && pml.may_receive_directly(into.len())) {
            return None;
        }
        if !others.is_empty() && self.take_any_event(others) {
            return None;
        }
        let (mut event, mut receipt) = (Event::BLANK, Receipt::SENT);
        let mut polls = 0..POLLS;
        while !self.or_abort(btl.poll(&mut event)) {
            polls.next()?;
        }
        // SAFETY: the btl has just made the event, and `Data` vouches for `into`.
        unsafe {
            if event.client() == Client::PML
                && self.or_abort(pml.deliver_to(&event, pattern, into, &mut receipt))
            {
                return Some(receipt.copied());
            }
            self.deliver_other(&event);
        }
        None
    }

    #[inline(never)]
    fn take_any_event(&self, btls: &[BtlRef]) -> bool {
        btls.iter().any(|btl| self.take_event(btl, self.pml()))
    }

    /// # Safety
    /// As for `deliver`.
    #[inline(never)]
    unsafe fn deliver_other(&self, event: &Event) {
        // SAFETY: the same contract.
        unsafe { self.deliver(event, self.pml()) }
    }

    /// Whether nobody else needs this thread or this core, and nobody wants to see a request.
    #[inline(always)]
    fn may_ignore_all_else(&self) -> bool {
        let is_watched = self.observed.get() || !self.addons.is_empty();
        let is_wanted = self.lock.is_shared() || self.yields_at_once();
        let has_work = self.tasks.any_ready() || self.windows.any_ready();
        !(is_watched || is_wanted || has_work)
            && self.transports().cheap_reaches_others.get()
            && self.callbacks.borrow().is_empty()
            && self.sleep.skip_round()
    }
}
