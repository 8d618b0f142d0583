//! An error that says what, where, why and what to do.
//!
//! Invariant: an `Error` is the only owner of its `Detail`, which holds the function that frees it.
//! So the side that allocated it frees it, once, whichever side drops the error.

use std::fmt::{self, Display};
use std::ptr::NonNull;

use abi_stable::StableAbi;

use crate::Text;

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with its cause and a remedy where they are known. It is one word wide.
///
/// ```
/// use mortise_plugin::Error;
///
/// let error = Error::other("cannot open the log").because("the disk is full").help("free space");
/// assert_eq!(
///     error.to_string(),
///     "cannot open the log\n  because:  the disk is full\n  help:     free space"
/// );
/// ```
#[derive(StableAbi)]
#[repr(transparent)]
pub struct Error(NonNull<Detail>);

crate::plain!(Error);

// SAFETY: an error owns its `Detail`, which holds only text.
unsafe impl Send for Error {}
// SAFETY: as above, and nothing changes through a shared reference.
unsafe impl Sync for Error {}

#[derive(StableAbi)]
#[repr(C)]
pub struct Detail {
    /// The side that allocated it frees it.
    free: unsafe extern "C" fn(*mut u8),
    code: i32,
    message: Text,
    asked_by: Text,
    because: Text,
    help: Text,
}

unsafe extern "C" fn free(detail: *mut u8) {
    // SAFETY: `Error::new` boxed it, and `drop` calls this once.
    drop(unsafe { Box::from_raw(detail.cast::<Detail>()) });
}

impl Error {
    /// The code of an error that has no more exact one.
    pub const OTHER: i32 = -1;
    /// The code of a panic that was stopped at the boundary.
    pub const PANIC: i32 = -2;
    /// The code of [`Error::declined`].
    pub const DECLINED: i32 = -3;

    /// An error with a code whose meaning, if it is positive, belongs to the host.
    #[cold]
    pub fn new(code: impl Into<i32>, message: impl Display) -> Self {
        Self::boxed(code.into(), message.to_string())
    }

    fn boxed(code: i32, message: String) -> Self {
        let [asked_by, because, help] = Default::default();
        let detail = Detail { free, code, message: message.into(), asked_by, because, help };
        Self(NonNull::from(Box::leak(Box::new(detail))))
    }

    /// An error with no particular code.
    #[cold]
    pub fn other(message: impl Display) -> Self {
        Self::new(Self::OTHER, message)
    }

    /// Not a failure: the component is of no use here, for `reason`, and the next one is asked.
    #[cold]
    pub fn declined(reason: impl Display) -> Self {
        Self::new(Self::DECLINED, reason)
    }

    /// Names the setting that led here.
    pub fn asked_by(mut self, setting: impl Display) -> Self {
        self.detail_mut().asked_by = setting.to_string().into();
        self
    }

    /// Gives the cause.
    pub fn because(mut self, cause: impl Display) -> Self {
        self.detail_mut().because = cause.to_string().into();
        self
    }

    /// Says what to do.
    pub fn help(mut self, remedy: impl Display) -> Self {
        self.detail_mut().help = remedy.to_string().into();
        self
    }

    /// Puts `context: ` in front of the message.
    pub fn context(mut self, context: impl Display) -> Self {
        self.detail_mut().message = format!("{context}: {}", self.message()).into();
        self
    }

    /// The same error under another code.
    pub fn with_code(mut self, code: impl Into<i32>) -> Self {
        self.detail_mut().code = code.into();
        self
    }

    /// The code that it was made with.
    pub fn code(&self) -> i32 {
        self.detail().code
    }

    /// Whether it came from [`Error::declined`].
    pub fn is_declined(&self) -> bool {
        self.code() == Self::DECLINED
    }

    /// The first line: what went wrong.
    pub fn message(&self) -> &str {
        &self.detail().message
    }

    /// The message and its cause on one line.
    pub fn summary(&self) -> String {
        match &*self.detail().because {
            "" => self.message().to_owned(),
            cause => format!("{}: {cause}", self.message()),
        }
    }

    fn detail(&self) -> &Detail {
        // SAFETY: the error owns it.
        unsafe { self.0.as_ref() }
    }

    fn detail_mut(&mut self) -> &mut Detail {
        // SAFETY: the error owns it.
        unsafe { self.0.as_mut() }
    }

    #[inline]
    pub(crate) fn into_detail(self) -> *mut Detail {
        std::mem::ManuallyDrop::new(self).0.as_ptr()
    }

    /// # Safety
    /// `detail` is null or came from `into_detail`.
    #[inline]
    pub(crate) unsafe fn from_detail(detail: *mut Detail) -> Option<Self> {
        NonNull::new(detail).map(Self)
    }
}

impl Drop for Error {
    fn drop(&mut self) {
        // SAFETY: the error owns the detail, and this is its last use.
        unsafe { (self.detail().free)(self.0.as_ptr().cast()) }
    }
}

impl Clone for Error {
    fn clone(&self) -> Self {
        let Detail { code, message, asked_by, because, help, .. } = self.detail();
        Self::new(*code, message).asked_by(asked_by).because(because).help(help)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Detail { message, asked_by, because, help, .. } = self.detail();
        f.write_str(message)?;
        for (label, text) in [("asked by:", asked_by), ("because:", because), ("help:", help)] {
            for (number, line) in text.lines().enumerate() {
                write!(f, "\n  {:<9} {line}", if number == 0 { label } else { "" })?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
