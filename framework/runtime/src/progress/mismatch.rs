//! Fails the transfers of a collective that can never be matched.
//!
//! Ranks that disagree on a call's length or root run different algorithms, or cut the data
//! differently. Comparing first would slow every correct program. So only a rank that has waited
//! long asks the peer that it waits for, and that peer answers when it waits too.
//!
//! An add-on that chooses algorithms counts the calls of each size, so there one such call puts the
//! ranks out of step for good. A rank that has waited long therefore shows its neighbours a digest of
//! all lengths so far, and one whose own differs ends the job.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mortise_abi::coll::CallShape;
use mortise_abi::pml::{self, Envelope, Receipt};
use mortise_abi::{Buffer, Class, Context, Peer};
use mortise_plugin::Result;

use crate::process::remote_peers::ProcessId;
use crate::progress::engine::Engine;
use crate::progress::request::{CallId, Kind, Record};

/// The time between looks at the transfers that wait.
const INTERVAL: Duration = Duration::from_millis(250);

/// A look may read every request, so a pause follows it: this many times its length, up to as many
/// intervals.
const PAUSE: u32 = 8;

/// How many freed communicators are still answered for.
const FREED: usize = 256;

/// That of every notice. Its context is no communicator's, and so takes no wildcards.
const NOTICE: Envelope = Envelope { context: Context(0).derive(u64::MAX), source: 0, tag: 0 };
const QUERY: u64 = 0;
const HOPELESS: u64 = 1;
const LENGTHS: u64 = 2;

/// For how many changes of length a rank can be ahead of a neighbour, and still compare with it.
const CHANGES: usize = 1024;

/// The collective calls of one team, or the starts of one persistent request.
pub(crate) struct Series {
    context: Context,
    calls: Cell<u64>,
    /// That of the last call. It is noted only where a chooser serves the team.
    length: Cell<Option<usize>>,
    /// The number of each call that changed the length, with a digest of all changes up to it.
    changes: RefCell<VecDeque<(u64, Context)>>,
}

impl Series {
    /// Counts a call, and gives its number.
    #[inline(always)]
    pub fn begin(&self) -> u64 {
        self.calls.update(|calls| calls + 1);
        self.calls.get()
    }

    #[inline]
    pub fn last(&self) -> CallId {
        CallId { series: self.context, number: self.calls.get() }
    }

    /// Notes the length of the call that has just begun.
    #[inline(never)]
    pub fn note_length(&self, bytes: usize) {
        if self.length.replace(Some(bytes)) == Some(bytes) {
            return;
        }
        let (mut changes, number) = (self.changes.borrow_mut(), self.calls.get());
        let before = changes.back().map_or(Context(0), |(_, digest)| *digest);
        if changes.len() == CHANGES {
            changes.pop_front();
        }
        changes.push_back((number, before.derive(number).derive(bytes as u64)));
    }
}

/// A send or a receive of a collective that has not ended.
struct Transfer<'a> {
    record: &'a Record,
    peer: Peer,
    call: CallId,
    shape: CallShape,
}

/// What notices are answered from. A peer may ask about thousands of calls, so one look reads it once.
struct Calls {
    running: HashMap<CallId, CallShape>,
    series: HashMap<Context, Rc<Series>>,
}

impl Calls {
    /// Whether this rank has ended `call`, or runs it with another length. Different operations are
    /// left to the report on a stuck job, which can name both.
    fn will_match_no_more(&self, call: CallId, shape: u64) -> bool {
        match self.running.get(&call).map(digest) {
            Some(own) => own != shape && own as u8 == shape as u8,
            None => self.series.get(&call.series).is_some_and(|it| it.calls.get() >= call.number),
        }
    }

    /// A digest of the lengths up to `call`; `None` if that is still to come, or forgotten.
    fn lengths(&self, call: CallId) -> Option<u64> {
        let series = self.series.get(&call.series)?;
        let changes = series.changes.borrow();
        let (_, digest) = changes.iter().rfind(|(number, _)| *number <= call.number)?;
        (series.calls.get() >= call.number).then_some(digest.0)
    }
}

#[derive(Default)]
pub(crate) struct Mismatches {
    next_look: Cell<Option<Instant>>,
    pause_until: Cell<Option<Instant>>,
    /// How many looks have found a call waiting for a peer.
    waiting: RefCell<HashMap<(CallId, Peer), u32>>,
    /// How many looks have found a call running on a team that has a chooser.
    running: RefCell<HashMap<CallId, u32>>,
    /// The peers that will match nothing more of a call.
    hopeless: RefCell<HashSet<(CallId, Peer)>>,
    /// Those in use, and the latest of the others.
    series: RefCell<Vec<Rc<Series>>>,
}

