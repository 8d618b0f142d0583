//! Records each collective whole, so that a replay can run it with any algorithm.

use std::cell::OnceCell;
use std::future::poll_fn;
use std::task::Poll;

use mortise_sdk::coll::{
    self, Algorithm, AnyCall, Attached, Coll, Collectives, Neighbor, TeamRef, TeamShape,
};
use mortise_sdk::{Result, algorithm};
use mortise_trace::{Collective, Form, Ranks, Root, Side, Team};

use crate::Recorder;

impl Collectives for Recorder {
    /// The team's number in the trace; `None` if it has processes of other jobs.
    type State = OnceCell<Option<u32>>;

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "record", with record);

    fn serves(&self, _: &TeamShape) -> Result<()> {
        Ok(())
    }
}

async fn record<'a>(this: &'a Attached<Recorder>, cx: Coll<'a>, _: AnyCall<'a>) -> Result<()> {
    let recorder = &this.component;
    match *this.state.get_or_init(|| define(recorder, &cx.team())) {
        Some(team) => {
            recorder.log.borrow_mut().start_collective(cx.call().context, team, describe(cx)?);
        }
        None => recorder.log.borrow_mut().omit("collectives with other jobs"),
    }
    let outcome = cx.pass_down().await;
    // A call that ends in its first poll has no request, and the wait for it would not be seen.
    let mut has_yielded = false;
    let yielding = poll_fn(|_| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.poll_again(true);
        Poll::Pending
    });
    yielding.await;
    outcome
}

fn define(recorder: &Recorder, team: &TeamRef) -> Option<u32> {
    let local = Ranks::of((0..team.shape().size).map(|rank| team.peer(rank).0));
    let remote = Ranks::of(team.remote_peers().iter().map(|peer| peer.0));
    let is_of_this_job = local.iter().chain(remote.iter()).all(|peer| peer < recorder.ranks);
    let team = Team { context: team.context().0, local, remote };
    is_of_this_job.then(|| recorder.log.borrow_mut().define_team(team))
}

fn describe(cx: Coll<'_>) -> Result<Collective> {
    let call = cx.call();
    let [send, receive] = [call.send, call.receive].map(|side| match side.is_present() {
        true => Side::of((0..side.count()).map(|index| side.block(index).len() as u64)),
        false => Side::Absent,
    });
    let edges = |edges: &[Neighbor]| edges.iter().map(|edge| (edge.rank, edge.tag)).collect();
    Ok(Collective {
        operation: call.operation.index() as u8,
        form: match cx.shape()?.form {
            coll::Form::Blocking => Form::Blocking,
            coll::Form::Nonblocking => Form::Nonblocking,
            coll::Form::Persistent => Form::Persistent(call.context.0),
        },
        root: match call.root {
            coll::Root::None => Root::None,
            coll::Root::Rank(rank) => Root::Rank(rank),
            coll::Root::Here => Root::Here,
            coll::Root::Beside => Root::Beside,
        },
        in_place: call.in_place,
        send,
        receive,
        item: call.reduction.item() as u64,
        is_commutative: call.reduction.is_commutative(),
        is_predefined: call.reduction.kernel().is_some(),
        sources: edges(call.neighbors().0),
        destinations: edges(call.neighbors().1),
    })
}
