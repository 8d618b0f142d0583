//! How a trial is run. The search knows no more of that than this trait.

use std::collections::BTreeSet;
use std::rc::Rc;

use mortise_mca::Mca;

use super::program::Program;
use super::protocol::{Layout, Search, SearchResult, Workload};
use crate::job::Stop;

/// Parameters with values, on top of those of the command line.
pub type Settings = Vec<(String, String)>;

/// One trial of some workloads.
pub struct Timing {
    /// For each workload.
    pub seconds: Vec<f64>,
    /// Each coll component that ran with its operation, which is `None` for a step of another.
    pub components: BTreeSet<(String, Option<String>)>,
}

pub trait Rig {
    fn layout(&mut self) -> Result<Layout, Stop>;

    /// What the user's program calls, if there is one.
    fn program(&mut self) -> Result<Option<Program>, Stop>;

    /// The parameters and components under `settings`. It fails for a value that is not valid.
    fn mca(&mut self, settings: &Settings) -> Result<Rc<Mca>, Stop>;

    /// Times the workloads afresh: nothing of an earlier trial bears on this one.
    fn time(&mut self, settings: &Settings, work: &[Workload]) -> Result<Timing, Stop>;

    /// Runs [`search::run`](super::search::run) with a stopwatch of its own.
    fn search(&mut self, settings: &Settings, search: Search) -> Result<SearchResult, Stop>;
}
