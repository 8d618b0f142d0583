//! Calling the program's Fortran procedures, which take everything by address and end in `ierror`.
//!
//! Each function here takes the arguments of C's callback and returns its code.
//!
//! Invariant: its caller promises that `procedure` has the standard's Fortran interface for that callback.

use std::ffi::c_int;
use std::mem::transmute;

use super::Slot;
use crate::{Language, Pointer};

type Address = *mut u8;

pub(crate) fn at<T>(variable: &mut T) -> Address {
    (&raw mut *variable).cast()
}

/// # Safety
/// `procedure` takes these arguments and then `ierror`.
pub(crate) unsafe fn call<const N: usize>(procedure: Pointer, arguments: [Address; N]) -> c_int {
    let mut ierror = 0;
    macro_rules! with {
        ($($argument:ident)*) => {
            transmute::<Address, unsafe extern "C" fn($($argument: Address,)* *mut c_int)>(
                procedure.address,
            )($($argument,)* &mut ierror)
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match arguments[..] {
            [a] => with!(a),
            [a, b] => with!(a b),
            [a, b, c] => with!(a b c),
            [a, b, c, d] => with!(a b c d),
            [a, b, c, d, e, f] => with!(a b c d e f),
            _ => unreachable!("no callback has {N} arguments"),
        }
    }
    ierror
}

fn has_wide_words(procedure: Pointer) -> bool {
    procedure.abi.language != Language::OldFortran
}

fn word(procedure: Pointer, value: usize) -> Slot {
    Slot::new(value as i64, has_wide_words(procedure))
}

pub(crate) unsafe fn copy(
    procedure: Pointer,
    owner: isize,
    mut key: c_int,
    state: usize,
    value: usize,
    copy: &mut usize,
    keep: &mut c_int,
) -> c_int {
    let [mut state, mut value, mut made] = [state, value, 0].map(|each| word(procedure, each));
    let mut owner = owner as c_int;
    let arguments =
        [at(&mut owner), at(&mut key), at(&mut state), at(&mut value), at(&mut made), at(keep)];
    // SAFETY: the module's contract, and `word` chose that width.
    unsafe {
        let code = call(procedure, arguments);
        *copy = made.get(has_wide_words(procedure)) as usize;
        code
    }
}

pub(crate) unsafe fn delete(
    procedure: Pointer,
    owner: isize,
    mut key: c_int,
    value: usize,
    state: usize,
) -> c_int {
    let [mut value, mut state] = [value, state].map(|each| word(procedure, each));
    let mut owner = owner as c_int;
    // SAFETY: the module's contract.
    unsafe { call(procedure, [at(&mut owner), at(&mut key), at(&mut value), at(&mut state)]) }
}

pub(crate) unsafe fn convert(
    procedure: Pointer,
    memory: Address,
    datatype: isize,
    count: i64,
    file: Address,
    mut position: i64,
    mut state: usize,
) -> c_int {
    let (mut datatype, mut count) = (datatype as c_int, Slot::new(count, procedure.wide));
    let arguments =
        [memory, at(&mut datatype), at(&mut count), file, at(&mut position), at(&mut state)];
    // SAFETY: the module's contract.
    unsafe { call(procedure, arguments) }
}

pub(crate) unsafe fn extent(
    procedure: Pointer,
    datatype: isize,
    extent: &mut isize,
    mut state: usize,
) -> c_int {
    let mut datatype = datatype as c_int;
    // SAFETY: the module's contract.
    unsafe { call(procedure, [at(&mut datatype), at(extent), at(&mut state)]) }
}
