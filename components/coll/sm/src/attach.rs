//! Making a team's segment, and agreeing that every rank has it.

use mortise_sdk::coll::{BufMut, Coll, Step};
use mortise_sdk::{Error, Result, Segment, SegmentId, tracing};

use crate::Sm;
use crate::channel::Channel;
use crate::memory::{Memory, Plan};

/// The rank that makes the segment and counts the votes.
const MAKER: usize = 0;

/// The bits of a vote. One rank that sets a bit sets it for all.
const FAILED: u8 = 1;
const CROWDED: u8 = 2;

/// Gives a channel to every rank, or to none.
pub async fn attach(sm: &Sm, cx: Coll<'_>) -> Result<Option<Box<Channel>>> {
    let plan = Plan::new(&sm.params, cx.size());
    let channel = match share_segment(sm, cx, plan.bytes()).await? {
        Some(segment) => {
            let memory = segment.and_then(|segment| Memory::new(segment, plan));
            let channel = memory.and_then(|memory| Channel::new(cx, &sm.host, sm.params, memory));
            channel.inspect_err(|cause| sm.host.warn(&falling_back(cause))).ok()
        }
        None => None,
    };
    let failed = if channel.is_none() { FAILED } else { 0 };
    let crowded = if sm.host.is_crowded() { CROWDED } else { 0 };
    let verdict = vote(cx, failed | crowded).await?;
    Ok(channel.filter(|_| verdict & FAILED == 0).map(|mut channel| {
        channel.crowded = verdict & CROWDED != 0;
        sm.segments.add(1);
        tracing::debug!(ranks = cx.size(), crowded = channel.crowded, "attached a segment");
        Box::new(channel)
    }))
}

/// This rank's attempt to map the segment, or `None` if the maker has none to offer.
async fn share_segment(sm: &Sm, cx: Coll<'_>, len: usize) -> Result<Option<Result<Segment>>> {
    // Whether there is a segment, and then its id.
    let mut offer = [0; 1 + SegmentId::LEN];
    let message = cx.scratch(offer.len())?;
    if cx.rank() == MAKER {
        let made = sm.host.create_segment(len, cx.size() as u32);
        if let Ok(segment) = &made {
            offer[0] = 1;
            offer[1..].copy_from_slice(&segment.id().0);
        }
        message.write(&offer);
        announce(cx, message).await?;
        return Ok(Some(made));
    }
    announce(cx, message).await?;
    message.read(&mut offer);
    let [is_made, id @ ..] = offer;
    Ok((is_made != 0).then(|| sm.host.attach_segment(&SegmentId(id))))
}

/// The bits that any rank has set.
async fn vote(cx: Coll<'_>, own: u8) -> Result<u8> {
    let mut votes = vec![0; if cx.rank() == MAKER { cx.size() } else { 1 }];
    let ballots = cx.scratch(votes.len())?;
    let verdict = ballots.slice(..1);
    verdict.write(&[own]);
    if cx.rank() == MAKER {
        Step::all((1..cx.size()).map(|rank| cx.receive(ballots.slice(rank..=rank), rank))).await?;
        ballots.read(&mut votes);
        verdict.write(&[votes.iter().fold(0, |all, vote| all | vote)]);
    } else {
        cx.send(verdict, MAKER).await?;
    }
    announce(cx, verdict).await?;
    verdict.read(&mut votes[..1]);
    Ok(votes[0])
}

/// Copies the maker's `message` to the others. A nested bcast would come back to this component.
async fn announce<'a>(cx: Coll<'a>, message: BufMut<'a>) -> Result<()> {
    match cx.rank() {
        MAKER => Step::all((1..cx.size()).map(|rank| cx.send(message, rank))).await,
        _ => cx.receive(message, MAKER).await,
    }
}

fn falling_back(cause: &Error) -> Error {
    Error::other("coll/sm has no shared memory for a communicator, which uses messages instead")
        .because(cause.summary())
        .help("raise the limit that was hit, or leave the component out with `--mca coll ^sm`")
}
