//! Exclusive scans.

use mortise_sdk::Result;
use mortise_sdk::coll::{Coll, Exscan};

use crate::parts::{Spare, doublings};

/// The running result passes from each rank to the next: p-1 rounds.
pub async fn linear<'a>(cx: Coll<'a>, Exscan { send, receive, op }: Exscan<'a>) -> Result<()> {
    let is_last = cx.rank() + 1 == cx.size();
    let Some(receive) = receive.filter(|_| cx.rank() > 0) else {
        return if is_last { Ok(()) } else { cx.send(send, 1).await };
    };
    if is_last {
        return cx.receive(receive, cx.rank() - 1).await;
    }
    let (mut spare, inclusive) = (Spare::NONE, cx.scratch(send.len())?);
    let before = spare.landing(cx, send, receive)?;
    cx.receive(before, cx.rank() - 1).await?;
    cx.reduce(op, before, send, inclusive).await?;
    let sent = cx.send(inclusive, cx.rank() + 1);
    cx.copy(before, receive)?;
    sent.await
}

/// Each rank sends its inclusive result so far to those 1, 2, 4, … above: log p rounds.
pub async fn recursive_doubling<'a>(cx: Coll<'a>, call: Exscan<'a>) -> Result<()> {
    let Exscan { send: mut inclusive, receive, op } = call;
    let (mut landing, mut sums) = (Spare::NONE, Spare::NONE);
    for distance in doublings(cx.size()) {
        let above = cx.rank() + distance;
        let sent = if above < cx.size() { cx.send(inclusive, above) } else { cx.nothing() };
        let Some((below, receive)) = cx.rank().checked_sub(distance).zip(receive) else {
            sent.await?;
            continue;
        };
        let before = match distance {
            1 => landing.landing(cx, inclusive, receive)?,
            _ => landing.take(cx, receive.len())?,
        };
        cx.receive(before, below).await?;
        sent.await?;
        // This comes first: in place, `receive` still holds this rank's own vector.
        if above + distance < cx.size() {
            let sum = sums.take(cx, receive.len())?;
            cx.reduce(op, before, inclusive, sum).await?;
            inclusive = sum.read_only();
        }
        match distance {
            1 => cx.copy(before, receive)?,
            _ => cx.reduce(op, before, receive, receive).await?,
        }
    }
    Ok(())
}
