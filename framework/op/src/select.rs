//! Which kernel serves which operation and type: a table worked out at compile time.
//!
//! Types of one representation share their kernels, as do signed and unsigned integers for all but
//! the comparisons.

#![forbid(unsafe_code)]

use mortise_datatype::{Category, Encoding, Predefined};

use crate::half::Half;
use crate::loops::{Variants, keep};
use crate::operators::*;
use crate::{Builtin, Kernel, wide};

/// The fastest kernel for `op` on `element`; `None` where the standard does not define the pair.
#[inline(always)]
pub fn kernel(op: Builtin, element: Predefined) -> Option<Kernel> {
    TABLE[element as usize][op as usize].as_ref().map(Variants::best)
}

/// Like [`kernel`], but with only the instructions that every processor of this architecture has.
pub fn baseline_kernel(op: Builtin, element: Predefined) -> Option<Kernel> {
    TABLE[element as usize][op as usize].map(|variants| variants.baseline)
}

static TABLE: [[Option<Variants>; Builtin::ALL.len()]; Predefined::ALL.len()] = {
    let mut table = [[None; Builtin::ALL.len()]; Predefined::ALL.len()];
    let mut cell = 0;
    while cell < Predefined::ALL.len() * Builtin::ALL.len() {
        let element = Predefined::ALL[cell / Builtin::ALL.len()];
        let op = Builtin::ALL[cell % Builtin::ALL.len()];
        if op.applies_to(element) {
            table[element as usize][op as usize] = Some(select(op, element));
        }
        cell += 1;
    }
    table
};

/// Matches `$op` against the operations listed. A gap in the table stops the build.
macro_rules! among {
    ($op:ident, $make:ident, $type:ty: $($name:ident)+) => {
        match $op {
            $(Builtin::$name => Variants::$make::<$name, $type>(),)+
            _ => panic!("an operation has no kernel"),
        }
    };
    ($op:ident, $($name:ident => $kernel:ident),+) => {
        match $op {
            $(Builtin::$name => Variants::only(wide::$kernel),)+
            _ => panic!("an operation has no kernel"),
        }
    };
}

const fn select(op: Builtin, element: Predefined) -> Variants {
    let is_complex = matches!(element.category(), Category::Complex);
    match (op, element.encoding()) {
        (Builtin::Replace, _) => copy::<true>(element.size()),
        (Builtin::NoOp, _) => copy::<false>(element.size()),
        (Builtin::MinLoc, _) => locate::<false>(element),
        (Builtin::MaxLoc, _) => locate::<true>(element),
        (Builtin::Min | Builtin::Max, Encoding::Signed) => signed(op, element.size()),
        (_, Encoding::Signed | Encoding::Unsigned) => unsigned(op, element.size()),
        (_, Encoding::Float) if is_complex => complex(op, element.size()),
        (_, Encoding::Float) => real(op, element.size()),
        (_, Encoding::LongDouble) if is_complex => {
            among!(op, Sum => long_double_complex_sum, Prod => long_double_complex_prod)
        }
        (_, Encoding::LongDouble) => among!(op,
            Sum => long_double_sum, Prod => long_double_prod,
            Min => long_double_min, Max => long_double_max
        ),
        (_, Encoding::Pair(..)) => panic!("pairs have no arithmetic"),
    }
}

const fn unsigned(op: Builtin, size: usize) -> Variants {
    match size {
        1 => among!(op, vectorised, u8: Sum Prod Min Max Land Lor Lxor Band Bor Bxor),
        2 => among!(op, vectorised, u16: Sum Prod Min Max Land Lor Lxor Band Bor Bxor),
        4 => among!(op, vectorised, u32: Sum Prod Min Max Land Lor Lxor Band Bor Bxor),
        8 => among!(op, vectorised, u64: Sum Prod Min Max Land Lor Lxor Band Bor Bxor),
        16 => among!(op, scalar, u128: Sum Prod Land Lor Lxor Band Bor Bxor),
        _ => panic!("no integer has this size"),
    }
}

const fn signed(op: Builtin, size: usize) -> Variants {
    match size {
        1 => among!(op, vectorised, i8: Min Max),
        2 => among!(op, vectorised, i16: Min Max),
        4 => among!(op, vectorised, i32: Min Max),
        8 => among!(op, vectorised, i64: Min Max),
        16 => among!(op, scalar, i128: Min Max),
        _ => panic!("no integer has this size"),
    }
}

const fn real(op: Builtin, size: usize) -> Variants {
    match size {
        2 => among!(op, vectorised, Half: Sum Prod Min Max),
        4 => among!(op, vectorised, f32: Sum Prod Min Max),
        8 => among!(op, vectorised, f64: Sum Prod Min Max),
        16 => among!(op, Sum => quad_sum, Prod => quad_prod, Min => quad_min, Max => quad_max),
        _ => panic!("no real has this size"),
    }
}

const fn complex(op: Builtin, size: usize) -> Variants {
    match size {
        4 => among!(op, vectorised, Complex<Half>: Sum Prod),
        8 => among!(op, vectorised, Complex<f32>: Sum Prod),
        16 => among!(op, vectorised, Complex<f64>: Sum Prod),
        32 => among!(op, Sum => quad_complex_sum, Prod => quad_complex_prod),
        _ => panic!("no complex number has this size"),
    }
}

const fn locate<const MAX: bool>(pair: Predefined) -> Variants {
    use Predefined::*;
    match pair {
        TwoInt | TwoInteger => Variants::vectorised::<Locate<MAX>, Located<i32, i32>>(),
        FloatInt => Variants::vectorised::<Locate<MAX>, Located<f32, i32>>(),
        TwoReal => Variants::vectorised::<Locate<MAX>, Located<f32, f32>>(),
        TwoDoublePrecision => Variants::vectorised::<Locate<MAX>, Located<f64, f64>>(),
        ShortInt => Variants::scalar::<Locate<MAX>, Located<i16, i32>>(),
        LongInt => Variants::scalar::<Locate<MAX>, Located<i64, i32>>(),
        DoubleInt => Variants::scalar::<Locate<MAX>, Located<f64, i32>>(),
        LongDoubleInt if MAX => Variants::only(wide::long_double_maxloc),
        LongDoubleInt => Variants::only(wide::long_double_minloc),
        _ => panic!("a pair has no kernel"),
    }
}

const fn copy<const LEFT: bool>(size: usize) -> Variants {
    Variants::only(match size {
        1 => keep::<LEFT, 1>,
        2 => keep::<LEFT, 2>,
        4 => keep::<LEFT, 4>,
        6 => keep::<LEFT, 6>,
        8 => keep::<LEFT, 8>,
        12 => keep::<LEFT, 12>,
        16 => keep::<LEFT, 16>,
        20 => keep::<LEFT, 20>,
        32 => keep::<LEFT, 32>,
        _ => panic!("no type has this size"),
    })
}
