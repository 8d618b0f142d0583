//! Which source wins, and what it remembers.

use mortise_mca::{Mca, Overrides, Sources};

use crate::host::{DIALECT, Greet, Site, open, warnings};

const WORD: &str = "greet_plain_word";

/// How a value reads with its origin, from the weakest source to the strongest.
const LADDER: [&str; 9] = [
    "default",
    "etc/mortise.toml, line 2",
    "user/mca-params.conf, line 1",
    "fast.tune, line 2",
    "environment variable OTHER_MCA_greet_plain_word",
    "environment variable MORTISE_MCA_greeting",
    "--mca",
    "the room's keys",
    "etc/mortise-override.toml, line 1",
];

/// A site where each of `rungs` sets the word to its own number.
fn site(rungs: &[usize]) -> Site {
    let mut site = Site::new();
    for rung in rungs {
        match rung {
            1 => drop(site.write("etc/mortise.toml", "[greet.plain]\nword = '1'")),
            2 => drop(site.write("user/mca-params.conf", "other_greet_simple_word = 2")),
            3 => {
                let file = site.write("fast.tune", "# fast\n-x A=b --mca greet_plain_word 3");
                assert_eq!(site.sources.tune(&file).unwrap(), ["A=b"]);
            }
            4 => site.sources.environment.push((format!("OTHER_MCA_{WORD}"), "4".into())),
            5 => site.sources.environment.push(("MORTISE_MCA_greeting".into(), "5".into())),
            6 => site.sources.mca(WORD, "6").unwrap(),
            8 => drop(site.write("etc/mortise-override.toml", "greet_plain_word = 8")),
            _ => {}
        }
    }
    site
}

/// What a process sees that a launcher with these sources has started.
fn launched(launcher: &Sources) -> Mca {
    let mut sources = Sources::new("Mortise");
    (sources.prefix, sources.user_folder) = (launcher.prefix.clone(), launcher.user_folder.clone());
    let forwarded = launcher.forwarded(&Mca::new(launcher, DIALECT).unwrap());
    sources.environment = [launcher.environment.clone(), forwarded].concat();
    Mca::new(&sources, DIALECT).unwrap()
}

#[test]
fn of_any_two_sources_the_stronger_wins_here_and_in_a_launched_process() {
    for (strong, origin) in LADDER.into_iter().enumerate() {
        for (weak, beaten) in LADDER.into_iter().enumerate().take(strong) {
            let site = site(&[strong, weak]);
            for mca in [site.mca().unwrap(), launched(&site.sources)] {
                let keys = [(WORD, "7")].into_iter().filter(|_| weak == 7 || strong == 7);
                let ranking = mca.rank::<Greet>(&mca.overrides(keys, LADDER[7])).unwrap();
                let setting = ranking.candidates[2].setting("word").unwrap();
                assert_eq!(*setting.value.text, strong.to_string(), "against {beaten}");
                assert_eq!(site.tidy(setting.origin), origin);
            }
        }
    }
}

#[test]
fn a_setting_that_the_site_overrides_draws_one_warning() {
    let site = site(&[6, 8]);
    assert_eq!(
        site.complaints(),
        "`greet_plain_word` cannot be changed here
  asked by: greet_plain_word = \"6\" (--mca)
  because:  the site fixes greet_plain_word = \"8\" (etc/mortise-override.toml, line 1)"
    );
    let rank = launched(&site.sources);
    open(&rank, "plain", &Overrides::default());
    assert_eq!(warnings(&rank), "");
}

#[test]
fn named_files_replace_the_usual_ones_but_not_the_override_file() {
    let word = |site: &Site| open(&site.mca().unwrap(), "plain", &Overrides::default()).hello();
    let mut plain = site(&[1, 2]);
    let files = [plain.write("a.conf", "greeting = a"), plain.write("b.toml", "greeting = 'b'")];
    let list = format!("{},{}", files[0].display(), files[1].display());
    plain.sources.mca("mca_base_param_files", &list).unwrap();
    assert_eq!(word(&plain), "a within 8KiB");
    plain.sources.mca("mca_base_param_files", "none").unwrap();
    assert_eq!(word(&plain), "hello within 8KiB");
    plain.write("etc/mca-params-override.conf", "greeting = fixed");
    assert_eq!(word(&plain), "fixed within 8KiB");
}

#[test]
fn unknown_and_deprecated_names_are_reported() {
    let misspelt = "unknown parameter `greet_plain_limt`
  asked by: greet_plain_limt = \"8k\" (--mca)
  help:     did you mean `greet_plain_limit`?";
    assert_eq!(Site::with(&[("greet_plain_limt", "8k")]).complaints(), misspelt);
    let strict = Site::with(&[("greet_plain_limt", "8k"), ("mca_base_strict", "1")]);
    assert_eq!(strict.complaints(), format!("error: {misspelt}"));
    assert_eq!(
        Site::with(&[("greet_word", "hi")]).complaints(),
        "`greet_word` is deprecated
  asked by: greet_word = \"hi\" (--mca)
  help:     use `greet_plain_word`"
    );
    let foreign = [("wave_speed", "3"), ("greet_bow_depth", "0"), ("greet_simple_rank", "1")];
    assert_eq!(Site::with(&foreign).complaints(), "");
}

#[test]
fn a_foreign_setting_is_named_unless_it_holds_anyway() {
    for met in [("smile_wide", "yes"), ("smile_kind", "^grin"), ("smile_kind", "none")] {
        assert_eq!(Site::with(&[met]).complaints(), "");
    }
    let named = "`smile_wide` has no effect in Mortise
  asked by: smile_wide = \"0\" (--mca)
  help:     wave instead";
    assert_eq!(Site::with(&[("smile_wide", "0")]).complaints(), named);
    let strict = Site::with(&[("smile_wide", "0"), ("mca_base_strict", "1")]);
    assert_eq!(strict.complaints(), format!("error: {named}"));
    assert!(Site::with(&[("greet_bow_depth", "1")]).complaints().contains("has no effect"));
}

#[test]
fn a_program_can_change_a_value_for_later_selections() {
    let site = site(&[6]);
    let mca = site.mca().unwrap();
    let before = open(&mca, "plain", &Overrides::default());
    mca.set(&mca.parameter(WORD).unwrap(), "later", "a tool").unwrap();
    assert!(mca.set(&mca.parameter("greet_plain_limit").unwrap(), "1", "a tool").is_err());
    assert!(mca.set(&mca.parameter("greet").unwrap(), "nobody", "a tool").is_err());
    assert_eq!(before.hello(), "6 within 8KiB");
    assert_eq!(open(&mca, "plain", &Overrides::default()).hello(), "later within 8KiB");
}
