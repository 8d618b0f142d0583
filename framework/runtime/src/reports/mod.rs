//! What ran, who waits for whom, and what was never freed. These only read the layers below.

pub mod account;
mod choices;
pub(crate) mod leaks;
pub(crate) mod preview;
pub(crate) mod stuck;
