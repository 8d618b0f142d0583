//! Inclusive scans.

use mortise_sdk::Result;
use mortise_sdk::coll::{Allreduce, Coll};

use crate::parts::{Spare, doublings};

/// The running result passes from each rank to the next: p-1 rounds.
pub async fn linear<'a>(
    cx: Coll<'a>,
    Allreduce { send, receive, op }: Allreduce<'a>,
) -> Result<()> {
    if cx.rank() == 0 {
        cx.copy(send, receive)?;
    } else {
        let mut spare = Spare::NONE;
        let before = spare.landing(cx, send, receive)?;
        cx.receive(before, cx.rank() - 1).await?;
        cx.reduce(op, before, send, receive).await?;
    }
    if cx.rank() + 1 < cx.size() {
        cx.send(receive, cx.rank() + 1).await?;
    }
    Ok(())
}

/// Each rank sends what it has to those 1, 2, 4, … above: log p rounds.
pub async fn recursive_doubling<'a>(cx: Coll<'a>, call: Allreduce<'a>) -> Result<()> {
    let Allreduce { send: mut partial, receive, op } = call;
    let mut spare = Spare::NONE;
    for distance in doublings(cx.size()) {
        let above = cx.rank() + distance;
        let sent = if above < cx.size() { cx.send(partial, above) } else { cx.nothing() };
        let Some(below) = cx.rank().checked_sub(distance) else {
            sent.await?;
            continue;
        };
        let before = spare.landing(cx, partial, receive)?;
        cx.receive(before, below).await?;
        sent.await?;
        cx.reduce(op, before, partial, receive).await?;
        partial = receive.read_only();
    }
    cx.copy(partial, receive)
}
