//! Fails the transfers of a collective that can never be matched.
//!
//! Ranks that disagree on a call's length or root run different algorithms, or cut the data
//! differently. Comparing first would slow every correct program. So only a rank that has waited
//! long asks the peer that it waits for, and that peer answers when it waits too.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use mortise_abi::coll::CallShape;
use mortise_abi::pml::{Envelope, Receipt};
use mortise_abi::{Buffer, Class, Context, Peer, RequestId};
use mortise_plugin::Result;

use crate::operations::coll::Plan;
use crate::process::remote_peers::ProcessId;
use crate::progress::engine::Engine;
use crate::progress::request::{Kind, Record};

/// The time between looks at the transfers that wait.
const INTERVAL: Duration = Duration::from_millis(250);

/// How many freed communicators are still answered for.
const FREED: usize = 1024;

const CONTEXT: Context = Context(0).derive(u64::MAX);
const QUERY: i32 = 0;
const HOPELESS: i32 = 1;

/// A collective call of the program's, as all its ranks name it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct CallId {
    /// The context of its team, or of its persistent request.
    series: Context,
    number: u64,
}

/// A send or a receive of a collective that has not ended.
struct Transfer {
    request: RequestId,
    peer: Peer,
    call: CallId,
    shape: CallShape,
}

#[derive(Default)]
pub(crate) struct Mismatches {
    next_look: Cell<Option<Instant>>,
    /// How many looks have found a call waiting for a peer.
    waiting: RefCell<HashMap<(CallId, Peer), u32>>,
    /// The peers that will match nothing more of a call.
    hopeless: RefCell<HashSet<(CallId, Peer)>>,
    freed: RefCell<VecDeque<Context>>,
}

impl Mismatches {
    /// All calls of this team have ended, and there will be no more.
    pub fn note_freed(&self, series: Context) {
        let mut freed = self.freed.borrow_mut();
        if freed.len() == FREED {
            freed.pop_front();
        }
        freed.push_back(series);
    }
}

