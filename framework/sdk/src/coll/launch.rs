//! Where the host's call enters an algorithm.
//!
//! Invariant: a `Launch` is made only in `Module::start`, whose caller keeps the module, the call
//! and the task alive until it has dropped the routine. An algorithm works for any lifetime, so it
//! borrows nothing that ends sooner.

use std::marker::PhantomData;

use mortise_abi::coll::{self as abi, Attempt, Call};
use mortise_abi::task::{Routine, TaskRef};
use mortise_plugin::Result;

use super::{Attached, Brief, Coll, Collectives};

/// The right to start one future on a task.
pub struct Launch<'a, C>(&'a TaskRef, PhantomData<C>);

impl<'a, C> Launch<'a, C> {
    #[inline(always)]
    pub fn run(self, future: impl Future<Output = Result<()>> + 'a) -> Result<Routine> {
        // SAFETY: a `Launch` exists only inside `Module::start`, whose caller keeps `'a` alive.
        unsafe { Routine::new::<C, _>(self.0, future) }
    }
}

impl<C: Collectives> abi::Module for Attached<C> {
    #[inline]
    unsafe fn start(&self, algorithm: u32, call: &Call, task: &TaskRef) -> Result<Routine> {
        // SAFETY: this method's contract is that of `Coll::new`.
        let cx = unsafe { Coll::new(call, task) };
        (C::ALGORITHMS[algorithm as usize].start)(self, cx, Launch(task, PhantomData))
    }

    #[inline]
    unsafe fn attempt(&self, algorithm: u32, call: &Call) -> Attempt {
        match C::ALGORITHMS[algorithm as usize].shortcut {
            // SAFETY: the same contract.
            Some(shortcut) => shortcut(self, unsafe { Brief::new(call) }),
            None => Attempt::Unsuited,
        }
    }
}
