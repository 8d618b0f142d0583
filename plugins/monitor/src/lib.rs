//! addon/monitor: who sent how much to whom, and how long each kind of call took.

mod activity;
mod clock;
mod files;
mod ledger;
mod messages;
mod summary;
mod timeline;
mod windows;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use mortise_sdk::addon::{Addon, ObserverRef, Opened};
use mortise_sdk::coll::{self, CollRef};
use mortise_sdk::{Error, Host, Params, Peer, Result, component, io, osc, pml};

use ledger::{Ledger, Log};
use messages::Requests;
use summary::Summary;

component! {
    /// Counts and times messages, collectives, one-sided calls and file access.
    addon, "monitor", priority = 100, open = open
}

#[derive(Params)]
struct MonitorParams {
    /// Print a summary on standard error at the end.
    #[param(default = true, level = 3, agreed)]
    summary: bool,
    /// A CSV file for who sent how much to whom.
    #[param(level = 3)]
    traffic: Option<PathBuf>,
    /// A JSON file for a timeline of all calls, which Perfetto opens.
    #[param(level = 3)]
    timeline: Option<PathBuf>,
    /// Calls that each rank keeps for the timeline. Later ones are only counted.
    #[param(default = 100000, level = 4)]
    timeline_calls: usize,
}

struct Monitor {
    params: MonitorParams,
    ledger: Rc<Ledger>,
    requests: Rc<Requests>,
}

fn open(host: &Host, params: MonitorParams) -> Result<Monitor> {
    // A bad path should not wait for the end of a long run to show.
    if host.me() == Peer(0) {
        let mut paths = params.traffic.iter().chain(&params.timeline);
        let open = |path| File::options().create(true).append(true).open(path);
        paths.try_for_each(|path| open(path).map(drop).map_err(|cause| unwritable(path, cause)))?;
    }
    let kept_calls = params.timeline.as_ref().map_or(0, |_| params.timeline_calls);
    let ledger = Rc::new(Ledger::new(host, kept_calls));
    Ok(Monitor { requests: Rc::new(Requests::new(&ledger)), params, ledger })
}

impl Addon for Monitor {
    fn wrap(&self, component: Opened) -> Opened {
        component
            .wrap::<pml::Framework>(|inner| messages::watch(inner, &self.requests))
            .wrap::<osc::Framework>(|inner| windows::watch(inner, &self.ledger))
            .wrap::<io::Framework>(|inner| files::watch(inner, &self.ledger))
    }

    fn collectives(&self) -> Option<CollRef> {
        Some(coll::layer(&self.ledger))
    }

    fn observer(&self) -> Option<ObserverRef> {
        Some(messages::observe(&self.requests))
    }

    fn report(&self) -> Result<Vec<u8>> {
        self.requests.end_sends();
        postcard::to_allocvec(&self.ledger.take_log()).map_err(Error::other)
    }

    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        let logs = reports.iter().map(|report| postcard::from_bytes(report).map_err(Error::other));
        let logs: Vec<Log> = logs.collect::<Result<_>>()?;
        let summary = Summary::of(&logs);
        if let Some(path) = &self.params.traffic {
            write_file(path, |file| summary.write_traffic(file))?;
        }
        if let Some(path) = &self.params.timeline {
            write_file(path, |file| timeline::write(file, &logs))?;
            if logs.iter().any(Log::is_cut_short) {
                let warning = Error::other("monitor's timeline holds only the first calls");
                self.ledger.host.warn(&warning.help("raise `addon_monitor_timeline_calls`"));
            }
        }
        Ok(if self.params.summary { summary.to_string() } else { String::new() })
    }
}

fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
        fill(&mut file)?;
        file.flush()
    });
    written.map_err(|cause| unwritable(path, cause))
}

fn unwritable(path: &Path, cause: std::io::Error) -> Error {
    Error::other(format!("cannot write {}", path.display())).because(cause)
}
