//! The scans. An exclusive one is an inclusive one of the data that each rank gets from the one before.

use std::iter::successors;
use std::task::{Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::{Allreduce, Buf, BufMut, Exscan, View};

use super::fold::Reducer;
use super::parts;
use super::round::{Outcome, Round, Steps, ended, later, stepwise};
use crate::link::{Flow, Link, Operand};

/// The arguments of either operation.
pub trait Scan<'a>: View<'a> + 'a {
    /// The lowest rank that gets a result.
    const FIRST: usize;
    fn arguments(&self) -> Exscan<'a>;
}

impl<'a> Scan<'a> for Allreduce<'a> {
    const FIRST: usize = 0;

    #[inline(always)]
    fn arguments(&self) -> Exscan<'a> {
        Exscan { send: self.send, receive: Some(self.receive), op: self.op }
    }
}

impl<'a> Scan<'a> for Exscan<'a> {
    const FIRST: usize = 1;

    #[inline(always)]
    fn arguments(&self) -> Exscan<'a> {
        *self
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Chain,
    Doubling,
}

/// Takes the way with fewer steps. Both begin with the rank before, which so shows a wrong length.
#[inline(always)]
pub fn auto<'a, S: Scan<'a>>(round: Round<'_, 'a>, call: &S) -> Outcome<'a> {
    let (Round { link, mut steps, .. }, Exscan { send, receive, .. }) = (round, call.arguments());
    let (width, size) = (link.team.fragment(send.len()), link.cx.size());
    if send.len() <= width {
        let reducer = Reducer { link, total: send.len(), flow: Flow::OneWay };
        ready!(poll_piece::<S>(reducer, &mut steps, Way::Doubling, send, receive))?;
        return ended();
    }
    let pieces = send.len().div_ceil(width);
    match size + pieces <= pieces * size.next_power_of_two().ilog2() as usize {
        true => later::<S>(link, chain),
        false => later::<S>(link, doubling),
    }
}

/// Each rank adds its data to the result of the one before, piece by piece.
pub async fn chain<'a>(link: &Link<'a>, call: &impl Scan<'a>) -> Result<()> {
    run(link, call, Way::Chain).await
}

/// In each step a rank adds the result of one that is twice as far back.
pub async fn doubling<'a>(link: &Link<'a>, call: &impl Scan<'a>) -> Result<()> {
    run(link, call, Way::Doubling).await
}

async fn run<'a, S: Scan<'a>>(link: &Link<'a>, call: &S, way: Way) -> Result<()> {
    let (Exscan { send, receive, .. }, Link { cx, team, .. }) = (call.arguments(), link);
    let reducer = Reducer { link, total: send.len(), flow: Flow::OneWay };
    let distances = successors(Some(1), |distance| (way == Way::Doubling).then_some(distance * 2));
    let (mut writers, mut readers) = (Vec::new(), Vec::new());
    for distance in distances.take_while(|distance| *distance < cx.size()) {
        let gives =
            |rank: &usize| (distance == 1 || *rank >= S::FIRST) && rank + distance < cx.size();
        writers.extend(cx.rank().checked_sub(distance).filter(gives).map(|rank| team.number(rank)));
        readers.extend(gives(&cx.rank()).then(|| team.number(cx.rank() + distance)));
    }
    link.invite(&writers, send.len()).await?;
    for part in parts(send.len(), reducer.whole_items(team.fragment(send.len()))) {
        link.await_invitations(&readers, &part).await?;
        let out = receive.map(|receive| receive.slice(part.clone()));
        let own = send.slice(part);
        stepwise(|steps| poll_piece::<S>(reducer, steps, way, own, out)).await?;
    }
    Ok(())
}

#[inline(always)]
fn poll_piece<'a, S: Scan<'a>>(
    reducer: Reducer<'_, 'a>,
    steps: &mut Steps<'_>,
    way: Way,
    mut own: Buf<'a>,
    out: Option<BufMut<'a>>,
) -> Poll<Result<()>> {
    let Link { cx, team, .. } = reducer.link;
    let (rank, size) = (cx.rank(), cx.size());
    if S::FIRST == 1 && rank + 1 < size {
        ready!(steps.once(|| reducer.poll_give(team.only(rank + 1), own)))?;
    }
    let Some(out) = out else { return Poll::Ready(Ok(())) };
    if S::FIRST == 1 {
        ready!(steps.once(|| reducer.poll_take(team.number(rank - 1), out)))?;
        own = out.read_only();
    }
    let mut distance = 1;
    while rank + distance < size || rank >= S::FIRST + distance {
        if way == Way::Doubling && rank + distance < size {
            ready!(steps.once(
                #[inline(always)]
                || reducer.poll_give(team.only(rank + distance), own)
            ))?;
        }
        if rank >= S::FIRST + distance {
            let (writer, operand) =
                (team.number(rank - distance), Operand { data: own, is_left: false });
            ready!(steps.once(
                #[inline(always)]
                || reducer.poll_combine(writer, operand, out)
            ))?;
            own = out.read_only();
        }
        if way == Way::Chain {
            if rank + 1 < size {
                ready!(steps.once(|| reducer.poll_give(team.only(rank + 1), own)))?;
            }
            break;
        }
        distance *= 2;
    }
    Poll::Ready(cx.copy(own, out))
}
