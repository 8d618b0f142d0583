//! Frames arrive whole, once and in order, however full the transport is.

use mortise_abi::Buffer;
use mortise_abi::btl::Payload;
use mortise_abi::btl::{BtlRef, Client};
use mortise_datatype::{Datatype, Predefined};
use mortise_runtime::Type;

use super::{Rig, pattern, peer};
use crate::must;

/// All send `count` frames to all at once, so first contacts cross. Lengths are taken in turn.
pub fn frames_in_order(rig: &mut Rig, count: usize, lengths: &[usize]) {
    let frame = |from: usize, to: usize, index: usize| {
        let len = lengths[index % lengths.len()];
        (Client([0, 1, 0, 100, 0, 200, 255][index % 7]), pattern(from + 3 * to + index, len))
    };
    let mut pairs = Vec::new();
    for to in 0..rig.ranks.len() {
        pairs.extend(rig.senders_to(to).into_iter().map(|from| (from, to, 0)));
    }
    rig.until(|rig| {
        for (from, to, next) in &mut pairs {
            let btl = rig.btl(*from, *to);
            while *next < count && try_send(&btl, *to, *next, frame(*from, *to, *next)) {
                *next += 1;
            }
        }
        pairs.iter().all(|&(_, _, next)| next == count)
    });
    for (from, to, _) in pairs {
        rig.expect(from, to, (0..count).map(|index| frame(from, to, index)));
    }
}

/// Every short length, and those around each power of two and up to the `longest`.
pub(crate) fn telling_lengths(longest: usize) -> Vec<usize> {
    let powers = (10..=longest.ilog2()).map(|power| 1usize << power);
    let around = powers.flat_map(|len| {
        [64, 16, 8, 1].into_iter().flat_map(move |by| [len - by, len + by]).chain([len])
    });
    let last = [0, 1, 2, 3, 7, 8, 9, 16, 63, 64].map(|by| longest - by);
    (0..=1100).chain(around).chain(last).filter(|len| *len <= longest).collect()
}

/// Floods a peer that does not poll with frames of `len` bytes, and loses none. Returns whether
/// the transport ever said *not now*.
pub fn back_pressure(rig: &mut Rig, len: usize) -> bool {
    let (to, most) = (rig.ranks.len() - 1, ((48 << 20) / len.max(1)).clamp(2, 20_000));
    let frame = |index| (Client::PML, pattern(index, len));
    rig.deliver(0, to, b"hello");
    let (btl, mut taken) = (rig.btl(0, to), 0);
    while taken < most && try_send(&btl, to, taken, frame(taken)) {
        taken += 1;
        if to != 0 {
            must(rig.poll(0));
        }
    }
    rig.retry(|| Ok(try_send(&btl, to, taken, frame(taken))));
    rig.expect(0, to, (0..taken + 1).map(frame));
    taken < most
}

/// Once the sender says that it is flushed, it need not be polled again.
pub fn flushed_frames_arrive_alone(rig: &mut Rig, len: usize) {
    const FRAMES: usize = 5;
    let (to, frame) = (rig.ranks.len() - 1, |index| (Client::PML, pattern(index, len)));
    let btl = rig.btl(0, to);
    for index in 0..FRAMES {
        rig.retry(|| Ok(try_send(&btl, to, index, frame(index))));
    }
    // The btl need not wake its host when it is flushed, so this polls.
    while !btl.is_flushed() {
        (0..rig.ranks.len()).for_each(|rank| _ = must(rig.poll(rank)));
        std::thread::yield_now();
    }
    must(rig.run(&[to], |rig| rig.ranks[to].frames.len() >= FRAMES));
    rig.expect(0, to, (0..FRAMES).map(frame));
}

/// Cuts the frame into header and payload at a place that depends on `turn`. False means *not now*.
fn try_send(btl: &BtlRef, to: usize, turn: usize, (client, mut bytes): (Client, Vec<u8>)) -> bool {
    let cut = bytes.len().min([16, 0, 24, 16, 40, 0, 8, 3, 32, 64, 16][turn % 11]);
    let ((header, payload), mut spread) = (bytes.split_at(cut), Vec::new());
    let is_taken = if turn % 5 < 3 {
        must(btl.send(peer(to), client, header, &payload.into()))
    } else {
        spread.extend(payload.iter().flat_map(|byte| [*byte, !*byte]));
        let byte = Datatype::predefined(Predefined::Byte);
        let every_other =
            Type::new(Datatype::resized(&byte, 0, 2).expect("these bounds are valid"));
        let data = Buffer::with_layout(spread.as_mut_ptr(), payload.len(), every_other.layout());
        // SAFETY: the bytes and their type outlive the call.
        must(btl.send(peer(to), client, header, unsafe { Payload::of(&data) }))
    };
    // Both are free again, so a btl that reads them later sends this.
    for memory in [&mut bytes, &mut spread] {
        memory.fill(0xdd);
        std::hint::black_box(memory);
    }
    is_taken
}
