//! Start and end: joining the job, other jobs, and the job on one thread that the simulator runs.

pub(crate) mod boot;
pub mod conventions;
pub mod dynamic;
pub mod local;
mod process_sets;
mod requests;
pub(crate) mod runtime;
pub(crate) mod show_params;
mod subgroup;
pub(crate) mod watching;
