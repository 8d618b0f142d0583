//! What every btl promises.

use mortise_abi::btl::Client;
use mortise_abi::{Buffer, Layout, LayoutRef, Run};

use super::rig::{Rig, done, pattern, peer, whole};

/// Makes a module of the tests below, for the rigs that `$open` gives by size, or `None` to skip.
macro_rules! contract {
    ($module:ident, $open:expr) => {
        contract!($module, $open,
            frames_arrive_whole_once_and_in_order,
            a_full_transport_refuses_and_loses_nothing,
            bulk_data_moves_between_any_layouts,
            many_bulk_transfers_cross_with_frames
        );
    };
    ($module:ident, $open:expr, $($test:ident),+) => {
        mod $module {
            use super::*;
            $(#[test]
            fn $test() {
                if let Some(rig) = $open(3) {
                    crate::transports::contract::$test(rig);
                }
            })+
        }
    };
}
pub(super) use contract;

/// All send to all at once, so first contacts cross.
pub fn frames_arrive_whole_once_and_in_order(mut rig: Rig) {
    const FRAMES: usize = 120;
    let longest = rig.btl(0, 1).limits().max_frame;
    let frame = |from: usize, to: usize, index: usize| {
        let len = [0, 1, 64, longest, 2049, 8, longest / 2, 300][index % 8];
        (peer(from), Client((index % 3 * 100) as u8), pattern(from + 3 * to + index, len))
    };
    let mut pairs = [(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)].map(|(a, b)| (a, b, 0));
    rig.until(|rig| {
        for (from, to, next) in &mut pairs {
            let btl = rig.btl(*from, *to);
            while *next < FRAMES {
                let (_, client, bytes) = frame(*from, *to, *next);
                let taken = if *next % 5 < 2 {
                    let room = btl.reserve(peer(*to), client, bytes.len()).unwrap();
                    !room.is_null() && {
                        // SAFETY: the room has this length.
                        unsafe { room.copy_from(bytes.as_ptr(), bytes.len()) };
                        btl.commit(peer(*to)).map(|()| true).unwrap()
                    }
                } else {
                    let (header, payload) = bytes.split_at(bytes.len().min(16));
                    btl.send(peer(*to), client, header, payload).unwrap()
                };
                if !taken {
                    break;
                }
                *next += 1;
            }
        }
        rig.ranks.iter().all(|rank| rank.frames.len() >= 2 * FRAMES)
    });
    for (from, to, _) in pairs {
        let arrived = rig.ranks[to].frames.iter().filter(|frame| frame.0 == peer(from)).cloned();
        assert!(arrived.eq((0..FRAMES).map(|index| frame(from, to, index))), "{from} to {to}");
    }
    let total = |name| rig.ranks.iter().map(|rank| rank.counter(name)).sum::<u64>();
    assert!(total("bytes_sent") > (6 * FRAMES / 8 * longest) as u64);
    assert_eq!(total("bytes_sent"), total("bytes_received"));
}

pub fn a_full_transport_refuses_and_loses_nothing(mut rig: Rig) {
    rig.deliver(0, 1, b"hello");
    let (btl, mut taken) = (rig.btl(0, 1), 0);
    while btl.send(peer(1), Client::PML, &[], &pattern(taken, 10_000)).unwrap() {
        taken += 1;
        assert!(taken < 10_000, "100 MB were taken for a peer that reads nothing");
        rig.poll(0).unwrap();
    }
    rig.insist(|| btl.send(peer(1), Client::PML, &[], &pattern(taken, 10_000)));
    rig.until(|rig| rig.ranks[1].frames.len() > taken && btl.is_flushed());
    let arrived = rig.ranks[1].frames.iter().map(|frame| frame.2.clone());
    assert!(arrived.eq((0..=taken).map(|index| pattern(index, 10_000))));
}

