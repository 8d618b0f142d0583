use mortise_table::fortran::Route;
use mortise_table::{build, constant, function, rust_entries, rust_translation};

fn main() {
    build::link_as("libmpi.so.12");
    let constants = constant::mpich();
    build::write("constants.rs", &constant::rust_values(&constants));
    build::write("translation.rs", &rust_translation(&constants));
    build::write("entries.rs", &rust_entries(&function::mpich_functions(), Route::Profiled));
}
