//! Messages between nodes.
//!
//! Each is a [flow](super::flows), and arrives one latency after its last byte has left. A rank's frames
//! leave one after another, and so do its bulk transfers to one peer; all else shares the links. A model
//! with sockets has [streams](super::streams) instead.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use mortise_abi::Peer;
use mortise_plugin::{Error, Result};

use super::port::Content;
use super::{Event, Fabric, Message, Time, time};

/// What a plain flow carries beside its data. SimGrid counts as much.
const ENVELOPE: usize = 16;

/// The sender, the receiver unless that may be any, and whether the messages are bulk.
pub(super) type LaneId = (Peer, Option<Peer>, bool);

/// A flow's cargo.
pub(super) struct Transit {
    message: Message,
    latency: Time,
}

impl Fabric {
    pub(super) fn send_between(&mut self, mut message: Message, header: usize) -> Result<()> {
        let from = message.from.index();
        self.now(from);
        let mut start = self.spend(from, time(self.model.between.overhead));
        if !self.model.plain_flows {
            message.len += header;
        } else if message.len == 0 {
            return self.hand_over(message, [start; 2], 0, time(self.model.between.overhead));
        } else {
            message.len += ENVELOPE;
            start = start.saturating_add(self.route(message.from, message.to)?.1);
        }
        self.schedule(start, Event::Leave(message));
        Ok(())
    }

    fn lane(&self, message: &Message) -> LaneId {
        let is_bulk = !matches!(message.content, Content::Frame(_));
        (message.from, (is_bulk || self.model.plain_flows).then_some(message.to), is_bulk)
    }

    pub(super) fn leave(&mut self, now: Time, message: Message) -> Result<()> {
        if self.model.has_sockets() {
            return self.write(now, message);
        }
        match self.lanes.entry(self.lane(&message)) {
            Entry::Occupied(mut lane) => lane.get_mut().push_back(message),
            Entry::Vacant(lane) => {
                lane.insert(VecDeque::new());
                self.start_flow(now, message)?;
            }
        }
        Ok(())
    }

    fn start_flow(&mut self, now: Time, message: Message) -> Result<()> {
        let (route, latency) = self.route(message.from, message.to)?;
        let latency = if self.model.plain_flows { 0 } else { latency };
        self.flows.start(now, &route, message.len, Transit { message, latency });
        Ok(())
    }

    pub(super) fn end_flow(
        &mut self,
        now: Time,
        Transit { message, latency }: Transit,
    ) -> Result<()> {
        let lane = self.lane(&message);
        self.hand_over(message, [now; 2], latency, time(self.model.between.overhead))?;
        match self.lanes.get_mut(&lane).and_then(VecDeque::pop_front) {
            Some(next) => self.start_flow(now, next)?,
            None => _ = self.lanes.remove(&lane),
        }
        Ok(())
    }

    /// The links from one rank to another, and their latency.
    pub(super) fn route(&mut self, from: Peer, to: Peer) -> Result<(Vec<usize>, Time)> {
        let [from, to] = [from, to].map(|peer| self.ranks[peer.index()].node);
        let (mut route, mut latency) = (Vec::new(), time(self.model.between.latency));
        for link in self.network.route(from, to) {
            let (index, hop) = self.link(link)?;
            route.push(index);
            latency = latency.saturating_add(hop);
        }
        if route.is_empty() {
            return Err(Error::other(format!(
                "the network has no route from node {from} to node {to}"
            )));
        }
        Ok((route, latency))
    }

    fn link(&mut self, number: u64) -> Result<(usize, Time)> {
        if let Some(known) = self.links.get(&number) {
            return Ok(*known);
        }
        let link = self.network.link(number);
        link.validate()?;
        let mortise_network::Link { name, bandwidth, hops } = link;
        self.link_names.push(name.to_string());
        let index = self.flows.add_link(bandwidth * self.model.between.bandwidth / 1e12);
        Ok(*self
            .links
            .entry(number)
            .or_insert((index, (hops * time(self.model.hop) as f64) as Time)))
    }
}
