//! The `Btl` implementation.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use mortise_sdk::btl::{
    Abilities, Atomic, Btl, Client, Completion, Delivery, Done, Limits, Payload, Registration,
    Remote,
};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Buffer, Class, Context, Counter, Error, Host, Peer, Result};

use crate::contacts::{Contact, Contacts};
use crate::fabric::{self, CqEntry, Endpoint, Operation, Place, Provider, Region, Subject, Target};
use crate::frames::{self, Content, Frames};
use crate::health::{Finding, Greeting};
use crate::params::OfiParams;
use crate::sleep::Alarm;
use crate::tasks::{MAX_TASKS, Task, Tasks};

/// A send fails when its peer has died, which the launcher explains better, or has finalised.
const GRACE: Duration = Duration::from_secs(1);

/// The longest sleep with work in flight: no descriptor announces a retransmission that is due,
/// or the end of `FI_EAGAIN`.
const BUSY_SLEEP: Duration = Duration::from_millis(1);
/// The longest sleep without, since a provider has timers of its own.
const IDLE_SLEEP: Duration = Duration::from_millis(100);

struct Failure {
    /// `None` if it is of the whole endpoint.
    peer: Option<Peer>,
    /// When it is to be reported.
    due: Instant,
    error: Error,
}

pub struct Ofi {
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
    ended: Vec<CqEntry>,
    /// The first failure with each peer, oldest first.
    failures: Vec<Failure>,
    /// The peers whose greeting has not been answered.
    greeted: BTreeSet<Peer>,
    is_finalizing: bool,
    /// The peers that are no longer needed: those of other jobs, and those that another btl serves.
    disconnected: BTreeSet<Peer>,
    /// The last error that named no operation, and that such a peer may have caused.
    last_trouble: String,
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
        let locals = host.local_peers();
        let place = Place {
            is_on_one_node: locals.len() == host.peer_count() as usize,
            turn: locals.iter().position(|peer| *peer == host.me()).unwrap_or(0),
            ranks: host.peer_count() as usize,
        };
        let provider = Provider::choose(params, place, &host.job_name())?;
        debug!("using the provider {} on {}", provider.name, provider.domain);
        // Receives of bulk data must never take the room of those for frames.
        let half_the_receives = (provider.max_receives / 2).max(1);
        let buffers = params.buffer_count.min(half_the_receives);
        let size = params.max_send_size.0.min(provider.max_message);
        let first_task = 2 * buffers;
        let operations = first_task + 2 * MAX_TASKS;
        let endpoint = Endpoint::open(provider, host, operations, params.register_local)?;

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
            greeted: BTreeSet::new(),
            is_finalizing: false,
            disconnected: BTreeSet::new(),
            last_trouble: String::new(),
            bytes_sent: host.counter("bytes_sent", "Bytes sent or put to peers, with framing"),
            bytes_received: host.counter("bytes_received", "Bytes received or got, with framing"),
            endpoint,
        };
        ofi.frames.retry(&mut ofi.endpoint, &mut ofi.contacts)?;
        Ok(ofi)
    }

    /// # Safety
    /// `buffer` is valid for `operation` until `done` is reported.
    unsafe fn start_task(
        &mut self,
        peer: Peer,
        operation: Operation,
        buffer: &Buffer,
        operands: [u64; 2],
        done: Completion,
    ) -> Result<bool> {
        let needed = match operation {
            Operation::Put(_) | Operation::Get(_) => Abilities::PUT,
            Operation::Atomic { .. } => Abilities::ATOMICS,
            _ => Abilities::BULK,
        };
        if !self.limits.abilities.has(needed) {
            return Err(Class::INTERN.error("btl/ofi was asked for more than its provider offers"));
        }
        let contact = self.contacts.get(peer)?;
        let task = Task { peer, address: contact.address, operation, buffer: *buffer, done };
        let is_initiated_here = task.is_initiated_here();
        // SAFETY: by the contract above, and the check.
        let has_started = unsafe { self.tasks.start(&mut self.endpoint, task, operands) }?;
        if has_started && is_initiated_here {
            contact.health.note_start();
        }
        Ok(has_started)
    }

    fn deliver_next(&mut self, to: &mut Delivery) -> Result<bool> {
        if let Some((peer, completion)) = self.tasks.finished.pop_front() {
            // SAFETY: the provider has reported its end, and the task is gone.
            return to.done(unsafe { Done::new(peer, completion) }).map(|()| true);
        }
        let len = self.frames.deliver_next(&self.endpoint, &mut self.contacts, to)?;
        Ok(len.inspect(|len| self.bytes_received.add(*len as u64)).is_some())
    }

    fn progress(&mut self) -> Result<()> {
        let mut ended = std::mem::take(&mut self.ended);
        self.endpoint.progress(|operation| ended.push(operation))?;
        for CqEntry { subject, outcome } in ended.drain(..) {
            match subject {
                Subject::Operation(number) if number < self.first_task => {
                    self.end_frame(number, outcome)?;
                }
                Subject::Operation(number) => self.end_task(number, outcome)?,
                Subject::Greeting(peer) => {
                    self.contacts.get(peer)?.health.note_greeting(outcome.map(drop));
                }
                Subject::Endpoint => outcome.map(drop).or_else(|it| self.note_trouble(it))?,
            }
        }
        self.ended = ended;
        match self.failures.first() {
            Some(first) if !self.is_finalizing && first.due <= Instant::now() => {
                Err(first.error.clone())
            }
            _ => self.tasks.retry(&mut self.endpoint),
        }
    }

    fn end_frame(&mut self, number: usize, outcome: Result<usize, String>) -> Result<()> {
        let Some(peer) = self.frames.end(number, outcome.as_ref().ok().copied()) else {
            return Ok(());
        };
        self.contacts.get(peer)?.health.note_end(true);
        // A late frame, such as a credit, may find that another job has ended.
        if let Err(cause) = outcome
            && !self.disconnected.contains(&peer)
        {
            self.note_failure(Some(peer), cause);
        }
        Ok(())
    }

    fn end_task(&mut self, number: usize, outcome: Result<usize, String>) -> Result<()> {
        let Some(task) = self.tasks.get(number) else { return Ok(()) };
        let (peer, is_initiated_here) = (task.peer, task.is_initiated_here());
        if let Err(cause) = outcome {
            self.note_failure(Some(peer), cause);
            return Ok(());
        }
        let counter = if task.is_incoming() { self.bytes_received } else { self.bytes_sent };
        counter.add(self.tasks.advance(&mut self.endpoint, number)? as u64);
        let is_last = is_initiated_here && self.tasks.get(number).is_none();
        self.contacts.get(peer)?.health.note_end(is_last);
        Ok(())
    }

    /// An error that names no operation ends the job, unless a peer that is being greeted or that has
    /// left may be its cause. If an operation was lost with it, `check_progress` then shows that.
    #[cold]
    fn note_trouble(&mut self, cause: String) -> Result<()> {
        debug!("the provider reports: {cause}");
        for &peer in &self.greeted {
            self.contacts.get(peer)?.health.cause = Some(cause.clone());
        }
        if self.greeted.is_empty() && self.disconnected.is_empty() {
            self.note_failure(None, cause);
        } else {
            self.last_trouble = cause;
        }
        Ok(())
    }

    #[cold]
    fn note_failure(&mut self, peer: Option<Peer>, cause: String) {
        if self.failures.iter().all(|known| known.peer != peer) {
            let with = peer.map(|peer| format!(" in a transfer with {peer}")).unwrap_or_default();
            let error = self.report(&format!("failed{with}")).because(cause);
            self.failures.push(Failure { peer, due: Instant::now() + GRACE, error });
        }
    }

    /// An error that names the device, and what to try.
    fn report(&self, what: &str) -> Error {
        let Provider { name, domain, .. } = self.endpoint.provider();
        Error::other(format!("btl/ofi {what} on {domain} (provider {name})")).help(format!(
            "test {domain} between the nodes with `fi_pingpong -e rdm -p '{name}' -d {domain}`; name \
             another device in btl_ofi_domain, or leave the fabric out with `--mca btl ^ofi`"
        ))
    }

    /// Offers the provider the greetings that are due, and forgets those that have been answered.
    #[cold]
    fn greet(&mut self) -> Result<()> {
        for peer in self.greeted.clone() {
            let Contact { address, health, .. } = self.contacts.get(peer)?;
            if health.greeting == Greeting::Due {
                match self.endpoint.greet(peer, *address, self.frames.nothing()) {
                    Ok(true) => health.greeting = Greeting::Posted,
                    Ok(false) => {}
                    Err(error) => health.note_greeting(Err(error.summary())),
                }
            } else if !health.is_greeting() {
                self.greeted.remove(&peer);
            }
        }
        Ok(())
    }

    fn close_endpoint(&mut self) {
        if self.endpoint.provider().binds_regions() {
            self.regions.clear();
            self.frames.deregister();
            self.tasks.deregister();
        }
        self.endpoint.close();
    }

    /// The token keeps the tags of peers apart, and keeps strangers from guessing them.
    fn tag(&self, token: u64, client: Client, name: u64) -> u64 {
        Context(token).derive(client.0.into()).derive(name).0 & self.endpoint.provider().tag_mask
    }
}

