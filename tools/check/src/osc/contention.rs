//! Ranks that want the same integer of the last rank's window at once.

use std::time::{Duration, Instant};

use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_runtime::Op;
use mortise_runtime::window::{Lock, Target};
use mortise_simulator::memory::{Memory, Surroundings};

use super::trial::{PLAIN, Trial};

/// The integer, and one rank's means to access it. Each access is flushed before it returns (W2).
struct Counter<'a> {
    trial: &'a Trial<'a>,
    target: Target<'a>,
    /// A new value, a guess, and the old value.
    buffers: [Memory<'a>; 3],
    bytes: usize,
}

impl<'a> Counter<'a> {
    fn new(trial: &'a Trial<'a>, first: u64) -> Result<Self> {
        let (model, bytes) = (trial.model, trial.model.numbers.element.size());
        let image = model.image();
        image.write(0, &first.to_le_bytes()[..bytes]);
        trial.with_local_memory(|| trial.store(&image))?;
        let buffers = [(); 3].map(|()| Memory::one(1, &model.shapes[0], Surroundings::default()));
        Ok(Self { trial, target: trial.target(model.ranks - 1, 0), buffers, bytes })
    }

    /// The bits that it has.
    fn mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes)
    }

    /// Makes the access that `name` names, and gives the old value.
    fn access(&self, name: &str, new: u64, guess: u64) -> Result<u64> {
        let (window, target, [a, b, old]) = (self.trial.window, self.target, &self.buffers);
        a.write(0, &new.to_le_bytes()[..self.bytes]);
        b.write(0, &guess.to_le_bytes()[..self.bytes]);
        // SAFETY: they outlive the flush.
        let data = unsafe { [a.whole()?, b.whole()?, old.whole()?] };
        match name {
            "get" => window.get(data[2], target),
            "put" => window.put(data[0], target),
            "add" => {
                window.accumulate(Some(data[0]), Some(data[2]), target, &Op::Builtin(Builtin::Sum))
            }
            _ => window.compare_and_swap(data, target),
        }?;
        window.flush(Some(target.rank), false)?;
        assert!(old.require_blank_gaps().is_ok(), "an access wrote beside its result");
        Ok(old.read(0).iter().rfold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    fn get(&self) -> Result<u64> {
        self.access("get", 0, 0)
    }

    fn put(&self, value: u64) -> Result<()> {
        self.access("put", value, 0).map(drop)
    }

    /// Runs `work` under the lock that `kind` names.
    fn locked<T>(&self, kind: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (window, rank) = (self.trial.window, self.target.rank);
        match kind {
            "all" => window.lock_all(PLAIN)?,
            "shared" => window.lock(Lock::Shared, rank, PLAIN)?,
            _ => window.lock(Lock::Exclusive, rank, PLAIN)?,
        }
        let outcome = work()?;
        if kind == "all" { window.unlock_all() } else { window.unlock(rank) }.map(|()| outcome)
    }

    fn draw_ticket(&self) -> Result<u64> {
        match &*self.trial.model.case.contract {
            "fetch_and_op" => self.locked("shared", || self.access("add", 1, 0)),
            "compare_and_swap" => self.locked("shared", || {
                let mut guess = 0u64;
                loop {
                    match self.access("swap", guess.wrapping_add(1), guess)? {
                        found if found == guess => return Ok(found),
                        found => guess = found,
                    }
                }
            }),
            _ => self.locked("exclusive", || {
                let ticket = self.get()?;
                // So that the ranks overlap even if they share one core.
                std::thread::yield_now();
                self.put(ticket.wrapping_add(1)).map(|()| ticket)
            }),
        }
    }
}

/// All ranks draw tickets from one counter at once, and no two may get the same.
pub(super) fn draw_tickets(trial: &Trial<'_>) -> Result<()> {
    const TICKETS: usize = 25;
    /// The count soon carries through every byte.
    const FIRST: u64 = u64::MAX - 10;
    let counter = Counter::new(trial, FIRST)?;
    let mut drawn = [0; TICKETS];
    for ticket in &mut drawn {
        *ticket = counter.draw_ticket()?;
    }
    let mut all: Vec<u64> = trial.comm.allgather_words(drawn)?.concat();
    let nth = |number: usize| FIRST.wrapping_add(number as u64) & counter.mask();
    let (mut expected, last) = (Vec::from_iter((0..all.len()).map(nth)), nth(all.len()));
    all.sort_unstable();
    expected.sort_unstable();
    for (found, expected) in all.into_iter().zip(expected) {
        assert!(found == expected, "a counter gave out {found:#x} in place of {expected:#x}");
    }
    if trial.model.case.contract == "compare_and_swap" {
        for byte in 0..counter.bytes {
            let found = counter
                .locked("shared", || counter.access("swap", !last, last ^ 0x80 << (8 * byte)))?;
            assert!(found == last, "a swap took place though one byte of its guess was wrong");
        }
    }
    trial.with_local_memory(|| {
        let image = trial.load();
        let is_right = trial.me + 1 < trial.model.ranks
            || image.read(0) == last.to_le_bytes()[..counter.bytes];
        assert!(is_right, "a counter has not ended at {last:#x}");
        assert!(image.require_blank_gaps().is_ok(), "an access wrote beside its target");
    })
}

/// Rank 0 holds one kind of lock for a while, and the others ask for a kind that must wait for it.
pub(super) fn lock_kinds(trial: &Trial<'_>) -> Result<()> {
    /// Time for a request that is wrongly granted to show it.
    const HELD: Duration = Duration::from_millis(4);
    let [first, halfway, done, overwritten] = [1, 2, 3, 4];
    let (counter, case) = (Counter::new(trial, first)?, trial.model.case);
    let (holder, waiter) = (case.word("holder"), case.word("waiter"));
    let refusal = format!("a lock ({waiter}) was granted while another rank held one ({holder})");
    if trial.me == 0 {
        counter.locked(holder, || {
            if holder == "exclusive" {
                counter.put(halfway)?;
            }
            let (before, _, start) = (counter.get()?, trial.barrier()?, Instant::now());
            while start.elapsed() < HELD {
                trial.runtime.poll();
                std::thread::sleep(HELD / 20);
            }
            assert!(counter.get()? == before, "{refusal}");
            if holder == "exclusive" { counter.put(done) } else { Ok(()) }
        })?;
    } else {
        trial.barrier()?;
        counter.locked(waiter, || {
            assert!(counter.get()? != halfway, "{refusal}");
            if waiter == "exclusive" { counter.put(overwritten) } else { Ok(()) }
        })?;
    }
    trial.barrier()
}
