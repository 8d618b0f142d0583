//! Bulk data to and from one peer, cut into stripes that travel side by side.
//!
//! The receiver decides, since it sees when data arrives. For each round it gives every link's btl
//! a slice of its buffer, and asks the sender for that slice. Frames stay on link 0, and bulk data
//! has no order, so MPI's order is kept.
//!
//! Invariant: a transfer's buffer is valid while it is in its slab, and it leaves that only when
//! the btls have reported the end of all its stripes. The stripes of a receive do not overlap.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use mortise_abi::btl::{BtlRef, Client, Completion, Done};
use mortise_abi::{Buffer, Peer};
use mortise_plugin::Result;
use slab::Slab;

use super::shares::{Shares, Stripe};
use super::wire::{Message, Request, malformed};

/// Shorter data goes whole over link 0. Both ends must have the same value.
pub const MIN_STRIPED: usize = 128 << 10;

/// Marks the token of a stripe that is sent, whose rest is the place of its transfer.
const SENT: u64 = 1 << 63;

/// One of a btl's links.
pub struct Link {
    btl: BtlRef,
    number: u32,
}

impl Link {
    pub fn new(btl: &BtlRef, number: u32) -> Self {
        Self { btl: btl.clone(), number }
    }

    pub fn btl(&self) -> &BtlRef {
        &self.btl
    }
}

struct Receive {
    name: u64,
    buffer: Buffer,
    done: Completion,
    /// Bytes that have been given to stripes.
    planned: usize,
    /// How many of those have not arrived.
    missing: usize,
}

struct Send {
    buffer: Buffer,
    done: Completion,
    unrequested: usize,
    in_flight: usize,
}

/// What waits for room in a btl.
#[derive(Clone, Copy)]
enum Step {
    /// Naming the buffer of this stripe.
    Expect(usize),
    Request(Request),
}

pub struct Stripes {
    peer: Peer,
    shares: Shares,
    receives: Slab<Receive>,
    /// Those that have bytes for further rounds, oldest first.
    unplanned: VecDeque<usize>,
    /// The stripes that are expected, each with the place of its receive.
    expected: Slab<(usize, Request, Stripe)>,
    steps: VecDeque<Step>,

    sends: Slab<Send>,
    /// The sends that have not been asked for in full, by client and name.
    named: BTreeMap<(u8, u64), usize>,
    /// Requests that came before their send began.
    early: BTreeMap<(u8, u64), Vec<Request>>,
    /// They wait apart from `steps`, or two peers that are full of receives could not send.
    unsent: VecDeque<(usize, Request)>,
}

impl Stripes {
    pub fn new(peer: Peer) -> Self {
        Self {
            peer,
            shares: Shares::default(),
            receives: Slab::new(),
            unplanned: VecDeque::new(),
            expected: Slab::new(),
            steps: VecDeque::new(),
            sends: Slab::new(),
            named: BTreeMap::new(),
            early: BTreeMap::new(),
            unsent: VecDeque::new(),
        }
    }

