//! The btls and links that lead to one peer.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use mortise_abi::Peer;
use mortise_abi::btl::{Abilities, BtlRef, Limits};
use mortise_plugin::Result;

use super::stripes::{Link, Stripes};
use super::watch::Silence;
use super::wire::{Message, Signal};
use crate::progress::engine::Engine;
use crate::progress::transports::Transport;

pub struct Path {
    pub peer: Peer,
    pub preferred: Carrier,
    /// The next best, if the preferred btl may stall.
    pub spare: Option<Carrier>,
    pub choice: Cell<Choice>,
    pub silence: Cell<Silence>,
    /// They wait for room in the spare btl.
    pub signals: RefCell<VecDeque<Signal>>,
    pub stripes: RefCell<Stripes>,
}

/// A btl that carries frames, and the links among which bulk data is then shared.
pub struct Carrier {
    /// Its place among the open btls.
    pub index: usize,
    pub transport: Transport,
    /// Its own links, and then those of the btls of equal priority.
    pub links: Vec<Link>,
}

/// Which carrier the two ends use. Nothing of a client's is sent before that is settled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// The preferred btl has not yet got through.
    Open,
    /// The peer has been asked to change to the spare.
    Proposed,
    Preferred,
    Spare,
}

impl Carrier {
    /// Over the first of `reaching`, which are by falling priority.
    fn new(peer: Peer, reaching: &[(usize, &Transport)], may_stripe: bool) -> Self {
        let (index, first) = reaching[0];
        let mut links = Vec::new();
        if may_stripe && first.has(Abilities::BULK) {
            let equals = reaching.iter().filter(|(_, other)| other.priority == first.priority);
            for btl in equals.map(|(_, other)| other.route.btl()) {
                links.extend((0..btl.link_count(peer)).map(|number| Link::new(btl, number)));
            }
        }
        Self { index, transport: first.clone(), links }
    }

    #[inline]
    pub fn btl(&self) -> &BtlRef {
        self.transport.route.btl()
    }
}

impl Path {
    /// `None` if the btl that was chosen for `peer` needs no help.
    pub fn find(engine: &Engine, peer: Peer) -> Result<Option<Self>> {
        let transports = engine.transports();
        let chosen = transports.routes.borrow()[&peer];
        let first = &transports.all[chosen];
        let may_stall = first.has(Abilities::MAY_STALL);
        let distance = match engine.process.is_on_this_node(peer) {
            true => Abilities::NODE,
            false => Abilities::NETWORK,
        };
        let mut reaching = vec![(chosen, first)];
        for (index, other) in transports.all.iter().enumerate().skip(chosen + 1) {
            let is_wanted = may_stall || other.priority == first.priority;
            if is_wanted && other.has(distance | Abilities::BULK) {
                match other.route.btl().reach(peer) {
                    Ok(()) => reaching.push((index, other)),
                    Err(why) if why.is_declined() => {}
                    Err(error) => return Err(error),
                }
            }
        }
        let lineup = engine.opened().opener.borrow().lineup;
        let may_stripe = engine.process.card(peer)?.get("btls") == Some(&lineup[..]);
        let preferred = Carrier::new(peer, &reaching, may_stripe);
        if !may_stall && preferred.links.len() < 2 {
            return Ok(None);
        }
        let has_spare = may_stall && reaching.len() > 1;
        Ok(Some(Self {
            peer,
            preferred,
            spare: has_spare.then(|| Carrier::new(peer, &reaching[1..], may_stripe)),
            choice: Cell::new(if has_spare { Choice::Open } else { Choice::Preferred }),
            silence: Cell::default(),
            signals: RefCell::default(),
            stripes: RefCell::new(Stripes::new(peer)),
        }))
    }

    pub fn may_stall(&self) -> bool {
        self.preferred.transport.has(Abilities::MAY_STALL)
    }

    /// Whether anything may go another way than through link 0 of the preferred btl.
    pub fn has_alternatives(&self) -> bool {
        self.spare.is_some() || self.preferred.links.len() > 1
    }

    /// Those of the preferred btl, with frames that the spare can carry too.
    pub fn limits(&self) -> Limits {
        let limits = self.preferred.transport.route.limits;
        let most = self.spare.as_ref().map_or(usize::MAX, |it| it.transport.route.limits.max_frame);
        Limits { max_frame: limits.max_frame.min(most), ..limits }
    }

    /// Those that are or may be used; perhaps some of them twice.
    pub fn btls(&self) -> Vec<BtlRef> {
        let preferred = Some(&self.preferred).filter(|_| self.choice.get() != Choice::Spare);
        let carriers = preferred.into_iter().chain(&self.spare);
        let btls = carriers.flat_map(|it| it.links.iter().map(Link::btl).chain([it.btl()]));
        btls.cloned().collect()
    }

    #[inline]
    pub fn current(&self) -> &Carrier {
        match (self.choice.get(), &self.spare) {
            (Choice::Spare, Some(spare)) => spare,
            _ => &self.preferred,
        }
    }

    /// The carrier for the clients' traffic, once that is settled.
    #[inline]
    pub fn settled(&self) -> Result<Option<&Carrier>> {
        match self.choice.get() {
            Choice::Preferred | Choice::Spare => Ok(Some(self.current())),
            Choice::Open => self.try_preferred(),
            Choice::Proposed => Ok(None),
        }
    }

    #[cold]
    fn try_preferred(&self) -> Result<Option<&Carrier>> {
        if !self.preferred.btl().open_link(self.peer, 0)? {
            return Ok(None);
        }
        self.choice.set(Choice::Preferred);
        Ok(Some(&self.preferred))
    }

    /// Offers the btls what waits. Returns whether they took anything.
    pub fn flush(&self) -> Result<bool> {
        let (mut signals, mut moved) = (self.signals.borrow_mut(), false);
        while let (Some(&signal), Some(spare)) = (signals.front(), &self.spare)
            && Message::Signal(signal).send(spare.btl(), self.peer)?
        {
            signals.pop_front();
            moved = true;
        }
        Ok(self.stripes.borrow_mut().flush(&self.current().links)? || moved)
    }

    pub fn has_backlog(&self) -> bool {
        !self.signals.borrow().is_empty() || self.stripes.borrow().has_backlog()
    }
}
