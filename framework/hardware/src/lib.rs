//! A machine's hardware. The launcher binds ranks by it, and the runtime splits communicators.

pub mod ranges;
pub mod topology;
