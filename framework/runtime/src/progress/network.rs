//! A pml that has a network of its own: polling it, and telling it of contexts.
//!
//! The host drives it as one more btl, which carries no frames. So a pml over the btls pays nothing.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::rc::Rc;

use mortise_abi::btl::{Abilities, Btl, BtlRef, Client, Delivery, Limits, Payload};
use mortise_abi::pml::PmlRef;
use mortise_abi::{Class, Context, Peer};
use mortise_plugin::{Error, Result};

use super::engine::Engine;

#[derive(Clone)]
pub(crate) struct Network {
    /// The pml, for whatever polls the btls, sleeps on them or takes leave of peers.
    pub driver: BtlRef,
    /// The pml may be running when a context's last user ends, so it hears of these later.
    closed: Rc<RefCell<Vec<Context>>>,
}

impl Network {
    pub fn of(pml: &PmlRef) -> Result<Option<Self>> {
        let network = |card| Self {
            driver: BtlRef::new(Driver { pml: pml.clone(), card }),
            closed: Rc::default(),
        };
        Ok(pml.card()?.map(network))
    }
}

/// Keeps a context open at the pml.
pub(crate) struct OpenContext {
    /// What [`Pml::open_context`](mortise_abi::pml::Pml::open_context) has returned.
    pub is_in_usual_place: bool,
    context: Context,
    closed: Rc<RefCell<Vec<Context>>>,
}

impl Drop for OpenContext {
    fn drop(&mut self) {
        self.closed.borrow_mut().push(self.context);
    }
}

impl Engine {
    /// Announces a context whose receives may have wildcards, if the pml wants to know.
    #[inline]
    pub fn open_context(&self, context: Context, ranks: usize) -> Option<OpenContext> {
        let closed = self.transports().network.as_ref()?.closed.clone();
        self.report_closed_contexts();
        let is_world = context == self.process.predefined_context(0);
        let opened = self.pml().open_context(context, ranks as u32, is_world);
        Some(OpenContext { is_in_usual_place: self.or_abort(opened), context, closed })
    }

    pub fn report_closed_contexts(&self) {
        for context in self.transports().network.iter().flat_map(|it| it.closed.take()) {
            self.or_abort(self.pml().close_context(context));
        }
    }
}

struct Driver {
    pml: PmlRef,
    card: Vec<u8>,
}

impl Btl for Driver {
    fn limits(&mut self) -> Limits {
        Limits { abilities: Abilities::default(), max_frame: 0, fragment: 0, eager: 0 }
    }

    fn card(&mut self) -> Vec<u8> {
        self.card.clone()
    }

    fn reach(&mut self, _: Peer) -> Result<()> {
        Err(Error::declined("a pml's network carries no frames"))
    }

    fn send(&mut self, _: Peer, _: Client, _: &[u8], _: &Payload<'_>) -> Result<bool> {
        Err(Class::INTERN.error("a pml's network carries no frames"))
    }

    #[inline]
    fn poll(&mut self, _: &mut Delivery<'_>) -> Result<bool> {
        self.pml.progress()
    }

    fn descriptor(&mut self) -> Option<i32> {
        self.pml.descriptor()
    }

    fn may_sleep(&mut self) -> Result<bool> {
        self.pml.may_sleep()
    }

    fn leave(&mut self) {
        self.pml.leave();
    }

    fn part_from(&mut self, peer: Peer) {
        self.pml.part_from(peer);
    }
}
