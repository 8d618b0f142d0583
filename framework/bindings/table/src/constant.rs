//! The named values of an ABI, in sets.

use std::collections::BTreeMap;

use crate::text;

/// One row of an ABI's constants.
pub struct Constants {
    /// The set, by which a kind of parameter refers to these values.
    pub set: String,
    pub c_type: CType,
    /// Full names, such as `MPI_SUM`, with their values.
    pub values: Vec<(String, i64)>,
}

pub enum CType {
    Int,
    Enum(String),
    /// A pointer to a struct that is never defined.
    Handle {
        name: String,
        structure: String,
    },
    Cast(String),
}

/// The constants of the standard ABI.
pub fn standard() -> Vec<Constants> {
    read(include_str!("../data/standard/constants.txt"))
}

/// The `MPIX_` constants that Mortise adds to the standard ABI.
pub fn extensions() -> Vec<Constants> {
    read(include_str!("../data/standard/extensions.txt"))
}

/// Both together: all that the bodies know.
pub fn extended() -> Vec<Constants> {
    let mut rows = standard();
    for extension in extensions() {
        let row = rows.iter_mut().find(|row| row.set == extension.set);
        row.expect("an extension belongs to a set").values.extend(extension.values);
    }
    rows
}

/// The constants of the MPICH ABI, as C has them.
pub fn mpich() -> Vec<Constants> {
    read(include_str!("../data/mpich/constants.txt"))
}

/// Our numbers for constants that only other ABIs have. The two markers have MPICH's.
const UNNUMBERED: [(&str, i64); 5] = [
    ("MPI_LB", 0x4c00_0010),
    ("MPI_UB", 0x4c00_0011),
    ("MPI_2COMPLEX", 0x236),
    ("MPI_2DOUBLE_COMPLEX", 0x237),
    ("MPI_ERR_REVOKED", 63),
];

/// The number by which the bodies know each constant.
pub(crate) fn in_bodies() -> BTreeMap<String, i64> {
    let standard = extended().into_iter().flat_map(|row| row.values);
    standard.chain(UNNUMBERED.map(|(name, value)| (name.into(), value))).collect()
}

pub(crate) fn read(file: &str) -> Vec<Constants> {
    let rows = text::rows(file);
    rows.iter().map(|row| parse(row).unwrap_or_else(|| panic!("bad constants: {row}"))).collect()
}

fn parse(row: &str) -> Option<Constants> {
    let (head, names) = row.split_once(':')?;
    let (set, c_type) = head.split_once(' ')?;
    let c_type = match c_type.split(' ').collect::<Vec<_>>()[..] {
        ["int"] => CType::Int,
        ["enum", name] => CType::Enum(name.into()),
        ["handle", name, tag] => CType::Handle { name: name.into(), structure: tag.into() },
        _ => CType::Cast(c_type.into()),
    };
    let mut values: Vec<(String, i64)> = Vec::new();
    for word in names.split_whitespace() {
        let (name, value) = match word.split_once('=') {
            Some((name, value)) => (name, number(value)?),
            None => (word, values.last()?.1 + 1),
        };
        let prefix = match name.split_once('_') {
            Some(("OMPI", _)) => "",
            Some(("X", _)) => "MPI",
            _ => "MPI_",
        };
        values.push((format!("{prefix}{name}"), value));
    }
    Some(Constants { set: set.into(), c_type, values })
}

fn number(text: &str) -> Option<i64> {
    match text.strip_prefix("0x") {
        // These are the bits of an `int`.
        Some(digits) => Some(u32::from_str_radix(digits, 16).ok()?.cast_signed().into()),
        None => text.parse().ok(),
    }
}

/// Rust source for an ABI's constants.
pub fn rust_values(rows: &[Constants]) -> String {
    let values = rows.iter().flat_map(|row| &row.values);
    values.map(|(name, value)| format!("pub const {name}: i32 = {value};\n")).collect()
}

/// Rust source for the standard ABI's constants, and for the enum `Set` that groups them.
pub fn rust_constants() -> String {
    let rows = extended();
    let (mut variants, mut arms) = (String::new(), String::new());
    for rows in rows.chunk_by(|a, b| a.set == b.set) {
        let values: Vec<_> = rows.iter().flat_map(|row| &row.values).collect();
        variants += &format!("{}, ", rows[0].set);
        arms += &format!("Set::{} => &{values:?},\n", rows[0].set);
    }
    let unnumbered = UNNUMBERED.map(|(name, value)| format!("pub const {name}: i32 = {value};\n"));
    let unnumbered = unnumbered.concat();
    rust_values(&rows)
        + &format!(
            "/// Constants that the standard ABI lacks.
            pub mod unnumbered {{ {unnumbered} }}
            /// A family of constants. `Plain` is for numbers that have no named values.
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub enum Set {{ Plain, {variants} }}
            impl Set {{
                /// The names and values in this set.
                pub fn members(self) -> &'static [(&'static str, i32)] {{
                    match self {{ Set::Plain => &[], {arms} }}
                }}
            }}"
        )
}
