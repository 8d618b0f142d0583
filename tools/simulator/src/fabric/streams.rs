//! Messages between nodes, as TCP moves them.
//!
//! Each pair of ranks has a stream each way, which sends segments as far as its window allows. A link
//! passes segments on in the order in which they came, acknowledgements among them. So one flow's queue
//! holds up another's window, and a sender goes on at full speed although its receiver's link is busy.

#![forbid(unsafe_code)]

use std::collections::{HashMap, VecDeque};

use mortise_abi::Peer;
use mortise_plugin::Result;

use super::port::Content;
use super::{Event, Fabric, Message, Time, time};

/// The data in a packet, and how many of those a new connection may have under way.
const PACKET: usize = 1448;
const FIRST_WINDOW: usize = 10 * PACKET;

/// A segment stands for several packets, so that a window has no more than about this many.
const SEGMENTS: usize = 16;

const CONNECTED: &str = "a stream is connected before it is used";

/// The streams that have been used, by sender and receiver.
pub(super) type Streams = HashMap<[Peer; 2], Stream>;

pub(super) struct Stream {
    /// The links there and back, and the latency one way.
    routes: [Vec<usize>; 2],
    latency: Time,
    /// Bulk transfers that the socket has yet to take, each with its remaining length. Frames pass them.
    bulk: VecDeque<Message>,
    /// What the socket has yet to send: lengths, and the messages that end with them.
    unsent: VecDeque<(usize, Option<Message>)>,
    /// The socket keeps bytes until they are acknowledged.
    kept: usize,
    in_flight: usize,
    /// It grows by what is acknowledged, up to `ceiling`.
    window: usize,
    usual_window: usize,
    /// It is drawn anew after so many more bytes.
    ceiling: (usize, usize),
}

impl Stream {
    /// Congestion control moves a window within a factor of two. Were all windows equal, ranks would
    /// keep a lockstep that real ones soon lose.
    fn acknowledge(&mut self, len: usize, random: &mut fastrand::Rng) {
        (self.kept, self.in_flight) = (self.kept - len, self.in_flight - len);
        self.ceiling = match self.ceiling {
            (ceiling, left) if left > len => (ceiling, left - len),
            _ => {
                let drawn = self.usual_window as f64 * (random.f64() - 0.5).exp2();
                (drawn.ceil() as usize, self.usual_window)
            }
        };
        self.window = (self.window + len).min(self.ceiling.0);
    }
}

/// A segment, or its acknowledgement, whose first byte is at a link.
pub(super) struct Segment {
    ends: [Peer; 2],
    len: usize,
    is_acknowledgement: bool,
    /// The place of that link in the route.
    step: usize,
    /// When its last byte has left the links before.
    tail: Time,
    completes: Option<Message>,
}

impl Fabric {
    pub(super) fn write(&mut self, now: Time, message: Message) -> Result<()> {
        let ends = [message.from, message.to];
        if !self.streams.contains_key(&ends) {
            self.connect(ends)?;
        }
        let stream = self.stream(ends);
        if matches!(message.content, Content::Frame(_)) {
            stream.kept += message.len;
            stream.unsent.push_back((message.len, Some(message)));
        } else {
            stream.bulk.push_back(message);
        }
        self.fill_socket(now, ends)?;
        self.send_segments(now, ends);
        Ok(())
    }

    fn connect(&mut self, [from, to]: [Peer; 2]) -> Result<()> {
        let ((there, latency), (back, _)) = (self.route(from, to)?, self.route(to, from)?);
        let on_the_wire = (2.0 * latency as f64 * self.model.between.bandwidth / 1e12) as usize;
        // Even its narrowest window fills the wire.
        let usual_window = match self.model.link_queue {
            0 => self.model.send_buffer,
            queued => queued.saturating_add(on_the_wire).max(2 * on_the_wire),
        };
        let (bulk, unsent, kept, in_flight, ceiling) = Default::default();
        let (routes, window) = ([there, back], FIRST_WINDOW.min(usual_window));
        let stream = Stream {
            routes,
            latency,
            bulk,
            unsent,
            kept,
            in_flight,
            window,
            usual_window,
            ceiling,
        };
        self.streams.insert([from, to], stream);
        Ok(())
    }

    fn stream(&mut self, ends: [Peer; 2]) -> &mut Stream {
        self.streams.get_mut(&ends).expect(CONNECTED)
    }

    /// A bulk send ends when the socket has taken its last byte.
    fn fill_socket(&mut self, now: Time, ends: [Peer; 2]) -> Result<()> {
        let size = self.model.send_buffer.max(self.stream(ends).usual_window);
        loop {
            let stream = self.stream(ends);
            let room = size.saturating_sub(stream.kept);
            let Some(mut message) = stream.bulk.pop_front_if(|_| room > 0) else { return Ok(()) };
            let len = message.len.min(room);
            stream.kept += len;
            let whole = if len < message.len {
                message.len -= len;
                stream.bulk.push_front(message);
                None
            } else {
                message.content = Content::Buffered(self.release(now, ends, message.content)?);
                Some(message)
            };
            self.stream(ends).unsent.push_back((len, whole));
        }
    }

    fn send_segments(&mut self, now: Time, ends: [Peer; 2]) {
        loop {
            let stream = self.stream(ends);
            let is_open = stream.in_flight < stream.window;
            let Some((left, mut completes)) = stream.unsent.pop_front_if(|_| is_open) else {
                return;
            };
            let len = left.min(PACKET.max(stream.usual_window / SEGMENTS));
            if len < left {
                stream.unsent.push_front((left - len, completes.take()));
            }
            stream.in_flight += len;
            let segment =
                Segment { ends, len, is_acknowledgement: false, step: 0, tail: now, completes };
            self.schedule(now, Event::Reach(segment));
        }
    }

    /// A segment has come to its next link, or an acknowledgement to the sender.
    pub(super) fn reach(&mut self, now: Time, mut segment: Segment) -> Result<()> {
        let Segment { ends, len, is_acknowledgement, step, .. } = segment;
        let stream = self.streams.get_mut(&ends).expect(CONNECTED);
        let (route, latency) = (&stream.routes[usize::from(is_acknowledgement)], stream.latency);
        let Some(&index) = route.get(step) else {
            stream.acknowledge(len, &mut self.random);
            self.fill_socket(now, ends)?;
            self.send_segments(now, ends);
            return Ok(());
        };
        let is_last = step + 1 == route.len();
        let [start, end] =
            self.flows.links[index].pass(now, if is_acknowledgement { 0 } else { len });
        (segment.step, segment.tail) = (step + 1, segment.tail.max(end));
        if !is_last {
            self.schedule(start, Event::Reach(segment));
            return Ok(());
        }
        if let Some(message) = segment.completes.take() {
            self.hand_over(message, [segment.tail; 2], latency, time(self.model.between.overhead))?;
        }
        if !is_acknowledgement {
            (segment.is_acknowledgement, segment.step) = (true, 0);
        }
        self.schedule(segment.tail.saturating_add(latency), Event::Reach(segment));
        Ok(())
    }
}
