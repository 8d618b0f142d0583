//! The program's variables for Fortran's `.TRUE.` and `.FALSE.`.

use crate::value::bad;
use crate::{Class, Process, Result, Value, pointer};

pub struct Logicals {
    size: usize,
    yes: Value,
    no: Value,
}

/// # Safety
/// `yes` and `no` are null or have `size` bytes, which are writable if the call gives the values.
pub unsafe fn logicals(mpi: &Process, size: Value, yes: Value, no: Value) -> Result<Logicals> {
    match super::length(mpi, size)? {
        size @ (1 | 2 | 4 | 8 | 16) => Ok(Logicals { size, yes, no }),
        size => Err(bad(Class::ARG, "logical_size", size, "a LOGICAL has 1, 2, 4, 8 or 16 bytes")),
    }
}

impl Logicals {
    /// Stores gfortran's values.
    pub(crate) fn store(self) -> Result<()> {
        let lowest = if cfg!(target_endian = "little") { 0 } else { self.size - 1 };
        for (variable, value) in [(self.yes, 1), (self.no, 0)] {
            let address = std::ptr::with_exposed_provenance_mut::<u8>(variable.number as usize);
            if address.is_null() {
                return Err(pointer::null(variable.name));
            }
            // SAFETY: `logicals` was promised `size` bytes.
            unsafe {
                address.write_bytes(0, self.size);
                address.add(lowest).write(value);
            }
        }
        Ok(())
    }
}
