//! Moves messages through a model, as discrete events.
//!
//! Each rank has a clock, which its sends, its receives and its own work advance. [`between`] takes
//! the messages that leave their node.

mod between;
mod flows;
mod port;
pub(crate) mod shape;
mod streams;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::time::Duration;

use mortise_abi::Peer;
use mortise_mca::Mca;
use mortise_network::NetworkRef;
use mortise_plugin::{Error, Result};
use mortise_runtime::local::Place;
use slab::Slab;

use self::between::{LaneId, Transit};
use self::flows::Flows;
pub(crate) use self::port::Port;
use self::port::{Arrival, Content, News, Targets};
use self::streams::{Segment, Streams};
use crate::{Link, Machine, Model, phantom, rng};

/// Picoseconds.
pub(crate) type Time = u64;

/// A rank that asks to be polled gets its first turn after this long, and is given up after that.
const SHORTEST_POLL: Time = 100_000;
const LONGEST_POLLING: Time = 10_000_000_000_000;

/// No clock may pass this, which is 106 days, so that no sum of two times overflows.
const END_OF_TIME: Time = Time::MAX / 2;

/// What one link has carried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LinkLoad {
    pub name: String,
    /// With the headers of frames.
    pub bytes: u64,
    /// The time that they take at its full bandwidth.
    pub busy: Duration,
}

struct Message {
    from: Peer,
    to: Peer,
    len: usize,
    content: Content,
}

enum Event {
    Leave(Message),
    Reach(Segment),
    Arrive(Peer, Arrival),
    /// A rank has done computing.
    Resume(usize),
    Poll(usize),
}

#[derive(Default)]
struct Rank {
    node: u32,
    place: Place,
    clock: Time,
    inbox: VecDeque<Arrival>,
    /// It is outside MPI, so what arrives has to wait.
    is_computing: bool,
    will_be_polled: bool,
    last_moved: Time,
}

pub(crate) struct Fabric {
    model: Model,
    random: fastrand::Rng,
    ranks: Vec<Rank>,
    /// Time, the order of scheduling, and the place in `events`.
    agenda: BinaryHeap<Reverse<(Time, u64, usize)>>,
    events: Slab<Event>,
    scheduled: u64,
    network: NetworkRef,
    /// For the network's links that have been used: the index in `flows`, and the latency.
    links: HashMap<u64, (usize, Time)>,
    link_names: Vec<String>,
    flows: Flows<Transit>,
    /// Those that have a flow, each with the messages that wait behind it.
    lanes: HashMap<LaneId, VecDeque<Message>>,
    streams: Streams,
    /// When the last frame between two ranks arrives: the next must not overtake it.
    last_arrival: HashMap<(Peer, Peer), Time>,
    targets: Targets,
}

impl Fabric {
    pub fn new(machine: &Machine, model: &Model, mca: &Mca) -> Result<Self> {
        let nodes = machine.nodes.iter().max().map_or(0, |last| last.saturating_add(1));
        let rank = |(index, &node): (usize, &u32)| {
            let place = machine.places.get(index).copied().unwrap_or_default();
            Rank { node, place, ..Rank::default() }
        };
        let (agenda, events, links, link_names, lanes, last_arrival) = Default::default();
        Ok(Self {
            model: model.clone(),
            random: rng(model.seed, []),
            ranks: machine.nodes.iter().enumerate().map(rank).collect(),
            network: shape::open(mca, &model.shape, nodes)?,
            flows: Flows::new(time(model.between.latency + model.hop)),
            targets: Targets::new(machine.has_payloads)?,
            scheduled: 0,
            agenda,
            events,
            links,
            link_names,
            lanes,
            streams: Streams::new(),
            last_arrival,
        })
    }

    /// Starts a run: sets every clock to the latest, which it returns, and has each rank come late by
    /// up to `skew`. No message may be under way.
    pub fn begin(&mut self, skew: Duration) -> Time {
        let latest = self.ranks.iter().map(|rank| rank.clock).max().unwrap_or(0);
        for index in 0..self.ranks.len() {
            (self.ranks[index].clock, self.ranks[index].last_moved) = (latest, latest);
            self.compute(index, (time(skew) as f64 * rng(self.model.seed, [index]).f64()) as Time);
        }
        self.last_arrival.clear();
        self.flows.links.iter_mut().for_each(|link| link.carried = 0);
        latest
    }

    /// The clock of the rank whose turn it is, with the copying and arithmetic that it has just done.
    pub fn now(&mut self, rank: usize) -> Time {
        let [copied, reduced] = phantom::take_work();
        self.spend(rank, transfer(copied, self.model.copy) + transfer(reduced, self.model.reduce))
    }

    /// The same for any rank.
    pub fn clock(&self, rank: usize) -> Time {
        self.ranks[rank].clock
    }

    fn spend(&mut self, rank: usize, time: Time) -> Time {
        let clock = &mut self.ranks[rank].clock;
        *clock = clock.saturating_add(time).min(END_OF_TIME);
        *clock
    }

    /// The rank leaves MPI for so long, and has no turn meanwhile.
    pub fn compute(&mut self, rank: usize, time: Time) {
        if time > 0 {
            self.ranks[rank].is_computing = true;
            let end = self.spend(rank, time);
            self.schedule(end, Event::Resume(rank));
        }
    }

    pub fn is_computing(&self, rank: usize) -> bool {
        self.ranks[rank].is_computing
    }

