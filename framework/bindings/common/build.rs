fn main() {
    mortise_table::build::write("constants.rs", &mortise_table::rust_constants());
}
