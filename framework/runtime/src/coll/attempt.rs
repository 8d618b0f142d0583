//! A blocking collective without a task, for algorithms that can do so.

use mortise_abi::coll::{Attempt, Call, Form, Operation, Side};
use mortise_op::Builtin;

use super::decide::Question;
use super::{Arg, Collective, shape_of};
use crate::{Comm, Op};

/// Attempts before the call becomes a task. They last as long as a few lines take between cores.
const ATTEMPTS: u32 = 128;

impl Comm {
    /// Whether the call is done. If not, it must be started at once.
    #[inline(always)]
    pub(super) fn attempt_collective(&self, collective: &Collective<'_>) -> bool {
        collective.plain_call().as_mut().is_some_and(|call| self.attempt_call(call).is_some())
    }

    #[inline(always)]
    fn attempt_call(&self, call: &mut Call) -> Option<()> {
        let team = self.team_for(Form::Blocking);
        if !(team.shape.shares_memory && self.engine().addons.is_empty()) {
            return None;
        }
        let question = Question::new(shape_of(&team, call, Form::Blocking, true));
        let decision = team.stack.remembered(question)?;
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
    /// Its descriptor, if that points to nothing but whole contiguous vectors and a known kernel.
    #[inline(always)]
    fn plain_call(&self) -> Option<Call> {
        use Operation as O;
        let vector = |arg: &Arg<'_>| match arg {
            Arg::One(data) if data.ty().is_solid() => Some(Side::single(data.buffer())),
            _ => None,
        };
        match (self.operation, &self.receive, self.op) {
            (O::BARRIER, ..) => Some(Call::new(O::BARRIER, Side::ABSENT, Side::ABSENT)),
            (O::BCAST, ..) => {
                Some(Call::new(O::BCAST, Side::ABSENT, vector(&self.receive)?).rooted(self.root))
            }
            (O::ALLREDUCE, Arg::One(data), Some(Op::Builtin(op)))
                if data.ty().is_prepared_for(*op)
                    && !matches!(op, Builtin::Replace | Builtin::NoOp) =>
            {
                let (receive, in_place) =
                    (vector(&self.receive)?, matches!(self.send, Arg::InPlace));
                let send = if in_place { receive } else { vector(&self.send)? };
                let call = Call::new(O::ALLREDUCE, send, receive).overlapping(in_place);
                Some(call.reducing(data.ty().last_reduction()))
            }
            _ => None,
        }
    }
}
