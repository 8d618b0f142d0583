//! The objects that a task keeps alive for its future.

use std::any::Any;
use std::cell::RefCell;

use crate::Type;

#[derive(Default)]
pub(super) struct Kept(RefCell<Vec<Box<dyn Any>>>);

impl Kept {
    pub fn push(&self, value: Box<dyn Any>) {
        self.0.borrow_mut().push(value);
    }

    /// The blocks of a call mostly have one type, which is then kept only once.
    pub fn push_type(&self, ty: &Type) {
        let mut all = self.0.borrow_mut();
        let last = all.last().and_then(|last| last.downcast_ref::<Type>());
        if !last.is_some_and(|last| last.is(ty)) {
            all.push(Box::new(ty.clone()));
        }
    }

    #[inline(always)]
    pub fn clear(&self) {
        if !self.0.borrow().is_empty() {
            self.0.take();
        }
    }
}
