//! The tasks that want to be polled, and the pool of idle ones.

use std::cell::RefCell;
use std::collections::VecDeque;

use super::Task;
use crate::engine::Engine;

/// Idle tasks that are kept, with their scratch memory.
const POOLED: usize = 16;

#[derive(Default)]
pub(crate) struct Tasks {
    ready: RefCell<VecDeque<Task>>,
    idle: RefCell<Vec<Task>>,
}

impl Tasks {
    #[inline(always)]
    pub(super) fn take_idle(&self) -> Option<Task> {
        self.idle.borrow_mut().pop()
    }

    #[inline(always)]
    pub(super) fn keep_idle(&self, task: Task) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() < POOLED {
            idle.push(task);
        }
    }

    #[inline(always)]
    pub(super) fn push_ready(&self, task: Task) {
        self.ready.borrow_mut().push_back(task);
    }

    #[inline(always)]
    pub fn any_ready(&self) -> bool {
        !self.ready.borrow().is_empty()
    }

    /// Polls those that are ready now. Any that this wakes wait for the next round.
    #[inline]
    pub fn run_ready(&self, engine: &Engine) {
        let count = self.ready.borrow().len();
        if count > 0 {
            self.run(engine, count);
        }
    }

    fn run(&self, engine: &Engine, count: usize) {
        for _ in 0..count {
            let Some(task) = self.ready.borrow_mut().pop_front() else { break };
            task.queued.set(false);
            task.resume(engine);
        }
    }
}
