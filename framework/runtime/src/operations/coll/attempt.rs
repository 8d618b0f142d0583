//! A blocking collective without a task, for algorithms that can do so.

use mortise_abi::Buffer;
use mortise_abi::coll::{Attempt, Call, Form, Operation, Side};
use mortise_op::Builtin;

use super::{Arg, Collective};
use crate::objects::{Comm, Op};
use crate::progress::selection::SelectionKey;
use crate::progress::task::collective::shape_of;

/// Attempts before the call becomes a task. They last as long as a few lines take between cores.
const ATTEMPTS: u32 = 128;

impl Comm {
    /// Whether the call is done. If not, it must be started at once.
    #[inline(always)]
    pub(super) fn attempt_collective(&self, collective: &Collective<'_>) -> bool {
        let mut call = Call::new(collective.operation, Side::ABSENT, Side::ABSENT);
        collective.describe_plainly(&mut call).and_then(|()| self.attempt_call(&mut call)).is_some()
    }

    #[inline(always)]
    fn attempt_call(&self, call: &mut Call) -> Option<()> {
        let team = self.team_for(Form::Blocking);
        if !(team.shape.shares_memory && self.engine().addons.is_empty()) {
            return None;
        }
        let key = SelectionKey::new(shape_of(&team, call, Form::Blocking, true));
        let decision = team.stack.cached(key)?;
        let module = team.attached(decision.component)?;
        (call.rank, call.size, call.tuning) = (team.rank, team.shape.size, decision.tuning);
        for _ in 0..if self.engine().yields_at_once() { 1 } else { ATTEMPTS } {
            // SAFETY: the algorithm is for this operation, and `Data` vouches for the buffers.
            match unsafe { module.attempt(decision.algorithm, call) } {
                Attempt::NotYet => {}
                Attempt::Unsuited => break,
                Attempt::Done => {
                    team.next_call();
                    decision.count();
                    return Some(());
                }
            }
        }
        None
    }
}

impl Collective<'_> {
    /// Completes its descriptor, if that points to nothing but whole contiguous vectors and a known
    /// kernel. Each field is written in its place: moving one that was just built would stall.
    #[inline(always)]
    fn describe_plainly(&self, call: &mut Call) -> Option<()> {
        use Operation as O;
        let vector = |arg: &Arg<'_>| match arg {
            Arg::One(data) => {
                Some((data.base().wrapping_offset(data.ty().contiguous_start()?), data.len()))
            }
            _ => None,
        };
        let side = |(start, len)| Side::single(Buffer::contiguous(start, len));
        match (self.operation, &self.receive, self.op) {
            (O::BARRIER, ..) => {}
            (O::BCAST, ..) => (call.receive, call.root) = (side(vector(&self.receive)?), self.root),
            (O::ALLREDUCE, Arg::One(data), Some(Op::Builtin(op)))
                if !matches!(op, Builtin::Replace | Builtin::NoOp) =>
            {
                call.in_place = matches!(self.send, Arg::InPlace);
                call.send = side(vector(if call.in_place { &self.receive } else { &self.send })?);
                call.receive = side(vector(&self.receive)?);
                call.reduction = data.ty().reduction(*op).ok()??;
            }
            _ => return None,
        }
        Some(())
    }
}
