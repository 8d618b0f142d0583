//! Lets a component use a C library that may not be installed: it is loaded at run time, and
//! declared by hand in a form that a test can hold to its headers.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use mortise_sdk::{Error, Result};

/// A shared library, which is never unloaded.
pub struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    /// Loads `file`, and undoes what that does to the program's signal handlers. Some libraries
    /// take over `SIGSEGV` and `SIGTERM` as they load.
    ///
    /// # Safety
    /// The library's initialisers are sound.
    pub unsafe fn load(file: &str) -> Result<Self> {
        let handlers = (1..32).map(|signal| {
            let mut action = MaybeUninit::<libc::sigaction>::zeroed();
            // SAFETY: this only reads the handler into `action`.
            unsafe { libc::sigaction(signal, ptr::null(), action.as_mut_ptr()) };
            (signal, action)
        });
        let handlers: Vec<_> = handlers.collect();
        // SAFETY: by the contract above.
        let library = unsafe { libloading::Library::new(file) };
        for (signal, action) in handlers {
            // SAFETY: it is the handler that was in place a moment ago.
            unsafe { libc::sigaction(signal, action.as_ptr(), ptr::null_mut()) };
        }
        let library =
            library.map_err(|why| Error::other(format!("cannot load {file}")).because(why));
        Ok(Self(ManuallyDrop::new(library?)))
    }

    /// The function `name`.
    ///
    /// # Safety
    /// `F` is the type of a pointer to it.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: by the contract above; the pointer stays valid, since the library stays.
        let symbol = unsafe { self.0.get::<F>(name.as_bytes()) };
        Ok(*symbol.map_err(|why| Error::other(format!("cannot find `{name}`")).because(why))?)
    }
}

/// Declares C constants and structs under their C names, and a function `facts` that lists C
/// conditions which hold if the headers agree.
///
/// A struct marked `(prefix)` has more fields in C, and is only ever used through the library's pointers.
#[macro_export]
macro_rules! declare {
    (
        $(const $constant:ident: $constant_type:ty = $value:expr;)*
        $(struct $name:ident $(($prefix:ident))? { $($field:ident: $field_type:ty,)* })*
    ) => {
        $(pub const $constant: $constant_type = $value;)*
        $(#[repr(C)] pub struct $name { $(pub $field: $field_type,)* })*

        pub fn facts() -> Vec<String> {
            let mut facts = vec![$(format!("({}) == {}LL", stringify!($constant), $constant)),*];
            $(
                let name = concat!("struct ", stringify!($name));
                let relation = if stringify!($($prefix)?).is_empty() { "==" } else { ">=" };
                facts.push(format!("sizeof({name}) {relation} {}", size_of::<$name>()));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    let (offset, size) = (std::mem::offset_of!($name, $field), size_of::<$field_type>());
                    facts.push(format!("offsetof({name}, {field}) == {offset}"));
                    facts.push(format!("sizeof((({name} *)0)->{field}) == {size}"));
                )*
            )*
            facts
        }
    };
}
