//! Messages between nodes.
//!
//! Each is a [flow](super::flows), and arrives one latency after its last byte has left. A rank's frames
//! leave one after another, and so do its bulk transfers to one peer; all else shares the links. No message
//! is through before the bytes that were queued ahead of it, in its connection or at its links.

#![forbid(unsafe_code)]

use std::collections::VecDeque;

use mortise_abi::Peer;
use mortise_plugin::{Error, Result};

use super::port::Content;
use super::{Event, Fabric, Message, Time, time, transfer};

/// What a plain flow carries beside its data. SimGrid counts as much.
const ENVELOPE: usize = 16;

/// The sender, the receiver unless that may be any, and whether the messages are bulk.
pub(super) type LaneId = (Peer, Option<Peer>, bool);

/// Messages that leave in turn.
#[derive(Default)]
pub(super) struct Lane {
    flow: usize,
    waiting: VecDeque<Message>,
    /// Frames that are behind this flow's bulk data in its connection.
    held: Vec<Transit>,
}

/// A flow's cargo.
pub(super) struct Transit {
    message: Message,
    latency: Time,
    /// When the bytes that were queued ahead of it are gone.
    unblocked: Time,
    /// So many of its bytes are no part of this flow. They follow from the send buffer.
    tail: usize,
    /// It is a frame that found bulk data in the send buffer.
    follows_bulk: bool,
}

impl Transit {
    fn is_buffered(&self) -> bool {
        matches!(self.message.content, Content::Buffered(_))
    }
}

fn bulk_lane(message: &Message) -> LaneId {
    (message.from, Some(message.to), true)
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
            start = start.saturating_add(self.route(&message)?.1);
        }
        self.schedule(start, Event::Leave(message));
        Ok(())
    }

    fn lane(&self, message: &Message) -> LaneId {
        match message.content {
            Content::Frame(_) => {
                (message.from, self.model.plain_flows.then_some(message.to), false)
            }
            _ => bulk_lane(message),
        }
    }

    pub(super) fn leave(&mut self, now: Time, message: Message) -> Result<()> {
        match self.lanes.get_mut(&self.lane(&message)) {
            Some(lane) => lane.waiting.push_back(message),
            None => self.start_flow(now, message)?,
        }
        Ok(())
    }

    fn start_flow(&mut self, now: Time, mut message: Message) -> Result<()> {
        let (route, latency) = self.route(&message)?;
        let latency = if self.model.plain_flows { 0 } else { latency };
        let mut wait = match self.model.link_queue {
            0 => 0,
            most => self.flows.queueing(&route, |flow| self.unsent(now, flow, most)),
        };
        let (lane, send_buffer) = (self.lane(&message), self.model.send_buffer);
        let (mut tail, mut follows_bulk) = (0, false);
        match message.content {
            Content::Bulk { .. } if message.len > send_buffer => tail = send_buffer,
            Content::Frame(_) => match self.lanes.get(&bulk_lane(&message)) {
                Some(bulk) if self.flows.cargo(bulk.flow).is_buffered() => follows_bulk = true,
                // It passes the rest of that transfer, but not the full send buffer.
                Some(bulk) => {
                    let rate = self.flows.progress(now, bulk.flow).1;
                    wait = wait.max((send_buffer as f64 / rate) as Time);
                }
                None => {}
            },
            content => {
                let news = self.release(now, [message.from, message.to], content)?;
                message.content = Content::Buffered(news);
            }
        }
        let (bytes, unblocked) = (message.len - tail, now.saturating_add(wait));
        let transit = Transit { message, latency, unblocked, tail, follows_bulk };
        self.lanes.entry(lane).or_default().flow = self.flows.start(now, &route, bytes, transit);
        Ok(())
    }

    pub(super) fn end_flow(&mut self, now: Time, transit: Transit) -> Result<()> {
        if transit.tail > 0 {
            return self.start_flow(now, Message { len: transit.tail, ..transit.message });
        }
        let (id, bulk_id) = (self.lane(&transit.message), bulk_lane(&transit.message));
        let ahead = self.lanes.get_mut(&bulk_id).filter(|bulk| {
            id != bulk_id
                && (transit.follows_bulk || !bulk.held.is_empty())
                && self.flows.cargo(bulk.flow).is_buffered()
        });
        match ahead {
            Some(bulk) => bulk.held.push(transit),
            None => self.arrive(now, transit)?,
        }
        let mut lane = self.lanes.remove(&id).unwrap_or_default();
        lane.held.drain(..).try_for_each(|frame| self.arrive(now, frame))?;
        let Some(next) = lane.waiting.pop_front() else { return Ok(()) };
        self.lanes.insert(id, lane);
        self.start_flow(now, next)
    }

    fn arrive(&mut self, now: Time, transit: Transit) -> Result<()> {
        let Transit { message, latency, unblocked, .. } = transit;
        let mut ready = now.max(unblocked);
        // Its time in a link's queue varies as its latency does. Without that, ranks stay in a lockstep in
        // which no handshake ever meets data.
        if self.model.link_queue > 0 {
            let queued = message.len.min(self.model.link_queue);
            let jitter = self.model.jitter.max(self.model.queue_jitter);
            let most = transfer(queued, self.model.between.bandwidth) as f64 * jitter;
            ready = ready.saturating_add((most * self.random.f64()) as Time);
        }
        self.hand_over(message, [now, ready], latency, time(self.model.between.overhead))
    }

    /// The bytes of a flow's message that are still to go, up to `most`.
    fn unsent(&self, now: Time, flow: usize, most: usize) -> f64 {
        (self.flows.progress(now, flow).0 + self.flows.cargo(flow).tail as f64).min(most as f64)
    }

    /// A message's links, and its latency.
    fn route(&mut self, message: &Message) -> Result<(Vec<usize>, Time)> {
        let [from, to] = [message.from, message.to].map(|peer| self.ranks[peer.index()].node);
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
