//! `mortise completion`: a script for the shell, which asks us back for the candidates.

use std::ffi::OsString;

use clap::CommandFactory;
use mortise_launcher::{Error, Options, Result, options};
use mortise_plugin::Kind;
use mortise_runtime::coll::Operation;

use crate::settings::Settings;

const HELP: &str = "Prints a script that completes commands, options, parameters and their values.

Usage: mortise completion bash|zsh|fish

Examples:
  source <(mortise completion bash)      in ~/.bashrc
  source <(mortise completion zsh)       in ~/.zshrc, after compinit
  mortise completion fish | source       in ~/.config/fish/config.fish
";

const BASH: &str = r#"_mortise() {
    mapfile -t COMPREPLY < <(mortise completion --words "${COMP_WORDS[@]:0:COMP_CWORD+1}" 2>/dev/null)
}
complete -o default -F _mortise mortise mpirun mpiexec
"#;

const ZSH: &str = r#"_mortise() {
    local -a found
    found=(${(f)"$(mortise completion --words "${(@)words[1,CURRENT]}" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
compdef _mortise mortise mpirun mpiexec
"#;

const FISH: &str = r#"for name in mortise mpirun mpiexec
    complete -c $name -a '(mortise completion --words (commandline -opc) (commandline -ct | string collect -a) 2>/dev/null)'
end
"#;

pub fn main(_: &str, arguments: Vec<OsString>) -> Result<u8> {
    let arguments: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    match &arguments.iter().map(|word| &**word).collect::<Vec<_>>()[..] {
        ["bash"] => crate::print(BASH),
        ["zsh"] => crate::print(ZSH),
        ["fish"] => crate::print(FISH),
        ["-h" | "--help"] => crate::print(HELP),
        ["--words", before @ .., word] => {
            let fitting = candidates(before, word)?.into_iter().filter(|c| c.starts_with(word));
            crate::print(&fitting.map(|candidate| candidate + "\n").collect::<String>())
        }
        _ => Err(Error::usage("which shell?").help("give `bash`, `zsh` or `fish`")),
    }
}

/// The completions of `word` after the words `before`. If empty, the shell completes file names.
fn candidates(before: &[&str], word: &str) -> Result<Vec<String>> {
    let is_mortise = before.first().is_some_and(|program| program.ends_with("mortise"));
    let subcommand = if is_mortise { before.get(1).copied() } else { Some("run") };
    let is_mca = |option: &str| option.starts_with('-') && option.ends_with("mca");
    let registry = || {
        let plugins = before.windows(2).filter(|pair| pair[0] == "--plugin");
        let plugins = plugins.map(|pair| pair[1].into()).collect();
        let mca = Settings::read(&mut Options { plugins, ..Options::default() })?.mca;
        let frameworks = mca.load_all().map_err(crate::settings::failure)?;
        Result::<_>::Ok((mca, frameworks))
    };
    let components = |framework: &str| -> Result<Vec<String>> {
        let own = registry()?.1.into_iter().filter(|known| known.name == framework);
        Ok(own.flat_map(|known| known.components).map(|component| component.name).collect())
    };
    Ok(match (subcommand, before) {
        (None, _) => crate::commands_for_users().map(String::from).collect(),
        (_, [.., option]) if is_mca(option) || *option == "--sweep" => {
            registry()?.0.parameters().iter().map(|each| each.name().to_owned()).collect()
        }
        (_, [.., option, name]) if is_mca(option) => match registry()?.0.parameter(name) {
            Some(list) if list.spec.kind == Kind::LIST => {
                let done = &word[..word.rfind([',', '^']).map_or(0, |at| at + 1)];
                components(name)?.iter().map(|component| format!("{done}{component}")).collect()
            }
            Some(flag) if flag.spec.kind == Kind::BOOLEAN => vec!["true".into(), "false".into()],
            Some(other) => {
                other.spec.choices.iter().map(|choice| choice.name.to_string()).collect()
            }
            None => Vec::new(),
        },
        (_, [.., "--param"]) => registry()?.1.iter().map(|known| known.name.to_owned()).collect(),
        (_, [.., "--param", framework]) => components(framework)?,
        (Some("new"), [_, _]) => {
            mortise_scaffold::TEMPLATES.iter().map(|each| each.framework.to_owned()).collect()
        }
        (Some("completion"), _) => ["bash", "zsh", "fish"].map(String::from).into(),
        (Some(name @ ("check" | "info" | "simulate")), _) if word.starts_with('-') => {
            let command = match name {
                "check" => crate::check::Arguments::command(),
                "info" => crate::info::Arguments::command(),
                _ => crate::simulate::Arguments::command(),
            };
            command
                .get_arguments()
                .filter_map(|each| Some(format!("--{}", each.get_long()?)))
                .collect()
        }
        (
            Some(
                "run" | "explain" | "bench" | "profile" | "compare" | "tune" | "record"
                | "calibrate",
            ),
            _,
        ) if word.starts_with('-') => {
            let dashes = |name: &str| if name.len() <= 2 { "-" } else { "--" };
            let own: Vec<_> = match subcommand {
                Some("bench") => crate::bench::OPTIONS.into(),
                Some("profile") => mortise_compare::profile::option_names().collect(),
                Some("compare") => mortise_compare::compare::option_names().collect(),
                Some("tune") => mortise_compare::tune::option_names().collect(),
                _ => Vec::new(),
            };
            options::names().chain(own).map(|name| format!("{}{name}", dashes(name))).collect()
        }
        (Some("bench"), [.., last]) if !last.starts_with('-') => {
            let names = mortise_bench::Benchmark::all().into_iter().map(|each| each.to_string());
            names.chain(mortise_bench::GROUPS.map(String::from)).collect()
        }
        (Some("explain" | "simulate"), [.., last]) if !last.starts_with('-') => {
            Operation::ALL.iter().map(Operation::to_string).collect()
        }
        _ => Vec::new(),
    })
}
