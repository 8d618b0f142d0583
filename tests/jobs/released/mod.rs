//! What a release has offered may only be added to. `tests/released/` has the records.

mod files;
mod interface;
mod names;

use std::collections::BTreeSet;
use std::fs;

use mortise_tests::repository;

/// Set this to have what is new added to the records. Nothing ever takes a line out of one.
const RECORD: &str = "MORTISE_TEST_RECORD";

/// Asserts that the lines of the record `name` are exactly the `facts` of this build.
#[track_caller]
fn assert_recorded(name: &str, facts: impl IntoIterator<Item = String>) {
    let path = repository().join("tests/released").join(name);
    let facts: BTreeSet<String> = facts.into_iter().collect();
    let recorded: BTreeSet<String> =
        fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let text =
        |lines: Vec<&String>| lines.iter().map(|line| format!("{line}\n")).collect::<String>();

    let lost = text(recorded.difference(&facts).collect());
    let new = text(facts.difference(&recorded).collect());
    assert!(lost.is_empty(), "{name}: released, and now gone or changed:\n{lost}\nnew:\n{new}");
    if std::env::var_os(RECORD).is_some() {
        fs::write(&path, text(facts.iter().collect())).unwrap();
    } else {
        assert!(new.is_empty(), "{name}: run with {RECORD}=1 to promise these for good:\n{new}");
    }
}
