//! The names of communicators, datatypes and windows.

use mortise_runtime::window::Window;
use mortise_runtime::{Annotated, Comm, Type};

use crate::handles::Object;
use crate::kind::{self, Member};
use crate::value::Shown;
use crate::{Process, Result, Value};

pub fn set(_: &Process, object: impl Annotated, name: Vec<u8>) -> Result<()> {
    object.annotations().set_name(&name);
    Ok(())
}

/// A null handle has the name of its constant.
fn get<T: Object + Annotated>(mpi: &Process, handle: Value) -> Result<Vec<u8>> {
    if handle.is(T::KIND.null) {
        return Ok(Shown(handle.set, handle.number).to_string().into());
    }
    Ok(T::handles(mpi).get(handle)?.annotations().name_bytes())
}

pub fn of_comm(mpi: &Process, comm: Value) -> Result<Vec<u8>> {
    get::<Comm>(mpi, comm)
}

/// The two markers are predefined too, in the bindings that still have them.
pub fn of_type(mpi: &Process, datatype: Value) -> Result<Vec<u8>> {
    match kind::member(mpi, datatype) {
        Ok(Member::LowerBound) => Ok("MPI_LB".into()),
        Ok(Member::UpperBound) => Ok("MPI_UB".into()),
        _ => get::<Type>(mpi, datatype),
    }
}

pub fn of_window(mpi: &Process, window: Value) -> Result<Vec<u8>> {
    get::<Window>(mpi, window)
}
