//! Broadcast. Only the root's length counts, so its first piece takes a route that depends on no length.

use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::Bcast;

use super::parts;
use super::round::{Outcome, Round, ended, later};
use super::transfer::{Rest, check_truncation, copy_out};
use crate::link::Flow::OneWay;
use crate::link::Link;

/// The first piece takes the tree among many ranks, and the others take it where the node has levels.
#[inline(always)]
pub fn auto<'a>(mut round: Round<'_, 'a>, call: &Bcast<'a>) -> Outcome<'a> {
    if round.link.team.prefers_tree {
        return later(round.link, async |link, call| tree_first(link, call, false).await);
    }
    ready!(begin_flat(&mut round, call))?;
    match round.rest.take() {
        None => ended(),
        Some(rest) => later(round.link, async |link, call| go_on(link, call, rest).await),
    }
}

async fn go_on<'a>(link: &Link<'a>, call: &Bcast<'a>, rest: Box<Rest<'a>>) -> Result<()> {
    let left = rest.unfinished().unwrap_or_default();
    let is_flat = left.is_empty() || link.cx.size() == 2 || link.team.membership.oversubscribed;
    if is_flat || !link.team.levels(false)?.has_groups {
        return rest.run(link).await;
    }
    relay(link, call, left.end, left, true).await
}

/// The root fills its slots, as far ahead as they allow, and all others empty them.
pub fn flat<'a>(mut round: Round<'_, 'a>, call: &Bcast<'a>) -> Outcome<'a> {
    ready!(begin_flat(&mut round, call))?;
    round.finish()
}

/// Each rank passes every piece on to its neighbours in the tree.
pub async fn tree<'a>(link: &Link<'a>, call: &Bcast<'a>) -> Result<()> {
    tree_first(link, call, true).await
}

#[inline(always)]
fn begin_flat<'a>(
    round: &mut Round<'_, 'a>,
    &Bcast { data, root }: &Bcast<'a>,
) -> Poll<Result<()>> {
    let Link { cx, team, .. } = round.link;
    if cx.rank() != root {
        return round.take(1, OneWay, |_| (team.number(root), data));
    }
    round.give(1, OneWay, |_| (team.others(), data.read_only(), team.fragment(data.len())))
}

async fn tree_first<'a>(link: &Link<'a>, call: &Bcast<'a>, stays_on_tree: bool) -> Result<()> {
    let levels = link.team.levels(false)?;
    let total = match levels.source(call.root) {
        Some(source) => link.next_total(source).await?,
        None => call.data.len(),
    };
    let first = link.team.fragment(total);
    if stays_on_tree || levels.has_groups || total <= first {
        return relay(link, call, total, 0..total, true).await;
    }
    let outcome = relay(link, call, total, 0..first, true).await;
    relay(link, call, total, first..total, false).await.and(outcome)
}

/// Moves the pieces of `range` of the root's `total` bytes, along the tree or straight from the root.
async fn relay<'a>(
    link: &Link<'a>,
    &Bcast { data, root }: &Bcast<'a>,
    total: usize,
    range: Range<usize>,
    takes_tree: bool,
) -> Result<()> {
    let (&Link { cx, team, .. }, levels) = (link, link.team.levels(false)?);
    let (source, readers) = match (takes_tree, cx.rank() == root) {
        (true, _) => (levels.source(root), levels.readers(root)),
        (false, true) => (None, team.others().into()),
        (false, false) => (Some(team.number(root)), Vec::new().into()),
    };
    // A rank whose buffer is too short must still pass on all.
    let buffer = if total > data.len() { cx.scratch(total)? } else { data };
    link.invite(source.as_slice(), range.end).await?;
    for part in parts(range.len(), team.fragment(total)) {
        let part = range.start + part.start..range.start + part.end;
        let piece = buffer.slice(part.clone());
        if let Some(source) = source {
            poll_fn(|_| link.poll_receive_exactly(source, OneWay, total, None, piece)).await?;
            copy_out(cx, piece.read_only(), data, part.start);
        }
        link.await_invitations(&readers, &part).await?;
        link.send(&readers, piece.read_only(), total, OneWay).await?;
    }
    check_truncation(total, data.len())
}
