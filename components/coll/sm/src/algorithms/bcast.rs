//! Broadcast.

use mortise_sdk::Result;
use mortise_sdk::coll::{Bcast, Coll};

use super::{check_truncation, copy_out, fragment, parts};
use crate::channel::Channel;

/// The root fills its slots, as far ahead as they allow, and all others empty them.
#[inline]
pub async fn flat<'a>(cx: Coll<'a>, channel: &'a Channel, call: &Bcast<'a>) -> Result<()> {
    let Bcast { data, root } = *call;
    if cx.rank() == root {
        for part in parts(data.len(), fragment(channel, data.len())) {
            let round = channel.enter(cx, data.len());
            round.until_free(part.len()).await;
            round.copy_in(data.slice(part.clone()), round.own(part.len()))?;
            // Leaving the round rings the others' doorbells.
            round.post_to(root);
        }
        return Ok(());
    }
    // The root's length sets the rounds, whatever this rank expects.
    let mut done = 0;
    loop {
        let round = channel.enter(cx, data.len());
        let len = round.length_of(root).await;
        let part = fragment(channel, len).min(len - done);
        copy_out(cx, round.posted_by(root, part), data, done)?;
        done += part;
        if done == len {
            return check_truncation(len, data.len());
        }
    }
}
