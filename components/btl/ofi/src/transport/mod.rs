//! The btl's state, and what happens in a poll.

mod calls;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use mortise_sdk::btl::{Abilities, Client, Event, Limits, Remote};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Class, Context, Counter, Error, Host, Peer, Result};

use crate::contacts::Contacts;
use crate::fabric::{Ended, Endpoint, Provider, Region, Target};
use crate::frames::{self, Frames};
use crate::params::OfiParams;
use crate::sleep::Alarm;
use crate::tasks::{MAX_TASKS, Tasks};

/// A send fails when its peer has died, which the launcher explains better, or has finalised.
const GRACE: Duration = Duration::from_secs(1);

struct Failure {
    peer: Peer,
    /// When it is to be reported.
    due: Instant,
    error: Error,
}

pub struct Ofi {
    /// First, so that it is closed before the memory that it uses goes.
    endpoint: Endpoint,
    frames: Frames,
    tasks: Tasks,
    regions: BTreeMap<u64, Region>,
    next_region: u64,
    contacts: Contacts,
    alarm: Alarm,
    limits: Limits,
    /// Operations with lower numbers belong to `frames`.
    first_task: usize,
    ended: Vec<Ended>,
    /// The first failure with each peer, oldest first.
    failures: Vec<Failure>,
    has_left: bool,
    /// The peers of other jobs that are no longer needed.
    parted: BTreeSet<Peer>,
    bytes_sent: Counter,
    bytes_received: Counter,
}

impl Ofi {
    /// Trouble is an error only if the user named a provider.
    pub fn open(host: &Host, params: OfiParams) -> Result<Self> {
        Self::start(host, &params).map_err(|error| match params.provider_include.join(",") {
            names if names.is_empty() => Error::declined(error.summary()),
            names => error.asked_by(format!("btl_ofi_provider_include = {names}")),
        })
    }

    fn start(host: &Host, params: &OfiParams) -> Result<Self> {
        let peers = host.peer_count() as usize;
        let provider = Provider::choose(params, host.local_peers().len() == peers)?;
        debug!("using the provider {} on {}", provider.name, provider.domain);
        // Receives of bulk data must never take the room of those for frames.
        let half_the_receives = (provider.max_receives / 2).max(1);
        let buffers = params.buffer_count.min(half_the_receives);
        let size = params.max_send_size.0.min(provider.max_message);
        let first_task = 2 * buffers;
        let operations = first_task + 2 * MAX_TASKS;
        let endpoint = Endpoint::open(provider, peers, operations, params.register_local)?;

        let abilities = abilities_of(&endpoint);
        let max_frame = size - frames::HEADER;
        let eager = params.eager_limit.0;
        let mut ofi = Self {
            frames: Frames::new(&endpoint, buffers, size)?,
            tasks: Tasks::new(&endpoint, first_task, half_the_receives)?,
            regions: BTreeMap::new(),
            next_region: 0,
            contacts: Contacts::new(host, &endpoint)?,
            alarm: Alarm::new(endpoint.wait_object()).map_err(cannot_wait)?,
            limits: Limits { abilities, max_frame, fragment: max_frame, eager },
            first_task,
            ended: Vec::new(),
            failures: Vec::new(),
            has_left: false,
            parted: BTreeSet::new(),
            bytes_sent: host.counter("bytes_sent", "Bytes sent or put to peers, with framing"),
            bytes_received: host.counter("bytes_received", "Bytes received or got, with framing"),
            endpoint,
        };
        ofi.frames.retry(&mut ofi.endpoint, &ofi.contacts)?;
        Ok(ofi)
    }

    fn take_event(&mut self) -> Result<Option<Event>> {
        if let Some((peer, completion)) = self.tasks.finished.pop_front() {
            return Ok(Some(Event::done(peer, completion)));
        }
        let frame = self.frames.next(&self.endpoint, &mut self.contacts)?;
        Ok(frame.inspect(|(_, len)| self.bytes_received.add(*len as u64)).map(|(event, _)| event))
    }

    fn progress(&mut self) -> Result<()> {
        let mut ended = std::mem::take(&mut self.ended);
        self.endpoint.progress(|operation| ended.push(operation))?;
        for Ended { number, outcome } in ended.drain(..) {
            let peer = if number < self.first_task {
                // A late frame, such as a credit, may find that another job has ended.
                let receiver = self.frames.end(number, outcome.as_ref().ok().copied());
                receiver.filter(|peer| !self.parted.contains(peer))
            } else {
                self.end_task(number, outcome.is_ok())?
            };
            if let (Some(peer), Err(cause)) = (peer, outcome) {
                self.note_failure(peer, cause);
            }
        }
        self.ended = ended;
        match self.failures.first() {
            Some(first) if !self.has_left && first.due <= Instant::now() => {
                Err(first.error.clone())
            }
            _ => self.tasks.retry(&mut self.endpoint),
        }
    }

    #[cold]
    fn note_failure(&mut self, peer: Peer, cause: impl std::fmt::Display) {
        if self.failures.iter().any(|known| known.peer == peer) {
            return;
        }
        let error =
            Error::other(format!("btl/ofi failed in a transfer with {peer}")).because(cause);
        self.failures.push(Failure { peer, due: Instant::now() + GRACE, error });
    }

    /// Gives the task's peer. A provider also reports trouble that belongs to no operation.
    fn end_task(&mut self, number: usize, went_well: bool) -> Result<Option<Peer>> {
        let Some(task) = self.tasks.get(number) else { return Ok(None) };
        let peer = task.peer;
        if went_well {
            let counter = if task.is_incoming() { self.bytes_received } else { self.bytes_sent };
            counter.add(self.tasks.advance(&mut self.endpoint, number)? as u64);
        }
        Ok(Some(peer))
    }

    /// The token keeps the tags of peers apart, and keeps strangers from guessing them.
    fn tag(&self, token: u64, client: Client, name: u64) -> u64 {
        Context(token).derive(client.0.into()).derive(name).0 & self.endpoint.provider().tag_mask
    }
}

fn abilities_of(endpoint: &Endpoint) -> Abilities {
    let mut abilities = Abilities::NODE | Abilities::NETWORK | Abilities::BULK;
    if endpoint.provider().has_rma {
        abilities = abilities | Abilities::PUT | Abilities::GET;
    }
    if endpoint.has_atomics() {
        abilities = abilities | Abilities::ATOMICS;
    }
    if OfiParams::is_software(&endpoint.provider().name) {
        abilities = abilities | Abilities::COSTLY_POLL;
    }
    abilities
}

/// Where `remote` is for the provider, given the key from its owner's `register`.
fn target(remote: Remote, key: &[u8]) -> Result<Target> {
    let (&[key, origin], []) = key.as_chunks() else {
        return Err(Class::INTERN.error("btl/ofi was given a key that is not its own"));
    };
    let offset = remote.address.wrapping_sub(u64::from_le_bytes(origin));
    Ok(Target { offset, key: u64::from_le_bytes(key) })
}

fn cannot_wait(error: std::io::Error) -> Error {
    Error::other("btl/ofi cannot set up its wake-ups").because(error)
}
