//! A third party's correct allreduce with the top priority, in which slowness can be planted.

use std::ops::RangeInclusive;
use std::time::Duration;

use mortise_algorithms::allreduce::recursive_doubling;
use mortise_sdk::coll::{Algorithm, Allreduce, Attached, Coll, Collectives};
use mortise_sdk::{ByteSize, Host, Params, Result, algorithm, component};

component! {
    /// An allreduce that dawdles when told to.
    coll, "planted", priority = 100, open = open
}

#[derive(Params)]
struct PlantedParams {
    /// What the algorithm `slow` adds to a call.
    #[param(default = "0s")]
    delay: Duration,
    /// The smallest call that it delays.
    #[param(default = "0")]
    from: ByteSize,
    /// The largest call that it delays.
    #[param(default = "1024GiB")]
    to: ByteSize,
}

struct Planted {
    delay: Duration,
    sizes: RangeInclusive<usize>,
}

fn open(_: &Host, PlantedParams { delay, from, to }: PlantedParams) -> Result<Planted> {
    Ok(Planted { delay: delay + crate::BUILT_IN_DELAY, sizes: from.0..=to.0 })
}

impl Collectives for Planted {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLREDUCE, "slow", with slow),
        algorithm!(ALLREDUCE, "quick", recursive_doubling),
    ];
}

async fn slow<'a>(this: &Attached<Planted>, cx: Coll<'a>, call: Allreduce<'a>) -> Result<()> {
    if this.component.sizes.contains(&call.receive.len()) {
        // A real component never blocks. Sleeping leaves the cores to the other tests.
        std::thread::sleep(this.component.delay);
    }
    recursive_doubling(cx, call).await
}
