//! addon/chaos: every btl behaves as badly as its contract allows.

mod dice;
mod transport;

use std::time::Duration;

use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::btl::{self, BtlRef};
use mortise_sdk::{ByteSize, Host, Params, Result, component};

use dice::Dice;
use transport::Unruly;

component! {
    /// Gives every transport seeded delays, tiny fragments and "not now" answers.
    addon, "chaos", priority = 20, open = open
}

#[derive(Clone, Copy, Params)]
struct ChaosParams {
    /// Chooses which calls are hit.
    #[param(default = 1, level = 3, agreed)]
    seed: u64,
    /// Percentage of sends and transfers that are answered "not now".
    #[param(default = 20, range = "0..=95", level = 3, agreed)]
    refusals: u64,
    /// Percentage of arrivals that are held back.
    #[param(default = 5, range = "0..=100", level = 3, agreed)]
    delays: u64,
    /// The longest that one is held.
    #[param(default = "200us", level = 3, agreed)]
    longest_delay: Duration,
    /// The longest frame, and the largest message that is sent before its receive is posted.
    #[param(default = "256B", range = "128B..", level = 3, agreed)]
    frame: ByteSize,
}

struct Chaos {
    host: Host,
    params: ChaosParams,
}

fn open(host: &Host, params: ChaosParams) -> Result<Chaos> {
    Ok(Chaos { host: host.clone(), params })
}

impl Addon for Chaos {
    fn wrap(&self, component: Opened) -> Opened {
        let dice = Dice::new(self.params.seed, self.host.me(), component.name());
        component.wrap::<btl::Framework>(|inner| {
            BtlRef::wrapping(Unruly::new(inner, &self.host, self.params, dice))
        })
    }
}
