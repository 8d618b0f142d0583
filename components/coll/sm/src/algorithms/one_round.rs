//! The `auto` algorithms without a future, where they come to one round.
//!
//! They leave every disagreement between ranks to the algorithm itself, which reports it.

use mortise_ring::stores::LONG;
use mortise_sdk::coll::{Allreduce, Attempt, Bcast, Brief};

use super::fragment;
use super::reduction::fits_one_line;
use crate::channel::{Channel, RoundState};

#[inline(always)]
pub fn barrier(call: Brief<'_>, channel: &Channel) -> Option<Attempt> {
    (!channel.prefers_tree()).then(|| meet(call, channel.round_state(0), 0, || {}, || {}))
}

#[inline(always)]
pub fn allreduce<'a>(call: Brief<'a>, channel: &'a Channel) -> Option<Attempt> {
    let Allreduce { send, receive, op } = call.view()?;
    let (len, round_state) = (send.len(), channel.round_state(send.len()));
    let copy_in = || call.copy(send, round_state.own(len));
    let fold = || {
        let mut right = round_state.posted_by(call.size() - 1, len);
        for rank in (0..call.size() - 1).rev() {
            call.reduce(op, round_state.posted_by(rank, len), right, receive);
            right = receive.read_only();
        }
    };
    fits_one_line(channel, call.size(), len).then(|| meet(call, round_state, len, copy_in, fold))
}

#[inline(always)]
pub fn bcast<'a>(call: Brief<'a>, channel: &'a Channel) -> Option<Attempt> {
    let Bcast { data, root } = call.view()?;
    let (len, round_state) = (data.len(), channel.round_state(data.len()));
    if len >= LONG || len > fragment(channel, len) {
        return None;
    }
    match call.rank() == root {
        true if round_state.is_free(len) => {
            call.copy(data, round_state.own(len));
            // Leaving rings the others.
            round_state.post_to(root);
        }
        true => return Some(Attempt::NotYet),
        false => match round_state.posted_len(root) {
            Some(posted) if posted == len => call.copy(round_state.posted_by(root, len), data),
            Some(_) => return None,
            None => return Some(Attempt::NotYet),
        },
    }
    round_state.leave(false);
    Some(Attempt::Done)
}

/// A round in which all ranks `write` and post, and then `read`.
#[inline(always)]
fn meet(
    call: Brief<'_>,
    round_state: RoundState<'_>,
    len: usize,
    write: impl FnOnce(),
    read: impl FnOnce(),
) -> Attempt {
    if !round_state.has_posted() {
        if !round_state.is_free(len) {
            return Attempt::NotYet;
        }
        write();
        round_state.post();
    }
    for rank in (0..call.size()).filter(|&rank| rank != call.rank()) {
        match round_state.posted_len(rank) {
            Some(posted) if posted == len => {}
            Some(_) => return Attempt::Unsuited,
            None => return Attempt::NotYet,
        }
    }
    read();
    round_state.leave(true);
    Attempt::Done
}
