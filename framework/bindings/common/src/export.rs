//! What a body may return, as the number that its caller is given.

use std::rc::Rc;

use mortise_runtime::{Group, Info, Request, Similarity};

use crate::constants::*;
use crate::handles::Object;
use crate::objects::SharedInfo;
use crate::{Process, Result};

pub trait Export {
    /// The number to store, in the standard ABI's terms. `None` leaves the caller's memory alone.
    fn export(self, mpi: &Process) -> Result<Option<i64>>;
}

/// An output that is sometimes not written, as a value is not while its flag is false.
pub struct Maybe<T>(pub Option<T>);

impl<T: Export> Export for Maybe<T> {
    #[inline(always)]
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        self.0.map_or(Ok(None), |output| output.export(mpi))
    }
}

macro_rules! export_numbers {
    ($($number:ty),*) => {$(
        impl Export for $number {
            #[inline(always)]
            fn export(self, _: &Process) -> Result<Option<i64>> {
                Ok(Some(self as i64))
            }
        }
    )*};
}

export_numbers!(bool, i32, i64, u32, isize, usize);

/// `None` is `MPI_UNDEFINED`.
impl Export for Option<usize> {
    #[inline(always)]
    fn export(self, _: &Process) -> Result<Option<i64>> {
        Ok(Some(self.map_or(MPI_UNDEFINED.into(), |number| number as i64)))
    }
}

/// `None` is `MPI_UNDEFINED`.
impl Export for Option<i32> {
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        self.unwrap_or(MPI_UNDEFINED).export(mpi)
    }
}

impl Export for Request {
    #[inline(always)]
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        self.0.export(mpi)
    }
}

impl Export for Similarity {
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        let constant = match self {
            Self::Identical => MPI_IDENT,
            Self::Congruent => MPI_CONGRUENT,
            Self::Similar => MPI_SIMILAR,
            Self::Unequal => MPI_UNEQUAL,
        };
        constant.export(mpi)
    }
}

impl Export for Group {
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        if self.is_empty() { MPI_GROUP_EMPTY.export(mpi) } else { Rc::new(self).export(mpi) }
    }
}

impl Export for Info {
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        SharedInfo::new(self.into()).export(mpi)
    }
}

/// An object is given a handle, which the program must free.
impl<T: Object> Export for T {
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        Ok(Some(T::handles(mpi).export(self)?.into()))
    }
}

/// `None` is the null handle.
impl<T: Object> Export for Option<T> {
    fn export(self, mpi: &Process) -> Result<Option<i64>> {
        self.map_or(Ok(Some(T::KIND.null.into())), |object| object.export(mpi))
    }
}
