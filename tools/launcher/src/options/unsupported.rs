//! Other launchers' options that have no meaning here. A job that can do without one gets a warning.
//! One that would be another job without it is refused.

use super::Options;
use super::Words;
use crate::error::{Error, Result};

/// Names, of which those that take a value end in `=`; and what to use.
type Table = &'static [(&'static str, &'static str)];

#[rustfmt::skip]
const WITHOUT_EFFECT: Table = &[
    ("v verbose d debug debug-devel debug-verbose= debug-daemons debug-daemons-file \
      leave-session-attached show-progress profile",
     "use `--display map`, `--explain` or `--mca FRAMEWORK_base_verbose 10`"),
    ("p parsable parseable", "use `mortise info --parsable`"),
    ("no-aggregate-help", "each warning is shown once, with the ranks that gave it"),
    ("report-child-jobs-separately", "a spawned job that fails ends its parents too"),
    ("tmpdir=", "set TMPDIR; a job has no session directory"),
    ("set-cwd-to-session-dir", "use `--wdir`; a job has no session directory"),
    ("app-pmix-prefix= pmix-prefix= no-app-prefix", "ranks need no PMIx; `--prefix` says where Mortise is"),
    ("memory-alloc-kinds= gpu-support= gpus-per-proc=",
     "MPI calls take only the host's memory; choose GPUs in a script around the program"),
    ("soft= arch= hostos=", "use `-n` and `--host`"),
    ("membind=", "start the program through `numactl`"),
    ("binding= cpu-bind=", "use `--bind-to` and `--map-by`"),
    ("order-nodes=", "list the hosts in the order that you want"),
    ("enable-x", "use `--mca plm_ssh_args -X`"),
    ("localhost= demux= topolib= pmi-port pmi-connect= hybrid-hosts fwd-mpirun-port hnp= novm",
     "remove it"),
    ("silent-abort", "redirect standard error"),
    ("aps mps trace trace-imbalance trace-pt2pt trace-collectives t", "use `--mca addon monitor`"),
    ("check_mpi check-mpi", "use `--mca mpi_show_handle_leaks 1` and `--report-state-on-timeout`"),
];

#[rustfmt::skip]
const REFUSED: Table = &[
    ("xterm=", "use `--output tag`, or run `xterm -e PROGRAM` as a part of the job"),
    ("xml-file=", "use `--output xml`, and redirect standard output"),
    ("dvm= dvm-uri= report-uri= ompi-server= nameserver= system-server keepalive=",
     "there is no lasting server; jobs meet by `MPI_Open_port` and `MPI_Comm_connect`"),
    ("add-host= add-hostfile=", "use `--host` or `--hostfile`"),
    ("pset=", "split MPI_COMM_WORLD by the attribute MPI_APPNUM"),
    ("file=", "use `--app`"),
    ("rankmap=", "use `--rankfile` or `--map-by seq`"),
    ("enable-recovery continuous", "a failed rank ends the job; restart it from a checkpoint"),
    ("stop-on-exec stop-in-init stop-in-app debugger= tv tva gdb gdba= gdb-args=",
     "run a debugger as the program, or attach one to a process that `mortise status` lists"),
    ("gtool= gtoolfile=", "put the tool before the program, in a part of its own"),
    ("umask=", "set it in a script around the program"),
];

/// What to use in place of the option `name`, and whether it takes a value.
fn find(table: Table, name: &str) -> Option<(&'static str, bool)> {
    table.iter().find_map(|(names, advice)| {
        let known = names.split_whitespace().find(|known| known.trim_end_matches('=') == name)?;
        Some((*advice, known.ends_with('=')))
    })
}

pub(super) fn is_listed(name: &str) -> bool {
    [WITHOUT_EFFECT, REFUSED].iter().any(|table| find(table, name).is_some())
}

/// `what` is an option, with its value if that is the cause.
pub(super) fn refusal(what: &str, advice: &str) -> Error {
    Error::usage(format!("Mortise cannot do what `{what}` asks")).help(advice)
}

impl Options {
    /// Reads the option `name`, which [`is_listed`].
    pub(super) fn read_unsupported(&mut self, name: &str, words: &mut Words) -> Result<()> {
        if let Some((advice, _)) = find(REFUSED, name) {
            return Err(refusal(words.option(), advice));
        }
        if let Some((advice, has_value)) = find(WITHOUT_EFFECT, name) {
            has_value.then(|| words.value()).transpose()?;
            self.without_effect(words.option(), advice);
        }
        Ok(())
    }

    /// Does as for the option `name`, for the same thing under the spelling `typed`.
    pub(super) fn unsupported(&mut self, name: &str, typed: &str) -> Result<()> {
        if let Some((advice, _)) = find(WITHOUT_EFFECT, name) {
            self.without_effect(typed, advice);
        }
        find(REFUSED, name).map_or(Ok(()), |(advice, _)| Err(refusal(typed, advice)))
    }

    pub(super) fn without_effect(&mut self, what: &str, advice: &str) {
        let warning = Error::usage(format!("`{what}` has no effect in Mortise")).help(advice);
        self.warnings.insert(warning.to_string());
    }
}
