//! What a release has offered stays, unless the changelog names it. `tests/released/` has the records.

mod files;
mod interface;
mod names;

use std::collections::BTreeSet;
use std::fs;

use mortise_tests::repository;

/// Set this to have what is new added to the records. Nothing takes a line out of one.
const RECORD: &str = "MORTISE_TEST_RECORD";

/// A line of a record, and the names by which the changelog may announce its end.
type Names = fn(&str) -> Vec<String>;

/// Asserts that the record `name` has all `facts` of this build, and that the changelog's upgrade
/// steps name each recorded one that is gone.
#[track_caller]
fn assert_recorded(name: &str, facts: impl IntoIterator<Item = String>, names: Names) {
    let path = repository().join("tests/released").join(name);
    let facts: BTreeSet<String> = facts.into_iter().collect();
    let recorded: BTreeSet<String> =
        fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
    let text =
        |lines: Vec<&String>| lines.iter().map(|line| format!("{line}\n")).collect::<String>();

    let changelog = fs::read_to_string(repository().join("CHANGELOG.md")).unwrap();
    let lost = recorded.difference(&facts).filter(|fact| !is_announced(&changelog, &names(fact)));
    let (lost, new) = (text(lost.collect()), text(facts.difference(&recorded).collect()));
    assert!(lost.is_empty(), "{name}: gone, with no upgrade step in CHANGELOG.md:\n{lost}");
    if std::env::var_os(RECORD).is_some() {
        fs::write(&path, text(recorded.union(&facts).collect())).unwrap();
    } else {
        assert!(new.is_empty(), "{name}: run with {RECORD}=1 to record these:\n{new}");
    }
}

/// Whether one of `names` stands in backquotes on a line that begins "- Removed", under a heading "Upgrading".
fn is_announced(changelog: &str, names: &[String]) -> bool {
    let steps = changelog.split("\n#").filter(|section| {
        section.lines().next().is_some_and(|heading| heading.ends_with("# Upgrading"))
    });
    let removals = steps.flat_map(str::lines).filter(|line| line.starts_with("- Removed"));
    removals
        .flat_map(|text| text.split('`').skip(1).step_by(2))
        .any(|it| names.contains(&it.into()))
}

#[test]
fn only_an_upgrade_step_announces_a_removal() {
    let changelog = "# Log\n\n### Files\n\n- Removed `kept`.\n\n### Upgrading\n\n- Removed `gone`, not this.\n- Use `go`.\n";
    let announced = |name: &str| is_announced(changelog, &[name.into()]);
    assert_eq!(["gone", "kept", "this", "go"].map(announced), [true, false, false, false]);
}
