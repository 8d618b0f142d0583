//! The program's own data representations for files.

use crate::constants::MPI_MAX_DATAREP_STRING;
use crate::kind::{ConversionFn, ExtentFn};
use crate::value::bad;
use crate::{Class, Process, Result};

pub fn register(
    mpi: &Process,
    name: Vec<u8>,
    read: ConversionFn,
    write: ConversionFn,
    extent: ExtentFn,
    state: usize,
) -> Result<()> {
    if name.is_empty() || name.len() >= MPI_MAX_DATAREP_STRING as usize {
        let rule = "its length must be from 1 to below MPI_MAX_DATAREP_STRING";
        return Err(bad(Class::ARG, "datarep", format_args!("`{}`", name.escape_ascii()), rule));
    }
    let conversions = [read, write].map(|function| function.bind(state));
    mpi.representations.register(&name, conversions, extent.bind(state)?)
}
