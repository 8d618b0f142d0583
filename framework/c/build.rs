use mortise_table::fortran::Route;
use mortise_table::{build, functions, rust_entries};

fn main() {
    build::link_as("libmpi_abi.so.1");
    build::write("entries.rs", &rust_entries(&functions(), Route::Direct));
}
