use mortise_table::{build, constant, fortran};

const HANDLES: [&str; 11] = [
    "Comm",
    "Datatype",
    "Errhandler",
    "File",
    "Group",
    "Info",
    "Message",
    "Op",
    "Request",
    "Session",
    "Win",
];

fn main() {
    build::link_as_shim("libmpifort.so.12", "libmpi.so.12");
    let constants = constant::mpich();
    build::write("constants.rs", &constant::rust_values(&constants));
    build::write("entries.rs", &fortran::rust_entries("pmpir"));

    let handles = constants.iter().filter(|row| HANDLES.contains(&&*row.set));
    let variable = |(name, value): &(String, i64)| {
        let symbol = format!("__mpi_f08_compile_constants_MOD_{}", name.to_lowercase());
        format!("#[unsafe(no_mangle)]\nstatic {symbol}: i32 = {value};\n")
    };
    build::write(
        "handles.rs",
        &handles.flat_map(|row| &row.values).map(variable).collect::<String>(),
    );
}
