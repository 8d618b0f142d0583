//! Takes events from the btls, and hands each to the pml or to its window.
//!
//! Invariant: an event's bytes are the btl's until its next poll. Components never poll a btl, so
//! the bytes last through the delivery.

use mortise_abi::Class;
use mortise_abi::btl::{BtlRef, Client, Event};
use mortise_abi::pml::PmlRef;
use mortise_plugin::{Error, Result};

use crate::engine::Engine;

impl Engine {
    /// Whether `btl` had one.
    #[inline]
    pub fn take_event(&self, btl: &BtlRef, pml: &PmlRef) -> bool {
        let mut event = Event::BLANK;
        if !self.vital(btl.poll(&mut event)) {
            return false;
        }
        // SAFETY: the btl has just made the event.
        unsafe { self.deliver(&event, pml) };
        true
    }

    /// Hands an event to its client.
    ///
    /// # Safety
    /// Its btl has not been polled since.
    #[inline(always)]
    pub unsafe fn deliver(&self, event: &Event, pml: &PmlRef) {
        self.moved.set(true);
        self.vital(match event.client() {
            // SAFETY: the same contract.
            Client::PML => unsafe { pml.deliver(event) },
            // SAFETY: the same contract.
            Client::OSC => unsafe { self.deliver_to_window(event) },
            Client(other) => Err(unknown_client(other)),
        });
    }

    /// # Safety
    /// As for `deliver`.
    #[inline(never)]
    unsafe fn deliver_to_window(&self, event: &Event) -> Result<()> {
        // SAFETY: the same contract.
        let module = self.windows.addressee(unsafe { event.news() }).ok_or_else(|| {
            Class::WIN.error(format!("{} used a window that no longer exists here", event.peer()))
        })?;
        // SAFETY: the same contract.
        unsafe { module.deliver(event) }
    }
}

#[cold]
fn unknown_client(number: u8) -> Error {
    Class::INTERN.error(format!("a frame arrived for client {number}, which does not exist"))
}
