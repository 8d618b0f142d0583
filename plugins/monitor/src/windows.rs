//! Watches one-sided communication. An access is timed until it is issued; the wait for it to
//! complete belongs to a flush.

use std::rc::Rc;

use mortise_sdk::coll::TeamRef;
use mortise_sdk::osc::{
    ALL_TARGETS, Access, Action, Goal, OscRef, OscWrapper, SiteRef, Ticket, WindowRef,
    WindowWrapper,
};
use mortise_sdk::{Peer, Result};

use crate::activity::{Activity, Traffic};
use crate::clock::Timer;
use crate::ledger::Ledger;

pub fn watch(inner: OscRef, ledger: &Rc<Ledger>) -> OscRef {
    OscRef::wrapping(WatchedOsc { inner, ledger: ledger.clone() })
}

struct WatchedOsc {
    inner: OscRef,
    ledger: Rc<Ledger>,
}

// SAFETY: it wraps the window that was made for the site.
unsafe impl OscWrapper for WatchedOsc {
    fn inner(&self) -> &OscRef {
        &self.inner
    }

    fn create(&self, site: &SiteRef) -> Result<WindowRef> {
        let (inner, ledger) = (self.inner.create(site)?, self.ledger.clone());
        Ok(WindowRef::wrapping(WatchedWindow {
            inner,
            ledger,
            team: site.team(),
            waits: Vec::new(),
        }))
    }
}

struct WatchedWindow {
    inner: WindowRef,
    ledger: Rc<Ledger>,
    team: TeamRef,
    waits: Vec<Wait>,
}

/// A lock or a flush that is under way.
struct Wait {
    ticket: Ticket,
    activity: Activity,
    timer: Timer,
    target: Option<Peer>,
}

// SAFETY: the addresses are those of the one window that it wraps.
unsafe impl WindowWrapper for WatchedWindow {
    fn inner(&self) -> &WindowRef {
        &self.inner
    }

    unsafe fn access(&mut self, access: &Access) -> Result<bool> {
        let timer = self.ledger.start();
        // SAFETY: the same contract.
        if !unsafe { self.inner.access(access) }? {
            return Ok(false);
        }
        let activity = match access.action {
            Action::Put => Activity::Put,
            Action::Get => Activity::Get,
            _ => Activity::Accumulate,
        };
        let (me, target) = (self.ledger.host.me(), self.team.peer(access.target));
        self.ledger.call(activity, timer, access.remote.len(), Some(target));
        for (way, data) in [((me, target), access.origin), ((target, me), access.result)] {
            if !data.is_empty() {
                self.ledger.transfer(Traffic::OneSided, way, data.len());
            }
        }
        Ok(true)
    }

    fn begin(&mut self, goal: Goal, target: u32) -> Result<Ticket> {
        let locks = matches!(goal, Goal::LockShared | Goal::LockExclusive);
        let activity = if locks { Activity::Lock } else { Activity::Flush };
        let (timer, ticket) = (self.ledger.start(), self.inner.begin(goal, target)?);
        let target = (target != ALL_TARGETS).then(|| self.team.peer(target));
        match ticket {
            Ticket::REACHED => self.ledger.call(activity, timer, 0, target),
            _ => self.waits.push(Wait { ticket, activity, timer, target }),
        }
        Ok(ticket)
    }

    fn has_reached(&mut self, ticket: Ticket) -> Result<bool> {
        let reached = self.inner.has_reached(ticket);
        if !matches!(reached, Ok(false))
            && let Some(index) = self.waits.iter().position(|wait| wait.ticket == ticket)
        {
            let Wait { activity, timer, target, .. } = self.waits.swap_remove(index);
            self.ledger.call(activity, timer, 0, target);
        }
        reached
    }
}
