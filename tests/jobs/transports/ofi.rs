//! btl/ofi, on the providers that need no hardware.

use std::process::Command;

use mortise_abi::btl::{Abilities, Atomic, AtomicOp, Client, Remote};

use super::contract::contract;
use super::rig::{Rig, Settings, done, pattern, peer, whole};

const RXM: Settings<'_> = &[("btl_ofi_provider_include", "tcp")];
const RXD: Settings<'_> = &[("btl_ofi_provider_include", "udp;ofi_rxd")];
const REGISTERING: Settings<'_> =
    &[RXM[0], ("btl_ofi_register_local", "1"), ("btl_ofi_buffers", "2")];

pub fn require_libfabric() -> bool {
    let found = Command::new("cc").arg("-print-file-name=libfabric.so.1").output().unwrap();
    found.stdout.starts_with(b"/") || {
        mortise_tests::skip("libfabric");
        false
    }
}

fn open(size: usize, settings: Settings<'_>) -> Option<Rig> {
    require_libfabric().then(|| Rig::open(size, &[&[("btl", "ofi")], settings].concat()).unwrap())
}

fn rigs(size: usize) -> impl Iterator<Item = Rig> {
    [RXM, RXD, REGISTERING].into_iter().map_while(move |settings| open(size, settings))
}

fn rigs_with_atomics(size: usize) -> impl Iterator<Item = Rig> {
    [RXM, REGISTERING].into_iter().map_while(move |settings| open(size, settings))
}

contract!(rxm, |size| open(size, RXM));
contract!(rxd, |size| open(size, RXD));
contract!(registering, |size| open(size, REGISTERING));

#[test]
fn a_put_is_there_when_it_is_done_and_a_get_brings_it_back() {
    for mut rig in rigs(2) {
        let (origin, target) = (rig.btl(0, 1), rig.btl(1, 0));
        assert!(origin.limits().abilities.has(Abilities::PUT | Abilities::GET));
        let mut window = vec![0; 5 << 20];
        // SAFETY: the window lives until it is deregistered.
        let region = unsafe { target.register(window.as_mut_ptr(), window.len()) }.unwrap();
        for (case, len) in [0, 1, 5000, (4 << 20) + 9].into_iter().enumerate() {
            let remote = Remote { peer: peer(1), address: window.as_ptr() as u64 + 3 };
            let (mut data, mut back) = (pattern(case + 1, len), vec![0; len]);
            let (out, into) = (whole(&mut data), whole(&mut back));
            // SAFETY: the buffer lives until it is done, and the key covers the range.
            rig.insist(|| unsafe { origin.put(&out, remote, &region.key, done(0)) });
            rig.until(|rig| rig.ranks[0].done.len() == 2 * case + 1);
            assert!(window[3..][..len] == data && window[2] == 0 && window[3 + len] == 0);
            // SAFETY: as above.
            rig.insist(|| unsafe { origin.get(&into, remote, &region.key, done(1)) });
            rig.until(|rig| rig.ranks[0].done.len() == 2 * case + 2);
            assert!(back == data, "{len} bytes");
        }
        target.deregister(region.id).unwrap();
    }
}

#[test]
fn every_atomic_fetches_and_updates_its_own_bytes() {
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
    for mut rig in rigs_with_atomics(2) {
        let (origin, target, mut words) = (rig.btl(0, 1), rig.btl(1, 0), [0u64; 2]);
        assert!(origin.limits().abilities.has(Abilities::ATOMICS));
        let words = &raw mut words;
        // SAFETY: the words live until they are deregistered.
        let region = unsafe { target.register(words.cast(), 16) }.unwrap();
        let remote = Remote { peer: peer(1), address: words as u64 + 8 };
        for ((op, compare, new), width) in cases.into_iter().flat_map(|it| [(it, 4), (it, 8)]) {
            let (mut old, mask) = (0u64, u64::MAX >> (64 - 8 * width));
            let atomic =
                Atomic { op, width, operand: OPERAND, compare, result: (&raw mut old).cast() };
            rig.ranks[0].done.clear();
            // SAFETY: only the operation uses the words and `old`, until it is done.
            let after = unsafe {
                words.write([OLD; 2]);
                rig.insist(|| origin.atomic(&atomic, remote, &region.key, done(0)));
                rig.until(|rig| !rig.ranks[0].done.is_empty());
                words.read()
            };
            assert_eq!((old, after), (OLD & mask, [OLD, new & mask | OLD & !mask]), "{atomic:?}");
        }
        target.deregister(region.id).unwrap();
    }
}

#[test]
fn a_flood_of_atomics_is_held_back_and_none_is_lost() {
    const EACH: usize = 3000;
    for mut rig in rigs_with_atomics(3) {
        let (mut total, mut seen, mut issued) = (0u64, vec![0u64; 2 * EACH], [0; 2]);
        let (total, results, mut was_refused) = (&raw mut total, seen.as_mut_ptr(), false);
        // SAFETY: the total lives until it is deregistered.
        let region = unsafe { rig.btl(2, 0).register(total.cast(), 8) }.unwrap();
        let remote = Remote { peer: peer(2), address: total as u64 };
        rig.until(|rig| {
            for (rank, issued) in issued.iter_mut().enumerate() {
                while *issued < EACH {
                    let result = results.wrapping_add(rank * EACH + *issued).cast();
                    let add =
                        Atomic { op: AtomicOp::ADD, width: 8, operand: 1, compare: 0, result };
                    // SAFETY: each has a result of its own, which outlives it.
                    if !unsafe { rig.btl(rank, 2).atomic(&add, remote, &region.key, done(0)) }
                        .unwrap()
                    {
                        was_refused = true;
                        break;
                    }
                    *issued += 1;
                }
            }
            rig.ranks[..2].iter().all(|rank| rank.done.len() == EACH)
        });
        seen.sort();
        assert!(was_refused && seen.into_iter().eq(0..2 * EACH as u64));
        rig.btl(2, 0).deregister(region.id).unwrap();
    }
}

#[test]
fn the_broken_atomics_of_rxd_are_not_offered() {
    let Some(rig) = open(2, RXD) else { return };
    assert!(!rig.btl(0, 1).limits().abilities.has(Abilities::ATOMICS));
}

#[test]
fn frames_without_the_secret_are_dropped() {
    for mut rig in rigs(3) {
        rig.directory.borrow_mut().secrets[2] = "guess";
        let stranger = rig.btl(2, 1);
        // More than there are buffers, so each must be given back.
        for _ in 0..200 {
            rig.insist(|| stranger.send(peer(1), Client::PML, b"forged", &[]));
        }
        rig.until(|_| stranger.is_flushed());
        rig.deliver(0, 1, b"real");
    }
}

#[test]
fn a_missing_library_or_provider_is_explained() {
    let failure = |settings: Settings<'_>| {
        Rig::open(1, &[&[("btl", "ofi")], settings].concat()).err().unwrap()
    };
    let missing = ("btl_ofi_library", "libabsent.so.1");
    let error = failure(&[missing, ("btl_ofi_provider_exclude", "shm")]);
    assert!(error.is_declined() && error.message().starts_with("cannot load libabsent.so.1"));
    assert!(failure(&[missing]).is_declined());
    assert!(!failure(&[missing, RXM[0]]).is_declined());
    if require_libfabric() {
        let error = failure(&[("btl_ofi_provider_include", "absent")]);
        assert!(!error.is_declined() && error.summary().contains("tcp;ofi_rxm on lo"), "{error}");
    }
}