    /// Ends a rank's turn. One that `wants_poll` gets another although nothing arrives, ever more
    /// seldom while that is in vain.
    pub fn end_turn(&mut self, index: usize, has_moved: bool, wants_poll: bool) {
        let (now, rank) = (self.now(index), &mut self.ranks[index]);
        if has_moved {
            rank.last_moved = now;
        }
        let idle = now - rank.last_moved;
        if wants_poll
            && idle < LONGEST_POLLING
            && !std::mem::replace(&mut rank.will_be_polled, true)
        {
            self.schedule(now + SHORTEST_POLL.max(idle / 8), Event::Poll(index));
        }
    }

    /// Runs until some rank has something to do; `None` if none will have.
    pub fn next_turn(&mut self) -> Result<Option<usize>> {
        loop {
            let (own, flows) = (self.agenda.peek().map(|entry| entry.0.0), self.flows.next_time());
            let Some(now) = own.into_iter().chain(flows).min() else { return Ok(None) };
            if now >= END_OF_TIME {
                return Err(Error::other("the run takes more than 100 days of modelled time"));
            }
            // On a tie flows come last, so that all that start together are shared in one pass.
            if own != Some(now) {
                if let Some(transit) = self.flows.advance(now) {
                    self.end_flow(now, transit)?;
                }
                continue;
            }
            let Some(Reverse((_, _, event))) = self.agenda.pop() else { continue };
            let index = match self.events.remove(event) {
                Event::Leave(message) => {
                    self.leave(now, message)?;
                    continue;
                }
                Event::Reach(segment) => {
                    self.reach(now, segment)?;
                    continue;
                }
                Event::Arrive(to, arrival) => {
                    self.ranks[to.index()].inbox.push_back(arrival);
                    to.index()
                }
                Event::Resume(index) => {
                    self.ranks[index].is_computing = false;
                    index
                }
                Event::Poll(index) => {
                    self.ranks[index].will_be_polled = false;
                    index
                }
            };
            let rank = &mut self.ranks[index];
            if !rank.is_computing {
                rank.clock = rank.clock.max(now);
                return Ok(Some(index));
            }
        }
    }

    /// The links that have been busy for longest since the run began.
    pub fn busiest_links(&self, most: usize) -> Vec<LinkLoad> {
        let busy = |link: &flows::Link| (link.carried as f64 / link.capacity) as Time;
        let all = self.flows.links.iter().zip(&self.link_names);
        let mut used: Vec<_> = all.filter(|(link, _)| link.carried > 0).collect();
        used.sort_by_key(|(link, _)| Reverse(busy(link)));
        let load = |&(link, name): &(&flows::Link, &String)| LinkLoad {
            name: name.clone(),
            bytes: link.carried,
            busy: duration(busy(link)),
        };
        used.iter().take(most).map(load).collect()
    }

    /// The message's length does not count its `header` yet.
    fn send(&mut self, mut message: Message, header: usize) -> Result<()> {
        let (from, to) = (message.from.index(), message.to.index());
        let (sender, receiver) = (&self.ranks[from], &self.ranks[to]);
        if sender.node != receiver.node {
            return self.send_between(message, header);
        }
        message.len += header;
        // Both ranks copy, and the receiver starts on the first part while the sender goes on.
        let Link { latency, bandwidth, overhead } =
            self.model.within(sender.place.distance_to(&receiver.place));
        let work = |len| time(overhead) + transfer(len, bandwidth);
        let first_part = message.len.min(self.model.eager_limit.max(port::PIPELINE_STEP));
        let ready = self.now(from) + work(first_part);
        let end = self.spend(from, work(message.len));
        let (latency, work) = (if from == to { 0 } else { time(latency) }, work(message.len));
        self.hand_over(message, [end, ready], latency, work)
    }

    /// The sender is through with a message at `sent`. From `ready` on it travels, and then costs its
    /// receiver `work`.
    fn hand_over(
        &mut self,
        message: Message,
        [sent, ready]: [Time; 2],
        latency: Time,
        work: Time,
    ) -> Result<()> {
        let Message { from, to, content, .. } = message;
        let delay = latency as f64 * (1.0 + self.random.f64() * self.model.jitter);
        let mut arrival = ready.saturating_add(delay as Time);
        if matches!(content, Content::Frame(_)) {
            let last = self.last_arrival.entry((from, to)).or_default();
            arrival = arrival.max(*last);
            *last = arrival;
        }
        let news = self.release(sent, [from, to], content)?;
        self.schedule(arrival, Event::Arrive(to, Arrival { from, work, news }));
        Ok(())
    }

    /// Takes the data from its sender, which hears of that `at` this time. Gives the receiver's news.
    fn release(&mut self, at: Time, [from, to]: [Peer; 2], content: Content) -> Result<News> {
        let (for_sender, for_receiver) = content.deliver(&self.targets)?;
        if let Some(news) = for_sender {
            self.schedule(at, Event::Arrive(from, Arrival { from: to, work: 0, news }));
        }
        Ok(for_receiver)
    }

    fn schedule(&mut self, at: Time, event: Event) {
        self.scheduled += 1;
        self.agenda.push(Reverse((at, self.scheduled, self.events.insert(event))));
    }
}

pub(crate) fn time(duration: Duration) -> Time {
    (duration.as_nanos() * 1000).min(END_OF_TIME.into()) as Time
}

pub(crate) fn duration(time: Time) -> Duration {
    Duration::from_nanos(time / 1000)
}

fn transfer(bytes: usize, bandwidth: f64) -> Time {
    ((bytes as f64 * 1e12 / bandwidth) as Time).min(END_OF_TIME / 2)
}
