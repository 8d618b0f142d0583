//! Records a rank's calls for `mortise profile`, on the sheet that it shares with its launcher.
//!
//! A profiled rank runs the same code as any other. The profiler hears of it only on branches that
//! are out of line anyway: a watched call, an observed request, a wait that has found nothing.

mod callers;
mod python;
mod sites;
mod stopwatch;

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use mortise_abi::pml::Envelope;
use mortise_abi::{Kernel, Peer};
use mortise_link::profile::{Collective, Operation, Row, RowId, Sheet, Subject, Traffic, now};

pub use self::callers::Linkage;
use self::sites::Sites;
use self::stopwatch::{Lap, SiteId, Stopwatch};
use super::engine::Engine;
use super::request::{Kind, Owner, Record};
use super::selection::{Decision, SelectionKey};
use super::task::TaskState;
use super::word_hash::WordMap;
use crate::process::Witness;
use crate::process::activity::{Function, Repeats};
use crate::process::sys::thread_id;

/// Bytes from which the time of a message is recorded.
const LARGE_MESSAGE: usize = 32 << 10;

/// Fruitless polls in a row from which a rank is waiting, and not just looking now and then.
const WAITING_POLLS: u32 = 2048;

/// The process that has a rank in a request's communicator, and whether that is the library's own.
pub(crate) type Member = fn(Owner, u32) -> Option<(Peer, bool)>;

pub(crate) struct Profiler {
    sheet: &'static Sheet,
    member: Member,
    stopwatch: RefCell<Stopwatch<'static>>,
    sites: Sites,
    loan: Cell<Option<Loan>>,
    traffic: RefCell<WordMap<(Traffic, u32, u32), Row<'static>>>,
    /// By site, operation, and the classes of size and time.
    ended: RefCell<WordMap<(RowId, OperationKey, u8, u8), Row<'static>>>,
    awaited: RefCell<WordMap<(RowId, u32), Row<'static>>>,
    /// Collectives that were handed down and have ended, while the task that did so has not.
    handed_down: RefCell<Vec<SelectionKey>>,
}

/// Calls that a binding may make without telling the profiler.
#[derive(Clone, Copy)]
struct Loan {
    repeats: &'static Repeats,
    site: SiteId,
    thread: usize,
    calls: u32,
}

/// Stands for an [`Operation`], which takes longer to make.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum OperationKey {
    Message {
        is_receive: bool,
        is_on_node: bool,
    },
    /// The address of an algorithm's counts tells it from the others.
    Collective {
        algorithm: usize,
        ranks: u32,
        is_internal: bool,
    },
}

/// A call that is being recorded. It is one word, so that it is passed in a register.
#[derive(Clone, Copy)]
pub(crate) struct ProfiledCall {
    fruitless_polls: u32,
}

/// A thread sleeps or yields, until this is dropped.
pub(crate) struct Resting<'a>(&'a Profiler);

impl Engine {
    /// Begins to record a call, unless the rank is not being recorded.
    ///
    /// # Safety
    /// `entry` is as for [`Runtime::watch_call`](crate::Runtime::watch_call).
    #[inline(never)]
    pub unsafe fn profile_call(
        &self,
        function: &Function,
        linkage: Linkage,
        entry: Option<usize>,
    ) -> Option<ProfiledCall> {
        let profiler = self.profiler.get().filter(|it| it.stopwatch.borrow().is_running())?;
        let anchor = 0usize;
        let anchor = std::ptr::from_ref(std::hint::black_box(&anchor)).expose_provenance();
        // SAFETY: that is the address of a local of this function, which is never inlined.
        let site = unsafe {
            profiler.sites.recent(function, anchor).unwrap_or_else(|| {
                let add = |caller| {
                    let subject = Subject::Site { function: function.name.into(), caller };
                    profiler.stopwatch().add_site(profiler.sheet.add_row(&subject))
                };
                profiler.sites.find((function, linkage), anchor, &self.lock, &add)
            })
        };
        let mut stopwatch = profiler.stopwatch();
        if stopwatch.begin(site, thread_id(), now)
            && let (Some(entry), Some(activity)) = (entry, self.process.activity)
            // SAFETY: as above.
            && let Some(origin) = unsafe { profiler.sites.origin(function, anchor, entry) }
        {
            let (repeats, calls) = (&activity.repeats, stopwatch.lend(site));
            // SAFETY: no frame of ours lies between the entry point and that return address.
            unsafe { repeats.lend(function, origin, calls) };
            profiler.loan.set(Some(Loan { repeats, site, thread: thread_id(), calls }));
        }
        Some(ProfiledCall { fruitless_polls: self.pacer.fruitless_polls() })
    }

