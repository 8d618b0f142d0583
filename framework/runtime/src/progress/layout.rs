//! The datatype engine as components see it.

use std::cell::OnceCell;
use std::ops::ControlFlow;

use mortise_abi::{Buffer, Class, Layout, LayoutRef, Run};
use mortise_datatype::Datatype;
use mortise_plugin::{Interface, Result};

/// # Safety
/// [`layout_of`] made `layout`.
pub(crate) unsafe fn datatype_of(layout: &LayoutRef) -> &Datatype {
    // SAFETY: the same contract; its interface takes `&self`.
    &unsafe { layout.object().value::<TypeLayout>() }.0
}

pub(crate) fn layout_of(datatype: Datatype) -> LayoutRef {
    LayoutRef::new(TypeLayout(datatype, OnceCell::new()))
}

/// The inverse of [`Layout::serialize`].
pub(crate) fn deserialize(bytes: &[u8]) -> Result<LayoutRef> {
    Datatype::deserialize(bytes).map(layout_of).map_err(|cause| Class::TYPE.error(cause))
}

/// A type, and its description once that has been asked for.
struct TypeLayout(Datatype, OnceCell<Box<[u8]>>);

impl Layout for TypeLayout {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn extent(&self) -> isize {
        self.0.extent()
    }

    unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        // SAFETY: the same contract.
        unsafe { self.0.pack(base, offset, out, len) }
    }

    unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the same contract.
        unsafe { self.0.unpack(base, offset, from, len) }
    }

    fn runs(&self, offset: usize, len: usize, runs: &mut [Run]) -> usize {
        let mut count = 0;
        self.0.blocks(offset, len, |displacement, len| {
            let Some(run) = runs.get_mut(count) else { return ControlFlow::Break(()) };
            *run = Run { displacement, len };
            count += 1;
            ControlFlow::Continue(())
        });
        count
    }

    fn signature(&self, count: usize) -> u64 {
        self.0.signature(count)
    }

    fn is_monotonic(&self) -> bool {
        self.0.is_monotonic()
    }

    fn position_of(&self, displacement: isize) -> Option<usize> {
        self.0.position_of(displacement)
    }

    fn serialize(&self) -> Vec<u8> {
        self.0.serialize()
    }

    fn description(&self) -> Buffer {
        let bytes = self.1.get_or_init(|| self.0.serialize().into());
        Buffer::contiguous(bytes.as_ptr().cast_mut(), bytes.len())
    }
}
