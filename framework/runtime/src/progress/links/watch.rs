//! Tells a fabric that does not get through from a peer that computes.
//!
//! To the fabric the two look alike, and a peer may compute for as long as it likes. So while the
//! preferred btl is silent, the peer is pinged over the spare one, once in each *tick*. An answer
//! proves that both ends have polled their btls, and only answers count against the fabric.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use mortise_abi::Class;
use mortise_plugin::{Error, Result};

use super::path::{Choice, Path};
use super::wire::{Signal, malformed};
use super::{LinkParams, Links};
use crate::progress::engine::Engine;

/// The ticks in `btl_base_stall_timeout`.
const TICKS: u32 = 100;

/// The silent ticks before the first ping, and the answers after which the spare takes over.
const PATIENCE: (u32, u32) = (20, TICKS - 20);
/// The same once the fabric has failed with another peer, since there may be many more.
const SHORT_PATIENCE: (u32, u32) = (2, 5);

#[derive(Default)]
pub struct Watch {
    tick: Cell<Duration>,
    /// `None` while no btl in use may stall.
    next_tick: Cell<Option<Instant>>,
    has_given_way: Cell<bool>,
    has_warned: Cell<bool>,
}

/// How long the preferred btl of a path has been silent.
#[derive(Clone, Copy, Default)]
pub struct Silence {
    /// When the first ping was due.
    since: Option<Instant>,
    ticks: u32,
    answers: u32,
    awaits_answer: bool,
    has_proposed: bool,
}

impl Links {
    /// For a process that needs nothing more from its peers.
    pub fn stop_watching(&self) {
        self.watch.next_tick.set(None);
    }
}

impl Engine {
    pub(super) fn start_watching(&self) -> Result<()> {
        let watch = &self.links.watch;
        if watch.next_tick.get().is_none() {
            let LinkParams { stall_timeout } = self.process.mca.params("btl_base")?;
            watch.tick.set(stall_timeout / TICKS);
            watch.next_tick.set(Instant::now().checked_add(watch.tick.get()));
        }
        Ok(())
    }

    /// Looks at the btls that may stall, if a tick has passed.
    #[inline(always)]
    pub fn watch_links(&self) {
        if self.links.watch.next_tick.get().is_some() {
            self.tick_if_due();
        }
    }

    #[inline(never)]
    fn tick_if_due(&self) {
        let watch = &self.links.watch;
        if watch.next_tick.get().is_none_or(|due| Instant::now() < due) {
            return;
        }
        watch.next_tick.set(Instant::now().checked_add(watch.tick.get()));
        let paths: Vec<Rc<Path>> = self.links.paths.borrow().values().cloned().collect();
        for path in paths.iter().filter(|it| it.may_stall() && it.choice.get() != Choice::Spare) {
            let Silence { awaits_answer, .. } = path.silence.get();
            match path.preferred.btl().check_progress(path.peer) {
                Ok(()) => path.silence.set(Silence { awaits_answer, ..Silence::default() }),
                Err(report) => self.or_abort(self.on_silent_tick(path, report)),
            }
        }
    }

    fn on_silent_tick(&self, path: &Path, report: Error) -> Result<()> {
        let (watch, mut silence) = (&self.links.watch, path.silence.get());
        let (quiet, enough) = if watch.has_given_way.get() { SHORT_PATIENCE } else { PATIENCE };
        silence.ticks = silence.ticks.saturating_add(1);
        // On a busy node ticks are late, and a mere warning need not wait for them.
        let is_overdue = !report.is_declined()
            && silence.ticks > PATIENCE.0
            && silence.since.get_or_insert_with(Instant::now).elapsed() / (TICKS + PATIENCE.1)
                >= watch.tick.get();
        let can_ask = match path.spare.as_ref().filter(|_| silence.ticks > quiet) {
            Some(spare) => spare.btl().open_link(path.peer, 0),
            None => Err(Error::declined("it cannot be asked")),
        };
        match can_ask {
            Ok(true) if silence.answers >= TICKS + PATIENCE.1 => {
                let verdict = format!("{} is in MPI, but out of reach", path.peer);
                return Err(report.with_code(Class::OTHER).context(verdict));
            }
            Ok(true) => {
                let may_propose = path.choice.get() == Choice::Open && !silence.has_proposed;
                if may_propose && silence.answers >= enough {
                    silence.has_proposed = true;
                    path.choice.set(Choice::Proposed);
                    self.signal(path, Signal::ProposeSpare);
                } else if !std::mem::replace(&mut silence.awaits_answer, true) {
                    self.signal(path, Signal::Ping);
                }
            }
            Ok(false) => {}
            Err(why) if !why.is_declined() => return Err(why),
            Err(_) if is_overdue && !watch.has_warned.replace(true) => {
                let doubt = format!("{} computes or is out of reach, so the job waits", path.peer);
                self.process.warn(&report.context(doubt));
            }
            Err(_) => {}
        }
        path.silence.set(silence);
        Ok(())
    }

    pub(super) fn on_signal(&self, path: &Path, signal: Signal) -> Result<()> {
        match (signal, path.choice.get()) {
            (Signal::Ping, _) => self.signal(path, Signal::Pong),
            (Signal::Pong, _) => path.silence.update(|silence| Silence {
                answers: silence.answers + 1,
                awaits_answer: false,
                ..silence
            }),
            (Signal::ProposeSpare, Choice::Preferred) => self.signal(path, Signal::Refuse),
            (Signal::ProposeSpare, _) => {
                self.give_way(path)?;
                self.signal(path, Signal::Agree);
            }
            (Signal::Agree, Choice::Proposed | Choice::Spare) => self.give_way(path)?,
            (Signal::Refuse, Choice::Proposed) => path.choice.set(Choice::Open),
            (Signal::Agree | Signal::Refuse, _) => return Err(malformed(path.peer)),
        }
        Ok(())
    }

    fn signal(&self, path: &Path, signal: Signal) {
        path.signals.borrow_mut().push_back(signal);
        self.schedule_path(path.peer);
    }

    fn give_way(&self, path: &Path) -> Result<()> {
        let spare = path.spare.as_ref().ok_or_else(|| malformed(path.peer))?;
        let (name, preferred) = (&spare.transport.name, path.preferred.btl());
        let has_proposed = path.choice.replace(Choice::Spare) == Choice::Proposed;
        tracing::info!(target: "btl", "{name} takes over for {}", path.peer);
        self.links.watch.has_given_way.set(true);
        if has_proposed
            && let Err(report) = preferred.check_progress(path.peer)
            && !self.links.watch.has_warned.replace(true)
        {
            self.process.warn(&report.context(format!("btl/{name} takes over from the fabric")));
        }
        preferred.part_from(path.peer);
        self.transports().routes.borrow_mut().insert(path.peer, spare.index);
        Ok(())
    }
}
