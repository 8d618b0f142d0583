//! `mortise info`: what is installed, and what can be set.

mod listing;
mod markdown;
mod parsable;
mod pretty;

use std::ffi::OsString;

use clap::Parser;
use mortise_launcher::{Error, Result};
use mortise_runtime::conventions::DIALECT;

use self::listing::{Listing, Parameter};
use crate::arguments::{SettingOptions, parse};
use crate::settings::{Settings, failure};

const EXAMPLES: &str = "Examples:
  mortise info                     frameworks, components and the settings in force
  mortise info eager               parameters that mention `eager`
  mortise info --param btl sm      the parameters of one component
  mortise info --all --json        everything, for a program to read
  mortise info --plugin ./libmca_coll_mine.so --param coll mine";

/// Lists frameworks, components and parameters. It takes ompi_info's options.
#[derive(Parser)]
#[command(bin_name = "mortise info", after_help = EXAMPLES)]
pub struct Arguments {
    /// Show the parameters whose name or help has all these words
    words: Vec<String>,
    /// Show all components and all parameters
    #[arg(short, long)]
    all: bool,
    /// Show the parameters of a component; either word may be `all`
    #[arg(long, alias = "params", num_args = 2, value_names = ["FRAMEWORK", "COMPONENT"])]
    param: Vec<String>,
    /// Leave out parameters above this level: 1-3 for users, 4-6 tuners, 7-9 developers
    #[arg(short, long, default_value_t = 9, value_parser = clap::value_parser!(u8).range(1..=9))]
    level: u8,
    /// Show only parameters of this type, such as `size` or `bool`
    #[arg(short = 't', long = "type")]
    r#type: Option<String>,
    /// Leave out components that a list excludes or a priority withdraws
    #[arg(short, long)]
    selected_only: bool,
    /// Show only the plugins that cannot be loaded, and why
    #[arg(long)]
    show_failed: bool,
    /// List the MPI functions that Mortise does not implement, one a line
    #[arg(long)]
    unsupported: bool,
    /// Show a folder: prefix, bindir, libdir, incdir, pkglibdir, sysconfdir or all
    #[arg(long, value_name = "NAME")]
    path: Vec<String>,
    /// Show how Mortise was built
    #[arg(short, long)]
    config: bool,
    /// Show the architecture that it was built for
    #[arg(long)]
    arch: bool,
    /// Show this machine's name
    #[arg(long)]
    hostname: bool,
    /// Show the version
    #[arg(short = 'V', long)]
    version: bool,
    #[command(flatten)]
    settings: SettingOptions,
    /// Print lines of fields between colons
    #[arg(long, alias = "parseable", group = "format")]
    parsable: bool,
    /// Print one JSON object
    #[arg(long, group = "format")]
    json: bool,
    /// Print the reference of all parameters, with their defaults
    #[arg(long, group = "format")]
    markdown: bool,
    /// Print for people, which is the default
    #[arg(long, group = "format")]
    pretty_print: bool,
    /// Accepted: no parameter is hidden
    #[arg(long)]
    internal: bool,
}

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    let one_dash = ["-mca", "-gmca", "-all", "-param", "-level", "-parsable"];
    let arguments: Arguments = parse(arguments, &one_dash);
    if arguments.unsupported {
        let names = mortise_table::unsupported();
        return crate::print(&names.iter().map(|name| format!("{name}\n")).collect::<String>());
    }
    let settings = Settings::read(&mut arguments.settings.options())?;
    settings.mca.declare_framework::<mortise_network::Framework>();
    let mut listing = Listing::of(&settings.mca).map_err(failure)?;
    // The listing helps to find a bad setting, so it is printed even if validation fails.
    let verdict = settings.validate();
    if !arguments.markdown {
        arguments.narrow(&mut listing)?;
    }
    crate::print(&match arguments {
        Arguments { parsable: true, .. } => parsable::render(&listing),
        Arguments { markdown: true, .. } => markdown::render(&listing),
        Arguments { json: true, .. } => format!("{:#}\n", serde_json::json!(listing)),
        _ => pretty::render(&listing),
    })?;
    verdict.map(|()| 0)
}

