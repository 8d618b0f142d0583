//! `--sweep`: from lists of values to the settings of variants.

use mortise_launcher::{Error, Options, Result};
use mortise_mca::{Mca, nearest};
use mortise_plugin::Kind;

use crate::job::failure;

/// More could not be told apart in any reasonable time.
const MAX_VARIANTS: usize = 1000;

/// The options that can be swept in a real job, beside parameters.
pub(super) const OPTIONS: [&str; 7] =
    ["-n", "-N", "--abi", "--launcher", "--map-by", "--rank-by", "--bind-to"];

/// One `--sweep`.
struct Sweep {
    name: String,
    /// The setting for the value that the job has anyway, if that is among those to try.
    present: Option<String>,
    others: Vec<String>,
}

/// Every combination of the sweeps' values, and whether the first changes nothing. Beside
/// parameters, only the options in `sweepable` may be swept.
pub fn crossed(
    mca: &Mca,
    common: &Options,
    sweepable: &[&str],
    sweeps: &[String],
) -> Result<(Vec<String>, bool)> {
    let (mut all, mut names, mut starts_unchanged) = (vec![String::new()], Vec::new(), true);
    for text in sweeps {
        let Sweep { name, present, others } = read(mca, common, sweepable, text)?;
        if names.contains(&name) {
            return Err(
                Error::usage(format!("`{name}` is swept twice")).help("list its values once")
            );
        }
        names.push(name);
        starts_unchanged &= present.is_some();
        let settings = Vec::from_iter(present.into_iter().chain(others));
        if all.len() * settings.len() > MAX_VARIANTS {
            return Err(Error::usage(format!("the sweeps make more than {MAX_VARIANTS} variants"))
                .help("each value of one is tried with each of the others, so list fewer"));
        }
        let extend = |start: &String| {
            Vec::from_iter(settings.iter().map(|last| format!("{start} {last}").trim().to_owned()))
        };
        all = all.iter().flat_map(extend).collect();
    }
    Ok((all, starts_unchanged))
}

fn read(mca: &Mca, common: &Options, sweepable: &[&str], text: &str) -> Result<Sweep> {
    let (name, listed) = text.split_once('=').unwrap_or((text, ""));
    let name = name.trim();
    let mut values: Vec<String> = listed.split(',').map(|value| value.trim().into()).collect();
    values.retain(|value| !value.is_empty());
    let is_named = |option: &&str| option.trim_start_matches('-') == name.trim_start_matches('-');
    let (name, start, present) = match OPTIONS.into_iter().find(is_named) {
        Some(option) if !sweepable.contains(&option) => {
            return Err(Error::usage(format!("`{option}` cannot be swept here"))
                .help(what_can_be_swept(sweepable)));
        }
        Some(option) => {
            (option.into(), format!("{option} "), present_option(option, common, &values))
        }
        None => {
            let (full_name, present, all) = parameter(mca, name, sweepable)?;
            values = if values.is_empty() { all } else { values };
            (full_name, format!("{name}="), Some(present))
        }
    };
    if values.is_empty() {
        return Err(Error::usage(format!("`{name}` has no fixed list of values"))
            .help(format!("list those to try: `--sweep {name}=A,B,C`")));
    }
    let at = values.iter().position(|value| Some(value) == present.as_ref());
    let setting =
        |value: String| format!("{start}{}", shlex::try_quote(&value).unwrap_or_default());
    let present = at.map(|at| setting(values.remove(at)));
    Ok(Sweep { name, present, others: values.into_iter().map(setting).collect() })
}

fn what_can_be_swept(sweepable: &[&str]) -> String {
    format!("sweep {}, or a parameter that `mortise info --all` lists", sweepable.join(", "))
}

/// The count that the job has. For another option, or with none, the first value stands in.
fn present_option(option: &str, common: &Options, values: &[String]) -> Option<String> {
    let count = match option {
        "-n" => common.apps[0].ranks,
        "-N" => common.apps[0].ranks_per_node,
        _ => None,
    };
    count.map(|count| count.to_string()).or(values.first().cloned())
}

/// A parameter's own name, its present value, and all its values if they can be listed.
fn parameter(mca: &Mca, name: &str, sweepable: &[&str]) -> Result<(String, String, Vec<String>)> {
    mca.load_all().map_err(failure)?;
    let Some(parameter) = mca.parameter(name) else {
        let parameters = mca.parameters();
        let known = parameters.iter().map(|known| known.name()).chain(sweepable.iter().copied());
        let advice = match nearest(name, known) {
            Some(guess) => format!("did you mean `{guess}`?"),
            None => what_can_be_swept(sweepable),
        };
        return Err(Error::usage(format!("unknown parameter `{name}`")).at("--sweep").help(advice));
    };
    let all = match parameter.spec.kind {
        Kind::BOOLEAN => vec!["false".into(), "true".into()],
        Kind::CHOICE => parameter.spec.choices.iter().map(|it| it.name.to_string()).collect(),
        _ => Vec::new(),
    };
    let present = mca.setting(&parameter).map_err(failure)?.value.text.to_string();
    Ok((parameter.name().into(), present, all))
}
