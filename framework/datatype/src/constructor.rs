//! MPI's type constructors, and the record of their arguments.

use std::collections::HashSet;
use std::ptr;

use crate::{Datatype, Predefined, TypeError};

/// Which index of a multidimensional array varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// How one dimension of an array is dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// How a type was made: what `MPI_Type_get_envelope` and `MPI_Type_get_contents` report.
#[derive(Clone, Debug)]
pub enum Constructor {
    Named(Predefined),
    Dup {
        old: Datatype,
    },
    Contiguous {
        count: i64,
        old: Datatype,
    },
    Vector {
        count: i64,
        blocklength: i64,
        stride: i64,
        old: Datatype,
    },
    Hvector {
        count: i64,
        blocklength: i64,
        stride: i64,
        old: Datatype,
    },
    Indexed {
        blocklengths: Vec<i64>,
        displacements: Vec<i64>,
        old: Datatype,
    },
    Hindexed {
        blocklengths: Vec<i64>,
        displacements: Vec<i64>,
        old: Datatype,
    },
    IndexedBlock {
        blocklength: i64,
        displacements: Vec<i64>,
        old: Datatype,
    },
    HindexedBlock {
        blocklength: i64,
        displacements: Vec<i64>,
        old: Datatype,
    },
    Struct {
        blocklengths: Vec<i64>,
        displacements: Vec<i64>,
        types: Vec<Datatype>,
    },
    Subarray {
        sizes: Vec<i64>,
        subsizes: Vec<i64>,
        starts: Vec<i64>,
        order: Order,
        old: Datatype,
    },
    Darray {
        size: i64,
        rank: i64,
        gsizes: Vec<i64>,
        distribs: Vec<Distribution>,
        /// `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
        dargs: Vec<Option<i64>>,
        psizes: Vec<i64>,
        order: Order,
        old: Datatype,
    },
    Resized {
        lb: i64,
        extent: i64,
        old: Datatype,
    },
    /// No constructor of MPI's: `old`, with an extent that is rounded up to its alignment. As in
    /// Open MPI, that padding counts towards the extent of an enclosing type, even if `old` has no data.
    Padded {
        old: Datatype,
    },
    F90Real {
        precision: i64,
        range: i64,
    },
    F90Complex {
        precision: i64,
        range: i64,
    },
    F90Integer {
        range: i64,
    },
}

impl Constructor {
    /// The datatypes among the arguments.
    pub fn types(&self) -> &[Datatype] {
        match self {
            Self::Named(_)
            | Self::F90Real { .. }
            | Self::F90Complex { .. }
            | Self::F90Integer { .. } => &[],
            Self::Struct { types, .. } => types,
            Self::Dup { old }
            | Self::Padded { old }
            | Self::Contiguous { old, .. }
            | Self::Vector { old, .. }
            | Self::Hvector { old, .. }
            | Self::Indexed { old, .. }
            | Self::Hindexed { old, .. }
            | Self::IndexedBlock { old, .. }
            | Self::HindexedBlock { old, .. }
            | Self::Subarray { old, .. }
            | Self::Darray { old, .. }
            | Self::Resized { old, .. } => std::slice::from_ref(old),
        }
    }
}

impl Datatype {
    /// The derived types that it was made from, each once and after its own arguments, and then
    /// itself. Nesting has no limit, so this does not recurse.
    pub(crate) fn with_ancestors(&self) -> Vec<&Self> {
        let (mut ordered, mut seen) = (Vec::new(), HashSet::new());
        let mut is_new =
            |old: &&Self| old.as_predefined().is_none() && seen.insert(ptr::from_ref(old.inner()));
        let mut pending = vec![(self, self.constructor().types().iter())];
        while let Some((datatype, arguments)) = pending.last_mut() {
            if let Some(old) = arguments.find(&mut is_new) {
                pending.push((old, old.constructor().types().iter()));
            } else {
                ordered.push(*datatype);
                pending.pop();
            }
        }
        ordered
    }
}

type TypeResult = Result<Datatype, TypeError>;

/// Arguments come in the standard's order, less the lengths of arrays.
impl Datatype {
    pub fn dup(old: &Self) -> TypeResult {
        Self::new(Constructor::Dup { old: old.clone() })
    }

