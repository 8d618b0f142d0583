//! Constants, sentinels and types, as statements of Fortran.
//!
//! Those for `mpif.h` fit in 66 characters, so that they need no continuation in either source form.

use super::procedure::HANDLE_TYPES;
use crate::constant::{self, CType};

const REMOVED: [&str; 5] = [
    "LB",
    "UB",
    "COMBINER_HVECTOR_INTEGER",
    "COMBINER_HINDEXED_INTEGER",
    "COMBINER_STRUCT_INTEGER",
];

/// The value of a constant of the standard ABI.
fn value(name: &str) -> i64 {
    let mut all = constant::standard().into_iter().flat_map(|row| row.values);
    all.find(|(own, _)| own == name).unwrap_or_else(|| panic!("no constant {name}")).1
}

fn parameter(ty: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("{ty} {name}\nparameter ({name}={value})\n")
}

/// The constants that are the same in all three bindings.
pub fn numbers() -> String {
    let kinds = [("INTEGER", 4), ("ADDRESS", size_of::<isize>()), ("OFFSET", 8), ("COUNT", 8)];
    let mut text = kinds
        .map(|(name, bytes)| parameter("integer", &format!("MPI_{name}_KIND"), bytes))
        .concat();
    for row in constant::standard() {
        for (name, value) in row.values.iter().filter(|(name, _)| !name.starts_with("MPI_T_")) {
            text += &match (&row.c_type, name.strip_prefix("MPI_F_")) {
                (_, Some("STATUS_SIZE")) => parameter("integer", "MPI_STATUS_SIZE", value),
                (_, Some(field)) => parameter("integer", &format!("MPI_{field}"), value + 1),
                // C's limits count a string's final zero.
                _ if name.starts_with("MPI_MAX_") => parameter("integer", name, value - 1),
                (CType::Int, _) => parameter("integer", name, value),
                (CType::Cast(ty), _) if ty == "MPI_Offset" => {
                    parameter("integer(MPI_OFFSET_KIND)", name, value)
                }
                _ => continue,
            };
        }
    }
    text
}

/// The predefined handles, as derived types or as integers.
pub fn handles(typed: bool) -> String {
    let mut text = String::new();
    for row in constant::standard() {
        let CType::Handle { name: ty, .. } = &row.c_type else { continue };
        for (name, value) in row.values.iter().filter(|_| !ty.starts_with("MPI_T_")) {
            text += &match typed {
                true => format!("type({ty}), parameter :: {name} = {ty}({value})\n"),
                false => parameter("integer", name, value),
            };
        }
    }
    text
}

/// What MPI 3.0 removed with the procedures of `removed.txt`. The standard ABI has no numbers for
/// these, so they have MPICH's.
pub fn removed() -> String {
    let all = constant::mpich().into_iter().flat_map(|row| row.values);
    let removed = all.filter(|(name, _)| REMOVED.contains(&&name["MPI_".len()..]));
    removed.map(|(name, value)| parameter("integer", &name, value)).collect()
}

/// Each sentinel is a common block, which the library defines too and knows by its address.
fn sentinel(ty: &str, name: &str, bounds: &str) -> String {
    format!("{ty} MPI_{name}{bounds}\ncommon /MORTISE_{name}/ MPI_{name}\nsave /MORTISE_{name}/\n")
}

/// The sentinels that are the same in all three bindings.
pub fn sentinels() -> String {
    [
        sentinel("integer", "BOTTOM", ""),
        sentinel("integer", "IN_PLACE", ""),
        sentinel("integer", "BUFFER_AUTOMATIC", "") + "target MPI_BUFFER_AUTOMATIC\n",
        sentinel("integer", "ERRCODES_IGNORE", "(1)"),
        sentinel("integer", "UNWEIGHTED", "(1)"),
        sentinel("integer", "WEIGHTS_EMPTY", "(1)"),
        sentinel("character", "ARGV_NULL", "(1)"),
        sentinel("character", "ARGVS_NULL", "(1,1)"),
    ]
    .concat()
}

pub fn status_sentinels(typed: bool) -> String {
    let (ty, one, several) = match typed {
        true => ("type(MPI_Status)", "", "(1)"),
        false => ("integer", "(MPI_STATUS_SIZE)", "(MPI_STATUS_SIZE,1)"),
    };
    sentinel(ty, "STATUS_IGNORE", one) + &sentinel(ty, "STATUSES_IGNORE", several)
}

/// Only `mpi_f08` supports subarrays, and declares buffers `ASYNCHRONOUS`.
pub fn feature_flags(f08: bool) -> String {
    parameter("logical", "MPI_SUBARRAYS_SUPPORTED", format!(".{f08}."))
        + &parameter("logical", "MPI_ASYNC_PROTECTS_NONBLOCKING", format!(".{f08}."))
}

/// The predefined callbacks, with implicit interfaces.
pub fn external_callbacks() -> String {
    let rows = constant::standard().into_iter().filter(|row| row.set == "Callback");
    let names = rows.flat_map(|row| row.values).filter(|(name, _)| !name.ends_with("_C"));
    names.map(|(name, _)| format!("external {name}\n")).collect()
}

/// The derived types and their generic operators, and then the procedures of those.
pub fn types() -> (String, String) {
    let private = value("MPI_F_STATUS_SIZE") - 3;
    let mut types = format!(
        "type, bind(C) :: MPI_Status\n  integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR\n  \
         integer(c_int), private :: internal({private})\nend type\n"
    );
    let mut procedures = String::new();
    for ty in HANDLE_TYPES {
        types += &format!("type, bind(C) :: {ty}\n  integer(c_int) :: MPI_VAL\nend type\n");
        for (operator, word) in [("==", "equal"), ("/=", "unequal")] {
            let name = format!("{word}_{ty}");
            types += &format!(
                "interface operator({operator})\n  module procedure {name}\nend interface\nprivate {name}\n"
            );
            procedures += &format!(
                "elemental logical function {name}(left, right)\n  type({ty}), intent(in) :: left, right\n  \
                 {name} = left%MPI_VAL {operator} right%MPI_VAL\nend function\n"
            );
        }
    }
    (types, procedures)
}
