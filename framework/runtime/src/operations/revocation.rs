//! Revoking a communicator: its operations end with `MPI_ERR_REVOKED`, on every rank.
//!
//! The revoking rank sends each member a notice, which that takes when it waits or polls. Calls make no
//! check of their own. Instead [`Comm::mark_revoked`] makes one fail that they make anyway.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use mortise_abi::pml::{self, Envelope, Receipt};
use mortise_abi::{Buffer, Context, RequestId};
use mortise_plugin::Result;

use super::p2p::Outgoing;
use crate::objects::Comm;
use crate::objects::comm::{Communicators, Use};
use crate::progress::engine::Engine;
use crate::progress::request::{Kind, Record, Request, Restart};
use crate::progress::team::revoked;

/// A notice holds the context of the communicator.
const NOTICE: Envelope = Envelope { context: Context(0).derive(u64::MAX - 1), source: 0, tag: 0 };

#[derive(Default)]
struct Revocations {
    /// The receives of notices that have not ended.
    arriving: RefCell<Vec<(RequestId, Rc<Cell<Context>>)>>,
    /// A revoked communicator may have active requests.
    has_pending: Cell<bool>,
    /// Communicators that are in [`Comm::revoking_too`], each with its helper.
    helpers: RefCell<Vec<(Comm, Comm)>>,
}

impl Comm {
    /// Revokes it on all its ranks. It waits for none of them.
    pub fn revoke(&self) -> Result<()> {
        if self.is_revoked() {
            return Ok(());
        }
        let (engine, mut context) = (self.engine(), self.context());
        let buffer = Buffer::contiguous((&raw mut context).cast(), size_of::<Context>());
        // This communicator's own requests are about to be cancelled.
        let carrier = self.recovery()?;
        for to in self.members().filter(|peer| *peer != engine.process.me()) {
            let notice = Outgoing { to, dest: 0, envelope: NOTICE, buffer };
            engine.requests.release(carrier.post_copy(&notice, ())?);
        }
        self.revoke_here();
        end_pending(engine);
        Ok(())
    }

    /// Whether it has been revoked, after one look for notices.
    pub fn poll_revoked(&self) -> bool {
        self.engine().poll();
        tend_revocations(self.engine());
        self.is_revoked()
    }

    /// A communicator of the same groups that is never revoked, on which the ranks can agree and shrink.
    pub fn recovery(&self) -> Result<Self> {
        if let Some(twin) = self.recovery_twin().get() {
            return Ok(self.inherit(twin.clone()));
        }
        let context = self.context().derive(Use::Recovery as u64);
        let twin = self.sibling(context, self.group().clone(), self.remote_group().cloned())?;
        // It must not keep the peers of another job connected.
        twin.disconnected().set(true);
        Ok(self.recovery_twin().get_or_init(|| twin).clone())
    }

    /// Runs `calls` on `helper`, which stands in for this communicator and so is revoked with it.
    pub(super) fn revoking_too<T>(
        &self,
        helper: &Self,
        calls: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.require_not_revoked()?;
        let helpers = &self.engine().state::<Revocations>().helpers;
        helpers.borrow_mut().push((self.clone(), helper.clone()));
        let outcome = calls();
        helpers.borrow_mut().retain(|(_, other)| !other.is(helper));
        outcome
    }

    fn revoke_here(&self) {
        if self.is_revoked() {
            return;
        }
        let engine = self.engine();
        self.mark_revoked();
        let state = engine.state::<Revocations>();
        state.has_pending.set(true);
        for (_, helper) in state.helpers.borrow().iter().filter(|(parent, _)| parent.is(self)) {
            helper.revoke_here();
        }
        let is_own = |record: &&Record| owner_of(record).is_some_and(|owner| owner.is(self));
        for record in engine.requests.in_use().filter(|it| it.is_persistent()).filter(is_own) {
            record.set_restart(Refusal { comm: self.clone(), _replaced: record.restart() });
        }
    }
}

/// What a persistent request does at each start once its communicator is revoked.
struct Refusal {
    comm: Comm,
    /// An operation that is under way may still use it.
    _replaced: Option<Rc<dyn Restart>>,
}

impl Restart for Refusal {
    fn start(&self, record: &Record) -> Result<()> {
        self.comm.engine().complete(record, &Request::EMPTY_STATUS, Some(revoked()));
        Ok(())
    }
}

/// Whether `record` is a persistent request on a revoked communicator.
pub(super) fn is_refused(record: &Record) -> bool {
    record.restart().is_some_and(|restart| (&*restart as &dyn Any).is::<Refusal>())
}

fn owner_of(record: &Record) -> Option<Comm> {
    Comm::from_owner(record.owner()?)
}

/// Acts on the notices that have come. No task or component may be running.
pub(crate) fn tend_revocations(engine: &Engine) {
    let state = engine.state::<Revocations>();
    while let Some(receive) = engine.or_abort(receive_notice(engine)) {
        state.arriving.borrow_mut().push(receive);
    }
    let has_ended = |(id, _): &mut (RequestId, _)| !engine.requests.get(*id).is_active.get();
    let arrived: Vec<_> = state.arriving.borrow_mut().extract_if(.., has_ended).collect();
    for (id, context) in arrived {
        engine.requests.release(engine.requests.get(id));
        if let Some(comm) = engine.state::<Communicators>().note_revocation(context.get()) {
            comm.revoke_here();
        }
    }
    if state.has_pending.get() {
        end_pending(engine);
    }
}

fn receive_notice(engine: &Engine) -> Result<Option<(RequestId, Rc<Cell<Context>>)>> {
    let Some(message) = engine.pml().claim(&NOTICE, &mut { Receipt::SENT })? else {
        return Ok(None);
    };
    let context = Rc::new(Cell::new(Context::default()));
    let into = Buffer::contiguous(context.as_ptr().cast(), size_of::<Context>());
    let record = engine.requests.add_transfer(Kind::Receive, NOTICE, into)?;
    record.with_extras(|extras| extras.keep = Some(Box::new(context.clone())));
    // SAFETY: the record is new, and keeps its buffer.
    engine.pml().receive_claimed(message, unsafe { pml::Request::lend(record) })?;
    Ok(Some((record.id, context)))
}

/// Stops the algorithms of revoked communicators, and withdraws their sends and receives. One that
/// has been matched runs to its end, so no buffer is in use once its request has ended.
fn end_pending(engine: &Engine) {
    let requests = &engine.requests;
    let is_revoked = |record: &&Record| {
        let parent = |step: &&Record| Some(requests.get(step.parent()?.request()));
        let root = std::iter::successors(Some(*record), parent).last();
        root.and_then(owner_of).is_some_and(|comm| comm.is_revoked())
    };
    let pending: Vec<_> =
        requests.in_use().filter(|it| it.is_active.get()).filter(is_revoked).collect();
    engine.state::<Revocations>().has_pending.set(!pending.is_empty());
    // All are stopped before any is polled again, and sees a step fail.
    pending.iter().filter_map(|record| record.task()).for_each(|task| task.stop(engine, revoked()));
    for record in pending {
        if record.is_active.get()
            && matches!(record.kind.get(), Kind::Send { .. } | Kind::Receive)
            && record.with_extras(|extras| extras.if_cancelled.replace(revoked()).is_none())
        {
            engine.or_abort(engine.pml().cancel(record.id));
        }
    }
}
