//! A value that is replaced only a few times, while references to earlier ones may still be in use.
//!
//! Invariant: `current` points into one of `versions`, which are never changed or removed.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;

/// Reading costs one load, since no version is dropped before the whole is.
pub(crate) struct AppendOnly<T> {
    current: Cell<NonNull<T>>,
    versions: RefCell<Vec<Rc<T>>>,
}

impl<T> AppendOnly<T> {
    pub fn new(first: T) -> Self {
        let first = Rc::new(first);
        Self { current: Cell::new(NonNull::from(&*first)), versions: RefCell::new(vec![first]) }
    }

    #[inline(always)]
    pub fn get(&self) -> &T {
        // SAFETY: it points into one of `versions`, which are never changed or removed.
        unsafe { self.current.get().as_ref() }
    }

    pub fn set(&self, next: T) {
        let next = Rc::new(next);
        self.current.set(NonNull::from(&*next));
        self.versions.borrow_mut().push(next);
    }
}