impl Engine {
    /// For a rank that has nothing else to do, and for a busy one now and then.
    #[cold]
    pub(crate) fn look_for_mismatches(&self) {
        let (state, now) = (&self.mismatches, Instant::now());
        if self.process.is_in_local_job() {
            return;
        }
        let is_due = state.next_look.get().is_none_or(|next| next <= now);
        if is_due {
            state.next_look.set(Some(now + INTERVAL));
            self.ask_slow_peers();
        }
        while self.or_abort(self.take_notice()) {}
        if !state.hopeless.borrow().is_empty() {
            self.cancel_hopeless();
        }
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

    /// A notice that cannot leave at once is dropped, since the query comes again.
    fn notify(&self, peer: Peer, tag: i32, call: CallId, shape: u64) {
        let me = self.process.id_of(self.process.me());
        let job = if self.process.is_of_other_job(peer) { me.job } else { 0 };
        let mut words = [job, call.series.0, call.number, shape];
        let data = Buffer::contiguous(words.as_mut_ptr().cast(), size_of_val(&words));
        let envelope = Envelope { context: CONTEXT, source: me.rank as i32, tag };
        // SAFETY: the words outlive the call.
        self.or_abort(unsafe { self.pml().send_now(peer, &envelope, &data) });
    }

    /// Acts on one notice, and says whether there was one.
    fn take_notice(&self) -> Result<bool> {
        let (source, tag) = (Envelope::ANY_SOURCE, Envelope::ANY_TAG);
        let mut found = Receipt::SENT;
        let pattern = Envelope { context: CONTEXT, source, tag };
        let Some(message) = self.pml().claim(&pattern, &mut found)? else { return Ok(false) };
        let words = std::rc::Rc::new(Cell::new([0u64; 4]));
        let into = Buffer::contiguous(words.as_ptr().cast(), size_of_val(&*words));
        let id = self.requests.add(Kind::Receive, |record| {
            record.capacity = into.len();
            record.extras().keep = Some(Box::new(words.clone()));
        })?;
        // SAFETY: the record keeps the words.
        unsafe { self.pml().receive_claimed(message, &into, id) }?;
        let has_arrived = !self.requests.is_active(id);
        self.requests.release(id);
        let ([job, series, number, shape], rank) = (words.get(), found.source as u32);
        let peer = match job {
            0 => Some(Peer(rank)),
            job => self.process.peer_with(ProcessId { job, rank }),
        };
        let call = CallId { series: Context(series), number };
        match peer.filter(|_| has_arrived) {
            Some(peer) if found.tag == HOPELESS => {
                self.mismatches.hopeless.borrow_mut().insert((call, peer));
            }
            Some(peer) if self.will_match_no_more(call, shape) => {
                self.notify(peer, HOPELESS, call, shape);
            }
            _ => {}
        }
        Ok(true)
    }

    /// Whether this rank has ended `call`, or runs it with another length. Different operations are
    /// left to the report on a stuck job, which can name both.
    fn will_match_no_more(&self, call: CallId, shape: u64) -> bool {
        if let Some((_, running)) = self.running_calls().find(|(running, _)| *running == call) {
            return digest(&running) != shape && digest(&running) as u8 == shape as u8;
        }
        let covers = |begun: CallId| begun.series == call.series && begun.number >= call.number;
        let teams = self.waits.comms().flat_map(|comm| comm.teams());
        let of_teams = teams.map(|team| CallId { series: team.context, number: team.calls() });
        let of_plans = self.requests.collect(|_, record| record.plan().map(last_start));
        of_teams.chain(of_plans).any(covers)
            || self.mismatches.freed.borrow().contains(&call.series)
    }

    /// The pml withdraws only what is unmatched. All that the peer sent came before its answer.
    fn cancel_hopeless(&self) {
        let running: HashSet<_> = self.running_calls().map(|(call, _)| call).collect();
        self.mismatches.hopeless.borrow_mut().retain(|(call, _)| running.contains(call));
        for Transfer { request, peer, call, shape } in self.waiting_transfers() {
            if !self.mismatches.hopeless.borrow().contains(&(call, peer)) {
                continue;
            }
            // As a truncation it fails the call and not the step, so the algorithm goes on.
            let error = Class::TRUNCATE
                .error(format!("the ranks disagree on this {}", shape.operation))
                .because(format!("world {peer} does not take the part that this rank waits for"))
                .help("pass the same root, and counts and datatypes that describe the same data");
            let is_new =
                |record: &mut Record| record.extras().if_cancelled.replace(error).is_none();
            if self.requests.is_active(request) && self.requests.with(request, is_new) {
                self.or_abort(self.pml().cancel(request));
            }
        }
    }

    fn running_calls(&self) -> impl Iterator<Item = (CallId, CallShape)> {
        let calls = self
            .requests
            .collect(|_, record| Some((call_of(record)?, record.task.as_ref()?.selected_shape()?)));
        calls.into_iter()
    }

    fn waiting_transfers(&self) -> Vec<Transfer> {
        let steps = self.requests.collect(|request, record| {
            let task = record.parent.clone()?;
            let is_transfer = matches!(record.kind, Kind::Send | Kind::Receive);
            let peer = task.team().targets().get(record.envelope.source as u32);
            Some((request, peer.filter(|_| is_transfer)?, task))
        });
        let transfers = steps.into_iter().filter_map(|(request, peer, mut task)| {
            while let Some(outer) = self.requests.with(task.request(), |it| it.parent.clone()) {
                task = outer;
            }
            let call = self.requests.with(task.request(), |record| call_of(record))?;
            Some(Transfer { request, peer, call, shape: task.selected_shape()? })
        });
        transfers.collect()
    }
}

fn call_of(record: &Record) -> Option<CallId> {
    let plain = CallId { series: record.envelope.context, number: record.capacity as u64 };
    let is_the_programs = record.kind == Kind::Collective && record.comm.is_some();
    is_the_programs.then(|| record.plan().map_or(plain, last_start))
}

fn last_start(plan: &Plan) -> CallId {
    CallId { series: plan.context, number: plan.starts.get() }
}

/// The length, and in the low byte the operation.
fn digest(shape: &CallShape) -> u64 {
    (shape.bytes as u64) << 8 | shape.operation.index() as u64
}
