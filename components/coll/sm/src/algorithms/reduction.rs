//! Reduce and allreduce, which differ only in who takes the result, and the reduce-scatters.

use std::ops::Range;
use std::task::{Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::{Allreduce, Buf, BufMut, Reduce, ReduceScatter, View};

use super::fold::Reducer;
use super::parts;
use super::round::{Outcome, Round, Steps, ended, later, stepwise};
use crate::levels::Stage;
use crate::link::{Flow, Link, Spare};

/// Ranks share the work of no fewer bytes than this.
const SMALLEST_SLICE: usize = 128;

/// The arguments of either operation.
pub trait Reduction<'a>: View<'a> + 'a {
    const FLOW: Flow;
    fn send(&self) -> Buf<'a>;
    /// Where the result goes, if this rank takes it.
    fn receive(&self) -> Option<BufMut<'a>>;
    /// The rank that takes the result, unless all do.
    fn root(&self) -> Option<usize>;

    #[inline(always)]
    fn reducer<'l>(&self, link: &'l Link<'a>) -> Reducer<'l, 'a> {
        Reducer { link, total: self.send().len(), flow: Self::FLOW }
    }
}

impl<'a> Reduction<'a> for Reduce<'a> {
    const FLOW: Flow = Flow::OneWay;

    fn send(&self) -> Buf<'a> {
        self.send
    }

    fn receive(&self) -> Option<BufMut<'a>> {
        self.receive
    }

    fn root(&self) -> Option<usize> {
        Some(self.root)
    }
}

impl<'a> Reduction<'a> for Allreduce<'a> {
    const FLOW: Flow = Flow::BothWays;

    fn send(&self) -> Buf<'a> {
        self.send
    }

    fn receive(&self) -> Option<BufMut<'a>> {
        Some(self.receive)
    }

    fn root(&self) -> Option<usize> {
        None
    }
}

#[inline(always)]
pub fn auto<'a, R: Reduction<'a>>(round: Round<'_, 'a>, call: &R) -> Outcome<'a> {
    let Round { link, mut steps, .. } = round;
    let (team, len) = (link.team, call.send().len());
    if team.prefers_tree || len > team.flat_size(link.cx.op()) || len > flat_width(link, call) {
        return later::<R>(link, choose);
    }
    ready!(poll_flat(call.reducer(link), &mut steps, call.root(), call.send(), call.receive()))?;
    ended()
}

async fn choose<'a>(link: &Link<'a>, call: &impl Reduction<'a>) -> Result<()> {
    let (team, reducer) = (link.team, call.reducer(link));
    if team.prefers_tree && reducer.total <= team.sm.params.tree_size.0 {
        return tree(link, call).await;
    } else if !team.prefers_tree && reducer.total <= team.flat_size(link.cx.op()) {
        return flat(link, call).await;
    }
    // Ranks that are wrong about the length may take the way for short data. They are found out on it.
    let nothing = call.receive().map(|_| BufMut::EMPTY);
    if team.prefers_tree {
        tree_piece(reducer, call.root(), Buf::EMPTY, nothing).await?;
    } else if call.root().is_some() && team.levels(reducer.keeps_order())?.stages.len() > 1 {
        flat_piece(reducer, call.root(), Buf::EMPTY, nothing).await?;
    }
    sliced(link, call).await
}

#[inline(always)]
fn flat_width<'a>(link: &Link<'a>, call: &impl Reduction<'a>) -> usize {
    call.root().map_or(link.team.stride(), |_| link.team.fragment(call.send().len()))
}

/// Each rank gives its data to whoever takes the result, who reduces it all.
pub async fn flat<'a>(link: &Link<'a>, call: &impl Reduction<'a>) -> Result<()> {
    let (reducer, team) = (call.reducer(link), link.team);
    let (writers, readers) = match call.root() {
        Some(root) if root == link.cx.rank() => (team.others(), &[][..]),
        Some(root) => (&[][..], team.only(root)),
        None => Default::default(),
    };
    link.invite(writers, reducer.total).await?;
    for part in parts(reducer.total, reducer.whole_items(flat_width(link, call))) {
        link.await_invitations(readers, &part).await?;
        let out = call.receive().map(|receive| receive.slice(part.clone()));
        flat_piece(reducer, call.root(), call.send().slice(part), out).await?;
    }
    Ok(())
}

