//! The message path, with several ranks on one thread.

mod allocation;
mod malformed;
mod moody;
mod protocols;
mod traffic;

use std::cell::UnsafeCell;

use mortise_datatype::{Datatype, Predefined};
use mortise_runtime::conventions::mca_with;
use mortise_runtime::local::{Job, Plan};
use mortise_runtime::{Context, Data, Type};

fn job(ranks: usize, settings: &[(&str, &str)]) -> Job {
    Job::start(&Plan::new(mca_with(settings).unwrap(), vec![0; ranks])).unwrap()
}

/// Runs all ranks until none has anything to do.
fn settle(job: &Job) {
    while (0..job.ranks().len()).filter(|&rank| job.step(rank).unwrap()).count() > 0 {}
}

struct Random(Context);

impl Random {
    fn new(seed: u64) -> Self {
        Self(Context(seed))
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.derive(0);
        self.0.0 as usize % bound
    }
}

/// Bytes in a row or with gaps between them. Tests keep it until its requests have ended.
struct Bytes {
    memory: UnsafeCell<Vec<u8>>,
    stride: usize,
    ty: Type,
}

impl Bytes {
    /// What gaps, and bytes not yet received, hold.
    const BLANK: u8 = 0xff;

    fn new(values: &[u8], stride: usize) -> Self {
        let mut memory = vec![Self::BLANK; (values.len() + 1) * stride];
        memory.iter_mut().step_by(stride).zip(values).for_each(|(byte, value)| *byte = *value);
        let ty =
            Datatype::resized(&Datatype::predefined(Predefined::Byte), 0, stride as _).unwrap();
        Self { memory: memory.into(), stride, ty: Type::new(ty).committed() }
    }

    fn blank(len: usize, stride: usize) -> Self {
        Self::new(&vec![Self::BLANK; len], stride)
    }

    fn data(&self) -> Data<'_> {
        // SAFETY: no reference to the bytes exists outside `holds`.
        unsafe {
            let memory = &mut *self.memory.get();
            Data::new(memory.as_mut_ptr(), memory.len() / self.stride - 1, &self.ty).unwrap()
        }
    }

    /// Whether it starts with `values`, and is blank everywhere else.
    fn holds(&self, values: &[u8]) -> bool {
        let mut expected = Self::new(values, self.stride).memory.into_inner();
        // SAFETY: nothing writes to it during this call.
        let memory = unsafe { &*self.memory.get() };
        expected.resize(memory.len(), Self::BLANK);
        *memory == expected
    }
}

/// The content of the message numbered `number`.
fn content(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((number * 31 + at + at / 251) % 251) as u8).collect()
}
