//! One message in every shape, and very many in a row. Rank 0 sends.

use std::cell::Cell;

use mortise_datatype::Predefined;
use mortise_op::Builtin;
use mortise_plugin::Result;
use mortise_runtime::local::Job;
use mortise_runtime::{Class, Data, Mode, Request, State, Type};
use mortise_simulator::memory::{Access, Memory, Shape};
use mortise_simulator::numbers::Numbers;

use super::{Bytes, content, settle};
use crate::btl::telling_lengths;
use crate::case::Case;
use crate::{data, must};

const TAG: i32 = 5;

/// Each buffer is checked and taken away the moment that its request ends.
pub fn one(job: &Job, case: &Case) -> Result<()> {
    let [from, into] =
        ["send_type", "receive_type"].map(|it| Shape::named(case.word(it), Predefined::Byte));
    let (from, into, to) = (from?, into?, usize::from(case.word("to") != "itself"));
    let len = case.number("count").next_multiple_of(from.elements);
    let room = match case.word("room") {
        "more" => len + 100,
        "less" => len.saturating_sub(1 + len / 3),
        "none" => 0,
        _ => len,
    }
    .next_multiple_of(into.elements);
    let source = Memory::one(len, &from, data::surroundings(case, 0));
    let target = Memory::one(room, &into, data::surroundings(case, 1));
    let (content, mut expected) = (data::bytes([len], len), target.read(0));
    let taken = len.min(room);
    source.write(0, &content);
    source.protect(Access::ReadOnly);

    let (sender, receiver) = (&job.ranks()[0], &job.ranks()[to]);
    let mode = if case.word("mode") == "synchronous" { Mode::Synchronous } else { Mode::Standard };
    // SAFETY: both outlive their requests, unless the process ends.
    let (out, room) = unsafe { (source.whole()?, target.whole()?) };
    let post = || receiver.world().ireceive(room, 0, TAG);
    let early = (case.word("first") == "receive").then(post).transpose()?;
    let send = sender.world().isend(out, to as i32, TAG, mode)?;
    let mut is_sent = false;
    let mut watch_send = || {
        if !is_sent && must(sender.state(send)) != State::Active {
            source.protect(Access::ReadWrite);
            let is_intact = source.read(0) == content && source.require_blank_gaps().is_ok();
            assert!(is_intact, "a send changed its buffer");
            source.write(0, &[0xdd; 4096]);
            source.protect(Access::None);
            is_sent = true;
        }
        is_sent
    };
    watch_send();
    let receive = match early {
        Some(request) => request,
        None if case.word("first") == "send" => settle(job).and_then(|()| post())?,
        None => {
            let mut claimed = None;
            job.run_until(|| {
                watch_send();
                claimed = must(receiver.world().claim(0, TAG, false));
                claimed.is_some()
            })?;
            let (message, status) = claimed.expect("it has been found");
            assert!(status.len == len, "a probe found {} bytes of {len}", status.len);
            message.ireceive(room)?
        }
    };
    let mut has_arrived = false;
    job.run_until(|| {
        if !has_arrived && must(receiver.state(receive)) != State::Active {
            let bytes = Numbers::exact(Predefined::Byte, Builtin::Replace, 1);
            // A network that matches messages itself may stop early in one that does not fit.
            let written = match taken < len && receiver.network_pml().is_some() {
                true => target.read(0).iter().zip(&content).take_while(|(a, b)| a == b).count(),
                false => taken,
            };
            expected[..written].copy_from_slice(&content[..written]);
            let outcome = target.compare(0, &expected, &bytes).and(target.require_blank_gaps());
            outcome.unwrap_or_else(|fault| panic!("a receive has ended with wrong data: {fault}"));
            target.protect(Access::None);
            has_arrived = true;
        }
        watch_send() && has_arrived
    })?;
    sender.finish(send)?.result()?;
    let end = receiver.finish(receive)?;
    let found = (end.status.source, end.status.tag, end.status.len);
    assert!(
        found == (0, TAG, taken),
        "source, tag and length are {found:?}, not (0, {TAG}, {taken})"
    );
    let error = end.result().err().map(|error| Class::of(&error));
    let truncated = (taken < len).then_some(Class::TRUNCATE);
    assert!(error == truncated, "the receive ended with {error:?}, not {truncated:?}");
    Ok(())
}

/// One message after another, so that each can take the quickest way that its length allows.
pub fn each_length(job: &Job, case: &Case) -> Result<()> {
    let [sender, receiver] = [0, 1].map(|rank| job.ranks()[rank].world());
    for len in telling_lengths(64 << 10) {
        let (data, into) = (Bytes::new(&content(len, len), 1), Bytes::blank(len, 1));
        let post = || receiver.ireceive(into.data(), 0, TAG);
        let early = (case.word("first") == "receive").then(post).transpose()?;
        let send = sender.isend(data.data(), 1, TAG, Mode::Standard)?;
        let receive = early.map_or_else(|| settle(job).and_then(|()| post()), Ok)?;
        let found = job.wait(&[(1, receive), (0, send)])?[0].len;
        let is_right = found == len && into.holds(&content(len, len));
        assert!(is_right, "a message of {len} bytes has changed on its way");
    }
    Ok(())
}

/// So many messages are under way at once that queues fill and sequence numbers wrap.
pub fn flood(job: &Job, case: &Case) -> Result<()> {
    let (count, ty) = (case.number("messages"), Type::predefined(Predefined::Uint32));
    let sent = Vec::from_iter((0..count as u32).map(Cell::new));
    let received = vec![Cell::new(u32::MAX); count];
    // SAFETY: the cells outlive their requests, unless the process ends.
    let data = |word: &Cell<u32>| unsafe { Data::new(word.as_ptr().cast(), 1, &ty) };
    let tag = |number: usize| if case.word("tags") == "equal" { TAG } else { number as i32 };
    let send_all = || -> Result<Vec<(usize, Request)>> {
        let world = job.ranks()[0].world();
        let send = |number| world.isend(data(&sent[number])?, 1, tag(number), Mode::Standard);
        let requests = (0..count).map(|number| Ok((0, send(number)?))).collect();
        settle(job).and(requests)
    };
    let receive_all = || -> Result<Vec<(usize, Request)>> {
        let (world, is_falling) = (job.ranks()[1].world(), case.word("tags") == "falling");
        let numbers = (0..count).map(|index| if is_falling { count - 1 - index } else { index });
        numbers.map(|it| Ok((1, world.ireceive(data(&received[it])?, 0, tag(it))?))).collect()
    };
    let requests = match case.word("first") {
        "send" => [send_all()?, receive_all()?],
        _ => [receive_all()?, send_all()?],
    };
    requests.concat().into_iter().try_for_each(|request| job.wait(&[request]).map(drop))?;
    for (number, found) in (0..).zip(received.iter().map(Cell::get)) {
        assert!(found == number, "the receive for message {number} got message {found}");
    }
    Ok(())
}