async fn flat_piece<'a>(
    reducer: Reducer<'_, 'a>,
    root: Option<usize>,
    own: Buf<'a>,
    out: Option<BufMut<'a>>,
) -> Result<()> {
    stepwise(|steps| poll_flat(reducer, steps, root, own, out)).await
}

#[inline(always)]
fn poll_flat<'a>(
    reducer: Reducer<'_, 'a>,
    steps: &mut Steps<'_>,
    root: Option<usize>,
    own: Buf<'a>,
    out: Option<BufMut<'a>>,
) -> Poll<Result<()>> {
    let Link { cx, team, .. } = reducer.link;
    if root != Some(cx.rank()) {
        let readers = root.map_or_else(|| team.others(), |root| team.only(root));
        ready!(steps.once(
            #[inline(always)]
            || reducer.poll_give(readers, own)
        ))?;
    }
    match out {
        Some(out) => reducer.poll_fold(steps, (team.all(), cx.rank()), own, out),
        None => Poll::Ready(Ok(())),
    }
}

/// Each rank gives the result of its subtree to its parent, so rank 0 has the result of all.
pub async fn tree<'a>(link: &Link<'a>, call: &impl Reduction<'a>) -> Result<()> {
    let (reducer, team) = (call.reducer(link), link.team);
    let (levels, rank) = (team.levels(reducer.keeps_order())?, link.cx.rank());
    // Where another rank waits for each piece of the result, none gets far ahead.
    let runs_ahead = |root| if root == rank { &[][..] } else { levels.parent() };
    let readers = call.root().map_or(&[][..], runs_ahead);
    if let Some(root) = call.root().filter(|_| reducer.total > team.window) {
        let writers = levels.children().iter().copied().filter(|it| *it != team.number(root));
        link.invite(&Vec::from_iter(writers), reducer.total).await?;
    }
    for part in parts(reducer.total, reducer.whole_items(team.fragment(reducer.total))) {
        link.await_invitations(readers, &part).await?;
        let out = call.receive().map(|receive| receive.slice(part.clone()));
        tree_piece(reducer, call.root(), call.send().slice(part), out).await?;
    }
    Ok(())
}

async fn tree_piece<'a>(
    reducer: Reducer<'_, 'a>,
    root: Option<usize>,
    mut own: Buf<'a>,
    out: Option<BufMut<'a>>,
) -> Result<()> {
    let Link { cx, team, .. } = reducer.link;
    let levels = team.levels(reducer.keeps_order())?;
    if !levels.children().is_empty() {
        let result = out.map_or_else(|| reducer.link.spare(Spare::Result, own.len()), Ok)?;
        reducer.fold(levels.subtrees(), 0, own, result).await?;
        own = result.read_only();
    }
    reducer.give(levels.parent(), own).await?;
    match (root, out, levels.parent()) {
        (None, Some(out), parent) => {
            for &parent in parent {
                reducer.take(parent, out).await?;
            }
            reducer.give(levels.children(), out.read_only()).await
        }
        (Some(root @ 1..), _, _) if cx.rank() == 0 => reducer.give(team.only(root), own).await,
        (Some(1..), Some(out), _) => reducer.take(team.number(0), out).await,
        _ => Ok(()),
    }
}

