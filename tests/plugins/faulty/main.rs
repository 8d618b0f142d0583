//! A component of each framework that is right, but for the one fault that its parameter seeds.
//!
//! Most wrap a shipped component. A test tries every value of every `fault` on the conformance kit.

mod addon;
mod btl;
mod coll;
mod io;
mod op;
mod osc;
mod pmi;
mod pml;
mod topo;

use std::cell::OnceCell;

use mortise_mca::{Dialect, Mca, Overrides, Sources};
use mortise_sdk::Result;
use mortise_sdk::plugin::Framework;

/// Declares a `Choice` of faults, and the parameters that hold one.
macro_rules! faults {
    ($params:ident, $choice:ident: $($fault:ident)+) => {
        #[derive(mortise_sdk::Choice, Clone, Copy, PartialEq)]
        enum $choice {
            None,
            $($fault),+
        }

        #[derive(mortise_sdk::Params, Clone, Copy)]
        struct $params {
            /// What it gets wrong.
            fault: $choice,
        }
    };
}
use faults;

/// Opens the component `name` of the installation that `mortise` runs from.
fn shipped<F: Framework>(name: &str, host: &F::Host) -> Result<F::Module> {
    thread_local!(static MCA: OnceCell<&'static Mca> = const { OnceCell::new() });
    let read = || -> &'static Mca {
        let program = std::env::current_exe().unwrap();
        let mut sources = Sources::of_process("mortise", program.ancestors().nth(2));
        sources.mca("btl_tcp_if_include", "lo").unwrap();
        Box::leak(Box::new(Mca::new(&sources, Dialect::default()).unwrap()))
    };
    let candidates =
        MCA.with(|mca| *mca.get_or_init(read)).rank::<F>(&Overrides::default())?.candidates;
    candidates
        .iter()
        .find(|candidate| candidate.name() == name)
        .expect("it is installed")
        .open(host)
}
