//! Generates the Fortran bindings: `mpif.h`, the modules, and the entry points behind them.
//!
//! An entry point converts its arguments and calls the C library. Where C's function cannot serve,
//! because it takes an array of wide handles, calls the program back or caches an attribute, the C
//! library has a *twin* of it for Fortran: the same row and body, entered with `Abi::for_fortran`.

mod declarations;
mod entries;
mod interfaces;
mod procedure;
mod sources;

pub use entries::{Symbols, rust_entries, usual_symbols};
pub use procedure::HANDLE_TYPES;
pub use sources::{Source, include_file, modules};

use crate::function::{self, Function};

fn removed() -> Vec<Function> {
    function::read(&[include_str!("../../data/fortran/removed.txt")])
}

/// The functions of the standard that Fortran has.
fn shared() -> impl Iterator<Item = Function> {
    let only_c = |name: &str| {
        name.starts_with("MPI_T_") || name.ends_with("_toint") || name.ends_with("_fromint")
    };
    function::functions().into_iter().filter(move |function| !only_c(&function.name))
}

/// What a C library with these functions exports under [`twin_symbol`].
pub(crate) fn twins(functions: &[Function]) -> Vec<Function> {
    let names: Vec<String> = shared().filter(procedure::needs_twin).map(|f| f.name).collect();
    let twins = functions.iter().filter(|function| names.contains(&function.name)).cloned();
    let services = function::read(&[include_str!("../../data/fortran/services.txt")]);
    twins.chain(removed()).chain(services).collect()
}

pub(crate) fn twin_symbol(function: &Function) -> String {
    function.name.replacen("MPI_", "mortise_fortran_", 1)
}

/// MPI 1's attributes are `INTEGER`s. Later ones are as wide as an address.
pub(crate) fn has_short_attributes(function: &Function) -> bool {
    function.name.starts_with("MPI_Attr_") || function.name.starts_with("MPI_Keyval_")
}
