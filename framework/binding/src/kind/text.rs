//! The program's strings, and its room for ours.
//!
//! Invariant: a string is copied as it is checked. Room is null, or has as many bytes as its capacity or
//! its length says until the call returns; the entry point promises that.

use crate::{Pointer, Process, Result};

/// # Safety
/// `pointer` is null, or leads to a string that ends in a zero.
pub unsafe fn string(_: &Process, pointer: Pointer) -> Result<String> {
    // SAFETY: the same contract.
    unsafe { pointer.text() }
}

/// Like [`string`], but the body is given the error, because other ranks may be waiting for it.
///
/// # Safety
/// As for [`string`].
pub unsafe fn tried_string(_: &Process, pointer: Pointer) -> Result<Result<String>> {
    // SAFETY: the same contract.
    Ok(unsafe { pointer.text() })
}

/// Like [`tried_string`], for a file's name, which need not be UTF-8.
///
/// # Safety
/// As for [`string`].
pub unsafe fn tried_path(_: &Process, pointer: Pointer) -> Result<Result<Vec<u8>>> {
    // SAFETY: the same contract.
    Ok(unsafe { pointer.bytes() })
}

/// Room for a string, which may be null if the call turns out to store none.
pub struct TextBuffer {
    text: Pointer,
    capacity: usize,
}

/// # Safety
/// `text` is null, or `capacity` bytes that are writable during the call.
pub unsafe fn text_buffer(_: &Process, text: Pointer, capacity: usize) -> Result<TextBuffer> {
    Ok(TextBuffer { text, capacity })
}

impl TextBuffer {
    /// Stores as much as fits with a final zero.
    pub(crate) fn put(&self, text: &str) -> Result<()> {
        // SAFETY: `text_buffer` was promised that many bytes.
        unsafe { self.text.required_for(self.capacity)?.store_text(text, self.capacity) };
        Ok(())
    }
}

/// Room for a string, with its length. Either pointer may be null.
pub struct SizedText {
    text: Pointer,
    length: Pointer,
}

/// # Safety
/// `length` is null or writable during the call, and `text` is null or has that many bytes.
pub unsafe fn sized_text(_: &Process, text: Pointer, length: Pointer) -> Result<SizedText> {
    Ok(SizedText { text, length })
}

impl SizedText {
    /// Without room it gives just the length that the text needs.
    pub(crate) fn put(&self, text: &str) {
        if self.length.address.is_null() {
            return;
        }
        // SAFETY: `sized_text` was promised the length and that many bytes.
        unsafe {
            let stored = match usize::try_from(self.length.get(0).number) {
                Ok(room @ 1..) if !self.text.address.is_null() => self.text.store_text(text, room),
                _ => text.len(),
            };
            self.length.set(0, stored as i64 + 1);
        }
    }
}
