//! Runs one case in this very process, for a debugger.

use std::backtrace::Backtrace;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mortise_abi::Peer;
use mortise_plugin::{Error, Result};
use mortise_runtime::local::Launcher;

use crate::case::Case;
use crate::harness::Harness;
use crate::protocol::{Subject, Verdict};
use crate::suite::{Launch, Suite};
use crate::{Kit, Report, Setup, child, crash, must};

/// Shows every `tracing` event.
const VERBOSITY: &str = "60";

impl Kit {
    /// Runs the case `text` with backtraces and the framework's events, and with no time limit. If it
    /// fails, the process ends.
    pub fn debug(&self, text: &str) -> Result<Report> {
        // A plugin has a panic handler of its own, which only this variable reaches.
        if std::env::var_os("RUST_BACKTRACE").is_none() {
            let mut again = Command::new(&self.program);
            let cause = again.args(std::env::args_os().skip(1)).env("RUST_BACKTRACE", "1").exec();
            return Err(Error::other("cannot start again with backtraces").because(cause));
        }
        let subjects = self.wanted(child::survey(&self.setup)?.0)?;
        let [subject] = &subjects[..] else {
            let several = self.cannot_check().because("it holds several components");
            return Err(several.help("name one with --component"));
        };
        let suite = Suite::of(&subject.framework)?;
        let (case, mut setup) = (suite.read_case(subject, text)?, self.setup.clone());
        let verbose = format!("{}_base_verbose", subject.framework);
        if !setup.settings.iter().any(|(name, _)| *name == verbose) {
            setup.settings.push((verbose, VERBOSITY.into()));
        }
        let scratch = tempfile::TempDir::with_prefix("mortise-check-").map_err(Error::other)?;
        report_failures(subject, scratch.path());
        let verdict = match suite.launch(&case) {
            // A pmi component is its launcher's client, so that launcher must start this process.
            Launch::Job { ranks, nodes } if subject.framework != "pmi" => {
                let nodes = (0..ranks).map(|rank| (rank * nodes / ranks) as u32).collect();
                on_threads(nodes, &setup, subject, scratch.path(), &case)
            }
            _ => must((suite.run)(&Harness::new(&setup, subject, scratch.path(), None), &case)),
        };
        let contracts = subject.contracts.iter().filter(|it| it.name == case.contract);
        let mut report = Report::new(subject, contracts);
        report.count(&case, verdict);
        Ok(report)
    }
}

fn report_failures(subject: &Subject, scratch: &Path) {
    let (subject, scratch) = (subject.to_string(), scratch.to_owned());
    std::panic::set_hook(Box::new(move |panic| {
        let text = panic.payload_as_str().unwrap_or("a panic").replace('\n', "\n            ");
        println!("{subject} FAILED\n  because:  {text}");
        let _best_effort = std::fs::remove_dir_all(&scratch);
        std::process::exit(1)
    }));
    let signals = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT];
    crash::on_signals(&signals, |explanation| {
        let cause = explanation.unwrap_or("it crashed");
        eprintln!("mortise: error: {cause}\n{}", Backtrace::force_capture());
    });
}

/// Runs the case with a thread for each rank. `nodes` holds the node of each.
fn on_threads(
    nodes: Vec<u32>,
    setup: &Setup,
    subject: &Subject,
    scratch: &Path,
    case: &Case,
) -> Verdict {
    /// As much as a process has.
    const STACK: usize = 8 << 20;
    let (ranks, launcher, ended) = (nodes.len(), Launcher::new(nodes), AtomicUsize::new(0));
    let rank = |me| {
        let harness = Harness::new(setup, subject, scratch, Some(launcher.client(me)));
        let verdict =
            must(Suite::of(&subject.framework).and_then(|suite| (suite.run)(&harness, case)));
        ended.fetch_add(1, SeqCst);
        while ended.load(SeqCst) < ranks {
            must(harness.runtime()).poll();
            std::thread::yield_now();
        }
        // A peer that still polls would take the end of this rank for a failure.
        std::mem::forget(harness);
        verdict
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..ranks as u32).map(Peer).map(|me| {
            let thread = std::thread::Builder::new().name(me.to_string()).stack_size(STACK);
            thread.spawn_scoped(scope, move || rank(me)).expect("a thread can be started")
        }));
        let verdicts = threads.into_iter().filter_map(|thread| thread.join().ok());
        verdicts.max_by_key(Verdict::is_served).expect("a job has a rank")
    })
}
