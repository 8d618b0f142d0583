//! One rank's records, and the coll layer that times collectives.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::SystemTime;

use mortise_sdk::coll::{Algorithm, AnyCall, Attached, Coll, Collectives, TeamShape};
use mortise_sdk::{Counter, Host, Peer, Result, algorithm};
use serde::{Deserialize, Serialize};

use crate::activity::{Activity, Traffic};
use crate::clock::{Clock, Timer};

/// One call that has ended. Times are the host's nanoseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub activity: Activity,
    pub start: u64,
    pub took: u64,
    pub bytes: u64,
    /// The world rank that it addressed.
    pub peer: Option<u32>,
}

/// Calls or transfers, added up.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    /// What the [`Clock`] charged to them.
    pub time: u64,
    /// From start to end, however they overlapped.
    pub latency: u64,
    pub longest: u64,
}

impl Tally {
    pub fn add(&mut self, more: Self) {
        self.count += more.count;
        self.bytes += more.bytes;
        self.time += more.time;
        self.latency += more.latency;
        self.longest = self.longest.max(more.longest);
    }
}

/// What a rank reports.
#[derive(Default, Serialize, Deserialize)]
pub struct Log {
    /// By activity, and by size rounded up to a power of two.
    pub calls: BTreeMap<(Activity, u64), Tally>,
    /// By kind, and the world ranks that the bytes left and reached.
    pub traffic: BTreeMap<(Traffic, u32, u32), Tally>,
    pub spans: Vec<Span>,
    /// The wall-clock time at which the host's clock stood at zero.
    pub epoch: u64,
    /// For how long the rank has run.
    pub nanos: u64,
}

impl Log {
    pub fn is_cut_short(&self) -> bool {
        self.calls.values().map(|tally| tally.count).sum::<u64>() > self.spans.len() as u64
    }
}

pub struct Ledger {
    pub host: Host,
    clock: Rc<Clock>,
    log: RefCell<Log>,
    kept_calls: usize,
    /// Calls, bytes and nanoseconds.
    counters: BTreeMap<Activity, [Counter; 3]>,
    sent_to: RefCell<BTreeMap<Peer, Counter>>,
}

impl Ledger {
    pub fn new(host: &Host, kept_calls: usize) -> Self {
        let counters = |activity: Activity| {
            let name = activity.name();
            let units = [("calls", "Calls"), ("bytes", "Bytes"), ("nanoseconds", "Nanoseconds")];
            let counter = |(suffix, unit)| {
                host.counter(&format!("{name}_{suffix}"), &format!("{unit} of `{name}`."))
            };
            (activity, units.map(counter))
        };
        Self {
            host: host.clone(),
            clock: Clock::new(host),
            log: RefCell::default(),
            counters: Activity::all().map(counters).collect(),
            sent_to: RefCell::default(),
            kept_calls,
        }
    }

    pub fn start(&self) -> Timer {
        self.clock.start()
    }

    /// Notes a call that ends now.
    pub fn call(&self, activity: Activity, timer: Timer, bytes: usize, peer: Option<Peer>) {
        let (start, bytes, (took, time)) = (timer.start, bytes as u64, timer.stop());
        for (counter, amount) in self.counters[&activity].iter().zip([1, bytes, time]) {
            counter.add(amount);
        }
        let mut log = self.log.borrow_mut();
        let size = if bytes == 0 { 0 } else { bytes.next_power_of_two() };
        let tally = Tally { count: 1, bytes, time, latency: took, longest: took };
        log.calls.entry((activity, size)).or_default().add(tally);
        if log.spans.len() < self.kept_calls {
            log.spans.push(Span { activity, start, took, bytes, peer: peer.map(|peer| peer.0) });
        }
    }

    /// Notes bytes that this rank moved.
    pub fn transfer(&self, traffic: Traffic, (from, to): (Peer, Peer), bytes: usize) {
        let tally = Tally { count: 1, bytes: bytes as u64, ..Tally::default() };
        self.log.borrow_mut().traffic.entry((traffic, from.0, to.0)).or_default().add(tally);
        if traffic == Traffic::PointToPoint {
            let new = || {
                self.host.counter(
                    &format!("send_bytes_to_{}", to.0),
                    &format!("Bytes sent to world {to}."),
                )
            };
            self.sent_to.borrow_mut().entry(to).or_insert_with(new).add(tally.bytes);
        }
    }

    pub fn take_log(&self) -> Log {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        let nanos = self.host.now();
        Log { epoch: wall.saturating_sub(nanos), nanos, ..self.log.take() }
    }
}

impl Collectives for Ledger {
    type State = ();

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "watch", with watch);

    fn serves(&self, _: &TeamShape) -> Result<()> {
        Ok(())
    }
}

async fn watch<'a>(this: &'a Attached<Ledger>, cx: Coll<'a>, _: AnyCall<'a>) -> Result<()> {
    let (ledger, call) = (&this.component, cx.call());
    let activity = cx.team().errand().map_or(Activity::of(call.operation), |_| Activity::Internal);
    let data = if call.send.is_present() { call.send } else { call.receive };
    let timer = ledger.start();
    let outcome = cx.pass_down().await;
    ledger.call(activity, timer, data.bytes(), None);
    outcome
}