pub fn bulk_data_moves_between_any_layouts(mut rig: Rig) {
    // Each is the length of a run with a gap of one byte after it, or `None` for no gaps.
    let (coarse, fine) = (Some(5000), Some(100));
    let layouts = [(None, None), (coarse, fine), (fine, None), (None, coarse)];
    let cases =
        [0, 1, 70_000, (4 << 20) + 3].into_iter().flat_map(|len| layouts.map(|it| (len, it)));
    let (sender, receiver) = (rig.btl(0, 1), rig.btl(1, 0));
    for (case, (len, (from, to))) in cases.enumerate() {
        let spread = |data: &[u8], run: Option<usize>| {
            data.chunks(run.unwrap_or(usize::MAX)).collect::<Vec<_>>().join(&0xee)
        };
        let (data, name) = (pattern(case, len), u64::MAX - case as u64);
        let (mut source, mut target) = (spread(&data, from), spread(&vec![0; len], to));
        let [from_layout, to_layout] =
            [from, to].map(|run| run.map(|run| LayoutRef::new(Gaps(run))));
        let buffer = |memory: &mut [u8], layout: &Option<LayoutRef>| match layout {
            Some(layout) => Buffer::with_layout(memory.as_mut_ptr(), len, layout),
            None => whole(memory),
        };
        let (out, into) = (buffer(&mut source, &from_layout), buffer(&mut target, &to_layout));
        // SAFETY: the memory and the layouts live until both ends are done.
        rig.insist(|| unsafe { receiver.receive_bulk(peer(0), name, &into, done(case)) });
        // SAFETY: as above.
        rig.insist(|| unsafe { sender.send_bulk(peer(1), name, &out, done(case)) });
        rig.until(|rig| rig.ranks[..2].iter().all(|rank| rank.done.last() == Some(&(case as u64))));
        assert!(target == spread(&data, to), "{len} bytes from runs of {from:?} to {to:?}");
    }
}

/// Two senders use the same names, and use them in the opposite order to the receiver's.
pub fn many_bulk_transfers_cross_with_frames(mut rig: Rig) {
    const LEN: usize = 300_000;
    let transfers: Vec<_> = (0..40).map(|index| (1 + index % 2, index as u64 / 2)).collect();
    let mut sources: Vec<_> = (0..transfers.len()).map(|index| pattern(index, LEN)).collect();
    let mut targets = vec![vec![0; LEN]; transfers.len()];
    for (index, &(from, name)) in transfers.iter().enumerate() {
        let (btl, into) = (rig.btl(0, from), whole(&mut targets[index]));
        // SAFETY: the memory lives until all are done.
        rig.insist(|| unsafe { btl.receive_bulk(peer(from), name, &into, done(index)) });
    }
    for (index, &(from, name)) in transfers.iter().enumerate().rev() {
        let (btl, out) = (rig.btl(from, 0), whole(&mut sources[index]));
        // SAFETY: as above.
        rig.insist(|| unsafe { btl.send_bulk(peer(0), name, &out, done(index)) });
        rig.insist(|| btl.send(peer(0), Client::PML, &[name as u8], &[]));
    }
    rig.until(|rig| {
        rig.ranks.iter().map(|rank| rank.done.len()).eq([40, 20, 20])
            && rig.ranks[0].frames.len() == 40
    });
    assert!(sources == targets);
    let from_one = rig.ranks[0].frames.iter().filter(|frame| frame.0 == peer(1));
    assert!(from_one.map(|frame| frame.2[0]).eq((0..20).rev()));
}

/// Runs of this length, with one byte between them.
struct Gaps(usize);

impl Gaps {
    fn walk(&self, offset: usize, len: usize) -> impl Iterator<Item = (usize, Run)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let (start, at) = (done, offset + done);
            let len = (len - done).min(self.0 - at % self.0);
            done += len;
            (len > 0).then_some((start, Run { displacement: (at + at / self.0) as isize, len }))
        })
    }
}

impl Layout for Gaps {
    fn size(&self) -> usize {
        self.0
    }

    fn extent(&self) -> isize {
        self.0 as isize + 1
    }

    unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        for (start, run) in self.walk(offset, len) {
            // SAFETY: by this method's contract.
            unsafe { out.add(start).copy_from(base.offset(run.displacement), run.len) };
        }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        for (start, run) in self.walk(offset, len) {
            // SAFETY: by this method's contract.
            unsafe { base.offset(run.displacement).copy_from(from.add(start), run.len) };
        }
    }

    fn runs(&self, offset: usize, len: usize, runs: &mut [Run]) -> usize {
        runs.iter_mut().zip(self.walk(offset, len)).map(|(slot, (_, run))| *slot = run).count()
    }

    fn signature(&self, count: usize) -> u64 {
        (count * self.0) as u64
    }

    fn is_monotonic(&self) -> bool {
        true
    }

    fn position_of(&self, displacement: isize) -> Option<usize> {
        let at = displacement.max(0) as usize;
        Some(at - at / (self.0 + 1))
    }

    fn serialize(&self) -> Vec<u8> {
        self.0.to_le_bytes().into()
    }
}
