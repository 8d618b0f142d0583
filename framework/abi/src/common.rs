//! What all the opened copies of one component share within a rank.
//!
//! Invariant: a [`Kept`] owns one count of an `Rc<T>`, where `T` is the type that its `kind` was made from.

use std::any::TypeId;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use abi_stable::StableAbi;
use mortise_plugin::raw;

use crate::Host;

/// A component's value that its host holds.
#[derive(StableAbi)]
#[repr(C)]
pub struct Kept {
    kind: u64,
    value: *const u8,
    drop: unsafe extern "C" fn(*const u8),
}

impl Kept {
    /// Equal for values of one type.
    pub fn kind(&self) -> u64 {
        self.kind
    }

    pub fn value(&self) -> *const u8 {
        self.value
    }
}

mortise_plugin::plain!(Kept);

impl Drop for Kept {
    fn drop(&mut self) {
        // SAFETY: `Host::common` paired the function with the value, and this is its last use.
        unsafe { (self.drop)(self.value) }
    }
}

unsafe extern "C" fn release<T>(value: *const u8) {
    // SAFETY: the module's invariant.
    raw::guard::<T, ()>("drop", || unsafe { Rc::decrement_strong_count(value.cast::<T>()) });
}

impl Host {
    /// This component's one `T` in this rank. A component is opened again for a communicator with
    /// settings of its own, and this is what the copies share. It lives as long as the runtime.
    pub fn common<T: Default + 'static>(&self) -> Rc<T> {
        self.first_of_kind(Self::keep)
    }

    /// Like [`Host::common`], for all the ranks of a simulated job together. It is for a table that
    /// grows with the job, and that every rank would work out alike.
    pub fn common_to_process<T: Default + 'static>(&self) -> Rc<T> {
        self.first_of_kind(Self::keep_in_process)
    }

    fn first_of_kind<T: Default + 'static>(&self, keep: fn(&Self, Kept) -> *const u8) -> Rc<T> {
        let kind = BuildHasherDefault::<DefaultHasher>::new().hash_one(TypeId::of::<T>());
        let fresh = Rc::<T>::default();
        let value = Rc::into_raw(fresh.clone()).cast();
        let first = keep(self, Kept { kind, value, drop: release::<T> }).cast::<T>();
        if first.is_null() {
            return fresh;
        }
        // SAFETY: the host holds a `Kept` of this kind with that value.
        unsafe {
            Rc::increment_strong_count(first);
            Rc::from_raw(first)
        }
    }
}