impl Btl for Ofi {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        self.contacts.card()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        self.disconnected.remove(&peer);
        self.contacts.reach(peer, &self.endpoint)
    }

    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload,
    ) -> Result<bool> {
        let len = header.len() + payload.len();
        if len > self.limits.max_frame {
            return Err(Class::INTERN.error(format!("btl/ofi was given a frame of {len} bytes")));
        }
        let Self { frames, endpoint, contacts, .. } = self;
        let sent =
            frames.send(endpoint, contacts, (peer, Content::For(client)), header, payload)?;
        Ok(sent.inspect(|len| self.bytes_sent.add(*len as u64)).is_some())
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        if self.endpoint.is_closed() {
            return Ok(false);
        }
        if !self.greeted.is_empty() {
            self.greet()?;
        }
        self.frames.retry(&mut self.endpoint, &mut self.contacts)?;
        if self.deliver_next(to)? {
            return Ok(true);
        }
        self.progress()?;
        self.deliver_next(to)
    }

    fn is_flushed(&mut self) -> bool {
        // A frame for a job that has ended would be refused for ever.
        self.frames.receivers().all(|peer| self.disconnected.contains(&peer))
            && !self.tasks.is_sending()
    }

    fn descriptor(&mut self) -> Option<i32> {
        Some(self.alarm.descriptor())
    }

    fn may_sleep(&mut self) -> Result<bool> {
        if self.endpoint.is_closed() {
            return self.alarm.set(IDLE_SLEEP).map_err(cannot_wait).map(|()| true);
        }
        let has_events = self.frames.has_arrivals() || !self.tasks.finished.is_empty();
        if has_events || !self.endpoint.may_sleep() {
            return Ok(false);
        }
        let is_busy = self.frames.is_sending() || self.tasks.is_busy() || !self.greeted.is_empty();
        let sleep_time =
            if is_busy || self.endpoint.wait_object().is_none() { BUSY_SLEEP } else { IDLE_SLEEP };
        self.alarm.set(sleep_time).map_err(cannot_wait).map(|()| true)
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let token = self.contacts.get(peer)?.token_in;
        let operation = Operation::ReceiveTagged(self.tag(token, done.client, name));
        // SAFETY: by this method's contract.
        unsafe { self.start_task(peer, operation, buffer, Default::default(), done) }
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let token = self.contacts.get(peer)?.token_out;
        let operation = Operation::SendTagged(self.tag(token, done.client, name));
        // SAFETY: by this method's contract.
        unsafe { self.start_task(peer, operation, buffer, Default::default(), done) }
    }

    unsafe fn register(&mut self, address: *mut u8, len: usize) -> Result<Registration> {
        if !self.limits.abilities.has(Abilities::PUT) {
            return Err(Error::declined("the libfabric provider has no RMA"));
        }
        let (id, mut key) = (self.next_region, [0; 2]);
        self.next_region += 1;
        if len > 0 {
            // SAFETY: by this method's contract.
            let region = unsafe { self.endpoint.register_remote(address, len) }?;
            key = [region.key(), region.origin];
            self.regions.insert(id, region);
        }
        Ok(Registration { id, key: key.into_iter().flat_map(u64::to_le_bytes).collect() })
    }

    fn deregister(&mut self, id: u64) -> Result<()> {
        self.regions.remove(&id);
        Ok(())
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let operation = Operation::Put(target(remote, key)?);
        // SAFETY: by this method's contract.
        unsafe { self.start_task(remote.peer, operation, local, Default::default(), done) }
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let operation = Operation::Get(target(remote, key)?);
        // SAFETY: by this method's contract.
        unsafe { self.start_task(remote.peer, operation, local, Default::default(), done) }
    }

    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let op = fabric::atomic_op(atomic.op).filter(|_| matches!(atomic.width, 4 | 8));
        let op = op.ok_or_else(|| Class::INTERN.error(format!("btl/ofi cannot do {atomic:?}")))?;
        let is_wide = atomic.width == 8;
        // A narrow value is repeated, so that it starts its word in either byte order.
        let word = |value: u64| if is_wide { value } else { value << 32 | u64::from(value as u32) };
        let operands = [atomic.operand, atomic.compare].map(word);
        let operation = Operation::Atomic { target: target(remote, key)?, op, is_wide };
        let result = Buffer::contiguous(atomic.result, atomic.width as usize);
        // SAFETY: by this method's contract.
        unsafe { self.start_task(remote.peer, operation, &result, operands, done) }
    }

    fn leave(&mut self) {
        self.is_finalizing = true;
    }

    fn part_from(&mut self, peer: Peer) {
        self.disconnected.insert(peer);
        self.failures.retain(|failure| failure.peer.is_some_and(|other| other != peer));
        if self.greeted.remove(&peer)
            && let Ok(Contact { health, .. }) = self.contacts.get(peer)
            && health.is_greeting()
        {
            health.greeting = Greeting::Unasked;
        }
    }

    fn open_link(&mut self, peer: Peer, _: u32) -> Result<bool> {
        let health = &mut self.contacts.get(peer)?.health;
        if health.greeting == Greeting::Unasked {
            health.greeting = Greeting::Due;
            self.greeted.insert(peer);
            return self.greet().map(|()| false);
        }
        Ok(health.greeting == Greeting::Answered)
    }

    fn check_progress(&mut self, peer: Peer) -> Result<()> {
        let Contact { health, is_in_job, .. } = self.contacts.get(peer)?;
        if health.greeting == Greeting::Failed {
            health.greeting = Greeting::Due;
        }
        let finding = health.check();
        if finding == Finding::Well || self.disconnected.contains(&peer) {
            return Ok(());
        }
        if finding == Finding::Unconfirmed {
            // Another job may have ended without a word.
            if *is_in_job && self.endpoint.provider().ends_sends_locally() {
                health.note_query();
                self.frames.ask_for_receipt(peer);
            }
            return Ok(());
        }
        let cause = health.cause.clone().unwrap_or_else(|| self.last_trouble.clone());
        let report = self.report(&format!("gets no answer from {peer}")).because(cause);
        Err(if finding == Finding::Silent { report } else { report.with_code(Error::DECLINED) })
    }

    /// Where nothing would outlive the process, that is left to close the endpoint: `verbs;ofi_rxm`
    /// of libfabric 1.17 can crash if it is closed with completions unread.
    fn close(&mut self) {
        if self.endpoint.provider().may_keep_files() {
            self.close_endpoint();
        }
    }
}

impl Drop for Ofi {
    /// The endpoint must be closed before the memory that it uses goes.
    fn drop(&mut self) {
        self.close_endpoint();
    }
}

fn abilities_of(endpoint: &Endpoint) -> Abilities {
    let mut abilities =
        Abilities::NODE | Abilities::NETWORK | Abilities::BULK | Abilities::MAY_STALL;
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
