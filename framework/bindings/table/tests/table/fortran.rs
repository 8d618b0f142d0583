//! Holds the Fortran sources to the table, and to MPICH's names for arguments.

use std::collections::BTreeMap;
use std::fs;

use mortise_table::fortran::{include_file, modules};
use mortise_table::functions;

/// The words between the parentheses after each name that follows `start` on a line.
fn lists<'a>(text: &'a str, start: &str) -> BTreeMap<&'a str, Vec<&'a str>> {
    let list = |rest: &'a str| {
        let (name, rest) = rest.split_once('(')?;
        let last_word = |item: &'a str| item.split('[').next()?.rsplit([' ', '*']).next();
        Some((name, rest.split_once(')')?.0.split(',').filter_map(last_word).collect()))
    };
    text.split(start).skip(1).filter_map(list).collect()
}

#[test]
fn the_include_file_fits_both_source_forms() {
    for line in include_file().lines().filter(|line| !line.starts_with('!')) {
        assert!(line.starts_with("      ") && line.len() <= 72 && !line.contains('&'), "{line}");
    }
}

#[test]
fn the_module_has_every_function_that_is_not_only_for_c() {
    let [_, mpi, _] = modules();
    let only_c = |name: &str| {
        name.starts_with("MPI_T_")
            || ["_c", "_toint", "_fromint"].iter().any(|end| name.ends_with(end))
    };
    for name in functions().into_iter().map(|function| function.name) {
        let declared = [" ", " P"].map(|prefix| mpi.text.contains(&format!("{prefix}{name}(")));
        assert_eq!(declared, [!only_c(&name); 2], "{name}");
    }
}

#[test]
fn keywords_are_mpichs_names() {
    /// Where MPICH's C has another name than the standard's Fortran.
    const OTHERWISE: [(&str, &str); 3] = [("indx", "index"), ("error", "err"), ("dest", "source")];
    let Some(header) = super::reference_header("mpi_proto.h", "keywords_are_mpichs_names") else {
        return;
    };
    let prototypes = fs::read_to_string(header).unwrap();
    let theirs = lists(&prototypes, "\nint MPI_");
    let [_, mpi, _] = modules();
    let mut compared = 0;
    for (name, ours) in lists(&mpi.text, "subroutine MPI_") {
        // Fortran has no command line.
        let Some(theirs) = theirs.get(name).filter(|list| list[0] != "argc") else { continue };
        for (theirs, ours) in theirs.iter().zip(ours).filter(|(_, ours)| *ours != "ierror") {
            assert!(
                *theirs == ours || OTHERWISE.contains(&(theirs, ours)),
                "{name}: {ours}, {theirs}"
            );
            compared += 1;
        }
    }
    assert!(compared > 1500, "only {compared} names were compared");
}
