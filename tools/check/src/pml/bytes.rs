//! The data of messages.

use std::cell::UnsafeCell;

use mortise_datatype::{Datatype, Predefined};
use mortise_runtime::{Data, Type};

/// Bytes in a row or with gaps between them. Keep it until its requests have ended.
pub struct Bytes {
    memory: UnsafeCell<Vec<u8>>,
    stride: usize,
    ty: Type,
}

impl Bytes {
    /// What gaps, and bytes not yet received, hold.
    const BLANK: u8 = 0xff;

    pub fn new(values: &[u8], stride: usize) -> Self {
        let mut memory = vec![Self::BLANK; (values.len() + 1) * stride];
        memory.iter_mut().step_by(stride).zip(values).for_each(|(byte, value)| *byte = *value);
        let ty =
            Datatype::resized(&Datatype::predefined(Predefined::Byte), 0, stride as _).unwrap();
        Self { memory: memory.into(), stride, ty: Type::new(ty).committed() }
    }

    pub fn blank(len: usize, stride: usize) -> Self {
        Self::new(&vec![Self::BLANK; len], stride)
    }

    pub fn data(&self) -> Data<'_> {
        // SAFETY: no reference to the bytes exists outside `holds`.
        unsafe {
            let memory = &mut *self.memory.get();
            Data::new(memory.as_mut_ptr(), memory.len() / self.stride - 1, &self.ty).unwrap()
        }
    }

    /// Whether nothing has written past the data.
    pub fn is_intact_past_its_end(self) -> bool {
        self.memory.into_inner().ends_with(&[Self::BLANK])
    }

    /// Whether it starts with `values`, and is blank everywhere else.
    pub fn holds(&self, values: &[u8]) -> bool {
        let mut expected = Self::new(values, self.stride).memory.into_inner();
        // SAFETY: nothing writes to it during this call.
        let memory = unsafe { &*self.memory.get() };
        expected.resize(memory.len(), Self::BLANK);
        *memory == expected
    }
}

/// The content of the message numbered `number`.
pub fn content(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((number * 31 + at + at / 251) % 251) as u8).collect()
}
