//! The kit's promises of a btl, for rigs with settings of their own.

use mortise_check::btl;

use super::rig::Rig;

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

pub fn frames_arrive_whole_once_and_in_order(mut rig: Rig) {
    const FRAMES: usize = 120;
    let longest = rig.btl(0, 1).limits().max_frame;
    btl::frames_in_order(&mut rig, FRAMES, &[0, 1, 64, longest, 2049, 8, longest / 2, 300]);
    let total = |name| (0..3).map(|rank| rig.counter(rank, name)).sum::<u64>();
    assert!(total("bytes_sent") > (6 * FRAMES / 8 * longest) as u64);
    assert_eq!(total("bytes_sent"), total("bytes_received"));
}

pub fn a_full_transport_refuses_and_loses_nothing(mut rig: Rig) {
    assert!(btl::back_pressure(&mut rig, 10_000), "it took all for a peer that reads nothing");
}

pub fn bulk_data_moves_between_any_layouts(mut rig: Rig) {
    for len in [0, 1, 70_000, (4 << 20) + 3] {
        btl::bulk_between_layouts(&mut rig, len);
    }
}

pub fn many_bulk_transfers_cross_with_frames(mut rig: Rig) {
    btl::bulk_crossing_frames(&mut rig);
}