    #[inline(always)]
    pub fn end_profiled_call(&self, call: ProfiledCall) {
        let polls = self.pacer.fruitless_polls();
        let polled_in_vain = polls >= WAITING_POLLS && polls != call.fruitless_polls;
        if let Some(profiler) = self.profiler.get() {
            profiler.stopwatch.borrow_mut().end(thread_id(), polled_in_vain, now);
        }
    }

    /// The end of a call on loan that has been taken back.
    pub fn end_repeated_call(&self) {
        let fruitless_polls = self.pacer.fruitless_polls().wrapping_sub(1);
        self.end_profiled_call(ProfiledCall { fruitless_polls });
    }

    /// Tells a profiler that this thread is about to sleep or yield.
    pub(super) fn resting(&self) -> Option<Resting<'_>> {
        let profiler = self.profiler.get()?;
        profiler.stopwatch().rest(thread_id(), now());
        Some(Resting(profiler))
    }
}

impl Drop for Resting<'_> {
    fn drop(&mut self) {
        self.0.note_idle(true);
    }
}

impl Profiler {
    pub fn new(sheet: &'static Sheet, member: Member) -> Rc<Self> {
        let (traffic, ended, awaited, handed_down) = Default::default();
        let stopwatch = RefCell::new(Stopwatch::new(sheet, now));
        Rc::new(Self {
            sheet,
            member,
            stopwatch,
            sites: Sites::new(),
            loan: Cell::new(None),
            traffic,
            ended,
            awaited,
            handed_down,
        })
    }

    /// The stopwatch, which has been told of the calls on loan.
    #[inline(always)]
    fn stopwatch(&self) -> RefMut<'_, Stopwatch<'static>> {
        let mut stopwatch = self.stopwatch.borrow_mut();
        if let Some(Loan { repeats, site, thread, calls }) = self.loan.take() {
            let (left, is_inside) = repeats.take_back();
            stopwatch.take_back(site, (calls - left, left), is_inside.then_some(thread));
        }
        stopwatch
    }

    pub fn set_running(&self, is_running: bool) {
        self.stopwatch().set_running(is_running, now());
    }

    /// This thread has found nothing to do. With `since_last_note`, nor had it then or in between.
    pub fn note_idle(&self, since_last_note: bool) {
        self.stopwatch().note(thread_id(), since_last_note, now());
    }

    /// Counts a one-sided access.
    pub fn note_access(&self, origin: Peer, target: Peer, bytes: usize) {
        self.add_traffic(Traffic::OneSided, origin, target, bytes);
    }

