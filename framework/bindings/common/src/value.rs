//! An argument that came by value.

use std::fmt::{self, Display};

use crate::constants::Set;
use crate::{Abi, Class, Error};

/// An integer, a handle or an address, in the standard ABI's numbers and not yet checked.
#[derive(Clone, Copy)]
pub struct Value {
    pub(crate) number: i64,
    pub(crate) name: &'static str,
    pub(crate) set: Set,
    /// Its place, if it is an element of an array.
    pub(crate) index: Option<usize>,
}

impl Value {
    #[inline(always)]
    pub fn new(abi: &Abi, set: Set, raw: i64, name: &'static str) -> Self {
        Self { number: abi.decode(set, raw), name, set, index: None }
    }

    #[inline(always)]
    pub(crate) fn is(self, constant: i32) -> bool {
        self.number == i64::from(constant)
    }

    /// The error "`name` is VALUE, but `reason`".
    #[inline(always)]
    pub(crate) fn invalid(self, class: Class, reason: impl Display) -> Error {
        // Passing the fields one by one keeps a `Value` out of memory on the path that succeeds.
        invalid(class, self.number, self.name, self.set, self.index, &reason)
    }
}

#[cold]
#[inline(never)]
fn invalid(
    class: Class,
    number: i64,
    name: &str,
    set: Set,
    index: Option<usize>,
    reason: &dyn Display,
) -> Error {
    let index = index.map(|index| format!("[{index}]")).unwrap_or_default();
    Error::new(class, format_args!("{name}{index} is {}, but {reason}", Shown(set, number)))
}

/// A number under its name, if it has one in the set.
pub(crate) struct Shown(pub Set, pub i64);

impl Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use Set::*;
        let Shown(set, number) = *self;
        match (set.name_of(number), set) {
            (_, Buffer) if number == 0 => f.write_str("a null pointer"),
            (Some(name), _) => f.write_str(name),
            (None, Buffer | Comm | Datatype | Errhandler | File | Group | Info | Keyval)
            | (None, Message | Op | Request | Session | Win) => write!(f, "{number:#x}"),
            (None, _) => write!(f, "{number}"),
        }
    }
}

/// The error "`name` is `value`, but `reason`", for a body that finds fault with a checked argument.
#[cold]
pub(crate) fn bad(class: Class, name: &str, value: impl Display, reason: impl Display) -> Error {
    Error::new(class, format_args!("{name} is {value}, but {reason}"))
}
