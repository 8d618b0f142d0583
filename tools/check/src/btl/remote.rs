//! Puts, gets and atomics on a peer's registered memory.
//!
//! Invariant: registered memory, buffers and results are locals of the function that lends them. It
//! waits for every completion, and deregisters, before it returns. After a panic the rig is not
//! polled again.

use mortise_abi::btl::{Abilities, Atomic, AtomicOp, Remote};
use mortise_plugin::Result;

use super::{Rig, done, pattern, peer, whole};
use crate::must;

/// A put is there when it is done, and so is a get or a pull. The error is a btl's reason to decline.
pub fn put_and_get(rig: &mut Rig, len: usize) -> Result<()> {
    const MARGIN: usize = 64;
    let last = rig.ranks.len() - 1;
    let (origin, target) = (rig.btl(0, last), rig.btl(last, 0));
    let (mut window, mut local) = (pattern(0, len + 6), pattern(1, len + MARGIN));
    let mut expected = window.clone();
    // SAFETY: the window lives until it is deregistered.
    let region = unsafe { target.register(window.as_mut_ptr(), window.len()) }?;
    let mut other = pattern(2, MARGIN);
    // SAFETY: as above. It is there for a btl that mixes up its registrations.
    let other_region = unsafe { target.register(other.as_mut_ptr(), MARGIN) };
    let release = || {
        let regions = other_region.iter().chain([&region]);
        regions.for_each(|region| must(target.deregister(region.id)));
    };
    let remote = Remote { peer: peer(last), address: window.as_ptr() as u64 + 3 };
    let offered = [Abilities::GET, Abilities::PULL, Abilities::PUT].into_iter();
    for ability in offered.filter(|&ability| origin.limits().abilities.has(ability)) {
        let (buffer, mut refusal) = (whole(&mut local[..len]), None);
        rig.retry(|| {
            // SAFETY: the buffer lives until it is done, and the key covers the range.
            let started = unsafe {
                match ability {
                    Abilities::GET => origin.get(&buffer, remote, &region.key, done(0)),
                    Abilities::PULL => origin.pull(&buffer, remote, &region.key, done(0), done(1)),
                    _ => origin.put(&buffer, remote, &region.key, done(0)),
                }
            };
            refusal = started.clone().err().filter(|reason| reason.is_declined());
            if refusal.is_some() { Ok(true) } else { started }
        });
        if let Some(reason) = refusal {
            release();
            return Err(reason);
        }
        rig.complete(&[(0, 0), (last, 1)][..if ability == Abilities::PULL { 2 } else { 1 }]);
        if ability != Abilities::PUT {
            assert!(
                local[..len] == window[3..][..len]
                    && local[len..] == pattern(1, len + MARGIN)[len..],
                "a get of {len} bytes is done, and has wrong data"
            );
            local = pattern(1, len + MARGIN);
        } else {
            expected[3..][..len].copy_from_slice(&local[..len]);
            assert!(window == expected, "a put of {len} bytes is done, and left wrong data");
        }
    }
    assert!(other == pattern(2, MARGIN), "it has written to another registered region");
    release();
    Ok(())
}

/// Every atomic fetches and updates its own bytes.
pub fn each_atomic(rig: &mut Rig) {
    const OLD: u64 = 0xf0f0_f0f0_f0f0_f0f0;
    const OPERAND: u64 = 0x3c3c_3c3c_3c3c_3c3c;
    let cases = [
        (AtomicOp::ADD, 0, OLD.wrapping_add(OPERAND)),
        (AtomicOp::AND, 0, OLD & OPERAND),
        (AtomicOp::OR, 0, OLD | OPERAND),
        (AtomicOp::XOR, 0, OLD ^ OPERAND),
        (AtomicOp::SWAP, 0, OPERAND),
        (AtomicOp::COMPARE_SWAP, OLD, OPERAND),
        (AtomicOp::COMPARE_SWAP, OLD - 1, OLD),
    ];
    let last = rig.ranks.len() - 1;
    let (origin, target, mut words) = (rig.btl(0, last), rig.btl(last, 0), [0u64; 2]);
    let words = &raw mut words;
    // SAFETY: the words live until they are deregistered.
    let region = must(unsafe { target.register(words.cast(), 16) });
    let remote = Remote { peer: peer(last), address: words as u64 + 8 };
    let upper_half_differs = ((AtomicOp::COMPARE_SWAP, OLD ^ 1 << 40, OLD), 8);
    let cases = cases.into_iter().flat_map(|it| [(it, 4), (it, 8)]).chain([upper_half_differs]);
    for ((op, compare, new), width) in cases {
        let (mut old, mask) = (0u64, u64::MAX >> (64 - 8 * width));
        let atomic = Atomic { op, width, operand: OPERAND, compare, result: (&raw mut old).cast() };
        // SAFETY: only the operation uses the words and `old`, until it is done.
        let after = unsafe {
            words.write([OLD; 2]);
            rig.retry(|| origin.atomic(&atomic, remote, &region.key, done(0)));
            rig.complete(&[(0, 0)]);
            words.read()
        };
        let expected = (OLD & mask, [OLD, new & mask | OLD & !mask]);
        assert!((old, after) == expected, "{atomic:x?} fetched {old:#x}, and left {after:x?}");
    }
    must(target.deregister(region.id));
}

/// All flood one counter, and no atomic is lost. Returns whether any was held back.
pub fn atomics_flood(rig: &mut Rig) -> bool {
    const EACH: usize = 3000;
    let origins = rig.senders_to(0);
    let (mut total, mut seen) = (0u64, vec![0u64; origins.len() * EACH]);
    let (total, results, mut was_refused) = (&raw mut total, seen.as_mut_ptr(), false);
    let (target, mut issued) = (rig.btl(0, origins[0]), vec![0; origins.len()]);
    // SAFETY: the total lives until it is deregistered.
    let region = must(unsafe { target.register(total.cast(), 8) });
    let remote = Remote { peer: peer(0), address: total as u64 };
    rig.until(|rig| {
        for (index, issued) in issued.iter_mut().enumerate() {
            let btl = rig.btl(origins[index], 0);
            while *issued < EACH {
                let result = results.wrapping_add(index * EACH + *issued).cast();
                let add = Atomic { op: AtomicOp::ADD, width: 8, operand: 1, compare: 0, result };
                // SAFETY: each has a result of its own, which outlives it.
                if !must(unsafe { btl.atomic(&add, remote, &region.key, done(0)) }) {
                    was_refused = true;
                    break;
                }
                *issued += 1;
            }
        }
        origins.iter().all(|&rank| rig.ranks[rank].done.len() >= EACH)
    });
    seen.sort_unstable();
    assert!(
        (0..seen.len() as u64).eq(seen),
        "atomic additions fetched the same value, or skipped one"
    );
    must(target.deregister(region.id));
    was_refused
}
