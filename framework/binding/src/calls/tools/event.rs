//! Events. Mortise defines no type of event and no source, so no index, name or handle is valid.

use mortise_runtime::Info;

use super::{SizedText, refusal, registry};
use crate::constants::*;
use crate::{Pointer, Process, Result, Value};

/// Of events, and of sources.
pub fn get_num(mpi: &Process) -> Result<usize> {
    registry(mpi).map(|_| 0)
}

macro_rules! refuse {
    ($($code:ident { $(fn $name:ident($($input:ty),*) -> $output:ty;)* })*) => {$($(
        pub fn $name(mpi: &Process, $(_: $input),*) -> Result<$output> {
            registry(mpi).and(Err(refusal($code)))
        }
    )*)*};
}

refuse! {
    MPI_T_ERR_INVALID_NAME {
        fn get_index(String) -> usize;
    }

    MPI_T_ERR_INVALID_INDEX {
        fn source_get_info(i32, SizedText, SizedText) -> (i32, i64, i64, Info);
        fn source_get_timestamp(i32) -> i64;
        fn get_info(i32, SizedText, Pointer, Pointer, Pointer, SizedText) -> (i32, i32, Info, i32);
        fn handle_alloc(i32, usize, Info) -> i64;
    }

    MPI_T_ERR_INVALID_HANDLE {
        fn handle_set_info(Value, Info) -> ();
        fn handle_get_info(Value) -> Info;
        fn handle_free(Value, usize, Pointer) -> ();
        fn register_callback(Value, i32, Info, usize, Pointer) -> ();
        fn callback_set_info(Value, i32, Info) -> ();
        fn callback_get_info(Value, i32) -> Info;
        fn set_dropped_handler(Value, Pointer) -> ();
        fn read(Value, i32, *mut u8) -> ();
        fn copy(Value, *mut u8) -> ();
        fn get_timestamp(Value) -> i64;
        fn get_source(Value) -> usize;
    }
}
