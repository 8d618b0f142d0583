//! Frames that no ob1 sends are errors, and never write outside a receive's buffer.

use fastrand::Rng;
use mortise_runtime::{ANY_SOURCE, ANY_TAG, Mode, Peer};
use mortise_sdk::btl::Abilities;

use super::moody::Item;
use super::moody_job;
use super::{Bytes, content};

/// Damages the frames of real traffic on their way.
#[test]
fn damaged_frames_are_refused_or_stay_within_bounds() {
    let mut refused = 0;
    for seed in 0..150 {
        let (job, network) = moody_job(2, Abilities::default(), &[]);
        let (random, ranks) = (&mut Rng::with_seed(seed), job.ranks());
        let data = [8, 300, 900].map(|len| Bytes::new(&content(0, len), 1));
        let memory = [8, 250, 700].map(|len| Bytes::blank(len, 1));
        for (data, into) in data.iter().zip(&memory) {
            ranks[0].world().isend(data.data(), 1, 0, Mode::Standard).unwrap();
            ranks[1].world().ireceive(into.data(), ANY_SOURCE, ANY_TAG).unwrap();
        }
        let error = (0..60).find_map(|turn| {
            for (_, item) in &mut network.borrow_mut().inboxes[turn % 2] {
                let Item::Frame(frame) = item else { continue };
                let at = random.usize(..frame.len().min(32));
                match random.usize(..16) {
                    0 => frame.truncate(at),
                    1 => frame[at] ^= 1 << random.usize(..8),
                    2 => frame.extend([0; 40]),
                    _ => {}
                }
            }
            job.step(turn % 2).err()
        });
        if let Some(error) = error {
            // The btl here has no bulk, which a damaged answer may ask for.
            let causes = ["malformed frame from rank", "send_bulk"];
            assert!(
                causes.iter().any(|cause| error.message().contains(cause)),
                "seed {seed}: {error}"
            );
            refused += 1;
        }
        assert!(memory.into_iter().all(Bytes::is_intact_past_its_end));
    }
    assert!(refused > 50, "only {refused} were refused");
}

#[test]
fn the_error_names_the_sender_and_the_fault() {
    let (job, network) = moody_job(2, Abilities::default(), &[]);
    network.borrow_mut().inboxes[1].push_back((Peer(0), Item::Frame(vec![1, 0, 0])));
    let error = job.step(1).unwrap_err().to_string();
    assert!(
        error.contains("malformed frame from rank 0") && error.contains("cut short"),
        "{error}"
    );
}
