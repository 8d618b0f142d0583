//! The API, on ranks that its own attribute starts.

mod collectives;
mod endings;
mod messages;
mod storage;

use mortise_mpi::{Class, Result};

#[track_caller]
fn refuses<T>(outcome: Result<T>, class: Class, text: &str) {
    let error = outcome.err().expect("the call must fail");
    assert!(Class::of(&error) == class && error.to_string().contains(text), "{error}");
}
