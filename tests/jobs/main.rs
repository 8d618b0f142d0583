//! Tests that run the installed programs. They are one binary, since linking is slow: add a module.

mod addons;
mod authors;
mod bench;
mod build_systems;
mod c_library;
mod choosing;
mod coll_selection;
mod coll_sm;
mod comparing;
mod conformance;
mod dynamic;
mod files;
mod fortran;
mod layering;
mod messages;
mod mpich_abi;
mod mpirun;
mod one_thread;
mod packages;
mod released;
mod reliability;
mod rust;
mod transports;
mod unsafe_code;
mod windows;
mod wrappers;
