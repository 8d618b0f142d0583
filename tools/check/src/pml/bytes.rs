//! The data of messages.
//!
//! Invariant: the bytes are cells in a box, so the runtime may write them while we hold references.
//! No type says that a [`Bytes`] outlives its requests: each check or test that makes one sees to
//! it.

use std::cell::Cell;

use mortise_datatype::{Datatype, Predefined};
use mortise_runtime::{Data, Type};

/// Bytes in a row or with gaps between them. Keep it until its requests have ended.
pub struct Bytes {
    memory: Box<[Cell<u8>]>,
    stride: usize,
    ty: Type,
}

impl Bytes {
    /// What gaps, and bytes not yet received, hold.
    const BLANK: u8 = 0xff;

    pub fn new(values: &[u8], stride: usize) -> Self {
        let memory = vec![Cell::new(Self::BLANK); (values.len() + 1) * stride];
        memory.iter().step_by(stride).zip(values).for_each(|(byte, value)| byte.set(*value));
        let ty =
            Datatype::resized(&Datatype::predefined(Predefined::Byte), 0, stride as _).unwrap();
        Self { memory: memory.into(), stride, ty: Type::new(ty).committed() }
    }

    pub fn blank(len: usize, stride: usize) -> Self {
        Self::new(&vec![Self::BLANK; len], stride)
    }

    pub fn data(&self) -> Data<'_> {
        let (base, count) = (self.memory.as_ptr(), self.memory.len() / self.stride - 1);
        // SAFETY: the items are inside the cells, which our owner keeps until its requests end.
        unsafe { Data::new(base.cast_mut().cast(), count, &self.ty) }.unwrap()
    }

    /// Uses the memory for something else, as a program may once its send has ended.
    pub fn reuse(&self) {
        self.memory.iter().for_each(|byte| byte.set(0xdd));
    }

    /// Whether nothing has written past the data.
    pub fn is_intact_past_its_end(self) -> bool {
        self.memory.ends_with(&[Cell::new(Self::BLANK)])
    }

    /// Whether it starts with `values`, and is blank everywhere else.
    pub fn holds(&self, values: &[u8]) -> bool {
        let mut expected = Self::new(values, self.stride).memory.into_vec();
        expected.resize(self.memory.len(), Cell::new(Self::BLANK));
        *self.memory == *expected
    }

    /// Likewise, for some start of `values`.
    pub fn holds_start_of(&self, values: &[u8]) -> bool {
        let found = self.memory.iter().step_by(self.stride).map(Cell::get);
        let len = found.zip(values).take_while(|(found, value)| found == *value).count();
        self.holds(&values[..len])
    }
}

/// The content of the message numbered `number`.
pub fn content(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((number * 31 + at + at / 251) % 251) as u8).collect()
}
