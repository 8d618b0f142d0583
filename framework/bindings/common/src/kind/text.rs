//! The program's strings, and its buffers for ours.

use crate::{Pointer, Process, Result};

/// The form in which a body takes a string.
pub trait FromBytes {
    fn from_bytes(bytes: Vec<u8>) -> Self;
}

/// For what the program may read back, or the system is given.
impl FromBytes for Vec<u8> {
    fn from_bytes(bytes: Vec<u8>) -> Self {
        bytes
    }
}

/// For a word that must be one of ours.
impl FromBytes for String {
    fn from_bytes(bytes: Vec<u8>) -> Self {
        Self::from_utf8_lossy(&bytes).into_owned()
    }
}

/// Text that differs wherever the bytes do, for a name that is only compared and shown.
pub(crate) fn escaped(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks();
    chunks
        .map(|it| format!("{}{}", it.valid().replace('\\', r"\\"), it.invalid().escape_ascii()))
        .collect()
}

/// # Safety
/// `pointer` is null, or leads to a string that ends in a zero.
pub unsafe fn string<T: FromBytes>(_: &Process, pointer: Pointer) -> Result<T> {
    // SAFETY: the same contract.
    unsafe { pointer.bytes() }.map(T::from_bytes)
}

/// Like [`string`], but the body is given the error, because other ranks may be waiting for it.
///
/// # Safety
/// As for [`string`].
pub unsafe fn deferred_string(_: &Process, pointer: Pointer) -> Result<Result<Vec<u8>>> {
    // SAFETY: the same contract.
    Ok(unsafe { pointer.bytes() })
}

/// A buffer for a string, which may be null if the call turns out to store none.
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
    pub(crate) fn put(&self, text: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
        // SAFETY: `text_buffer` was promised that many bytes.
        unsafe { self.text.required_for(self.capacity)?.store_text(text, self.capacity) };
        Ok(())
    }
}

/// A buffer for a string, with its length. Either pointer may be null.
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
    /// Without a buffer it gives just the length that the text needs.
    pub(crate) fn put(&self, text: &str) {
        if self.length.address.is_null() {
            return;
        }
        // SAFETY: `sized_text` was promised the length and that many bytes.
        unsafe {
            let stored = match usize::try_from(self.length.get(0).number) {
                Ok(max_len @ 1..) if !self.text.address.is_null() => {
                    self.text.store_text(text, max_len)
                }
                _ => text.len(),
            };
            self.length.set(0, stored as i64 + 1);
        }
    }
}
