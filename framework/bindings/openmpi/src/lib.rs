//! The C library with the ABI of Open MPI: the facts of that ABI, and the generated entry points.

mod cxx;
mod handles;
mod numbers;
mod symbols;

use constants::*;
use mortise_binding::{Abi, Dialect, Language, StatusLayout, Translation};

type Handle = isize;

const ABI: &Abi = &Abi {
    translation: Some(Translation { decode: handles::decode, encode: handles::encode }),
    in_fortran: Some(Translation { decode: numbers::decode, encode: numbers::encode }),
    language: Language::C,
    wide_handles: true,
    status: StatusLayout {
        size: MPI_F_STATUS_SIZE as usize,
        public: MPI_F_SOURCE as usize,
        private: 4,
        cancelled: Some(3),
    },
    dialect: &Dialect {
        version: (MPI_VERSION, MPI_SUBVERSION),
        pads_every_extent: true,
        takes_aliases: true,
        maps_any_grid: true,
        reduces_any_integer: true,
        codes_are_classes: true,
        has_complex_pairs: true,
        fault_tolerance_key: Some(MPI_FT),
        error_classes: &[
            (MPI_ERR_PROC_FAILED, "MPI_ERR_PROC_FAILED: a process has failed"),
            (MPI_ERR_PROC_FAILED_PENDING, "MPI_ERR_PROC_FAILED_PENDING: a sender may have failed"),
        ],
        split_types: &[
            (OMPI_COMM_TYPE_HWTHREAD, Some("PU")),
            (OMPI_COMM_TYPE_CORE, Some("Core")),
            (OMPI_COMM_TYPE_L1CACHE, Some("L1Cache")),
            (OMPI_COMM_TYPE_L2CACHE, Some("L2Cache")),
            (OMPI_COMM_TYPE_L3CACHE, Some("L3Cache")),
            (OMPI_COMM_TYPE_SOCKET, Some("Package")),
            (OMPI_COMM_TYPE_NUMA, Some("NUMANode")),
            (OMPI_COMM_TYPE_BOARD, Some("Machine")),
            (OMPI_COMM_TYPE_HOST, Some("Machine")),
            (OMPI_COMM_TYPE_CU, None),
            (OMPI_COMM_TYPE_CLUSTER, None),
        ],
    },
};

#[allow(unused)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// The safety contract of each function is the standard's.
#[allow(non_snake_case, unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use mortise_binding::prelude::*;

    use super::constants::*;
    use super::{ABI, Handle};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
