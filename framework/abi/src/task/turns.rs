//! A queue in which tasks sleep until their turn comes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::TaskRef;

/// Lets tasks use something one at a time, in the order in which they ask. One that waits is not
/// polled, so a long queue costs nothing.
#[derive(Default)]
pub struct Turns {
    asked: Cell<u64>,
    /// The number of the running turn, from one; zero for none.
    current: Cell<u64>,
    waiting: RefCell<VecDeque<(u64, TaskRef)>>,
}

/// One task's turn, which passes to the next when it is dropped.
pub struct Turn<'a> {
    turns: &'a Turns,
    number: u64,
}

impl Turns {
    /// Whether no task has or awaits its turn.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.current.get() == 0
    }

    /// Takes a place in the queue for the running `task`, and gives the wait for its turn.
    #[inline(always)]
    pub fn take<'a>(&'a self, task: &TaskRef) -> impl Future<Output = Turn<'a>> + use<'a> {
        self.asked.update(|asked| asked + 1);
        let number = self.asked.get();
        if self.is_idle() {
            self.current.set(number);
        } else {
            self.enter_queue(number, task);
        }
        Queued(Some(Turn { turns: self, number }))
    }

    #[inline(never)]
    fn enter_queue(&self, number: u64, task: &TaskRef) {
        self.waiting.borrow_mut().push_back((number, task.clone()));
    }

    #[inline(never)]
    fn leave_queue(&self, number: u64) {
        let mut waiting = self.waiting.borrow_mut();
        if self.current.get() != number {
            waiting.retain(|(other, _)| *other != number);
        } else if let Some((next, task)) = waiting.pop_front() {
            self.current.set(next);
            task.poll_again(true);
        }
    }
}

struct Queued<'a>(Option<Turn<'a>>);

impl<'a> Future for Queued<'a> {
    type Output = Turn<'a>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Turn<'a>> {
        self.0
            .take_if(|turn| turn.turns.current.get() == turn.number)
            .map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Turn<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.turns.waiting.borrow().is_empty() {
            self.turns.current.set(0);
        } else {
            self.turns.leave_queue(self.number);
        }
    }
}
