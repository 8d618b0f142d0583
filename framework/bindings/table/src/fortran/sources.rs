//! `mpif.h` and the sources of the modules, for the standard ABI.

use super::procedure::procedures;
use super::{declarations, interfaces};

const BANNER: &str = "! Mortise: MPI 5.0, with the standard ABI. This file is generated.\n";

/// The text of `mpif.h`, which is valid in fixed form and in free form.
pub fn include_file() -> String {
    let function = |name: String, ty: &str| format!("{ty} {name}\nexternal {name}\n");
    let mut functions = String::new();
    for procedure in procedures() {
        let Some(result) = procedure.result.map(interfaces::type_of) else { continue };
        functions += &function(procedure.name.to_uppercase(), result);
        functions += &function(format!("P{}", procedure.name.to_uppercase()), result);
    }
    let statements = [
        declarations::numbers(),
        declarations::handles(false),
        declarations::removed(),
        declarations::feature_flags(false),
        declarations::sentinels(),
        declarations::status_sentinels(false),
        declarations::external_callbacks(),
        functions,
    ];
    let lines = statements.iter().flat_map(|text| text.lines());
    BANNER.to_owned() + &lines.map(|line| format!("      {line}\n")).collect::<String>()
}

/// A module in free form.
pub struct Source {
    pub name: &'static str,
    pub text: String,
}

/// The modules, each after those that it uses.
pub fn modules() -> [Source; 3] {
    let procedures = procedures();
    let both = |interfaces: &dyn Fn(&str) -> String| interfaces("") + &interfaces("P");
    let (types, operators) = declarations::types();
    let common = include_str!("../../data/fortran/common.f90");
    let base = [
        declarations::numbers(),
        declarations::sentinels(),
        types,
        both(&|prefix| common.replace('@', prefix)),
        format!("contains\n{operators}"),
    ];
    let plain = [
        declarations::handles(false),
        declarations::removed(),
        declarations::feature_flags(false),
        declarations::status_sentinels(false),
        declarations::external_callbacks(),
        both(&|prefix| interfaces::plain(&procedures, prefix)),
    ];
    let f08 = [
        declarations::handles(true),
        declarations::feature_flags(true),
        declarations::status_sentinels(true),
        interfaces::callbacks(),
        both(&|prefix| interfaces::f08(&procedures, prefix)),
    ];
    [
        module("mortise_mpi_base", "", "c_int", &base),
        module("mpi", "use mortise_mpi_base\n", "c_ptr", &plain),
        module("mpi_f08", "use mortise_mpi_base\n", "c_ptr", &f08),
    ]
}

fn module(name: &'static str, uses: &str, from_c: &str, parts: &[String]) -> Source {
    let text = format!(
        "{BANNER}module {name}\n{uses}use, intrinsic :: iso_c_binding, only: {from_c}\n\
         implicit none\nprivate {from_c}\n{}end module\n",
        parts.concat()
    );
    Source { name, text }
}
