//! `--launcher`: a variant that another MPI's `mpiexec` runs.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use mortise_launcher::options::{App, PlacementOptions};
use mortise_launcher::{Error, Interrupts, Options, Result, run_command};
use tempfile::TempDir;

use super::runner::Runner;
use super::usage::Usage;
use crate::Installation;
use crate::job::{Run, Stop, quoted};

/// How long a launcher may take to tell its version.
const PATIENCE: Duration = Duration::from_secs(20);

/// A file that appears only if the program runs on Mortise after all.
const TRACE: &str = "parameters";

pub struct OtherLauncher {
    command: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
    limit: Option<Duration>,
    version: String,
    scratch: TempDir,
}

/// Whose options a launcher takes, beyond the few that the standard names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// MPICH's, and that of the libraries made from it.
    Hydra,
    OpenMpi,
    Standard,
}

impl OtherLauncher {
    /// `own_words` go to `launcher` as they are, and `options` are translated for it.
    pub fn prepare(launcher: &str, own_words: &[String], options: &Options) -> Result<Self> {
        refuse_untranslatable(options)?;
        let answer = run_command(&[launcher.into(), "--version".into()], &[], Some(PATIENCE))?;
        let answer = String::from_utf8_lossy(&[answer.stdout, answer.stderr].concat()).into_owned();
        let says = |words: &[&str]| words.iter().any(|word| answer.contains(word));
        let dialect = match () {
            () if says(&["HYDRA", "Intel(R) MPI"]) => Dialect::Hydra,
            () if says(&["Open MPI", "OpenRTE", "(Mortise)"]) => Dialect::OpenMpi,
            () => Dialect::Standard,
        };
        let mut command = vec![OsString::from(launcher)];
        command.extend(own_words.iter().map(OsString::from));
        command.extend(dialect.common_words(options)?);
        for (index, app) in options.apps.iter().enumerate() {
            command.extend((index > 0).then(|| ":".into()));
            command.extend(dialect.words_of(app, options)?);
        }

        let scratch = TempDir::with_prefix("mortise-compare-")
            .map_err(|cause| Error::new("cannot make a temporary folder").because(cause))?;
        let mut variables = options.exports.clone();
        variables.extend([
            ("MORTISE_MCA_mpi_show_mca_params".into(), "api".into()),
            ("MORTISE_MCA_mpi_show_mca_params_file".into(), scratch.path().join(TRACE).into()),
        ]);
        let version = answer.lines().find(|line| line.contains(|c: char| c.is_ascii_digit()));
        let version = Vec::from_iter(version.unwrap_or_default().split_whitespace()).join(" ");
        Ok(Self { command, variables, limit: options.time_limit()?, version, scratch })
    }
}

impl Runner for OtherLauncher {
    fn run(&self, interrupts: &mut Interrupts) -> Result<Run, Stop> {
        if interrupts.take() {
            return Err(Stop::Interrupted);
        }
        let started = Instant::now();
        Run::of(run_command(&self.command, &self.variables, self.limit)?, started)
    }

    fn usage(&self, _: &dyn Installation, _: &Run) -> Usage {
        let warning = self.scratch.path().join(TRACE).exists().then(|| {
            "runs on Mortise too, so only the launchers differ; build the program with the other MPI"
                .to_owned()
        });
        Usage::of_other_launcher(quoted(&self.command), &self.version, warning)
    }
}

/// Leaving these out would compare unlike jobs.
fn refuse_untranslatable(options: &Options) -> Result<()> {
    let is_placed = |placement: &PlacementOptions| *placement != PlacementOptions::default();
    let any = |holds: &dyn Fn(&App) -> bool| options.apps.iter().any(holds);
    let given = [
        (is_placed(&options.placement) || any(&|it| is_placed(&it.placement)), "the placement"),
        (options.virtual_nodes.is_some(), "`--virtual-nodes`"),
        (options.synthetic_topology.is_some(), "`--synthetic-topology`"),
        (!options.edits.is_empty() || any(&|it| !it.edits.is_empty()), "changes to variables"),
        (any(&|it| !it.exports.is_empty()), "a later program's `-x`"),
        (any(&|it| it.preload_binary) || !options.preload_files.is_empty(), "files to carry"),
    ];
    given.into_iter().find(|(is_given, _)| *is_given).map_or(Ok(()), |(_, what)| Err(lacks(what)))
}

fn lacks(what: &str) -> Error {
    Error::usage(format!("cannot pass {what} on to this launcher")).help(
        "move it into Mortise's variant, and give the launcher its own options after `--`, as in \
         `--variant '--launcher mpiexec -- -bind-to core'`",
    )
}

impl Dialect {
    /// Hydra hands all its variables on, and a launcher of neither dialect is trusted to.
    fn common_words(self, options: &Options) -> Result<Vec<OsString>> {
        let mut words = Vec::new();
        if self == Self::OpenMpi {
            words.extend(options.oversubscribe.then(|| "--oversubscribe".into()));
            words.extend(options.exports.iter().flat_map(|(name, _)| ["-x".into(), name.clone()]));
        }
        let first = &options.apps[0];
        let per_node =
            first.ranks_per_node.or(options.ranks_in_turn).map(|it| it.to_string().into());
        let hosts = (!first.hosts.is_empty()).then(|| first.hosts.join(",").into());
        let hostfile = first.hostfile.clone().map(OsString::from);
        for (value, what, [hydra, open_mpi]) in [
            (per_node, "`-N`", ["-ppn", "-N"]),
            (hosts, "`--host`", ["-hosts", "--host"]),
            (hostfile, "`--hostfile`", ["-f", "--hostfile"]),
        ] {
            let option = match (self, &value) {
                (_, None) => continue,
                (Self::Hydra, _) => hydra,
                (Self::OpenMpi, _) => open_mpi,
                (Self::Standard, _) => return Err(lacks(what)),
            };
            words.extend([option.into()].into_iter().chain(value));
        }
        Ok(words)
    }

    fn words_of(self, app: &App, options: &Options) -> Result<Vec<OsString>> {
        let has_hosts = app.hostfile.is_some() || !app.hosts.is_empty();
        if !std::ptr::eq(app, &options.apps[0]) && (has_hosts || app.ranks_per_node.is_some()) {
            return Err(lacks("a later program's hosts"));
        }
        let ranks = app.ranks.ok_or_else(|| {
            Error::usage("`--launcher` needs `-n`")
                .because("launchers differ in how many ranks they start without it")
        })?;
        let mut words = vec!["-n".into(), ranks.to_string().into()];
        let folder = app.wdir.as_ref().or(options.wdir.as_ref());
        words.extend(folder.into_iter().flat_map(|folder| ["-wdir".into(), folder.into()]));
        words.extend(app.search_path.iter().flat_map(|path| ["-path".into(), path.clone()]));
        Ok([words, app.command.clone()].concat())
    }
}
