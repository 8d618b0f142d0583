//! The shipped bias of the runtime's lock, through every interleaving with a few preemptions.

use std::rc::Rc;

use loom::cell::UnsafeCell;
use loom::sync::Mutex;
use loom::thread;

#[path = "../src/progress/bias.rs"]
#[expect(dead_code, reason = "no thread enters twice here")]
mod bias;

use bias::{Bias, Slot};

mod atomic {
    /// Against a thread that calls `membarrier`, a compiler's fence is a real one.
    pub use loom::sync::atomic::{fence as compiler_fence, *};
}

/// The numbers of the two threads, which lie far apart.
const THREADS: [usize; 2] = [100, 200];

struct Lock {
    bias: Bias,
    mutex: Mutex<()>,
    slots: [Slot; 2],
    count: UnsafeCell<u32>,
    barrier: fn(),
}

impl Lock {
    /// One call, in which the thread takes the bias if it lacks it.
    fn call(&self, thread: usize, gives_up: bool) {
        if !self.bias.enter(THREADS[thread]) {
            let _mutex = self.mutex.lock().unwrap();
            let pause = || {
                thread::yield_now();
                true
            };
            self.bias.withdraw(self.barrier, pause).unwrap();
            // SAFETY: the slot is this thread's, and is dropped with the bias.
            unsafe { self.bias.grant(&self.slots[thread]) };
        }
        // SAFETY: this thread holds the lock, or else loom says so.
        self.count.with_mut(|count| unsafe { *count += 1 });
        if gives_up {
            self.bias.give_up();
        }
        assert!(self.bias.leave());
    }
}

fn check(barrier: fn(), gives_up: bool) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(move || {
        let (bias, mutex, count) = (Bias::default(), Mutex::new(()), UnsafeCell::new(0));
        let lock = Rc::new(Lock { bias, mutex, slots: THREADS.map(Slot::new), count, barrier });
        lock.call(0, false);
        let other = lock.clone();
        let second = thread::spawn(move || other.call(1, false));
        lock.call(0, gives_up);
        lock.call(0, false);
        second.join().unwrap();
        assert_eq!(lock.bias.is_inside(), Some(false));
        // SAFETY: the other thread has ended.
        assert_eq!(lock.count.with(|count| unsafe { *count }), 4);
    });
}

#[test]
fn threads_exclude_each_other_while_the_bias_is_taken_or_given_up() {
    for gives_up in [false, true] {
        check(|| atomic::fence(atomic::Ordering::SeqCst), gives_up);
    }
}

#[test]
#[should_panic = "Causality violation"]
fn the_model_finds_the_race_without_the_barrier() {
    check(|| {}, false);
}
