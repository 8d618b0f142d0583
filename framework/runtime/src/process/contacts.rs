//! What this process knows of how to reach others: their cards, secrets and nodes.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use mortise_abi::{Class, Peer};
use mortise_link::env;
use mortise_plugin::{Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Process;
use super::card::Card;
use super::node::{self, Contact, Node};
use super::remote_peers::NodeName;
use super::sys::{pmi_descriptor, random};

impl Process {
    /// Adds to this process's card what is not of a btl.
    pub fn describe(&self, card: &mut Card) -> Result<()> {
        card.add("machine", self.machine().to_le_bytes());
        let place = postcard::to_extend(&self.own_place(), Vec::new());
        card.add("place", place.expect("a vector never fills up"));
        if let Some(contact) = self.node().ok().and_then(Node::contact) {
            let bytes = postcard::to_extend(&contact, Vec::new());
            card.add("contact", bytes.expect("a vector never fills up"));
        }
        if self.speaks_for_itself() && std::env::var_os(env::JOB_SECRET).is_none() {
            let fresh = random()?;
            card.add("secret", *self.own_secret.get_or_init(|| fresh));
        }
        Ok(())
    }

    /// Whether its card has what otherwise only that of rank 0 has, which may not be there yet.
    pub fn speaks_for_itself(&self) -> bool {
        self.me() == Peer(0) || self.is_early.get()
    }

    fn machine(&self) -> u64 {
        *self.machine.get_or_init(node::machine)
    }

    /// Makes the cards that were published under `key` the current ones.
    pub fn use_cards(&self, key: &'static str) {
        // What was announced before the first fence is at least as new.
        if self.card_key.replace(Some(key)).is_some() {
            self.cards.borrow_mut().clear();
        }
    }

    /// Whether the card of `peer` under `key` can be had yet.
    pub fn learn_card(&self, peer: Peer, key: &str) -> Result<bool> {
        let is_first = key == "card";
        let is_known = self.card_key.get().is_some_and(|current| is_first || current == key)
            || (is_first && self.cards.borrow().contains_key(&peer));
        if is_known {
            return Ok(true);
        }
        let Some(bytes) = self.pmi.announced(peer.0, key)? else { return Ok(false) };
        self.cards.borrow_mut().insert(peer, Rc::new(Card::decode(&bytes)?));
        Ok(true)
    }

    pub fn card(&self, peer: Peer) -> Result<Rc<Card>> {
        if let Some(remote_peer) = self.remote_peer(peer) {
            return Ok(remote_peer.card.clone());
        }
        let key = match self.learn_card(peer, "card")? {
            true => self.card_key.get(),
            false => self.await_cards_in_fence()?,
        };
        if let Some(card) = self.cards.borrow().get(&peer) {
            return Ok(card.clone());
        }
        let key = key.ok_or_else(|| Class::INTERN.error(format!("{peer} has no card yet")))?;
        let card = Rc::new(Card::decode(&self.pmi.get(peer.0, key)?)?);
        self.cards.borrow_mut().insert(peer, card.clone());
        Ok(card)
    }

    /// A peer that is heard of and has announced nothing has left the fence, whose end is so on its way.
    fn await_cards_in_fence(&self) -> Result<Option<&'static str>> {
        const PAUSE: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
        while self.next_card_key.get().is_some() && !self.pmi.fence_is_over()? {
            let launcher = pmi_descriptor(&self.pmi);
            let mut wanted: Vec<_> =
                launcher.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
            let _interrupted = poll(&mut wanted, Some(&PAUSE));
        }
        Ok(self.next_card_key.get())
    }

    /// What a caller of `peer` must prove. Mortise's launcher hands it out; under others, ranks make it.
    pub fn secret(&self, peer: Peer) -> Result<Vec<u8>> {
        if let Some(remote_peer) = self.remote_peer(peer) {
            return Ok(remote_peer.secret.clone());
        }
        if let Ok(secret) = std::env::var(env::JOB_SECRET) {
            return Ok(secret.into_bytes());
        }
        for maker in [peer, Peer(0)] {
            if let Some(secret) = self.card(maker)?.get("secret") {
                return Ok(secret.to_vec());
            }
        }
        Err(Error::other(format!("{} is missing from the environment", env::JOB_SECRET)))
    }

    fn machine_of(&self, peer: Peer) -> Result<u64> {
        let card = self.card(peer)?;
        Ok(card.get("machine").and_then(<[u8]>::first_chunk).copied().map_or(0, u64::from_le_bytes))
    }

    /// Whether `peers`, which are on this node, are in one network namespace. Wrappers such as
    /// containers may give each its own.
    pub fn all_share_loopback(&self, peers: &[Peer]) -> Result<bool> {
        peers
            .iter()
            .try_fold(true, |all, peer| Ok(all && self.machine_of(*peer)? == self.machine()))
    }

    /// How to meet `peer`, unless it has no shared memory, or is out of this process's reach.
    fn contact_of(&self, peer: Peer) -> Result<Option<Contact>> {
        let is_near = self.machine_of(peer)? == self.machine();
        let card = self.card(peer)?;
        Ok(card.get("contact").filter(|_| is_near).and_then(|it| postcard::from_bytes(it).ok()))
    }

    /// Whether `peers`, which are on this node, can all use plain shared memory among them.
    pub fn all_share_memory(&self, peers: &[Peer]) -> Result<bool> {
        peers.iter().try_fold(true, |all, peer| {
            Ok(all && self.contact_of(*peer)?.is_some_and(|contact| contact.shares_memory))
        })
    }

    /// Begins to meet those of `peers` that are on this node, and lists them for [`Node::has_met`].
    pub fn begin_meetings(&self, peers: impl Iterator<Item = Peer>) -> Result<Vec<Peer>> {
        let node = self.node().ok().filter(|node| node.socket().is_some());
        let Some(node) = node else { return Ok(Vec::new()) };
        let near: Vec<_> = peers.filter(|peer| self.is_on_this_node(*peer)).collect();
        for &peer in &near {
            // A process of another job may have forgotten this one, and nothing here shows that.
            if (self.is_of_other_job(peer) || !node.knows(peer))
                && let Some(contact) = self.contact_of(peer)?
            {
                node.begin_meeting(peer, contact);
            }
        }
        Ok(near)
    }

    pub fn is_on_this_node(&self, peer: Peer) -> bool {
        self.node_of(peer) == self.node_of(self.me())
    }

    /// The processes of other jobs that this one shares memory with now, in ascending order.
    pub fn connected_locals(&self) -> Vec<Peer> {
        self.node().map(|node| node.neighbours_from(Peer(self.size() as u32))).unwrap_or_default()
    }

    /// The name of this node for other jobs. It comes before the first remote peer is added.
    pub fn node_name(&self) -> Result<NodeName> {
        if self.remote_peers.borrow().nodes.is_empty() {
            let (mut seen, mut counts, mut names) =
                (HashSet::new(), HashMap::new(), HashMap::new());
            for (first, &node) in
                (0..).zip(self.job_wide.nodes.iter()).filter(|(_, n)| seen.insert(**n))
            {
                let machine = self.machine_of(Peer(first))?;
                let earlier = counts.entry(machine).and_modify(|count| *count += 1).or_insert(0);
                names.insert((machine, *earlier), node);
            }
            self.remote_peers.borrow_mut().nodes = names;
        }
        let (here, remote_peers) = (self.node_of(self.me()), self.remote_peers.borrow());
        let own = remote_peers.nodes.iter().find(|(_, node)| **node == here);
        Ok(*own.expect("every node of the job has a name").0)
    }
}
