//! The kit's seeded traffic, under settings that strain ob1 and btl/sm.

use mortise_check::pml::exchange;
use mortise_sdk::btl::Abilities;

use super::{job, moody_job};

#[test]
fn with_the_default_settings() {
    let job = job(3, &[]);
    (0..2).for_each(|seed| exchange(&job, seed, 60, 150_000));
    (2..8).for_each(|seed| exchange(&job, seed, 300, 1000));
}

#[test]
fn with_tiny_rings_and_more_peers_than_rings() {
    for (seed, credit) in (0..12).zip(["0", "2000", "1M"].into_iter().cycle()) {
        let settings = [
            ("btl_sm_fbox_max", "2"),
            ("btl_sm_fbox_threshold", "5"),
            ("btl_sm_fbox_size", "256"),
            ("btl_sm_lane_size", "0"),
            ("btl_sm_queue_size", "0"),
            ("btl_sm_max_send_size", "64"),
            ("btl_sm_eager_limit", "400"),
            ("btl_self_eager_limit", "100"),
            ("pml_ob1_eager_credit", credit),
        ];
        exchange(&job(6, &settings), seed, 400, 1500);
    }
}

#[test]
fn with_the_kernel_copying() {
    let job = job(3, &[("btl_sm_single_copy", "cma"), ("btl_sm_eager_limit", "200")]);
    (0..4).for_each(|seed| exchange(&job, seed, 200, 3000));
}

#[test]
fn over_a_btl_that_does_only_what_it_must() {
    let get = Abilities::GET | Abilities::PREFERS_GET;
    for abilities in [Abilities::default(), Abilities::BULK, get, get | Abilities::BULK] {
        let (job, network) = moody_job(3, abilities, &[("pml_ob1_eager_credit", "4000")]);
        (0..4).for_each(|seed| exchange(&job, seed, 200, 2000));
        assert_eq!(network.borrow().registrations, 0);
    }
}
