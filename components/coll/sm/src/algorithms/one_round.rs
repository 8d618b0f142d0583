//! The `auto` algorithms without a future, where they come to one round.
//!
//! They leave every disagreement between ranks to the algorithm itself, which reports it.

use mortise_ring::stores::LONG;
use mortise_sdk::coll::{Allreduce, Attempt, Bcast, Brief};

use super::fragment;
use super::reduction::fits_one_line;
use crate::channel::{Channel, Seat};

#[inline(always)]
pub fn barrier(call: Brief<'_>, channel: &Channel) -> Option<Attempt> {
    (!channel.prefers_tree()).then(|| meet(call, channel.seat(0), 0, || {}, || {}))
}

#[inline(always)]
pub fn allreduce<'a>(call: Brief<'a>, channel: &'a Channel) -> Option<Attempt> {
    let Allreduce { send, receive, op } = call.view()?;
    let (len, seat) = (send.len(), channel.seat(send.len()));
    let show = || call.copy(send, seat.own(len));
    let fold = || {
        let mut right = seat.posted_by(call.size() - 1, len);
        for rank in (0..call.size() - 1).rev() {
            call.reduce(op, seat.posted_by(rank, len), right, receive);
            right = receive.read_only();
        }
    };
    fits_one_line(channel, call.size(), len).then(|| meet(call, seat, len, show, fold))
}

#[inline(always)]
pub fn bcast<'a>(call: Brief<'a>, channel: &'a Channel) -> Option<Attempt> {
    let Bcast { data, root } = call.view()?;
    let (len, seat) = (data.len(), channel.seat(data.len()));
    if len >= LONG || len > fragment(channel, len) {
        return None;
    }
    match call.rank() == root {
        true if seat.is_free(len) => {
            call.copy(data, seat.own(len));
            // Leaving rings the others.
            seat.post_to(root);
        }
        true => return Some(Attempt::NotYet),
        false => match seat.look(root) {
            Some(posted) if posted == len => call.copy(seat.posted_by(root, len), data),
            Some(_) => return None,
            None => return Some(Attempt::NotYet),
        },
    }
    seat.leave(false);
    Some(Attempt::Done)
}

/// A round in which all ranks `write` and post, and then `read`.
#[inline(always)]
fn meet(
    call: Brief<'_>,
    seat: Seat<'_>,
    len: usize,
    write: impl FnOnce(),
    read: impl FnOnce(),
) -> Attempt {
    if !seat.has_posted() {
        if !seat.is_free(len) {
            return Attempt::NotYet;
        }
        write();
        seat.post();
    }
    for rank in (0..call.size()).filter(|&rank| rank != call.rank()) {
        match seat.look(rank) {
            Some(posted) if posted == len => {}
            Some(_) => return Attempt::Unsuited,
            None => return Attempt::NotYet,
        }
    }
    read();
    seat.leave(true);
    Attempt::Done
}
