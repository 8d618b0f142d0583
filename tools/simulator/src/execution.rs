//! The loop that gives ranks their turns.

use std::cell::RefCell;
use std::time::Duration;

use mortise_plugin::{Error, Result};
use mortise_runtime::local::Job;

use crate::fabric::{Fabric, Time, duration};

/// Turns of all ranks in which nothing moves, before real btls are taken to be stuck.
const MAX_IDLE_TURNS: usize = 100;

/// What the ranks' programs do.
pub(crate) trait Programs {
    /// Collects a rank's calls that have ended and starts those that may follow. Returns whether there
    /// were any.
    fn advance(&mut self, rank: usize) -> Result<bool>;

    fn is_done(&self, rank: usize) -> bool;

    /// What a rank that is not done waits in, if that is worth saying.
    fn awaited(&self, _rank: usize) -> Option<String> {
        None
    }
}

/// One run under way.
pub(crate) struct Execution<'a, P> {
    job: &'a Job,
    fabric: Option<&'a RefCell<Fabric>>,
    pub programs: P,
    /// A rank that makes no call yet.
    pub held_back: Option<usize>,
    start: Time,
    /// When the last call so far ended.
    end: Time,
}

impl<'a, P: Programs> Execution<'a, P> {
    pub fn begin(
        job: &'a Job,
        fabric: Option<&'a RefCell<Fabric>>,
        skew: Duration,
        programs: P,
    ) -> Self {
        let start = fabric.map_or(0, |fabric| fabric.borrow_mut().begin(skew));
        Self { job, fabric, programs, held_back: None, start, end: start }
    }

    pub fn time(&self) -> Duration {
        duration(self.end - self.start)
    }

    pub fn run_until_quiet(&mut self) -> Result<()> {
        let mut idle_turns = 0;
        while idle_turns == 0 || self.fabric.is_none() && self.may_yet_move(idle_turns) {
            idle_turns += 1;
            for rank in 0..self.job.ranks().len() {
                if self.turn(rank)? {
                    idle_turns = 0;
                }
            }
            while let Some(rank) = self.fabric.map_or(Ok(None), |it| it.borrow_mut().next_turn())? {
                self.turn(rank)?;
            }
        }
        Ok(())
    }

    fn may_yet_move(&self, idle_turns: usize) -> bool {
        // While one rank is held back, a standstill is what the others are expected to come to.
        self.stuck().next().is_some()
            && (self.held_back.is_none() || idle_turns < MAX_IDLE_TURNS)
            && self.job.may_yet_move(idle_turns)
    }

    /// Lets one rank do all that it can. Returns whether that was anything.
    fn turn(&mut self, rank: usize) -> Result<bool> {
        let fabric = self.fabric;
        let is_computing = || fabric.is_some_and(|fabric| fabric.borrow().is_computing(rank));
        let mut moved = false;
        while !is_computing() {
            let called = self.held_back != Some(rank)
                && self.programs.advance(rank).map_err(|it| it.context(format!("rank {rank}")))?;
            if let Some(fabric) = fabric.filter(|_| called) {
                self.end = self.end.max(fabric.borrow_mut().now(rank));
            }
            if !(is_computing() || self.job.step(rank)? || called) {
                break;
            }
            moved = true;
        }
        if let Some(fabric) = fabric {
            let wants_poll = !self.job.may_sleep(rank)?;
            fabric.borrow_mut().end_turn(rank, moved, wants_poll);
        }
        Ok(moved)
    }

    fn stuck(&self) -> impl Iterator<Item = usize> {
        (0..self.job.ranks().len()).filter(|&rank| !self.programs.is_done(rank))
    }

    pub fn require_done(&self) -> Result<()> {
        let mut stuck = self.stuck();
        let Some(first) = stuck.next() else { return Ok(()) };
        let place =
            self.programs.awaited(first).map(|call| format!(" ({call})")).unwrap_or_default();
        let who = match stuck.count() {
            0 => format!("rank {first}{place} waits"),
            others => format!("rank {first}{place} and {others} more wait"),
        };
        let error = Error::other("deadlock").because(format!("{who}, and no message is under way"));
        Err(match place.is_empty() {
            true => error,
            // Only a recorded program has calls to name, and it did end when it was recorded.
            false => error.help(
                "if the program relies on sends that do not wait for their receives, raise `eager_limit` \
                 in a file for `--network`",
            ),
        })
    }
}
