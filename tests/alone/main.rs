//! Tests of tools that decide by what they measure. Beside a compiler, one call can wait longer for
//! a core than a planted delay lasts, so these have a program of their own and take turns.

mod tuning;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn have_the_machine() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}
