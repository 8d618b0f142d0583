//! How a variant is run. A trial knows no more of that than the trait [`Runner`].

use mortise_launcher::Interrupts;

use super::usage::Usage;
use crate::Installation;
use crate::job::{Job, Run, Stop};

pub trait Runner {
    /// Runs the program once.
    fn run(&self, interrupts: &mut Interrupts) -> Result<Run, Stop>;

    /// What ran in `run`, which is its first.
    fn usage(&self, installation: &dyn Installation, run: &Run) -> Usage;
}

/// A job of Mortise's own launcher.
impl Runner for Job {
    fn run(&self, interrupts: &mut Interrupts) -> Result<Run, Stop> {
        Job::run(self, interrupts)
    }

    fn usage(&self, installation: &dyn Installation, run: &Run) -> Usage {
        Usage::of(installation, self, run)
    }
}
