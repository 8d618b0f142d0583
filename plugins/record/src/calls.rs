//! Which of a thread's processor time is computation.
//!
//! A call that communicates is left out, since the replay works out its time. So is waiting by tests
//! in a loop. All else is computation: local calls, and those that cannot be replayed.

use rustix::time::{ClockId, clock_gettime};

/// How a call counts in which the recorder sees no communication.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Local,
    /// It only makes progress.
    Polls,
    /// It communicates in a way that a trace cannot hold.
    Omitted,
}

/// The starts of functions' names, after `MPI_`.
const POLLING: &str = "Test Wait Iprobe Improbe Request_get_status Buffer_detach Buffer_flush";
const OMITTED: &str = "Win_ Put Get_accumulate Accumulate Rput Rget Raccumulate Fetch_and_op \
    Compare_and_swap File_ Psend Precv Pready Parrived Comm_spawn Comm_accept Comm_connect \
    Comm_join Comm_create_group Comm_create_from_group Intercomm_create_from_groups";

impl Kind {
    pub fn of(function: &str) -> Self {
        let name = function.trim_start_matches("MPI_");
        let is_in = |list: &str| list.split_whitespace().any(|start| name.starts_with(start));
        match name {
            "Get" | "Get_c" => Self::Omitted,
            _ if is_in(OMITTED) => Self::Omitted,
            _ if is_in(POLLING) => Self::Polls,
            _ => Self::Local,
        }
    }
}

/// The calling thread's processor time, in nanoseconds.
pub fn processor_time() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What reading that adds to a span.
pub fn clock_cost() -> u64 {
    let span = |_| {
        let before = processor_time();
        processor_time() - before
    };
    (0..16).map(span).min().unwrap_or(0)
}

/// One of the program's threads.
#[derive(Default)]
pub struct Thread {
    /// Its processor time when it last began to compute.
    pub since: u64,
    /// What it has computed, and the trace does not hold yet.
    pub computed: u64,
    /// Calls from callbacks count as part of the outermost.
    pub depth: u32,
    /// The number of that call's function, until the call has been written.
    pub unwritten: Option<u32>,
    /// Its last written call was a test that found nothing.
    pub is_polling: bool,
}