    pub fn contiguous(count: i64, old: &Self) -> TypeResult {
        Self::new(Constructor::Contiguous { count, old: old.clone() })
    }

    /// `stride` counts extents of `old`.
    pub fn vector(count: i64, blocklength: i64, stride: i64, old: &Self) -> TypeResult {
        Self::new(Constructor::Vector { count, blocklength, stride, old: old.clone() })
    }

    /// `stride` counts bytes.
    pub fn hvector(count: i64, blocklength: i64, stride: i64, old: &Self) -> TypeResult {
        Self::new(Constructor::Hvector { count, blocklength, stride, old: old.clone() })
    }

    /// `displacements` count extents of `old`.
    pub fn indexed(blocklengths: &[i64], displacements: &[i64], old: &Self) -> TypeResult {
        let (blocklengths, displacements) = (blocklengths.to_vec(), displacements.to_vec());
        Self::new(Constructor::Indexed { blocklengths, displacements, old: old.clone() })
    }

    /// `displacements` count bytes.
    pub fn hindexed(blocklengths: &[i64], displacements: &[i64], old: &Self) -> TypeResult {
        let (blocklengths, displacements) = (blocklengths.to_vec(), displacements.to_vec());
        Self::new(Constructor::Hindexed { blocklengths, displacements, old: old.clone() })
    }

    /// `displacements` count extents of `old`.
    pub fn indexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> TypeResult {
        let displacements = displacements.to_vec();
        Self::new(Constructor::IndexedBlock { blocklength, displacements, old: old.clone() })
    }

    /// `displacements` count bytes.
    pub fn hindexed_block(blocklength: i64, displacements: &[i64], old: &Self) -> TypeResult {
        let displacements = displacements.to_vec();
        Self::new(Constructor::HindexedBlock { blocklength, displacements, old: old.clone() })
    }

    pub fn structure(blocklengths: &[i64], displacements: &[i64], types: &[Self]) -> TypeResult {
        let (blocklengths, displacements) = (blocklengths.to_vec(), displacements.to_vec());
        Self::new(Constructor::Struct { blocklengths, displacements, types: types.to_vec() })
    }

    pub fn subarray(
        sizes: &[i64],
        subsizes: &[i64],
        starts: &[i64],
        order: Order,
        old: &Self,
    ) -> TypeResult {
        let (sizes, subsizes, starts) = (sizes.to_vec(), subsizes.to_vec(), starts.to_vec());
        Self::new(Constructor::Subarray { sizes, subsizes, starts, order, old: old.clone() })
    }

    /// In `dargs`, `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
    #[expect(clippy::too_many_arguments, reason = "they are the standard's")]
    pub fn darray(
        size: i64,
        rank: i64,
        gsizes: &[i64],
        distribs: &[Distribution],
        dargs: &[Option<i64>],
        psizes: &[i64],
        order: Order,
        old: &Self,
    ) -> TypeResult {
        Self::new(Constructor::Darray {
            size,
            rank,
            gsizes: gsizes.to_vec(),
            distribs: distribs.to_vec(),
            dargs: dargs.to_vec(),
            psizes: psizes.to_vec(),
            order,
            old: old.clone(),
        })
    }

    pub fn resized(old: &Self, lb: i64, extent: i64) -> TypeResult {
        Self::new(Constructor::Resized { lb, extent, old: old.clone() })
    }

    /// A negative `precision` or `range`, such as `MPI_UNDEFINED`, asks for nothing.
    pub fn f90_real(precision: i64, range: i64) -> TypeResult {
        Self::new(Constructor::F90Real { precision, range })
    }

    /// A negative `precision` or `range`, such as `MPI_UNDEFINED`, asks for nothing.
    pub fn f90_complex(precision: i64, range: i64) -> TypeResult {
        Self::new(Constructor::F90Complex { precision, range })
    }

    pub fn f90_integer(range: i64) -> TypeResult {
        Self::new(Constructor::F90Integer { range })
    }

    /// The pair type for `MPI_MINLOC` and `MPI_MAXLOC`, if one is predefined. Where none is,
    /// `MPI_Type_get_value_index` succeeds with `MPI_DATATYPE_NULL`.
    pub fn value_index(value: &Self, index: &Self) -> Option<Self> {
        Predefined::pair_of(value.as_predefined()?, index.as_predefined()?).map(Self::predefined)
    }
}
