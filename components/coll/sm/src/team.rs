//! What a team keeps, and the order in which its calls use it.

use std::cell::{Cell, OnceCell};

use mortise_sdk::Result;
use mortise_sdk::coll::{Attached, Attempt, Brief, Coll, Operation, View};

use crate::Sm;
use crate::attach::attach;
use crate::channel::Channel;

#[derive(Default)]
pub struct Team {
    /// Calls that have joined the queue, and those of them that have ended.
    queued: Cell<u64>,
    ended: Cell<u64>,
    /// Calls that were passed down while there was no channel.
    passed_down: Cell<u32>,
    /// Set by the first call in the queue; `None` if that found no shared memory.
    channel: OnceCell<Option<Box<Channel>>>,
}

/// When an algorithm has the team's segment made.
#[derive(Clone, Copy, PartialEq)]
pub enum Attach {
    AtOnce,
    /// Once the team has seen enough calls, or a large one, to be worth it; or if the user names it.
    WhenUsed,
}

/// The right to use the channel, which passes to the next call when it is dropped.
struct Turn<'a>(&'a Team);

impl Drop for Turn<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.ended.update(|ended| ended + 1);
    }
}

/// Runs `algorithm` after the team's earlier calls, or passes the call down.
///
/// Its place in the queue is taken at the first poll, which comes in the same order on all ranks.
#[inline]
pub async fn serve<'a, Arguments: View<'a>>(
    sm: &'a Attached<Sm>,
    cx: Coll<'a>,
    when: Attach,
    algorithm: impl AsyncFnOnce(Coll<'a>, &'a Channel, &Arguments) -> Result<()>,
) -> Result<()> {
    let team = &sm.state;
    let place = team.queued.get();
    if place > 0 || when == Attach::AtOnce || is_worth_attaching(sm, cx) {
        team.queued.set(place + 1);
        cx.until(|| team.ended.get() == place).await;
        let _turn = Turn(team);
        if place == 0 {
            let channel = Box::pin(attach(&sm.component, cx)).await?;
            team.channel.get_or_init(|| channel);
        }
        if let Some(Some(channel)) = team.channel.get() {
            return algorithm(cx, channel, &cx.view()?).await;
        }
    }
    cx.pass_down().await
}

/// Makes an attempt at a call, if the team has its channel and no earlier call is using it.
#[inline(always)]
pub fn attempt<'a>(
    sm: &'a Attached<Sm>,
    call: Brief<'a>,
    shortcut: impl FnOnce(Brief<'a>, &'a Channel) -> Option<Attempt>,
) -> Attempt {
    let team = &sm.state;
    match team.channel.get() {
        Some(Some(channel)) if team.ended.get() == team.queued.get() => {
            shortcut(call, channel).unwrap_or(Attempt::Unsuited)
        }
        _ => Attempt::Unsuited,
    }
}

fn is_worth_attaching(sm: &Attached<Sm>, cx: Coll<'_>) -> bool {
    let (params, call) = (&sm.component.params, cx.call());
    let earlier = sm.state.passed_down.get();
    sm.state.passed_down.set(earlier.saturating_add(1));
    // Ranks that disagree on a broadcast's length must still agree on this.
    let len = call.send.bytes().max(call.receive.bytes());
    earlier >= params.attach_after
        || (call.operation != Operation::BCAST && len >= params.attach_size.0)
        || cx.is_named()
}
