//! The state that all of a rank's objects share, and one round of progress.
//!
//! Components never make progress, so nothing that a round calls is already running.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use mortise_abi::btl::{BtlRef, Client, Delivery, Dispatch, Event};
use mortise_abi::pml::{self, PmlRef, Receipt};
use mortise_abi::{Class, Host, Peer, RequestId};
use mortise_mca::{Candidate, Overrides};
use mortise_plugin::{Error, Framework, Result};

use super::addons::Addons;
use super::append_only::AppendOnly;
use super::links::Links;
use super::lock::RuntimeLock;
use super::meetings::Meetings;
use super::mismatch::Mismatches;
use super::network::Network;
use super::profiler::Profiler;
use super::reduction::Kernels;
use super::request::{Kind, Record, Requests};
use super::selection::selector::Selector;
use super::selection::tally::UsageTable;
use super::slow_waits::Waits;
use super::task::Tasks;
use super::transports::{BtlOpener, Polled, Transport, Transports};
use super::wait::Pacer;
use super::windows::Windows;
use crate::process::Process;
use crate::process::events::EventType;
use crate::process::select::open_best;

/// Polls of one btl in a round, so that a flood starves no other.
pub(crate) const BATCH: usize = 64;

/// Work that calls a user's function. It runs outside the lock, so it changes no reference count.
pub(crate) type Callback = Box<dyn FnOnce() -> Result<()>>;

/// Waits until the given ranks can be reached; with `None`, until all have joined the job.
pub(crate) type Join = fn(&Rc<Engine>, Option<&[Peer]>) -> Result<()>;

pub(crate) struct Engine {
    pub requests: Requests,
    pub tasks: Tasks,
    pub windows: Windows,
    /// Users' functions, waiting to run outside the lock.
    callbacks: RefCell<VecDeque<(RequestId, Callback)>>,
    /// A task, a window, a callback or the pml waits for the next round.
    has_deferred_work: Cell<bool>,
    /// The pml or a window does.
    clients_have_work: Cell<bool>,
    pml_has_work: Cell<bool>,
    /// The deferred work of this round has got somewhere.
    moved: Cell<bool>,
    /// How the components of each framework were chosen.
    pub records: RefCell<Vec<mortise_mca::Record>>,
    pub tally: UsageTable,
    pub kernels: Kernels,
    pub mismatches: Mismatches,
    pub meetings: Meetings,
    pub links: Links,
    /// Acts on revocations of communicators, which are the affair of a layer above.
    pub tend_revocations: Cell<fn(&Engine)>,
    pub addons: Addons,
    pub profiler: OnceCell<Rc<Profiler>>,
    pub pacer: Pacer,
    pub waits: Waits,
    pub lock: Arc<RuntimeLock>,
    pub process: Rc<Process>,
    yields_at_once: bool,
    /// A transport or the pml has failed, and nothing more can be done.
    broken: OnceCell<Error>,
    join: Join,
    upper_state: UpperState,
    opened: OnceCell<Opened>,
    /// It is used only during a btl's `poll`, which makes no progress of its own.
    delivery: UnsafeCell<Delivery<'static>>,
    polled: AppendOnly<Polled>,
    transports: AppendOnly<Transports>,
}

/// What a rank opens by itself, before it joins the job.
pub(crate) struct Opened {
    /// It is replaced only by [`Engine::switch_pml`].
    pml: UnsafeCell<PmlRef>,
    pub pml_name: RefCell<String>,
    pub network: RefCell<Option<Network>>,
    pub selector: Rc<Selector>,
    pub opener: RefCell<BtlOpener>,
    pub has_joined: Cell<bool>,
}

impl Opened {
    /// The names of the coll components, by falling priority.
    pub fn colls(&self) -> String {
        let names: Vec<_> = self.selector.members.iter().map(|member| member.name()).collect();
        names.join(",")
    }
}