    /// # Safety
    /// That of `receive_bulk`.
    pub unsafe fn receive(
        &mut self,
        links: &[Link],
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<()> {
        let receive = Receive { name, buffer: *buffer, done, planned: 0, missing: 0 };
        self.unplanned.push_back(self.receives.insert(receive));
        self.begin_rounds(links)
    }

    /// # Safety
    /// That of `send_bulk`.
    pub unsafe fn send(&mut self, name: u64, buffer: &Buffer, done: Completion) -> Result<()> {
        let send = Send { buffer: *buffer, done, unrequested: buffer.len(), in_flight: 0 };
        let transfer = (done.client.0, name);
        self.named.insert(transfer, self.sends.insert(send));
        let early = self.early.remove(&transfer).unwrap_or_default();
        early.into_iter().try_for_each(|request| self.on_request(request))
    }

    fn begin_rounds(&mut self, links: &[Link]) -> Result<()> {
        let now = Instant::now();
        for (index, Link { btl, number }) in links.iter().enumerate() {
            if self.shares.has(index) {
                continue;
            }
            match if index == 0 { Ok(true) } else { btl.open_link(self.peer, *number) } {
                Ok(true) => self.shares.add(index, now),
                Err(error) if !error.is_declined() => return Err(error),
                _ => {}
            }
        }
        while let Some(&place) = self.unplanned.front().filter(|_| self.shares.has_room()) {
            let receive = &mut self.receives[place];
            let transfer = (receive.done.client.0, receive.name);
            for planned in self.shares.plan(receive.buffer.len() - receive.planned, now) {
                let Stripe { link, len, .. } = planned;
                let (offset, stripe) = (receive.planned, self.expected.vacant_key());
                let request = Request { transfer, offset, len, link, stripe };
                self.steps.push_back(Step::Expect(self.expected.insert((place, request, planned))));
                receive.planned += len;
                receive.missing += 1;
            }
            if receive.planned == receive.buffer.len() {
                self.unplanned.pop_front();
            }
        }
        Ok(())
    }

    pub fn on_request(&mut self, request: Request) -> Result<()> {
        let Some(&place) = self.named.get(&request.transfer) else {
            self.early.entry(request.transfer).or_default().push(request);
            return Ok(());
        };
        let send = &mut self.sends[place];
        // Requests come in order, so each starts where the last one ended.
        if request.offset != send.buffer.len() - send.unrequested || request.len > send.unrequested
        {
            return Err(malformed(self.peer));
        }
        send.unrequested -= request.len;
        send.in_flight += 1;
        if send.unrequested == 0 {
            self.named.remove(&request.transfer);
        }
        self.unsent.push_back((place, request));
        Ok(())
    }

    /// Notes the end of a stripe. If it was the last of its transfer, it gives the end of that.
    pub fn on_ended(&mut self, links: &[Link], stripe: Done) -> Result<Option<Done>> {
        let token = stripe.completion().token;
        let whole = match (token & !SENT) as usize {
            send if token & SENT != 0 => self.on_sent(send),
            stripe => self.on_arrived(links, stripe)?,
        };
        // SAFETY: no stripe of the transfer is left, and it has gone from its slab.
        Ok(whole.map(|done| unsafe { Done::new(self.peer, done) }))
    }

    fn on_sent(&mut self, place: usize) -> Option<Completion> {
        let send = &mut self.sends[place];
        send.in_flight -= 1;
        (send.in_flight == 0 && send.unrequested == 0).then(|| self.sends.remove(place).done)
    }

    fn on_arrived(&mut self, links: &[Link], stripe: usize) -> Result<Option<Completion>> {
        let (place, _, stripe) = self.expected.remove(stripe);
        self.shares.note_arrival(stripe, Instant::now());
        self.begin_rounds(links)?;
        let receive = &mut self.receives[place];
        receive.missing -= 1;
        let is_whole = receive.missing == 0 && receive.planned == receive.buffer.len();
        Ok(is_whole.then(|| self.receives.remove(place).done))
    }

    pub fn has_backlog(&self) -> bool {
        !self.steps.is_empty() || !self.unsent.is_empty()
    }

    /// Offers the btls what waits. Returns whether they took anything.
    pub fn flush(&mut self, links: &[Link]) -> Result<bool> {
        let mut moved = false;
        while let Some(&step) = self.steps.front() {
            match step {
                Step::Expect(stripe) if self.expect(links, stripe)? => {
                    self.steps[0] = Step::Request(self.expected[stripe].1);
                }
                Step::Request(it) if Message::Request(it).send(&links[0].btl, self.peer)? => {
                    self.steps.pop_front();
                }
                _ => break,
            }
            moved = true;
        }
        while let Some(&(place, request)) = self.unsent.front()
            && self.send_stripe(links, place, request)?
        {
            self.unsent.pop_front();
            moved = true;
        }
        Ok(moved)
    }

    fn expect(&self, links: &[Link], stripe: usize) -> Result<bool> {
        let (place, Request { offset, len, link, .. }, _) = self.expected[stripe];
        let (slice, name) = (self.receives[place].buffer.slice(offset, len), stripe as u64);
        let (Link { btl, number }, done) = (&links[link], completion(name));
        // SAFETY: the module's invariant.
        unsafe {
            match number {
                0 => btl.receive_bulk(self.peer, name, &slice, done),
                _ => btl.receive_bulk_over(self.peer, *number, name, &slice, done),
            }
        }
    }

    fn send_stripe(&self, links: &[Link], place: usize, request: Request) -> Result<bool> {
        let Link { btl, number } = links.get(request.link).ok_or_else(|| malformed(self.peer))?;
        let slice = self.sends[place].buffer.slice(request.offset, request.len);
        let (name, done) = (request.stripe as u64, completion(SENT | place as u64));
        // SAFETY: the module's invariant.
        unsafe {
            match number {
                0 => btl.send_bulk(self.peer, name, &slice, done),
                _ => btl.send_bulk_over(self.peer, *number, name, &slice, done),
            }
        }
    }
}

fn completion(token: u64) -> Completion {
    Completion { client: Client::HOST, token }
}
