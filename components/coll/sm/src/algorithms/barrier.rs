//! Barriers: pieces without data.

use std::task::{Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::{Barrier, Buf};

use super::round::{Outcome, Round, Steps, ended, later, stepwise};
use crate::link::Flow::BothWays;
use crate::link::Link;

#[inline(always)]
pub fn auto<'a>(round: Round<'_, 'a>, call: &Barrier) -> Outcome<'a> {
    if round.link.team.prefers_tree { later(round.link, tree) } else { flat(round, call) }
}

/// Every rank tells every other. On an oversubscribed node, each must then be scheduled only once.
#[inline(always)]
pub fn flat<'a>(Round { link, mut steps, .. }: Round<'_, 'a>, _: &Barrier) -> Outcome<'a> {
    let others = link.team.others();
    ready!(steps.once(
        #[inline(always)]
        || link.poll_send(others, Buf::EMPTY, 0, BothWays)
    ))?;
    ready!(hear(link, &mut steps, others))?;
    ended()
}

/// The news goes up the tree, and down again.
pub async fn tree(link: &Link<'_>, _: &Barrier) -> Result<()> {
    let levels = link.team.levels(false)?;
    stepwise(|steps| hear(link, steps, levels.children())).await?;
    link.send(levels.parent(), Buf::EMPTY, 0, BothWays).await?;
    stepwise(|steps| hear(link, steps, levels.parent())).await?;
    link.send(levels.children(), Buf::EMPTY, 0, BothWays).await
}

#[inline(always)]
fn hear(link: &Link<'_>, steps: &mut Steps<'_>, writers: &[u32]) -> Poll<Result<()>> {
    steps.each(
        writers.len(),
        #[inline(always)]
        |index| link.poll_receive(writers[index], BothWays, |_, _| ()),
    )
}