/// The ranks of a group each reduce one slice of the data. Each slice is sliced again among the groups of
/// the next level, and the results come back the same way.
pub async fn sliced<'a>(link: &Link<'a>, call: &impl Reduction<'a>) -> Result<()> {
    let (team, total) = (link.team, call.send().len());
    let reducer = Reducer { link, total, flow: Flow::BothWays };
    let levels = team.levels(reducer.keeps_order())?;
    let innermost = levels.stages[0].members.len();
    let width = reducer.whole_items(crate::team::share(&team.membership, innermost));
    let slice = |whole: &Range<usize>, stage: &Stage, index: usize| {
        let share = whole.len().div_ceil(stage.members.len()).max(SMALLEST_SLICE);
        let share = share.next_multiple_of(reducer.item()).min(width);
        let start = whole.end.min(whole.start + index * share);
        start..whole.end.min(start + share)
    };
    let others = |stage: &Stage| (stage.at + 1..stage.members.len()).chain(0..stage.at);
    let mut wholes = Vec::with_capacity(levels.stages.len());
    for part in parts(total, width * innermost) {
        let result = match call.receive() {
            Some(receive) => receive.slice(part.clone()),
            None => link.spare(Spare::Result, part.len())?,
        };
        let (mut data, mut own) = (call.send().slice(part.clone()), 0..part.len());
        wholes.clear();
        for stage in &levels.stages {
            for index in others(stage) {
                reducer
                    .give(&stage.members[index..=index], data.slice(slice(&own, stage, index)))
                    .await?;
            }
            wholes.push(own.clone());
            own = slice(&own, stage, stage.at);
            reducer
                .fold(&stage.members, stage.at, data.slice(own.clone()), result.slice(own.clone()))
                .await?;
            data = result.read_only();
        }
        for (stage, whole) in levels.stages.iter().zip(&wholes).rev() {
            let own = data.slice(slice(whole, stage, stage.at));
            match call.root().map(|root| levels.towards(stage, root)) {
                None => reducer.give(&stage.others, own).await?,
                Some(taker) if taker == stage.at => {}
                Some(taker) => {
                    reducer.give(&stage.members[taker..=taker], own).await?;
                    break;
                }
            }
            for index in others(stage) {
                reducer
                    .take(stage.members[index], result.slice(slice(whole, stage, index)))
                    .await?;
            }
        }
    }
    Ok(())
}

/// Reduce-scatter: each rank gives every other its block, and reduces those that it is given.
#[inline(always)]
pub fn scatter<'a>(round: Round<'_, 'a>, call: &ReduceScatter<'a>) -> Outcome<'a> {
    let Round { link, mut steps, .. } = round;
    let (total, width) = (call.send.bytes(), link.team.share);
    if total > width && call.send.iter().any(|block| block.len() > width) {
        return later(link, scatter_in_pieces);
    }
    ready!(poll_scatter(
        Reducer { link, total, flow: Flow::BothWays },
        &mut steps,
        call,
        0..width
    ))?;
    ended()
}

async fn scatter_in_pieces<'a>(link: &Link<'a>, call: &ReduceScatter<'a>) -> Result<()> {
    let reducer = Reducer { link, total: call.send.bytes(), flow: Flow::BothWays };
    let longest = call.send.iter().map(|block| block.len()).max().unwrap_or(0);
    link.invite(link.team.others(), call.send.block(link.cx.rank()).len()).await?;
    for part in parts(longest, reducer.whole_items(link.team.share)) {
        let waits_for = |rank: &usize| call.send.block(*rank).len() > link.team.window;
        for rank in link.cx.others().filter(waits_for) {
            link.await_invitations(link.team.only(rank), &part).await?;
        }
        stepwise(|steps| poll_scatter(reducer, steps, call, part.clone())).await?;
    }
    Ok(())
}

#[inline(always)]
fn poll_scatter<'a>(
    reducer: Reducer<'_, 'a>,
    steps: &mut Steps<'_>,
    call: &ReduceScatter<'a>,
    part: Range<usize>,
) -> Poll<Result<()>> {
    let link @ Link { cx, team, .. } = reducer.link;
    // Even an empty block has a first piece, by which the lengths are compared.
    let piece = |rank| {
        let block = call.send.block(rank);
        (part.start == 0 || part.start < block.len())
            .then(|| block.slice(part.start..part.end.min(block.len())))
    };
    ready!(steps.each(cx.size() - 1, |index| {
        let rank = cx.ahead(index + 1);
        piece(rank).map_or(Poll::Ready(Ok(())), |data| reducer.poll_give(team.only(rank), data))
    }))?;
    let Some(own) = piece(cx.rank()) else { return Poll::Ready(Ok(())) };
    let out = call.receive.slice(part.start..part.start + own.len());
    // In place, the result lands on pieces that have left, and perhaps on a part of this rank's own.
    let overlaps = call.in_place && !out.is(own);
    let result = if overlaps { link.spare(Spare::Result, own.len())? } else { out };
    ready!(reducer.poll_fold(steps, (team.all(), cx.rank()), own, result))?;
    Poll::Ready(cx.copy(result, out))
}
