//! What the host does for a peer that more than one link leads to, or whose btl may stall.
//!
//! Such a peer has a [`Path`], and its clients get a [`Multilink`] in place of the btl. `stripes`
//! shares bulk data out among the links, and `watch` replaces a btl that does not get through. The
//! clients of any other peer call its btl directly.

mod multilink;
mod path;
mod shares;
mod stripes;
mod watch;
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use mortise_abi::btl::{Abilities, BtlRef, Dispatch, Done, Event};
use mortise_abi::{Peer, Route};
use mortise_plugin::{Params, Result};

use self::multilink::Multilink;
use self::path::Path;
use self::watch::Watch;
use self::wire::{Message, malformed};
use super::engine::Engine;

#[derive(Params)]
pub(crate) struct LinkParams {
    /// How long a fabric may fail to reach a peer that is in MPI, before the next btl takes over.
    /// A fabric that has carried data, and then stalls for twice as long, ends the job.
    #[param(default = "10s", level = 4)]
    stall_timeout: Duration,
}

#[derive(Default)]
pub(crate) struct Links {
    paths: RefCell<BTreeMap<Peer, Rc<Path>>>,
    /// What the btls have delivered. They were busy then, so it is acted on after their poll.
    inbox: RefCell<VecDeque<(Peer, Input)>>,
    /// The peers whose paths have something to hand to a btl.
    ready: RefCell<BTreeSet<Peer>>,
    has_work: Cell<bool>,
    watch: Watch,
}

enum Input {
    Message(Message),
    StripeEnded(Done),
}

impl Links {
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.has_work.get()
    }

    fn known_path(&self, peer: Peer) -> Option<Rc<Path>> {
        self.paths.borrow().get(&peer).cloned()
    }
}

impl Engine {
    /// What the pml and windows send to `peer` through.
    pub fn route_for_clients(self: &Rc<Self>, peer: Peer) -> Result<Route> {
        Ok(match self.path(peer)?.filter(|path| path.has_alternatives()) {
            Some(path) => Route::new(&BtlRef::wrapping(Multilink::new(self, path))),
            None => self.route(peer)?.route.clone(),
        })
    }

    /// The btls that have been asked to reach `peer`.
    pub fn btls_for(&self, peer: Peer) -> Vec<BtlRef> {
        if let Some(path) = self.links.known_path(peer) {
            return path.btls();
        }
        let transports = self.transports();
        let index = transports.routes.borrow().get(&peer).copied();
        Vec::from_iter(index.map(|index| transports.all[index].route.btl().clone()))
    }

    fn path(&self, peer: Peer) -> Result<Option<Rc<Path>>> {
        if let Some(known) = self.links.known_path(peer) {
            return Ok(Some(known));
        }
        if peer == self.process.me() || !self.route(peer)?.has(Abilities::NETWORK) {
            return Ok(None);
        }
        let Some(path) = Path::find(self, peer)?.map(Rc::new) else { return Ok(None) };
        if path.may_stall() {
            self.start_watching()?;
        }
        self.links.paths.borrow_mut().insert(peer, path.clone());
        Ok(Some(path))
    }

    #[cold]
    pub(super) fn note_link_frame(&self, from: Peer, frame: &[u8]) -> Result<()> {
        let message = Message::decode(frame).ok_or_else(|| malformed(from))?;
        self.note_input(from, Input::Message(message));
        Ok(())
    }

    #[cold]
    pub(super) fn note_stripe_ended(&self, done: Done) {
        self.note_input(done.peer(), Input::StripeEnded(done));
    }

    fn note_input(&self, peer: Peer, input: Input) {
        self.links.inbox.borrow_mut().push_back((peer, input));
        self.schedule_path(peer);
    }

    /// Has the path of `peer` advanced in the next round.
    fn schedule_path(&self, peer: Peer) {
        self.links.ready.borrow_mut().insert(peer);
        self.links.has_work.set(true);
        self.defer_client(false);
    }

    /// Acts on what has arrived, and offers the btls what waits. Returns whether anything moved.
    #[cold]
    pub(super) fn advance_links(&self) -> Result<bool> {
        self.links.has_work.set(false);
        let inbox = self.links.inbox.take();
        let mut moved = !inbox.is_empty();
        for (peer, input) in inbox {
            let path = self.path(peer)?.ok_or_else(|| malformed(peer))?;
            match input {
                Input::Message(Message::Request(request)) => {
                    path.stripes.borrow_mut().on_request(request)?;
                }
                Input::Message(Message::Signal(signal)) => self.on_signal(&path, signal)?,
                Input::StripeEnded(done) => {
                    let links = &path.current().links;
                    let whole = path.stripes.borrow_mut().on_ended(links, done)?;
                    whole.map(|done| self.dispatch(Event::Done(done))).transpose()?;
                }
            }
        }
        for peer in self.links.ready.take() {
            let Some(path) = self.links.known_path(peer) else { continue };
            moved |= path.flush()?;
            if path.has_backlog() {
                self.schedule_path(peer);
            }
        }
        Ok(moved)
    }
}
