//! How Rust values cross the boundary.
//!
//! Invariant: `from_raw` gets only what `into_raw` of the same type made, once, and a borrow lasts
//! no longer than the call that it crosses in. The code that `#[interface]` writes pairs the two,
//! and the loader checks that both sides lay the raw form out alike.

use std::mem::MaybeUninit;

use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RString, RVec};

use crate::{Error, Result};

/// A type that can be an argument or the result of an interface's method.
pub trait Cross: Sized {
    /// Its form between the two sides.
    #[doc(hidden)]
    type Raw: StableAbi;

    #[doc(hidden)]
    fn into_raw(self) -> Self::Raw;

    /// # Safety
    /// `raw` came from `into_raw`, and whatever it borrowed outlives the result.
    #[doc(hidden)]
    unsafe fn from_raw(raw: Self::Raw) -> Self;

    /// What the caller gets when the method panicked.
    #[doc(hidden)]
    fn after_panic(error: Error) -> Self {
        eprintln!("mortise: error: {error}");
        std::process::abort()
    }
}

/// A type whose memory looks the same on both sides, so that it can be lent. See
/// [`plain!`](crate::plain!).
///
/// # Safety
/// `Layout` describes the type exactly, or the type records its own size and only grows.
pub unsafe trait Plain {
    #[doc(hidden)]
    type Layout: StableAbi;
}

/// The layout of a descriptor that may grow: the loader does not look inside.
#[derive(StableAbi)]
#[repr(C)]
pub struct Opaque(u8);

/// Lets types that derive `StableAbi` cross the boundary as they are.
#[macro_export]
macro_rules! plain {
    ($($ty:ty),* $(,)?) => {$(
        // SAFETY: the type is its own layout.
        unsafe impl $crate::Plain for $ty {
            type Layout = Self;
        }

        impl $crate::Cross for $ty {
            type Raw = Self;

            #[inline]
            fn into_raw(self) -> Self {
                self
            }

            #[inline]
            unsafe fn from_raw(raw: Self) -> Self {
                raw
            }
        }
    )*};
}

plain!((), bool, u8, u16, u32, u64, usize, i32, i64, isize, *const u8, *mut u8);

impl<T: Plain> Cross for &T {
    type Raw = *const T::Layout;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        std::ptr::from_ref(self).cast()
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: it was this reference a moment ago.
        unsafe { &*raw.cast() }
    }
}

impl<T: Plain> Cross for &mut T {
    type Raw = *mut T::Layout;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        std::ptr::from_mut(self).cast()
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: it was this reference a moment ago.
        unsafe { &mut *raw.cast() }
    }
}

#[derive(StableAbi)]
#[repr(C)]
pub struct RawSlice<T> {
    start: *mut T,
    len: usize,
}

impl<T: Plain> Cross for &[T] {
    type Raw = RawSlice<T::Layout>;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        RawSlice { start: self.as_ptr().cast_mut().cast(), len: self.len() }
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: it was this slice a moment ago.
        unsafe { std::slice::from_raw_parts(raw.start.cast(), raw.len) }
    }
}

impl<T: Plain> Cross for &mut [T] {
    type Raw = RawSlice<T::Layout>;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        RawSlice { start: self.as_mut_ptr().cast(), len: self.len() }
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: it was this slice a moment ago.
        unsafe { std::slice::from_raw_parts_mut(raw.start.cast(), raw.len) }
    }
}

impl Cross for &str {
    type Raw = RawSlice<u8>;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        self.as_bytes().into_raw()
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: it was this string a moment ago.
        unsafe { std::str::from_utf8_unchecked(Cross::from_raw(raw)) }
    }
}

impl Cross for String {
    type Raw = RString;

    fn into_raw(self) -> RString {
        self.into()
    }

    unsafe fn from_raw(raw: RString) -> Self {
        raw.into()
    }
}

impl<T: Cross> Cross for Vec<T> {
    type Raw = RVec<T::Raw>;

    fn into_raw(self) -> Self::Raw {
        self.into_iter().map(T::into_raw).collect::<Vec<_>>().into()
    }

    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: each item came from `into_raw`.
        raw.into_vec().into_iter().map(|item| unsafe { T::from_raw(item) }).collect()
    }
}

impl<T: Cross> Cross for Option<T> {
    type Raw = ROption<T::Raw>;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        self.map(T::into_raw).into()
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: the value came from `into_raw`.
        raw.into_option().map(|value| unsafe { T::from_raw(value) })
    }
}

/// Two words for a small value, so that it returns in registers.
#[derive(StableAbi)]
#[repr(C)]
pub struct RawResult<T> {
    error: *mut crate::error::Detail,
    value: MaybeUninit<T>,
}

impl<T: Cross> Cross for Result<T> {
    type Raw = RawResult<T::Raw>;

    #[inline]
    fn into_raw(self) -> Self::Raw {
        match self {
            Ok(value) => {
                RawResult { error: std::ptr::null_mut(), value: MaybeUninit::new(value.into_raw()) }
            }
            Err(error) => RawResult { error: error.into_detail(), value: MaybeUninit::uninit() },
        }
    }

    #[inline]
    unsafe fn from_raw(raw: Self::Raw) -> Self {
        // SAFETY: `into_raw` set exactly one of the two fields.
        unsafe {
            match Error::from_detail(raw.error) {
                None => Ok(T::from_raw(raw.value.assume_init())),
                Some(error) => Err(error),
            }
        }
    }

    fn after_panic(error: Error) -> Self {
        Err(error)
    }
}