impl Mismatches {
    pub fn new_series(&self, context: Context) -> Rc<Series> {
        let mut all = self.series.borrow_mut();
        if all.len() == all.capacity() && all.len() > FREED {
            let is_freed = |series: &Rc<Series>| Rc::strong_count(series) == 1;
            let mut surplus = 0..all.iter().filter(|it| is_freed(it)).count().saturating_sub(FREED);
            all.retain(|series| !is_freed(series) || surplus.next().is_none());
            let kept = all.len();
            all.reserve(kept);
        }
        let (calls, length, changes) = Default::default();
        all.push_mut(Rc::new(Series { context, calls, length, changes })).clone()
    }
}

impl Engine {
    /// For a rank that has nothing else to do, and for a busy one now and then.
    #[cold]
    pub(crate) fn look_for_mismatches(&self) {
        let (state, now) = (&self.mismatches, Instant::now());
        if self.process.is_in_local_job() || state.pause_until.get().is_some_and(|end| now < end) {
            return;
        }
        let read = OnceCell::new();
        let calls = || read.get_or_init(|| self.calls());
        let is_due = state.next_look.get().is_none_or(|next| next <= now);
        if is_due {
            state.next_look.set(Some(now + INTERVAL));
            self.show_lengths(calls);
            self.ask_slow_peers();
        }
        while self.or_abort(self.take_notice(calls)) {}
        if !state.hopeless.borrow().is_empty() {
            self.cancel_hopeless(calls());
        }
        let took = now.elapsed();
        state.pause_until.set(Some(now + took + took.min(INTERVAL) * PAUSE));
    }

    /// Asks after one interval, and then ever more seldom: most slow peers are only late.
    fn ask_slow_peers(&self) {
        let (before, mut waiting) = (self.mismatches.waiting.take(), HashMap::new());
        for Transfer { peer, call, shape, .. } in self.waiting_transfers() {
            waiting.entry((call, peer)).or_insert_with(|| {
                let looks = before.get(&(call, peer)).map_or(0, |looks| looks + 1);
                if looks.is_power_of_two() {
                    self.notify(peer, QUERY, call, digest(&shape));
                }
                looks
            });
        }
        self.mismatches.waiting.replace(waiting);
    }

