//! The program's arrays and variables that a body reads or writes itself, when it is ready to.

use crate::constants::{MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY, Set};
use crate::{Export, Pointer, Process, Result, Value};

/// An array that has not been checked.
#[derive(Clone, Copy)]
pub struct Array {
    first: Pointer,
    len: usize,
}

/// # Safety
/// `first` is null, or `len` elements that are readable if an input and writable if an output.
#[inline(always)]
pub unsafe fn array(_: &Process, first: Pointer, len: usize) -> Result<Array> {
    Ok(Array { first, len })
}

/// The weights of a graph's edges; `None` for `MPI_UNWEIGHTED`.
///
/// # Safety
/// `pointer` is one of the constants for weights, or as for [`array()`].
pub unsafe fn weights(_: &Process, pointer: Pointer, len: usize) -> Result<Option<Array>> {
    let empty = pointer.is(Set::Weights, MPI_WEIGHTS_EMPTY);
    let address = if empty { std::ptr::null_mut() } else { pointer.address };
    let weights = Array { first: Pointer { address, ..pointer }, len };
    Ok((!pointer.is(Set::Weights, MPI_UNWEIGHTED)).then_some(weights))
}

impl Array {
    /// Checks and collects all the elements.
    pub(crate) fn read<T>(
        self,
        mpi: &Process,
        check: fn(&Process, Value) -> Result<T>,
    ) -> Result<Vec<T>> {
        // SAFETY: it is null or has that many.
        unsafe { self.first.read(mpi, self.len, check) }
    }

    /// Fills the first elements.
    pub(crate) fn store<T: Export>(self, mpi: &Process, outputs: Vec<T>) -> Result<()> {
        assert!(outputs.len() <= self.len);
        // SAFETY: it is null or has at least that many.
        unsafe { self.first.store_all(mpi, outputs) }
    }
}

/// An output that must be stored even if the call then fails, as an index must.
#[derive(Clone, Copy)]
pub struct OutParam(Pointer);

/// # Safety
/// `pointer` is null, or its first element is writable during the call.
#[inline(always)]
pub unsafe fn out_param(_: &Process, pointer: Pointer) -> Result<OutParam> {
    Ok(OutParam(pointer))
}

impl OutParam {
    #[inline(always)]
    pub(crate) fn store(self, mpi: &Process, output: impl Export) -> Result<()> {
        // SAFETY: `out_param` was promised this element.
        unsafe { self.0.required()?.store(mpi, output) }
    }
}
