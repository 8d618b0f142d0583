//! Making a team's segment, and agreeing that every rank has it.

use mortise_sdk::coll::{BufMut, Coll, Step};
use mortise_sdk::{Error, Result, Segment, SegmentId, tracing};

use crate::Sm;
use crate::channel::Channel;
use crate::memory::{Layout, Memory};

/// The rank that makes the segment and counts the votes.
const CREATOR: usize = 0;

/// The bits of a vote. One rank that sets a bit sets it for all.
const FAILED: u8 = 1;
const OVERSUBSCRIBED: u8 = 2;

/// Gives a channel to every rank, or to none.
pub async fn attach(sm: &Sm, cx: Coll<'_>) -> Result<Option<Box<Channel>>> {
    let layout = Layout::new(&sm.params, cx.size());
    let channel = match share_segment(sm, cx, layout.bytes()).await? {
        Some(segment) => {
            let memory = segment.and_then(|segment| Memory::new(segment, layout));
            let channel = memory.and_then(|memory| Channel::new(cx, &sm.host, sm.params, memory));
            channel.inspect_err(|cause| sm.host.warn(&falling_back(cause))).ok()
        }
        None => None,
    };
    let failed = if channel.is_none() { FAILED } else { 0 };
    let oversubscribed = if sm.host.is_crowded() { OVERSUBSCRIBED } else { 0 };
    let verdict = vote(cx, failed | oversubscribed).await?;
    Ok(channel.filter(|_| verdict & FAILED == 0).map(|mut channel| {
        channel.oversubscribed = verdict & OVERSUBSCRIBED != 0;
        sm.segments.add(1);
        tracing::debug!(
            ranks = cx.size(),
            oversubscribed = channel.oversubscribed,
            "attached a segment"
        );
        Box::new(channel)
    }))
}

/// This rank's attempt to map the segment, or `None` if the creator could not make one.
async fn share_segment(sm: &Sm, cx: Coll<'_>, len: usize) -> Result<Option<Result<Segment>>> {
    // Whether there is a segment, and then its id.
    let mut id_message = [0; 1 + SegmentId::LEN];
    let message = cx.scratch(id_message.len())?;
    if cx.rank() == CREATOR {
        let made = sm.host.create_segment(len, cx.size() as u32);
        if let Ok(segment) = &made {
            id_message[0] = 1;
            id_message[1..].copy_from_slice(&segment.id().0);
        }
        message.write(&id_message);
        linear_bcast(cx, message).await?;
        return Ok(Some(made));
    }
    linear_bcast(cx, message).await?;
    message.read(&mut id_message);
    let [is_made, id @ ..] = id_message;
    Ok((is_made != 0).then(|| sm.host.attach_segment(&SegmentId(id))))
}

/// The bits that any rank has set.
async fn vote(cx: Coll<'_>, own: u8) -> Result<u8> {
    let mut votes = vec![0; if cx.rank() == CREATOR { cx.size() } else { 1 }];
    let vote_buffer = cx.scratch(votes.len())?;
    let verdict = vote_buffer.slice(..1);
    verdict.write(&[own]);
    if cx.rank() == CREATOR {
        Step::all((1..cx.size()).map(|rank| cx.receive(vote_buffer.slice(rank..=rank), rank)))
            .await?;
        vote_buffer.read(&mut votes);
        verdict.write(&[votes.iter().fold(0, |all, vote| all | vote)]);
    } else {
        cx.send(verdict, CREATOR).await?;
    }
    linear_bcast(cx, verdict).await?;
    verdict.read(&mut votes[..1]);
    Ok(votes[0])
}

/// Copies the creator's `message` to the others. A nested bcast would come back to this component.
async fn linear_bcast<'a>(cx: Coll<'a>, message: BufMut<'a>) -> Result<()> {
    match cx.rank() {
        CREATOR => Step::all((1..cx.size()).map(|rank| cx.send(message, rank))).await,
        _ => cx.receive(message, CREATOR).await,
    }
}

fn falling_back(cause: &Error) -> Error {
    Error::other("coll/sm has no shared memory for a communicator, which uses messages instead")
        .because(cause.summary())
        .help("raise the limit that was hit, or leave the component out with `--mca coll ^sm`")
}