    /// A request has ended. Traffic is counted where it arrives, since a send may have no request.
    pub fn note_request(&self, engine: &Engine, record: &Record) {
        let receipt = record.receipt.get();
        let (rank, bytes, is_receive) = match record.kind.get() {
            _ if receipt.cancelled => return,
            Kind::Receive => (receipt.source, receipt.len.min(record.capacity()), true),
            Kind::Send { dest, .. } => (dest, record.capacity(), false),
            _ => return,
        };
        // The steps of collectives have no owner.
        let member = record.owner().and_then(|owner| (self.member)(owner, rank as u32));
        let Some((peer, is_internal)) = member else { return };
        let (process, mut stopwatch) = (&engine.process, self.stopwatch());
        if !stopwatch.is_running() {
            return;
        }
        if let Some((site, idle)) = stopwatch.take_idle(thread_id()) {
            let new = || self.sheet.add_row(&Subject::Awaited { site, peer: peer.0 });
            self.awaited
                .borrow_mut()
                .entry((site, peer.0))
                .or_insert_with(new)
                .add_time(idle, idle);
        }
        if bytes >= LARGE_MESSAGE
            && let Some(lap) = stopwatch.lap(thread_id(), now())
        {
            let is_on_node = process.node_of(peer) == process.node_of(process.me());
            let key = OperationKey::Message { is_receive, is_on_node };
            self.add_ended(lap, key, bytes, || Operation::Message { is_receive, is_on_node });
        }
        drop(stopwatch);
        if is_receive {
            let kind = if is_internal { Traffic::Internal } else { Traffic::PointToPoint };
            self.add_traffic(kind, peer, process.me(), bytes);
        }
    }

    /// A task that ran an algorithm has ended.
    pub fn note_collective(&self, task: &TaskState, decision: &Decision) {
        if decision.key.nested || self.has_handed_down(decision) {
            return;
        }
        let mut stopwatch = self.stopwatch();
        let Some(lap) = stopwatch.lap(thread_id(), now()) else { return };
        // No one rank is to blame for that wait.
        stopwatch.take_idle(thread_id());
        let (team, call, shape) = (task.team(), task.call(), decision.shape());
        let (ranks, is_internal) =
            (team.shape.size + team.shape.remote_size, team.errand.get().is_some());
        let bytes = match shape.bytes {
            0 => call.send.bytes().max(call.receive.bytes()),
            agreed => agreed,
        };
        let algorithm = Rc::as_ptr(&decision.counts).addr();
        self.add_ended(
            lap,
            OperationKey::Collective { algorithm, ranks, is_internal },
            bytes,
            || {
                let algorithm = format!("{}:{}", decision.component_name, decision.algorithm_name);
                let operation = shape.operation.to_string();
                Operation::Collective(Collective { operation, ranks, algorithm, is_internal })
            },
        );
    }

    /// Whether the call has been counted already, for the component that it was handed down to.
    fn has_handed_down(&self, decision: &Decision) -> bool {
        let mut ended = self.handed_down.borrow_mut();
        let counted =
            ended.iter().position(|key| key.is_below(decision)).map(|at| ended.swap_remove(at));
        if decision.key.is_handed_down() {
            ended.push(decision.key);
        }
        counted.is_some()
    }

    fn add_ended(
        &self,
        Lap { site, nanos }: Lap,
        key: OperationKey,
        bytes: usize,
        operation: impl FnOnce() -> Operation,
    ) {
        let class = |amount: u64| (u64::BITS - amount.leading_zeros()) as u8;
        let (size_class, time_class) = (class(bytes as u64), class(nanos));
        let new =
            || self.sheet.add_row(&Subject::Ended { site, operation: operation(), size_class });
        let mut ended = self.ended.borrow_mut();
        let row = ended.entry((site, key, size_class, time_class)).or_insert_with(new);
        row.count(bytes as u64);
        row.add_time(nanos, 0);
    }

    fn add_traffic(&self, kind: Traffic, Peer(from): Peer, Peer(to): Peer, bytes: usize) {
        if self.stopwatch.borrow().is_running() {
            let new = || self.sheet.add_row(&Subject::Traffic { kind, from, to });
            let mut traffic = self.traffic.borrow_mut();
            traffic.entry((kind, from, to)).or_insert_with(new).count(bytes as u64);
        }
    }
}

impl Witness for Profiler {
    fn sent(&self, from: Peer, to: Peer, _: &Envelope, bytes: usize) {
        self.add_traffic(Traffic::Internal, from, to, bytes);
    }

    fn received(&self, _: Peer, _: &Envelope) {}

    fn kernel(&self, _: usize) -> Option<Kernel> {
        None
    }

    fn takes_reduction(&self, _: usize) -> bool {
        false
    }
}
