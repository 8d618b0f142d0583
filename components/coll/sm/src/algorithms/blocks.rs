//! Gather, scatter, allgather and alltoall, with their `v` and `w` forms. Each block goes straight to
//! the rank that it is for.

use std::task::ready;

use mortise_sdk::coll::{Allgather, Alltoall, Gather, Scatter};

use super::round::{Outcome, Round};
use crate::link::Flow::{BothWays, OneWay};
use crate::link::Link;

#[inline(always)]
pub fn gather<'a>(mut round: Round<'_, 'a>, call: &Gather<'a>) -> Outcome<'a> {
    let Link { cx, team, .. } = round.link;
    if let Some(receive) = &call.receive {
        round.keep(call.send, receive.block(call.root))?;
        ready!(round.take(cx.size() - 1, OneWay, |index| {
            let rank = cx.ahead(index + 1);
            (team.number(rank), receive.block(rank))
        }))?;
    } else {
        let width = team.fragment(call.send.len());
        ready!(round.give(1, OneWay, |_| (team.only(call.root), call.send, width)))?;
    }
    round.finish()
}

#[inline(always)]
pub fn scatter<'a>(mut round: Round<'_, 'a>, call: &Scatter<'a>) -> Outcome<'a> {
    let Link { cx, team, .. } = round.link;
    if let Some(send) = &call.send {
        ready!(round.give(cx.size() - 1, OneWay, |index| {
            let rank = cx.ahead(index + 1);
            let block = send.block(rank);
            (team.only(rank), block, team.fragment(block.len()).min(team.share))
        }))?;
        round.keep(send.block(call.root), call.receive)?;
    } else {
        ready!(round.take(1, OneWay, |_| (team.number(call.root), call.receive)))?;
    }
    round.finish()
}

/// A rank writes its block once, for all to read.
#[inline(always)]
pub fn allgather<'a>(mut round: Round<'_, 'a>, call: &Allgather<'a>) -> Outcome<'a> {
    let Link { cx, team, .. } = round.link;
    ready!(round.give(1, BothWays, |_| (team.others(), call.send, team.stride())))?;
    round.keep(call.send, call.receive.block(cx.rank()))?;
    ready!(round.take(cx.size() - 1, BothWays, |index| {
        let rank = cx.behind(index + 1);
        (team.number(rank), call.receive.block(rank))
    }))?;
    round.finish()
}

/// Both ranks of a pair cut alike, so it works in place too.
#[inline(always)]
pub fn alltoall<'a>(mut round: Round<'_, 'a>, call: &Alltoall<'a>) -> Outcome<'a> {
    let Link { cx, team, .. } = round.link;
    ready!(round.give(cx.size() - 1, BothWays, |index| {
        let rank = cx.ahead(index + 1);
        (team.only(rank), call.send.block(rank), team.share)
    }))?;
    round.keep(call.send.block(cx.rank()), call.receive.block(cx.rank()))?;
    ready!(round.take(cx.size() - 1, BothWays, |index| {
        let rank = cx.behind(index + 1);
        (team.number(rank), call.receive.block(rank))
    }))?;
    round.finish()
}
