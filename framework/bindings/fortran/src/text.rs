//! Strings. Fortran's have a length and are padded with blanks; C's end in a zero.
//!
//! Invariant: [`Characters`] has `len` bytes while it is used, as its maker promises. A list is walked only as
//! far as its count or its first blank element, and C is given only copies that we own.

use std::ffi::CStr;
use std::ptr::null_mut;

use crate::{Abi, Sentinel};

/// A `CHARACTER` argument, or the first of an array of them.
#[derive(Clone, Copy)]
pub struct Characters {
    address: *mut u8,
    len: usize,
}

/// A string for C to read.
pub struct Terminated(Vec<u8>);

impl Characters {
    /// # Safety
    /// While the result is used, `len` bytes are readable, and writable if they are stored to.
    pub unsafe fn new(address: *mut u8, len: usize) -> Self {
        Self { address, len }
    }

    /// Without its trailing blanks.
    pub fn trimmed(self) -> Terminated {
        Terminated([self.unpadded(), &[0]].concat())
    }

    /// Without leading or trailing blanks.
    pub fn stripped(self) -> Terminated {
        let text = self.unpadded().iter().skip_while(|byte| **byte == b' ');
        Terminated(text.copied().chain([0]).collect())
    }

    fn unpadded(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: `new` was promised these bytes.
        let bytes = unsafe { std::slice::from_raw_parts(self.address, self.len) };
        &bytes[..bytes.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1)]
    }

    /// # Safety
    /// This is the first of an array that has that element.
    unsafe fn element(self, index: usize) -> Self {
        Self { address: self.address.wrapping_add(index * self.len), ..self }
    }
}

impl Terminated {
    pub fn for_c(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// A buffer for a string that C may write. It has no zero until C has written one.
pub struct OutString(Vec<u8>);

impl OutString {
    /// `MPI_MAX_LIBRARY_VERSION_STRING`, the largest of the limits in every ABI.
    const LONGEST: i32 = 8192;

    pub fn longest() -> Self {
        Self::of(Self::LONGEST)
    }

    /// For that many characters.
    pub fn of(len: i32) -> Self {
        Self(vec![b' '; len.max(0) as usize + 1])
    }

    pub fn for_c(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    fn text(&self) -> Option<&[u8]> {
        CStr::from_bytes_until_nul(&self.0).ok().map(CStr::to_bytes)
    }

    /// Stores as much as fits, if there is a result.
    pub fn store(&self, target: Characters) {
        let Some(text) = self.text().filter(|_| target.len > 0) else { return };
        // SAFETY: `Characters::new` was promised these bytes.
        let target = unsafe { std::slice::from_raw_parts_mut(target.address, target.len) };
        let (head, padding) = target.split_at_mut(text.len().min(target.len()));
        head.copy_from_slice(&text[..head.len()]);
        padding.fill(b' ');
    }

    /// Keeps `resultlen` within a variable that is too short for the result.
    ///
    /// # Safety
    /// `resultlen` is writable.
    pub unsafe fn cut_length(&self, resultlen: *mut i32, room: usize) {
        if let Some(text) = self.text() {
            // SAFETY: the caller's promise.
            unsafe { resultlen.write(text.len().min(room) as i32) }
        }
    }
}

/// C counts the final zero in a buffer's length, except that 0 asks only for the length.
pub fn capacity_in_c(len: i32) -> i32 {
    len.saturating_add((len > 0).into())
}

pub fn length_in_fortran(capacity: i32) -> i32 {
    capacity - i32::from(capacity > 0)
}

/// A list of strings or a list of such lists, as C takes them. The default is a null pointer.
#[derive(Default)]
pub struct Strings {
    pointers: Vec<*mut u8>,
    strings: Vec<Terminated>,
    lists: Vec<Strings>,
}

impl Strings {
    /// # Safety
    /// The array has `count` elements.
    pub unsafe fn commands(first: Characters, count: i32) -> Self {
        // SAFETY: the caller's promise.
        Self::of((0..count.max(0) as usize).map(|index| unsafe { first.element(index) }))
    }

    /// # Safety
    /// The array is `MPI_ARGV_NULL`, or has a blank element.
    pub unsafe fn arguments<A: Abi>(first: Characters) -> Self {
        match A::is(first.address, Sentinel::ArgvNull) {
            true => Self::default(),
            // SAFETY: the caller's promise.
            false => unsafe { Self::until_blank(first, 0, 1) },
        }
    }

    /// # Safety
    /// The array is `MPI_ARGVS_NULL`, or has `count` rows, each with a blank element.
    pub unsafe fn lists<A: Abi>(first: Characters, count: i32) -> Self {
        if A::is(first.address, Sentinel::ArgvsNull) {
            return Self::default();
        }
        let rows = count.max(0) as usize;
        // SAFETY: the caller's promise.
        let row = |row| unsafe { Self::until_blank(first, row, rows) };
        let mut all = Self { lists: (0..rows).map(row).collect(), ..Self::default() };
        all.pointers = all.lists.iter_mut().map(Self::for_c).collect();
        all
    }

    /// # Safety
    /// One of the elements `start`, `start + step` and so on is blank.
    unsafe fn until_blank(first: Characters, start: usize, step: usize) -> Self {
        // SAFETY: none after the blank one is reached.
        let elements = (start..).step_by(step).map(|index| unsafe { first.element(index) });
        Self::of(elements.take_while(|element| !element.unpadded().is_empty()))
    }

    fn of(elements: impl Iterator<Item = Characters>) -> Self {
        let mut list =
            Self { strings: elements.map(Characters::stripped).collect(), ..Self::default() };
        list.pointers =
            list.strings.iter_mut().map(Terminated::for_c).chain([null_mut()]).collect();
        list
    }

    pub fn for_c(&mut self) -> *mut u8 {
        if self.pointers.is_empty() { null_mut() } else { self.pointers.as_mut_ptr().cast() }
    }
}
