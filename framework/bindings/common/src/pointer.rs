//! An argument that came by address: an output, an array or a string.
//!
//! Invariant: a [`Pointer`] knows the width and the constants of its elements, but not how many there
//! are. So every access is `unsafe`, and its caller says why MPI promises that element.

use std::ffi::CStr;

use crate::constants::{MPI_COMM_NULL, MPI_UNDEFINED, Set};
use crate::raise::Subject;
use crate::value::bad;
use crate::{Abi, Class, Error, Export, Process, Result, Value};

#[derive(Clone, Copy)]
pub struct Pointer {
    pub(crate) address: *mut u8,
    pub(crate) abi: &'static Abi,
    pub(crate) name: &'static str,
    pub(crate) set: Set,
    /// Whether an element has 64 bits rather than 32.
    pub(crate) wide: bool,
}

impl Pointer {
    #[inline(always)]
    pub fn new<T>(abi: &'static Abi, set: Set, address: *mut u8, name: &'static str) -> Self {
        const { assert!(size_of::<T>() == 4 || size_of::<T>() == 8) };
        Self { address, abi, name, set, wide: size_of::<T>() == 8 }
    }

    /// Refuses a null pointer.
    #[inline(always)]
    pub fn required(self) -> Result<Self> {
        if self.address.is_null() { Err(null(self.name)) } else { Ok(self) }
    }

    /// Refuses a null pointer, unless no element is needed.
    #[inline(always)]
    pub(crate) fn required_for(self, len: usize) -> Result<Self> {
        if len == 0 { Ok(self) } else { self.required() }
    }

    /// Whether the address itself is `constant`, such as `MPI_UNWEIGHTED`.
    #[inline(always)]
    pub(crate) fn is(self, set: Set, constant: i32) -> bool {
        self.abi.decode(set, self.address as i64) == i64::from(constant)
    }

    /// # Safety
    /// Element `index` is readable.
    #[inline(always)]
    pub unsafe fn get(self, index: usize) -> Value {
        // SAFETY: the same contract.
        Value::new(self.abi, self.set, unsafe { self.plain(index) }, self.name)
    }

