//! Large transfers into buffers that the receiver has named.
//!
//! Invariant: a transfer's memory and layouts are locals of the function that starts it, which
//! reads or changes each only after its completion, and drops them after both. After a panic the rig is not polled
//! again.

use mortise_abi::btl::Client;
use mortise_abi::{Buffer, LayoutRef};
use mortise_datatype::{Datatype, Predefined};
use mortise_runtime::Type;

use super::{Rig, done, pattern, peer, whole};

/// `len` bytes move between any two layouts.
pub fn bulk_between_layouts(rig: &mut Rig, len: usize) {
    // Each is the length of a run with a gap of one byte after it, or `None` for no gaps.
    let (coarse, fine) = (Some(5000), Some(100));
    let last = rig.ranks.len() - 1;
    let (sender, receiver) = (rig.btl(0, last), rig.btl(last, 0));
    for (case, (from, to)) in
        [(None, None), (coarse, fine), (fine, None), (None, coarse)].into_iter().enumerate()
    {
        let spread = |data: &[u8], run: Option<usize>| {
            let runs = data.chunks(run.unwrap_or(usize::MAX));
            runs.chain([&[0xee; 64][..]]).collect::<Vec<_>>().join(&0xee)
        };
        let (data, name) = (pattern(case, len), u64::MAX - case as u64);
        let (mut source, mut target) = (spread(&data, from), spread(&vec![0; len], to));
        let [from_layout, to_layout] = [from, to].map(|run| run.map(gaps));
        let buffer = |memory: &mut [u8], layout: &Option<LayoutRef>| match layout {
            Some(layout) => Buffer::with_layout(memory.as_mut_ptr(), len, layout),
            None => whole(&mut memory[..len]),
        };
        let (out, into) = (buffer(&mut source, &from_layout), buffer(&mut target, &to_layout));
        // SAFETY: the memory and the layouts live until both ends are done.
        rig.retry(|| unsafe { receiver.receive_bulk(peer(0), name, &into, done(1)) });
        // SAFETY: as above.
        rig.retry(|| unsafe { sender.send_bulk(peer(last), name, &out, done(0)) });
        let [from_runs, to_runs] = [from, to].map(|run| run.unwrap_or(len));
        // Each end takes its buffer back the moment that it is told to.
        let (mut is_sent, mut has_arrived) = (false, false);
        rig.until(|rig| {
            if !is_sent && rig.ranks[0].done.contains(&0) {
                assert!(source == spread(&data, from), "a send of {len} bytes changed its buffer");
                source.fill(0xdd);
                is_sent = true;
            }
            if !has_arrived && rig.ranks[last].done.contains(&1) {
                assert!(
                    target == spread(&data, to),
                    "{len} bytes changed on their way from runs of {from_runs} to runs of {to_runs}"
                );
                has_arrived = true;
            }
            rig.ranks.iter().map(|rank| rank.done.len()).sum::<usize>() >= 2
        });
        rig.complete(&[(0, 0), (last, 1)]);
    }
}

/// Senders use the same names, and use them in the opposite order to the receiver's.
pub fn bulk_crossing_frames(rig: &mut Rig) {
    const LEN: usize = 300_000;
    /// All receives are posted before any send, and a btl may limit how many it holds.
    const RECEIVES: usize = 40;
    let senders = rig.senders_to(0);
    let names = (RECEIVES / senders.len().max(2)).max(1) as u8;
    let transfers = (0..names).flat_map(|name| senders.iter().map(move |&from| (from, name)));
    let transfers: Vec<_> = transfers.enumerate().collect();
    let mut sources: Vec<_> = (0..transfers.len()).map(|index| pattern(index, LEN)).collect();
    let (mut targets, mut tokens) = (vec![vec![0; LEN]; transfers.len()], Vec::new());
    for &(index, (from, name)) in &transfers {
        let (btl, into, token) = (rig.btl(0, from), whole(&mut targets[index]), tokens.len());
        // SAFETY: the memory lives until all are done.
        rig.retry(|| unsafe { btl.receive_bulk(peer(from), name.into(), &into, done(token)) });
        tokens.push((0, token));
    }
    for &(index, (from, name)) in transfers.iter().rev() {
        let (btl, out, token) = (rig.btl(from, 0), whole(&mut sources[index]), tokens.len());
        // SAFETY: as above.
        rig.retry(|| unsafe { btl.send_bulk(peer(0), name.into(), &out, done(token)) });
        rig.retry(|| btl.send_bytes(peer(0), Client::PML, &[name]));
        tokens.push((from, token));
    }
    rig.complete(&tokens);
    assert!(sources == targets, "bulk data reached the wrong buffer, or changed");
    for from in senders {
        rig.expect(from, 0, (0..names).rev().map(|name| (Client::PML, vec![name])));
    }
}

/// Runs of this length, with one byte between them.
fn gaps(run: usize) -> LayoutRef {
    let item = Datatype::contiguous(run as i64, &Datatype::predefined(Predefined::Byte))
        .and_then(|item| Datatype::resized(&item, 0, run as i64 + 1));
    Type::new(item.expect("it is a small type")).layout().clone()
}
