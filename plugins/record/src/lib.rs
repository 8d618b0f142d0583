//! addon/record: writes the program's messages and collectives, and the processor time between its
//! calls, to a trace that the simulator replays.

mod calls;
mod collectives;
mod log;
mod messages;

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use mortise_sdk::addon::{Addon, Observer, ObserverRef, Opened};
use mortise_sdk::coll::{self, CollRef};
use mortise_sdk::pml::{self, Receipt};
use mortise_sdk::{Context, Error, Host, Params, RequestId, Result, component};
use mortise_trace::{Header, Writer};

use self::log::Log;

component! {
    /// Writes a trace for `mortise simulate --replay`.
    addon, "record", priority = 110, open = open
}

#[derive(Params)]
struct RecordParams {
    /// The folder for the trace. It must not hold one already.
    #[param(level = 3)]
    folder: Option<PathBuf>,
    /// Less time than this between two tests that find nothing counts as waiting, not as computation.
    #[param(default = "400ns", level = 5)]
    polling_gap: Duration,
}

struct Recorder {
    host: Host,
    /// Those of this job. Further peers are of other jobs.
    ranks: u32,
    path: PathBuf,
    log: RefCell<Log>,
}

struct Record(Rc<Recorder>);

fn open(host: &Host, params: RecordParams) -> Result<Record> {
    let folder = params.folder.ok_or_else(|| {
        Error::other("`addon_record_folder` is not set").help("use `mortise record -o DIR`")
    })?;
    let header = Header { rank: host.me().0, ranks: host.peer_count() };
    let path = mortise_trace::file(&folder, header.rank);
    let file = fs::create_dir_all(&folder).and_then(|()| File::create_new(&path));
    let file = match file {
        // A spawned job, or a script's second, inherits the setting and must still run. It may have more
        // ranks than the first, and all of them need the same layers.
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists && path.exists() => {
            let cause = format!("{} holds the trace of another", folder.display());
            host.warn(&Error::other("a job is not recorded").because(cause));
            File::create("/dev/null")
        }
        file => file,
    };
    let writer = file.and_then(|file| Writer::new(file, header));
    let writer = writer.map_err(|cause| unwritable(&path, cause))?;
    let log = Log::new(writer, params.polling_gap).into();
    Ok(Record(Rc::new(Recorder { host: host.clone(), ranks: header.ranks, path, log })))
}

fn unwritable(path: &std::path::Path, cause: std::io::Error) -> Error {
    Error::other(format!("cannot write {}", path.display())).because(cause)
}

impl Addon for Record {
    fn wrap(&self, component: Opened) -> Opened {
        component.wrap::<pml::Framework>(|inner| messages::watch(inner, &self.0))
    }

    fn collectives(&self) -> Option<CollRef> {
        Some(coll::layer(&self.0))
    }

    fn observer(&self) -> Option<ObserverRef> {
        Some(ObserverRef::new(Follower(self.0.clone())))
    }

    fn report(&self) -> Result<Vec<u8>> {
        self.0.log.borrow_mut().end().map_err(|cause| unwritable(&self.0.path, cause))?;
        Ok(Vec::new())
    }
}

struct Follower(Rc<Recorder>);

impl Observer for Follower {
    fn completed(&self, request: RequestId, receipt: &Receipt) {
        self.0.log.borrow_mut().transfer_ended(request, receipt);
    }

    fn follows_calls(&self) -> bool {
        true
    }

    fn entered(&self, function: &str) {
        self.0.log.borrow_mut().enter(function);
    }

    fn left(&self) {
        self.0.log.borrow_mut().leave();
    }

    fn finished(&self, request: RequestId) {
        self.0.log.borrow_mut().transfer_finished(request);
    }

    fn collective_finished(&self, context: Context) {
        self.0.log.borrow_mut().collective_finished(context);
    }
}
