use mortise_table::fortran::Route;
use mortise_table::function::{conversions, standard_functions};
use mortise_table::{build, rust_entries};

fn main() {
    build::link_as("libmpi_abi.so.1");
    let functions = [standard_functions(), conversions()].concat();
    build::write("entries.rs", &rust_entries(&functions, Route::Direct));
}
