//! `mortise compare`. Planted slowness is gross, so that a busy machine finds it.

mod bad_input;
mod page;
mod profiles;
mod verdicts;