impl Arguments {
    /// Drops from `listing` what was not asked for.
    fn narrow(&self, listing: &mut Listing) -> Result<()> {
        let searches = !self.words.is_empty() || !self.param.is_empty() || self.r#type.is_some();
        let asks_facts = self.version || self.config || self.arch || self.hostname;
        let overview = !(searches || asks_facts || self.show_failed || !self.path.is_empty());
        let everything = self.all || (overview && self.json);
        self.check_names(listing)?;

        listing.facts.retain(|fact| {
            everything
                || match fact.key.split(':').collect::<Vec<_>>()[..] {
                    ["path", name] => {
                        self.path.iter().any(|path| path == name || path == "all")
                            || (overview && name == "prefix")
                    }
                    ["config", "arch"] => self.arch || self.config,
                    ["config", "host"] => self.hostname,
                    ["config", _] => self.config,
                    _ => self.version || overview,
                }
        });
        if self.selected_only {
            listing.keep_selectable();
        }
        for framework in &mut listing.frameworks {
            framework.components.retain(|component| {
                let asked = everything || overview || self.names(framework.name, &component.name);
                asked || (self.show_failed && component.failure.is_some())
            });
        }
        listing.frameworks.retain(|each| everything || overview || !each.components.is_empty());
        listing.parameters.retain(|parameter| match everything || searches {
            true => self.matches(parameter),
            false => overview && parameter.given,
        });
        if searches && listing.parameters.is_empty() && listing.frameworks.is_empty() {
            return Err(Error::new("no parameter matches").help("`mortise info --all` lists them"));
        }
        Ok(())
    }

    /// Whether a `--param` names this component.
    fn names(&self, framework: &str, component: &str) -> bool {
        let is_it = |word: &str| word == "all" || DIALECT.component(framework, word) == component;
        let mut pairs = self.param.chunks(2);
        pairs.any(|pair| includes(&pair[0], framework) && pair[1].split(',').any(is_it))
    }

    fn matches(&self, parameter: &Parameter) -> bool {
        let text = [&parameter.name, &parameter.synonyms.join(" "), &parameter.help];
        let text = text.map(|part| part.to_lowercase()).join(" ");
        let types = [parameter.r#type, parsable::type_name(parameter)];
        parameter.level <= self.level
            && self.words.iter().all(|word| text.contains(&word.to_lowercase()))
            && self.r#type.iter().all(|wanted| types.contains(&wanted.as_str()))
            && (self.param.is_empty() || self.names(&parameter.framework, &parameter.component))
    }

    fn check_names(&self, listing: &Listing) -> Result<()> {
        for path in &self.path {
            let keys = listing.facts.iter().filter_map(|fact| fact.key.strip_prefix("path:"));
            require_known("path", path, keys.collect())?;
        }
        for pair in self.param.chunks(2) {
            let frameworks = listing.parameters.iter().map(|p| &*p.framework);
            require_known("framework", &pair[0], frameworks.collect())?;
            let declared = listing.parameters.iter().map(|p| (&*p.framework, &*p.component));
            let found = listing.components().map(|(f, c)| (f.name, &*c.name));
            let aliases = DIALECT.component_aliases.iter().map(|&(f, alias, _)| (f, alias));
            let own = declared.chain(found).chain(aliases).filter(|(f, _)| includes(&pair[0], f));
            require_known("component", &pair[1], own.map(|(_, component)| component).collect())?;
        }
        Ok(())
    }
}

/// Whether a list such as `btl,coll` or `all` includes `name`.
fn includes(list: &str, name: &str) -> bool {
    list.split(',').any(|word| word == "all" || word == name)
}

/// Refuses a list with a word that is neither `known` nor `all`.
fn require_known(what: &str, list: &str, mut known: Vec<&str>) -> Result<()> {
    known.push("all");
    known.sort_unstable();
    known.dedup();
    let Some(word) = list.split(',').find(|word| !known.contains(word)) else { return Ok(()) };
    Err(Error::usage(format!("unknown {what} `{word}`")).help(mortise_mca::advice(word, &known)))
}
