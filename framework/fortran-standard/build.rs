use mortise_table::{build, constant, fortran};

fn main() {
    build::link_as_shim("libmpifort_abi.so.1", "libmpi_abi.so.1");
    build::write("constants.rs", &constant::rust_values(&constant::standard()));
    build::write("entries.rs", &fortran::rust_entries(fortran::usual_symbols));
}
