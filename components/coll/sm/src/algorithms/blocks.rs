//! Allgather and alltoall. A rank copies its own block while the others' are on their way.

use mortise_sdk::Result;
use mortise_sdk::coll::{Allgather, Alltoall, Coll};

use super::{check_truncation, copy_out, parts};
use crate::channel::Channel;
use crate::memory::INLINE;

/// The other ranks, starting with the next, so that not all read the same one at once.
#[inline]
pub fn others(cx: Coll<'_>) -> impl Iterator<Item = usize> {
    (1..cx.size()).map(move |distance| cx.ahead(distance))
}

/// Each rank posts its block in its slot.
#[inline]
pub async fn allgather<'a>(cx: Coll<'a>, channel: &'a Channel, call: &Allgather<'a>) -> Result<()> {
    let Allgather { send, receive } = call;
    let own = receive.block(cx.rank());
    for part in parts(send.len(), channel.params.board()) {
        let round = channel.enter(cx, send.len());
        let data = send.slice(part.clone());
        round.until_free(part.len()).await;
        round.copy_in(data, round.own(part.len()))?;
        round.post();
        if !send.is(own) {
            copy_out(cx, data, own, part.start)?;
        }
        round.wait_for_all().await?;
        for peer in others(cx) {
            copy_out(cx, round.posted_by(peer, part.len()), receive.block(peer), part.start)?;
        }
        round.leave_together();
    }
    check_truncation(send.len(), own.len())
}

/// Each block goes through a mailbox of its own, unless all fit beside the flag.
///
/// A part of every block leaves before that part of any arrives, so it works in place too.
#[inline]
pub async fn alltoall<'a>(cx: Coll<'a>, channel: &'a Channel, call: &Alltoall<'a>) -> Result<()> {
    let Alltoall { send, receive, in_place } = call;
    let (rank, len) = (cx.rank(), send.block(0).len());
    let most = len.min(channel.params.mailbox(cx.size()));
    let mailboxes = (send.bytes() > INLINE).then(|| channel.mailboxes(most));
    for part in parts(len, most) {
        let round = channel.enter(cx, len);
        round.until_free(0).await;
        for peer in others(cx) {
            let outgoing = match &mailboxes {
                Some(mailboxes) => mailboxes.with(peer, part.len()),
                None => round.own(send.bytes()).slice(peer * len..),
            };
            round.copy_in(send.block(peer).slice(part.clone()), outgoing)?;
        }
        round.post();
        if !in_place {
            copy_out(cx, send.block(rank).slice(part.clone()), receive.block(rank), part.start)?;
        }
        round.wait_for_all().await?;
        if let Some(mailboxes) = &mailboxes {
            mailboxes.exchange();
        }
        for peer in others(cx) {
            let incoming = match &mailboxes {
                Some(mailboxes) => mailboxes.with(peer, part.len()).read_only(),
                None => round.posted_by(peer, send.bytes()).slice(rank * len..(rank + 1) * len),
            };
            copy_out(cx, incoming, receive.block(peer), part.start)?;
        }
        round.leave_together();
    }
    check_truncation(len, receive.block(rank).len())
}
