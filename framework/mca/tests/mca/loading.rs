//! Real shared libraries, good and bad.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Once;

use mortise_mca::Overrides;

use crate::host::{Site, names, open, warnings};

/// The library built from `tests/plugins/NAME.rs`.
fn built(name: &str) -> Vec<u8> {
    static BUILD: Once = Once::new();
    let target = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned();
    BUILD.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--examples", "--target-dir"]).arg(&target);
        assert!(cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().unwrap().success());
    });
    fs::read(target.join(format!("debug/examples/lib{name}.so"))).unwrap()
}

#[test]
fn a_plugin_with_fewer_methods_gets_the_default_bodies() {
    let site = Site::new();
    site.write("user/components/libmca_greet_older.so", built("older"));
    let greeter = open(&site.mca().unwrap(), "older", &Overrides::default());
    assert_eq!([greeter.hello(), greeter.goodbye()], ["an old hello", "the default goodbye"]);
}

#[test]
fn an_option_beats_the_path_which_beats_what_is_linked_in() {
    let mut site = Site::with(&[("greet_plain_word", "hi")]);
    let winner = |site: &Site| {
        let survey = site.mca().unwrap().load_all().unwrap();
        survey[0].components[1].file.as_ref().map(|file| site.tidy(file.display()))
    };
    assert_eq!(winner(&site), None);
    for file in
        ["lib/mortise", "user/components", "mine"].map(|f| format!("{f}/mca_greet_plain.so"))
    {
        site.write(&file, built("current"));
        site.sources.mca("mca_base_component_path", site.path("mine").to_str().unwrap()).unwrap();
        assert_eq!(winner(&site), Some(file));
    }
    let file = site.write("any-name.so", built("current"));
    site.sources.plugin(&file).unwrap();
    assert_eq!(winner(&site).unwrap(), "any-name.so");
    let greeter = open(&site.mca().unwrap(), "plain", &Overrides::default());
    assert_eq!([greeter.hello(), greeter.goodbye()], ["hi", "goodbye from a file"]);
}

#[test]
fn two_plugins_of_one_name_are_no_silent_choice_unless_they_are_copies() {
    let mut site = Site::with(&[]);
    let complaints = |site: &Site| {
        let mca = site.mca().unwrap();
        mca.load_all().unwrap();
        site.tidy(warnings(&mca))
    };
    let changed = [built("current"), vec![0]].concat();
    site.write("lib/mortise/mca_greet_plain.so", built("current"));
    site.write("user/components/mca_greet_plain.so", built("current"));
    assert_eq!(complaints(&site), "");
    site.write("lib/mortise/mca_greet_plain.so", changed.clone());
    let warning = complaints(&site);
    for part in ["several plugins hold greet component `plain`", "using user/", "and not lib/"] {
        assert!(warning.contains(part), "{warning}");
    }
    for (name, bytes) in [("one.so", built("current")), ("other.so", changed)] {
        let file = site.write(name, bytes);
        site.sources.plugin(&file).unwrap();
    }
    let warning = complaints(&site);
    assert!(warning.contains("using other.so") && warning.contains("and not one.so"), "{warning}");
}

#[test]
fn a_bad_file_is_an_error_if_requested_a_warning_if_not_and_unread_if_excluded() {
    let whole = built("older");
    for (name, content, reason) in [
        ("newer", built("newer"), "needs greet interface 1.3; this Mortise has 1.1"),
        (
            "changed",
            built("changed"),
            "was built for another greet interface: the arguments or the result of `Greeter::hello` differ",
        ),
        ("stranger", built("stranger"), "is a shared library, but not a Mortise plugin"),
        ("text", b"hello".to_vec(), "is not a plugin: it is not a shared library"),
        ("cut", whole[..20_000].to_vec(), "is truncated: it has 20000 bytes, and needs at least"),
        ("renamed", whole.clone(), "holds no greet component called `renamed`"),
    ] {
        let file = format!("lib/mortise/mca_greet_{name}.so");
        let because = format!("\n  because:  {file} {reason}");
        let mut site = Site::new();
        let path = site.write(&file, content);
        let skipped = |site: &Site| {
            let mca = site.mca().unwrap();
            assert_eq!(names(&mca, &Overrides::default()).unwrap(), "shy curt plain");
            site.tidy(warnings(&mca))
        };
        site.sources.mca("greet", &format!("^{name}")).unwrap();
        assert_eq!(skipped(&site), "");
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(path.to_str().unwrap()));
        site.sources.mca("greet", "").unwrap();
        let warning = skipped(&site);
        assert!(
            warning.starts_with(&format!("skipping greet component `{name}`{because}")),
            "{warning}"
        );
        site.sources.mca("greet", name).unwrap();
        let error = site.ranked();
        assert!(
            error.starts_with("cannot use greet component") && error.contains(&because),
            "{error}"
        );
        assert_eq!(error.lines().count(), 4);
    }
}

#[test]
fn a_missing_plugin_option_is_an_error() {
    let mut site = Site::new();
    site.sources.plugin(&site.path("absent.so")).unwrap();
    let expected =
        "cannot use a plugin\n  asked by: --plugin\n  because:  absent.so does not exist";
    assert_eq!(site.ranked(), expected);
}

#[test]
fn unsafe_folders_are_not_searched() {
    let site = Site::with(&[("mca_base_component_path", ".:")]);
    let file = site.write("user/components/mca_greet_older.so", built("older"));
    fs::set_permissions(file.parent().unwrap(), fs::Permissions::from_mode(0o777)).unwrap();
    let mca = site.mca().unwrap();
    assert_eq!(names(&mca, &Overrides::default()).unwrap(), "shy curt plain");
    assert_eq!(
        site.tidy(warnings(&mca)),
        "not searching . for plugins
  because:  it depends on the working directory
  help:     give an absolute path
not searching user/components for plugins
  because:  other users can write to it
  help:     run `chmod go-w` on it"
    );
}