    /// An element of a kind that has no constants to translate.
    ///
    /// # Safety
    /// It is readable.
    #[inline(always)]
    pub(crate) unsafe fn plain(self, index: usize) -> i64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.wide {
                true => self.address.cast::<i64>().add(index).read_unaligned(),
                false => self.address.cast::<i32>().add(index).read_unaligned().into(),
            }
        }
    }

    /// Like [`get`](Self::get), but an error about it names its index.
    ///
    /// # Safety
    /// Element `index` is readable.
    #[inline]
    pub(crate) unsafe fn element(self, index: usize) -> Value {
        // SAFETY: the same contract.
        Value { index: Some(index), ..unsafe { self.get(index) } }
    }

    /// Element `index` of an array of pointers. A null array has null elements.
    ///
    /// # Safety
    /// The pointer is null, or that element is readable.
    pub(crate) unsafe fn follow(self, index: usize) -> Self {
        if self.address.is_null() {
            return self;
        }
        // SAFETY: the caller's promise.
        Self { address: unsafe { self.address.cast::<*mut u8>().add(index).read() }, ..self }
    }

    /// Stores a number, cut to the element's width.
    ///
    /// # Safety
    /// Element `index` is writable.
    #[inline(always)]
    pub(crate) unsafe fn set(self, index: usize, number: i64) {
        let raw = self.abi.encode(self.set, number);
        // SAFETY: the caller's promise.
        unsafe {
            match self.wide {
                true => self.address.cast::<i64>().add(index).write_unaligned(raw),
                false => self.address.cast::<i32>().add(index).write_unaligned(raw as i32),
            }
        }
    }

    /// Makes an output null until its body succeeds.
    ///
    /// # Safety
    /// Its first element is a writable communicator handle.
    pub unsafe fn preset_null_comm(self) {
        // SAFETY: the caller's promise.
        unsafe { self.set(0, MPI_COMM_NULL.into()) }
    }

    /// Checks and collects the first `len` elements.
    ///
    /// # Safety
    /// The pointer is null, or they are readable.
    #[inline(always)]
    pub unsafe fn read<T>(
        self,
        mpi: &Process,
        len: usize,
        check: fn(&Process, Value) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.required_for(len)?;
        // A wild count should fail on an element, and not here.
        let mut all = Vec::with_capacity(len.min(1 << 16));
        for index in 0..len {
            // SAFETY: the caller's promise.
            all.push(check(mpi, unsafe { self.element(index) })?);
        }
        Ok(all)
    }

    /// Stores an output, unless the pointer is null.
    ///
    /// # Safety
    /// The pointer is null, or its first element is writable.
    #[inline(always)]
    pub unsafe fn store(self, mpi: &Process, output: impl Export) -> Result<()> {
        if self.address.is_null() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.store_at(mpi, 0, output) }
    }

    /// # Safety
    /// The pointer is null, or as many elements as there are outputs are writable.
    pub unsafe fn store_all<T: Export>(self, mpi: &Process, outputs: Vec<T>) -> Result<()> {
        self.required_for(outputs.len())?;
        let mut outputs = outputs.into_iter().enumerate();
        // SAFETY: the caller's promise.
        outputs.try_for_each(|(index, output)| unsafe { self.store_at(mpi, index, output) })
    }

    #[inline(always)]
    unsafe fn store_at(self, mpi: &Process, index: usize, output: impl Export) -> Result<()> {
        let Some(mut number) = output.export(mpi)? else { return Ok(()) };
        if !self.wide && i32::try_from(number).is_err() {
            if self.set != Set::Undefined {
                return Err(too_large(self.name, number));
            }
            number = MPI_UNDEFINED.into();
        }
        // SAFETY: both callers pass on the promise for this element.
        unsafe { self.set(index, number) };
        Ok(())
    }

    /// # Safety
    /// The pointer is null, or leads to a string that ends in a zero.
    pub(crate) unsafe fn bytes(self) -> Result<Vec<u8>> {
        // SAFETY: the caller's promise.
        Ok(unsafe { CStr::from_ptr(self.required()?.address.cast()) }.to_bytes().to_vec())
    }

    /// # Safety
    /// As for [`bytes`](Self::bytes).
    pub(crate) unsafe fn text(self) -> Result<String> {
        // SAFETY: the caller's promise.
        let text = unsafe { CStr::from_ptr(self.required()?.address.cast()) };
        Ok(text.to_string_lossy().into_owned())
    }

    /// Stores as much of `text` as fits in `capacity` bytes with a final zero, and returns that length.
    ///
    /// # Safety
    /// That many bytes, or the text and a zero if they are fewer, are writable.
    pub unsafe fn store_text(self, text: &(impl AsRef<[u8]> + ?Sized), capacity: usize) -> usize {
        let text = text.as_ref();
        let Some(max_len) = capacity.checked_sub(1) else { return 0 };
        let len = text.len().min(max_len);
        // SAFETY: the caller's promise.
        unsafe {
            self.address.copy_from_nonoverlapping(text.as_ptr(), len);
            self.address.add(len).write(0);
        }
        len
    }
}

impl Subject {
    /// # Safety
    /// `handle` is null or readable.
    pub unsafe fn behind(handle: Pointer) -> Self {
        // SAFETY: the caller's promise.
        if handle.address.is_null() { Self::NONE } else { Self::of(unsafe { handle.get(0) }) }
    }
}

#[cold]
#[inline(never)]
pub(crate) fn null(name: &str) -> Error {
    bad(Class::ARG, name, "a null pointer", "it must point to memory")
}

#[cold]
#[inline(never)]
fn too_large(name: &str, number: i64) -> Error {
    bad(Class::VALUE_TOO_LARGE, name, number, "an int cannot hold that")
        .help("call the function's large-count form, whose name ends in `_c`")
}
