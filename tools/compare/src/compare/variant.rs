//! From `--variant`, `--launcher` and `--sweep` to variants, each checked before any runs.

use mortise_launcher::{Error, Options, Result};
use mortise_mca::Source;

use super::arguments::Arguments;
use super::metric::Metric;
use super::other_launcher::OtherLauncher;
use super::runner::Runner;
use super::sweep;
use crate::Installation;
use crate::job::{self, Job};

/// The options that a variant may hold. All but the last are `mpirun`'s.
const OPTIONS: [&str; 14] = [
    "mca", "plugin", "tune", "x", "map-by", "rank-by", "bind-to", "n", "np", "N", "npernode",
    "abi", "autotune", "launcher",
];

pub struct Variant {
    /// As the user wrote them.
    pub settings: String,
    /// What reports call it. No two have the same.
    pub label: String,
    pub runner: Box<dyn Runner>,
    /// What is known to be wrong with it before it runs.
    pub warning: Option<String>,
}

/// What a variant changes.
struct Changes {
    options: Options,
    launcher: Option<String>,
    /// What follows `--`, for that launcher.
    launcher_words: Vec<String>,
}

/// The variants of a command line, with the baseline first.
pub fn all(installation: &dyn Installation, arguments: &Arguments) -> Result<Vec<Variant>> {
    let written = written(installation, arguments)?;
    if written.len() < 2 {
        return Err(Error::usage("there is nothing to compare").help(
            "give `--variant` twice, `--sweep` or `--launcher`; `--variant ''` means the defaults",
        ));
    }
    let has_other_mpi = written.iter().any(|it| parse(it).is_ok_and(|it| it.launcher.is_some()));
    let unchanged = if has_other_mpi { "Mortise" } else { "defaults" };
    let variant = |(index, settings): (usize, &String)| {
        let name = if settings.trim().is_empty() { unchanged } else { settings.trim() };
        let duplicates =
            written[..index].iter().filter(|other| other.trim() == settings.trim()).count();
        let label =
            if duplicates == 0 { name.to_owned() } else { format!("{name} ({})", duplicates + 1) };
        let (runner, warning) = prepare(installation, arguments, settings)
            .map_err(|error| error.at(format!("variant `{label}`")))?;
        Ok(Variant { settings: settings.clone(), label, runner, warning })
    };
    written.iter().enumerate().map(variant).collect()
}

/// The settings of each variant. Other launchers come first: they are what the user has now.
fn written(installation: &dyn Installation, arguments: &Arguments) -> Result<Vec<String>> {
    let Arguments { common, launchers, variants, sweeps, .. } = arguments;
    let mut own = variants.clone();
    if !sweeps.is_empty() {
        let mca = installation.read(&mut common.clone())?;
        let (crossed, starts_unchanged) = sweep::crossed(&mca, common, &sweep::OPTIONS, sweeps)?;
        own.extend((own.is_empty() && !starts_unchanged).then(String::new));
        own.extend(crossed);
    }
    own.extend(own.is_empty().then(String::new));
    let others = launchers.iter().map(|path| format!("--launcher {}", job::quoted(&[path])));
    Ok(others.chain(own).collect())
}

fn prepare(
    installation: &dyn Installation,
    arguments: &Arguments,
    settings: &str,
) -> Result<(Box<dyn Runner>, Option<String>)> {
    let changes = parse(settings)?;
    let mut options = overridden(&arguments.common, &changes.options)?;
    if let Some(launcher) = &changes.launcher {
        refuse_what_needs_mortise(arguments, &changes.options)?;
        let runner = OtherLauncher::prepare(launcher, &changes.launcher_words, &options)?;
        return Ok((Box::new(runner), None));
    }
    let own = changes.options;
    // A variant's tune file overrides the common options too, though `--mca` is the stronger.
    let mut tuned = Options { tune: own.tune.clone(), ..Options::default() };
    let tuned = installation.read(&mut tuned)?.assignments();
    let tuned = tuned.iter().filter(|given| given.origin.source == Source::TuneFile);
    tuned.for_each(|given| options.mca.retain(|(name, _)| *name != given.spelling));
    own.mca.iter().for_each(|(name, value)| job::set(&mut options, name, value));
    options.tune.extend(own.tune);
    options.plugins.extend(own.plugins);
    job::refuse_misspelling(installation, &options)?;
    let job = Job::prepare(installation, options)?;
    let warning = arguments.benchmark.as_ref().and_then(|it| it.bypassed_library(&job.options));
    Ok((Box::new(job), warning))
}

/// The common options with the counts, variables and placement of a variant.
fn overridden(common: &Options, own: &Options) -> Result<Options> {
    let (mut options, counts) = (common.clone(), &own.apps[0]);
    if let [app] = &mut options.apps[..] {
        app.ranks = counts.ranks.or(app.ranks);
        app.ranks_per_node = counts.ranks_per_node.or(app.ranks_per_node);
    } else if counts.ranks.or(counts.ranks_per_node).is_some() {
        return Err(Error::usage("`-n` and `-N` cannot vary in a job of several programs"));
    }
    options.exports.extend(own.exports.iter().cloned());
    options.placement = own.placement.or(&options.placement);
    Ok(options)
}

fn refuse_what_needs_mortise(arguments: &Arguments, own: &Options) -> Result<()> {
    let (what, advice) = if arguments.benchmark.is_some() {
        ("`bench`", "it is built into Mortise; give a benchmark that was built for the other MPI")
    } else if matches!(arguments.metric, Metric::Mpi) {
        ("`--metric mpi`", "use `--metric wall`, or a number that the program prints")
    } else if !(own.mca.is_empty() && own.tune.is_empty() && own.plugins.is_empty()) {
        ("a setting of Mortise's", "give the launcher its own options after `--` in the variant")
    } else {
        return Ok(());
    };
    Err(Error::usage(format!("{what} cannot go with `--launcher`")).help(advice))
}

/// Reads `NAME=VALUE` words and options, in any order.
fn parse(settings: &str) -> Result<Changes> {
    let words = shlex::split(settings).ok_or_else(|| Error::usage("a quote is not closed"))?;
    let (mut words, mut spelt_out) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next().filter(|word| word != "--") {
        let (name, value) = word.split_once('=').map_or((&*word, None), |(n, v)| (n, Some(v)));
        let option = name.trim_start_matches('-');
        match value {
            Some(value) if option == name && !name.is_empty() => {
                spelt_out.extend(["--mca", name, value].map(String::from));
            }
            _ if option != name && OPTIONS.contains(&option) => {
                let values = 1 + usize::from(option == "mca") - usize::from(value.is_some());
                spelt_out.extend([word.clone()].into_iter().chain(words.by_ref().take(values)));
            }
            _ => {
                return Err(Error::usage(format!("`{word}` cannot stand in a variant")).help(
                    "write NAME=VALUE with no blanks around `=`, or -n, -N, --abi, --launcher, \
                     --plugin, --tune, --autotune, -x, --map-by, --rank-by or --bind-to",
                ));
            }
        }
    }
    let (mut launcher, launcher_words) = (None, Vec::from_iter(words));
    let options = Options::parse_with(spelt_out, |name, words| {
        if name == "launcher" {
            launcher = Some(words.text()?);
        }
        Ok(name == "launcher")
    })?;
    if launcher.is_none() && !launcher_words.is_empty() {
        return Err(Error::usage("only a variant with `--launcher` can have words after `--`"));
    }
    Ok(Changes { options, launcher, launcher_words })
}
