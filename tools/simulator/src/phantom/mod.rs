//! Buffers that hold no data.
//!
//! The program's buffers get a layout that reads and writes nothing, and reductions get a kernel that
//! computes nothing. Both only count their bytes. An algorithm's scratch memory stays real, since it
//! may carry lengths of its own there, but pages that it never writes cost nothing.
//!
//! Invariant: every type here has that layout, so the addresses in its `Data` are never followed.

mod call;
mod pages;

use std::cell::Cell;
use std::collections::hash_map::{Entry, HashMap};
use std::rc::Rc;

use mortise_abi::{Kernel, Layout, LayoutRef, Run};
use mortise_datatype::{Constructor, Datatype, Predefined};
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};
use mortise_runtime::{Data, Op, Type};

pub(crate) use self::call::{operation_of, size_for_rules};
pub(crate) use self::pages::Pages;

thread_local! {
    /// The bytes that have been copied, and reduced. A kernel has no argument to count them in.
    static WORK: Cell<[usize; 2]> = const { Cell::new([0; 2]) };
}

/// The bytes that this thread has copied and reduced since the last call.
pub(crate) fn take_work() -> [usize; 2] {
    WORK.take()
}

fn add_work([copied, reduced]: [usize; 2]) {
    let before = WORK.get();
    WORK.set([before[0].saturating_add(copied), before[1].saturating_add(reduced)]);
}

pub(crate) fn count_reduction(bytes: usize) {
    add_work([0, bytes]);
}

extern "C" fn count_items<const ITEM: usize>(_: *const u8, _: *const u8, _: *mut u8, items: usize) {
    count_reduction(items * ITEM);
}

/// A type for each size of item on which MPI defines operations, and its kernel.
const ELEMENTS: [(Predefined, Kernel); 6] = [
    (Predefined::Uint8, count_items::<1>),
    (Predefined::Uint16, count_items::<2>),
    (Predefined::Uint32, count_items::<4>),
    (Predefined::Double, count_items::<8>),
    (Predefined::CDoubleComplex, count_items::<16>),
    (Predefined::CLongDoubleComplex, count_items::<32>),
];

fn element(item: usize) -> Option<(Predefined, Kernel)> {
    ELEMENTS.into_iter().find(|(element, _)| element.size() == item)
}

pub(crate) fn kernel(item: usize) -> Option<Kernel> {
    element(item).map(|(_, kernel)| kernel)
}

/// The layout of items of so many bytes.
struct Nowhere(usize);

impl Layout for Nowhere {
    fn size(&self) -> usize {
        self.0
    }

    fn extent(&self) -> isize {
        self.0 as isize
    }

    unsafe fn pack(&self, _: *const u8, _: usize, _: *mut u8, len: usize) {
        add_work([len, 0]);
    }

    /// It is free, since the pml fills receives this way too, and the model has paid for that.
    unsafe fn unpack(&self, _: *mut u8, _: usize, _: *const u8, _: usize) {}

    fn runs(&self, _: usize, _: usize, _: &mut [Run]) -> usize {
        0
    }

    fn signature(&self, count: usize) -> u64 {
        (count * self.0) as u64
    }

    fn is_monotonic(&self) -> bool {
        true
    }

    fn position_of(&self, _: isize) -> Option<usize> {
        None
    }

    fn serialize(&self) -> Vec<u8> {
        Vec::new()
    }
}

/// The types of a job without payloads, by the bytes of an item.
#[derive(Default)]
pub(crate) struct Types(HashMap<usize, Type>);

impl Types {
    fn of(&mut self, item: usize) -> Result<&Type> {
        let vacancy = match self.0.entry(item) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(vacancy) => vacancy,
        };
        let datatype = match element(item) {
            Some((element, _)) => Datatype::predefined(element),
            None => {
                let old = Datatype::predefined(Predefined::Uint8);
                Datatype::new(Constructor::Contiguous { count: item as i64, old })
                    .map_err(Error::other)?
            }
        };
        // SAFETY: only a job without payloads has these types, and its witness takes all reductions.
        Ok(vacancy.insert(unsafe { Type::behind(datatype, LayoutRef::new(Nowhere(item))) }))
    }

    /// The buffer of a send or a receive.
    pub fn bytes(&mut self, len: u64) -> Result<Data<'_>> {
        data(self.of(1)?, 1, len)
    }
}

/// So many bytes of items. Buffers are the same if their `address` is.
fn data(ty: &Type, address: usize, bytes: u64) -> Result<Data<'_>> {
    // SAFETY: the module's invariant.
    unsafe { Data::new(std::ptr::without_provenance_mut(address), bytes as usize / ty.size(), ty) }
}

/// An operation that components cannot tell from the program's.
fn operation(call: &mortise_trace::Collective) -> Op {
    match call.is_predefined && element(call.item as usize).is_some() {
        true => Op::Builtin(Builtin::Sum),
        false => Op::User { function: Rc::new(|_, _, _, _| {}), commutative: call.is_commutative },
    }
}