/// A list of what the layers above keep for each rank, one value of each type.
#[derive(Default)]
struct UpperState(OnceCell<Box<(Box<dyn Any>, UpperState)>>);

impl Engine {
    pub fn new(process: Process, lock: Arc<RuntimeLock>, join: Join) -> Rc<Self> {
        lock.page.get_or_init(|| process.page);
        let requests = Requests::new();
        requests.set_observed(process.witness.is_some());
        Rc::new(Self {
            requests,
            tasks: Tasks::default(),
            windows: Windows::default(),
            callbacks: RefCell::default(),
            has_deferred_work: Cell::new(false),
            clients_have_work: Cell::new(false),
            pml_has_work: Cell::new(false),
            moved: Cell::new(false),
            records: RefCell::default(),
            tally: UsageTable::default(),
            kernels: Kernels::default(),
            mismatches: Mismatches::default(),
            meetings: Meetings::default(),
            links: Links::default(),
            tend_revocations: Cell::new(|_| ()),
            addons: Addons::default(),
            profiler: OnceCell::new(),
            pacer: Pacer::default(),
            waits: Waits::default(),
            lock,
            yields_at_once: process.oversubscribed || process.params.yield_when_idle,
            process: Rc::new(process),
            broken: OnceCell::new(),
            join,
            upper_state: UpperState::default(),
            opened: OnceCell::new(),
            delivery: Delivery::new(Box::leak(Box::new(|_: Event<'_>| Ok(1)))).into(),
            polled: AppendOnly::new(Polled::default()),
            transports: AppendOnly::new(Transports::default()),
        })
    }

    /// This rank's one `T`, which belongs to a layer above.
    pub fn state<T: Default + Any>(&self) -> &T {
        let mut list = &self.upper_state;
        loop {
            let new = || Box::new((Box::<T>::default() as Box<dyn Any>, UpperState::default()));
            let (value, rest) = &**list.0.get_or_init(new);
            match value.downcast_ref() {
                Some(value) => return value,
                None => list = rest,
            }
        }
    }

    /// Opens the add-ons, the pml and the coll components. `only_btl` stands in for all the btl components.
    pub fn open_components(self: &Rc<Self>, only_btl: Option<BtlRef>) -> Result<()> {
        self.addons.open_all(self)?;
        self.update_observers();
        let opener = RefCell::new(BtlOpener::new(self, only_btl)?);
        let (pml, name, network) = self.open_pml(|_| Ok(()))?;
        let selector = Selector::open(self, &Overrides::default())?;
        self.process.warn_of_settings();
        self.opened.get_or_init(|| Opened {
            pml: pml.into(),
            pml_name: name.into(),
            network: network.into(),
            selector,
            opener,
            has_joined: Cell::new(false),
        });
        self.connect_delivery();
        Ok(())
    }

    /// Opens the best pml of those that are `allowed`.
    fn open_pml(
        self: &Rc<Self>,
        allowed: impl Fn(&str) -> Result<()>,
    ) -> Result<(PmlRef, String, Option<Network>)> {
        let ((pml, name), record) = open_best::<pml::Framework, _>(&self.process.mca, |pml| {
            allowed(pml.name())?;
            Ok((self.open(pml)?, pml.name().to_owned()))
        })?;
        let mut records = self.records.borrow_mut();
        records.retain(|earlier| earlier.framework != record.framework);
        records.push(record);
        Network::of(&pml).map(|network| (pml, name, network))
    }

    /// Changes to the pml `name`, which `rank` has chosen. That can be done only while the job is being
    /// joined, by a rank that has made no communicator.
    pub fn switch_pml(self: &Rc<Self>, name: &str, rank: Peer) -> Result<()> {
        if !self.transports().all.is_empty() {
            return Err(Error::other("a session has begun to use the first"));
        }
        let refusal = || Err(Error::declined(format!("{rank} has chosen `{name}`")));
        let (pml, name, network) =
            self.open_pml(|it| if it == name { Ok(()) } else { refusal() })?;
        let opened = self.opened();
        // SAFETY: without transports there is no communicator and no progress, so none borrows the pml.
        drop(unsafe { opened.pml.get().replace(pml) });
        opened.pml_name.replace(name);
        opened.network.replace(network);
        self.connect_delivery();
        Ok(())
    }

    fn connect_delivery(&self) {
        let delivery = Delivery::to_host(self, self.pml());
        // SAFETY: no btl is being polled. The engine keeps the pml, and stays where it is.
        unsafe { self.delivery.get().cast::<Delivery<'_>>().write(delivery) };
    }

    /// Opens a component, and lets the add-ons wrap it.
    pub fn open<F: Framework<Host = Host>>(
        self: &Rc<Self>,
        candidate: &Candidate<F>,
    ) -> Result<F::Module> {
        let host = super::host::new(self, candidate);
        self.addons.wrap::<F>(candidate.name(), candidate.open(&host)?)
    }

    /// Makes sure that the other ranks can be reached. The first call waits for all of them.
    pub fn join(self: &Rc<Self>) -> Result<()> {
        if self.opened().has_joined.get() { Ok(()) } else { (self.join)(self, None) }
    }

    /// Makes sure that `peers` can be reached, and waits for no others. Each of them does the same for
    /// this process. With none, it only provides shared memory.
    pub fn meet(self: &Rc<Self>, peers: &[Peer]) -> Result<()> {
        if !self.opened().has_joined.get() {
            (self.join)(self, Some(peers))?;
        }
        self.greet(peers.iter().copied())
    }

    /// Keeps the record of a selection, unless an equal one is kept already.
    pub fn note_selection(&self, record: mortise_mca::Record) {
        let mut records = self.records.borrow_mut();
        if !records.contains(&record) {
            records.push(record);
        }
    }

    /// Puts the btls that have been opened to use.
    pub fn use_transports(&self) -> Result<()> {
        let opener = self.opened().opener.borrow();
        // Every set is kept for good, and each spawn or connection comes here.
        if !opener.has_changed_since(self.transports()) {
            self.watch_sources();
            return Ok(());
        }
        let before = self.transports();
        let now = opener.transports(before, self.opened().network.borrow().clone())?;
        let mut records = self.records.borrow_mut();
        records.retain(|record| Some(record) != before.record.as_ref());
        records.extend(now.record.clone());
        self.polled.set(now.polled());
        self.transports.set(now);
        self.watch_sources();
        Ok(())
    }

    /// The btl that carries messages to `peer`, which is contacted if it has not been.
    pub fn route(&self, peer: Peer) -> Result<&Transport> {
        let (transports, before) = (self.transports(), self.transports().usage.get());
        let transport = transports.route(&self.process, peer)?;
        if transports.usage.get() != before {
            self.polled.set(transports.polled());
        }
        Ok(transport)
    }

    #[inline(always)]
    pub fn opened(&self) -> &Opened {
        self.opened.get().expect("no communicator exists before the components are open")
    }

    #[inline(always)]
    pub fn pml(&self) -> &PmlRef {
        // SAFETY: see `switch_pml`.
        unsafe { &*self.opened().pml.get() }
    }

    #[inline(always)]
    pub fn transports(&self) -> &Transports {
        self.transports.get()
    }

    #[inline(always)]
    pub fn yields_at_once(&self) -> bool {
        self.yields_at_once
    }

    /// Polls everything once. Returns whether anything happened.
    #[inline(never)]
    pub fn progress(&self) -> bool {
        self.poll_costly() | self.progress_until(|| false)
    }

    /// Likewise, but only the cheap btls that are polled in every round, each at `most` so often.
    pub fn progress_cheaply(&self, most: usize) -> bool {
        let polled = self.polled.get();
        self.take_events(&polled.always[..polled.cheap], most, &mut || false).is_some()
            | self.run_deferred()
    }

    /// Polls those same btls up to `rounds` times, until `done` holds. It runs no task, so one may call it.
    #[inline(always)]
    pub fn spin_until(&self, rounds: u32, mut done: impl FnMut() -> bool) {
        for _ in 0..rounds {
            if done() {
                return;
            }
            let polled = self.polled.get();
            self.take_events(&polled.always[..polled.cheap], BATCH, &mut done);
        }
    }

    /// Polls the btls that are in use and does the deferred work, unless `enough` holds before that.
    #[inline(always)]
    pub(super) fn progress_until(&self, mut enough: impl FnMut() -> bool) -> bool {
        match self.take_events(&self.polled.get().always, BATCH, &mut enough) {
            Some(true) => true,
            events => self.run_deferred() || events.is_some(),
        }
    }

    /// Polls the btls that [`Engine::progress_until`] leaves out.
    #[inline(always)]
    pub(super) fn poll_costly(&self) -> bool {
        #[inline(never)]
        fn poll(engine: &Engine, btls: &[BtlRef]) -> bool {
            engine.take_events(btls, BATCH, &mut || false).is_some()
        }
        let btls = &self.polled.get().seldom;
        !btls.is_empty() && poll(self, btls)
    }

    /// `None` if there was no event; else whether they were `enough`.
    #[inline(always)]
    fn take_events(
        &self,
        btls: &[BtlRef],
        most: usize,
        enough: &mut impl FnMut() -> bool,
    ) -> Option<bool> {
        let mut outcome = None;
        for btl in btls {
            for _ in 0..most {
                // SAFETY: see the field.
                if !self.or_abort(btl.poll(unsafe { &mut *self.delivery.get() })) {
                    break;
                }
                if self.clients_have_work.get() {
                    self.resume_clients();
                }
                if enough() {
                    return Some(true);
                }
                outcome = Some(false);
            }
        }
        outcome
    }

    /// Lets the pml and the windows send what they could not while a btl was delivering or full.
    /// Returns whether the pml got further.
    #[inline(never)]
    fn resume_clients(&self) -> bool {
        self.clients_have_work.set(false);
        let links_moved = self.links.has_work() && self.or_abort(self.advance_links());
        let moved = self.pml_has_work.replace(false) && self.or_abort(self.pml().progress());
        self.windows.run_ready(self);
        moved || links_moved
    }

    /// Something has been queued for the next round. With `moved`, this round does not count as idle.
    #[inline(always)]
    pub fn defer(&self, moved: bool) {
        self.has_deferred_work.set(true);
        self.moved.update(|before| before || moved);
    }

    pub fn defer_pml(&self) {
        self.pml_has_work.set(true);
        self.defer_client(false);
    }

    #[inline]
    pub(super) fn defer_client(&self, moved: bool) {
        self.clients_have_work.set(true);
        self.defer(moved);
    }

    /// Runs `callback` from the top of a later round, outside the lock, and then ends `request`.
    pub fn defer_callback(&self, request: RequestId, callback: Callback) {
        self.callbacks.borrow_mut().push_back((request, callback));
        self.defer(false);
    }

    #[inline(always)]
    fn run_deferred(&self) -> bool {
        self.has_deferred_work.get() && self.run_all_deferred()
    }

    #[inline(never)]
    fn run_all_deferred(&self) -> bool {
        self.has_deferred_work.set(false);
        self.moved.set(false);
        let pml_moved = self.clients_have_work.get() && self.resume_clients();
        self.tasks.run_ready(self);
        let (moved, next) = (self.moved.get(), self.callbacks.borrow_mut().pop_front());
        let Some((request, callback)) = next else { return moved || pml_moved };
        self.defer(true);
        let error = self.lock.unlocked(callback).err();
        self.complete(self.requests.get(request), &Receipt::SENT, error);
        true
    }

    /// Ends a request that the pml does not hold.
    #[inline]
    pub fn complete(&self, record: &Record, receipt: &Receipt, error: Option<Error>) {
        record.receipt.set(*receipt);
        record.is_active.set(false);
        self.moved.set(true);
        if record.notifies.get() || error.is_some() {
            self.after_end(record, error);
        }
    }

    /// Tells those who wait for a request that has just ended.
    #[inline(never)]
    pub(super) fn after_end(&self, record: &Record, error: Option<Error>) {
        if self.requests.is_observed() {
            self.requests.follow(record);
            self.observe(record);
        }
        if let Some((task, failure)) = self.requests.after_end(record, error) {
            task.step_ended(self, failure);
        }
    }

    /// Has the ends of requests reported for as long as anything wants to hear of them.
    pub fn update_observers(&self) {
        let is_watched = self.process.witness.is_some() || self.process.events.are_wanted();
        self.requests.set_observed(is_watched || !self.addons.observers().is_empty());
    }

    /// Tells the profiler, the simulator's witness and tools of a request that has ended.
    fn observe(&self, record: &Record) {
        if let Some(profiler) = self.profiler.get() {
            profiler.note_request(self, record);
        }
        let (envelope, receipt) = (record.envelope.get(), record.receipt.get());
        let (event, rank, tag, len) = match record.kind.get() {
            Kind::Receive => (EventType::MessageReceived, receipt.source, receipt.tag, receipt.len),
            Kind::Send { dest, .. } => (EventType::SendDrained, dest, envelope.tag, usize::MAX),
            _ => return,
        };
        if let (Kind::Receive, Some(witness)) = (record.kind.get(), &self.process.witness) {
            witness.received(self.process.me(), &envelope);
        }
        // The steps of collectives have no owner.
        if self.process.events.are_wanted() && record.owner().is_some() && !receipt.cancelled {
            let numbers = [rank.into(), tag.into(), len.min(record.capacity()) as i64];
            self.process.events.raise(event, Some(envelope.context), numbers);
        }
    }

    /// Gives the pml a request that [`Requests::add_transfer`] made.
    ///
    /// # Safety
    /// It is active and not with the pml. Its buffer lives until it ends, and a receive's is writable.
    #[inline(always)]
    pub unsafe fn post(&self, record: &Record) {
        // SAFETY: the same contract.
        self.or_abort(unsafe {
            match record.kind.get() {
                Kind::Send { to, synchronous, .. } => {
                    self.pml().send(to, pml::Request::lend(record), synchronous)
                }
                _ => self.pml().receive(pml::Request::lend(record)),
            }
        });
    }

    /// The value of a call whose failure leaves messages lost or peers waiting.
    #[inline(always)]
    pub fn or_abort<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.fail(error);
            T::default()
        })
    }

    /// Ends the job. A rank that shares its process only notes the error, for its driver.
    #[cold]
    pub fn fail(&self, error: Error) {
        if !self.process.is_in_local_job() {
            self.process.abort(1, &error.to_string());
        }
        self.broken.get_or_init(|| error);
    }

    pub fn failure(&self) -> Option<&Error> {
        self.broken.get()
    }
}

impl Dispatch for Engine {
    fn dispatch(&self, event: Event<'_>) -> Result<usize> {
        match event {
            Event::Frames(from, Client::OSC, frames) => {
                self.pacer.is_target.set(true);
                frames.iter().try_for_each(|frame| self.windows.deliver(from, frame))?;
                Ok(frames.len())
            }
            Event::Frames(from, Client::HOST, frames) => {
                frames.iter().try_for_each(|frame| self.note_link_frame(from, frame))?;
                Ok(frames.len())
            }
            Event::Frames(_, Client(number), _) => Err(Class::INTERN
                .error(format!("a frame arrived for client {number}, which does not exist"))),
            Event::Done(done) => match done.completion().client {
                Client::PML => self.pml().transfer_ended(done).map(|()| 1),
                Client::HOST => {
                    self.note_stripe_ended(done);
                    Ok(1)
                }
                _ => self.windows.transfer_ended(done).map(|()| 1),
            },
        }
    }
}
