//! A broken coll component, whose allreduce leaves out the other ranks.

use mortise_sdk::coll::{Algorithm, Allreduce, Coll, Collectives};
use mortise_sdk::{Host, Result, algorithm, component};

component! {
    /// Copies where it should reduce.
    coll, "lazy", priority = 100, open = |_: &Host, ()| Ok(Lazy)
}

struct Lazy;

impl Collectives for Lazy {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] = &[algorithm!(ALLREDUCE, "copy", copy)];
}

async fn copy(cx: Coll<'_>, call: Allreduce<'_>) -> Result<()> {
    cx.copy(call.send, call.receive)
}
