use mortise_table::fortran::Route;
use mortise_table::{build, constant, fortran};

fn main() {
    build::link_as_shim("libmpifort_abi.so.1", "libmpi_abi.so.1");
    build::write("constants.rs", &constant::rust_values(&constant::standard()));
    let entries = fortran::rust_entries(fortran::usual_symbols, Route::Direct);
    build::write("entries.rs", &(entries + &fortran::rust_bind_c_entries()));
}
