//! All-to-all exchanges. In place, all but [`bruck`] run [`in_place`].

use mortise_sdk::Result;
use mortise_sdk::coll::{Alltoall, BlocksMut, Buf, Coll};

use crate::parts::{InFlight, Spare, doublings, or_default, receive_if_any, send_if_any, swap};

/// The request limit of [`linear_sync`] if none is set.
pub(crate) const REQUESTS: usize = 32;

/// Sends `block(rank)` to each rank and receives from each, with at most `limit` sends and as
/// many receives in flight; any number if that is zero. It serves intercommunicators too.
pub async fn with_all<'a>(
    cx: Coll<'a>,
    block: impl Fn(usize) -> Buf<'a>,
    receive: BlocksMut<'a>,
    limit: usize,
) -> Result<()> {
    let (rank, peers, is_inter) = (cx.rank(), receive.count(), cx.remote_size() > 0);
    // Both ends of a transfer start it in the same step, so a limit cannot deadlock.
    let steps = peers.max(cx.size());
    let peer =
        |index: usize| Some(index.checked_sub(steps).unwrap_or(index)).filter(|&p| p < peers);
    let (mut sends, mut receives) = (InFlight::new(limit), InFlight::new(limit));
    for step in usize::from(!is_inter)..steps {
        if let Some(from) = peer(rank + steps - step) {
            receives.start(|| receive_if_any(cx, receive.block(from), from)).await?;
        }
        if let Some(to) = peer(rank + step) {
            sends.start(|| send_if_any(cx, block(to), to)).await?;
        }
    }
    let copied = if is_inter { Ok(()) } else { cx.copy(block(rank), receive.block(rank)) };
    receives.finish().await?;
    sends.finish().await.and(copied)
}

/// Between two ranks: the local copy overlaps the exchange.
pub(crate) async fn exchange_pair<'a>(
    cx: Coll<'a>,
    send: [Buf<'a>; 2],
    receive: BlocksMut<'a>,
) -> Result<()> {
    let (rank, peer) = (cx.rank(), cx.rank() ^ 1);
    let sent = send_if_any(cx, send[peer], peer);
    let received = receive_if_any(cx, receive.block(peer), peer);
    let copied = cx.copy(send[rank], receive.block(rank));
    received.await?;
    sent.await.and(copied)
}

async fn limited<'a>(cx: Coll<'a>, call: Alltoall<'a>, limit: usize) -> Result<()> {
    if call.in_place {
        return in_place(cx, call.receive).await;
    }
    with_all(cx, |rank| call.send.block(rank), call.receive, limit).await
}

/// All transfers start at once: 1 round of p-1 messages.
pub async fn linear<'a>(cx: Coll<'a>, call: Alltoall<'a>) -> Result<()> {
    limited(cx, call, 0).await
}

/// [`linear`], with no more sends, and no more receives, in flight than the request limit, or 32.
pub async fn linear_sync<'a>(cx: Coll<'a>, call: Alltoall<'a>) -> Result<()> {
    limited(cx, call, or_default(cx.tuning().max_requests, REQUESTS)).await
}

/// In round k each rank sends k places ahead, and receives from k behind: p-1 rounds.
pub async fn pairwise<'a>(cx: Coll<'a>, call: Alltoall<'a>) -> Result<()> {
    let Alltoall { send, receive, .. } = call;
    if call.in_place {
        return in_place(cx, receive).await;
    }
    for distance in 1..cx.size() {
        let (to, from) = (cx.ahead(distance), cx.behind(distance));
        swap(cx, send.block(to), to, receive.block(from), from).await?;
    }
    cx.copy(send.block(cx.rank()), receive.block(cx.rank()))
}

/// One exchange. Needs two ranks.
pub async fn two_proc<'a>(cx: Coll<'a>, call: Alltoall<'a>) -> Result<()> {
    if call.in_place {
        return in_place(cx, call.receive).await;
    }
    exchange_pair(cx, [call.send.block(0), call.send.block(1)], call.receive).await
}

/// Each two ranks swap their blocks in a round of their own: p rounds, with memory for one block.
pub async fn in_place<'a>(cx: Coll<'a>, blocks: BlocksMut<'a>) -> Result<()> {
    let mut spare = Spare::NONE;
    // In round k, the two ranks of each pair add up to k, modulo the size.
    let first = cx.size() - cx.rank();
    for peer in (first..cx.size()).chain(0..first).filter(|&peer| peer != cx.rank()) {
        let block = blocks.block(peer);
        let outgoing = spare.take(cx, block.len())?;
        cx.copy(block, outgoing)?;
        swap(cx, outgoing, peer, block, peer).await?;
    }
    Ok(())
}

/// A block makes one hop for each set bit of the distance that it has to go: log p rounds of at
/// most n/2. Between hops it waits in the slot that is last filled from that distance, which
/// saves both rotations of Bruck's original. Not for the `v` and `w` forms.
pub async fn bruck<'a>(cx: Coll<'a>, call: Alltoall<'a>) -> Result<()> {
    let Alltoall { mut send, receive, .. } = call;
    let (size, block) = (cx.size(), receive.block(0).len());
    if call.in_place {
        let copies = cx.scratch(size * block)?.blocks(size);
        (0..size).try_for_each(|rank| cx.copy(send.block(rank), copies.block(rank)))?;
        send = copies.read_only();
    }
    let slot = |distance| receive.block(cx.behind(distance));
    let (outgoing, incoming) = (cx.scratch(size / 2 * block)?, cx.scratch(size / 2 * block)?);
    for hop in doublings(size) {
        let moving = (hop..size).filter(|distance| distance & hop != 0).enumerate();
        let mut len = 0;
        for (_, distance) in moving.clone() {
            let has_moved = distance & (hop - 1) != 0;
            let data = match has_moved {
                true => slot(distance).read_only(),
                false => send.block(cx.ahead(distance)),
            };
            cx.copy(data, outgoing.slice(len..len + block))?;
            len += block;
        }
        swap(cx, outgoing.slice(..len), cx.ahead(hop), incoming.slice(..len), cx.behind(hop))
            .await?;
        for (index, distance) in moving {
            cx.copy(incoming.slice(index * block..(index + 1) * block), slot(distance))?;
        }
    }
    cx.copy(send.block(cx.rank()), slot(0))
}