    /// It is timed as [`Self::ask_slow_peers`] is. A wait for shared memory has no peer to ask, but
    /// if any two ranks differ, two neighbours do.
    fn show_lengths<'a>(&self, calls: impl Fn() -> &'a Calls) {
        let raced = self.requests.in_use().filter_map(|record| {
            let (call, task) = (call_of(record)?, record.task()?);
            let team = task.team();
            let (rank, size) = (team.rank, team.shape.size);
            let beside = [1, size - 1].map(|step| team.targets().get((rank + step) % size));
            team.has_chooser.then_some((call, beside))
        });
        let (before, mut running) = (self.mismatches.running.take(), HashMap::new());
        for (call, beside) in Vec::from_iter(raced) {
            let looks = before.get(&call).map_or(0, |looks| looks + 1);
            running.insert(call, looks);
            if looks.is_power_of_two()
                && let Some(lengths) = calls().lengths(call)
            {
                beside
                    .into_iter()
                    .flatten()
                    .for_each(|peer| self.notify(peer, LENGTHS, call, lengths));
            }
        }
        self.mismatches.running.replace(running);
    }

    fn notify(&self, peer: Peer, kind: u64, call: CallId, shape: u64) {
        let me = self.process.id_of(self.process.me());
        let job = if self.process.is_of_other_job(peer) { me.job } else { 0 };
        let words = [kind << 32 | u64::from(me.rank), job, call.series.0, call.number, shape];
        let words = Rc::new(Cell::new(words));
        let data = Buffer::contiguous(words.as_ptr().cast(), size_of_val(&*words));
        let send = Kind::Send { to: peer, dest: 0, synchronous: false };
        // Without memory the notice is dropped, and the query comes again.
        let Ok(record) = self.requests.add_transfer(send, NOTICE, data) else { return };
        record.with_extras(|extras| extras.keep = Some(Box::new(words)));
        // SAFETY: the record is new, and keeps the words.
        unsafe { self.post(record) };
        self.requests.release(record);
    }

    /// Acts on one notice, and says whether there was one.
    fn take_notice<'a>(&self, calls: impl Fn() -> &'a Calls) -> Result<bool> {
        let mut found = Receipt::SENT;
        let Some(message) = self.pml().claim(&NOTICE, &mut found)? else { return Ok(false) };
        let words = Rc::new(Cell::new([0u64; 5]));
        let into = Buffer::contiguous(words.as_ptr().cast(), size_of_val(&*words));
        let record = self.requests.add_transfer(Kind::Receive, NOTICE, into)?;
        record.with_extras(|extras| extras.keep = Some(Box::new(words.clone())));
        // SAFETY: the record is new, and keeps the words.
        self.pml().receive_claimed(message, unsafe { pml::Request::lend(record) })?;
        let has_arrived = !record.is_active.get();
        self.requests.release(record);
        let [head, job, series, number, shape] = words.get();
        let (kind, rank) = (head >> 32, head as u32);
        let peer = match job {
            0 => Some(Peer(rank)),
            job => self.process.peer_with(ProcessId { job, rank }),
        };
        let call = CallId { series: Context(series), number };
        match peer.filter(|_| has_arrived) {
            Some(peer) if kind == HOPELESS => {
                self.mismatches.hopeless.borrow_mut().insert((call, peer));
            }
            Some(peer) if kind == LENGTHS => match calls().lengths(call) {
                Some(own) if own != shape => return Err(out_of_step(peer, call)),
                _ => {}
            },
            Some(peer) if calls().will_match_no_more(call, shape) => {
                self.notify(peer, HOPELESS, call, shape);
            }
            _ => {}
        }
        Ok(true)
    }

    fn calls(&self) -> Calls {
        let series = self.mismatches.series.borrow();
        let series = series.iter().map(|series| (series.context, series.clone())).collect();
        Calls { running: self.running_calls().collect(), series }
    }

    /// The pml withdraws only what is unmatched. All that the peer sent came before its answer.
    fn cancel_hopeless(&self, calls: &Calls) {
        self.mismatches.hopeless.borrow_mut().retain(|(call, _)| calls.running.contains_key(call));
        for Transfer { record, peer, call, shape } in self.waiting_transfers() {
            if !self.mismatches.hopeless.borrow().contains(&(call, peer)) {
                continue;
            }
            // As a truncation it fails the call and not the step, so the algorithm goes on.
            let error = Class::TRUNCATE
                .error(format!("the ranks disagree on this {}", shape.operation))
                .because(format!("world {peer} does not take the part that this rank waits for"))
                .help("pass the same root, and counts and datatypes that describe the same data");
            if record.is_active.get()
                && record.with_extras(|it| it.if_cancelled.replace(error).is_none())
            {
                self.or_abort(self.pml().cancel(record.id));
            }
        }
    }

    fn running_calls(&self) -> impl Iterator<Item = (CallId, CallShape)> {
        let all = self.requests.in_use();
        all.filter_map(|record| Some((call_of(record)?, record.task()?.selected_shape()?)))
    }

    fn waiting_transfers(&self) -> Vec<Transfer<'_>> {
        let transfers = self.requests.in_use().filter_map(|record| {
            let mut task = record.parent()?;
            let peer = match record.kind.get() {
                Kind::Send { to, .. } => to,
                Kind::Receive => task.team().targets().get(record.envelope.get().source as u32)?,
                _ => return None,
            };
            while let Some(outer) = self.requests.get(task.request()).parent() {
                task = outer;
            }
            let call = call_of(self.requests.get(task.request()))?;
            Some(Transfer { record, peer, call, shape: task.selected_shape()? })
        });
        transfers.collect()
    }
}

fn out_of_step(peer: Peer, call: CallId) -> mortise_plugin::Error {
    Class::TRUNCATE
        .error("the ranks have given different lengths to one collective")
        .because(format!(
            "this rank and world {peer} differ in one of the first {} calls on a communicator, \
             so `--autotune` no longer chooses the same algorithms for them",
            call.number
        ))
        .help("`--mca addon verify` names the call")
}

fn call_of(record: &Record) -> Option<CallId> {
    let Kind::Collective { call, .. } = record.kind.get() else { return None };
    Some(call)
}

/// The length, and in the low byte the operation.
fn digest(shape: &CallShape) -> u64 {
    (shape.bytes as u64) << 8 | shape.operation.index() as u64
}
