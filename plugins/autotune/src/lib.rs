//! addon/autotune: races the algorithms for each kind of call, and pins the winner.
//!
//! A `race` says which algorithm runs when, and drops the losers. A `series` holds one on a
//! communicator's calls. What it finds is a `lesson`, which later communicators start from, and
//! later jobs through the `file`.
//!
//! Invariant: what runs a call depends only on its number in its series, and on numbers that all
//! ranks have from an `agreement` made by that call or an earlier one.

#![forbid(unsafe_code)]

mod agreement;
mod file;
mod lesson;
mod race;
mod report;
mod series;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use mortise_sdk::addon::Addon;
use mortise_sdk::coll::{
    self, Algorithm, AnyCall, Attached, Coll, CollRef, Collectives, Form, TeamShape,
};
use mortise_sdk::{Error, Host, Number, Params, Peer, Result, algorithm, component};

use self::file::RuleFile;
use self::lesson::{CallKind, Lesson};
use self::report::Report;
use self::series::Series;

component! {
    /// Races the collective algorithms on the program's own calls, and pins the fastest.
    addon, "autotune", priority = 10, open = open
}

#[derive(Params)]
struct AutotuneParams {
    /// The rule file that it starts from, if that exists, and adds to at the end.
    #[param(level = 2)]
    file: Option<PathBuf>,
    /// Also tune reductions whose result depends on the order: sums and products of floating-point
    /// numbers, and the program's own operations.
    #[param(default = true, level = 3, agreed)]
    float_sums: bool,
    /// Percentage of the job's time that may go to trying algorithms, where none has gained so far.
    #[param(default = 1, range = "1..=100", level = 4, agreed)]
    budget: u64,
    /// Say at the end what was learnt.
    #[param(default = true, level = 3)]
    report: bool,
}

struct Autotune(Rc<Tuner>);

/// What all communicators of a rank share.
struct Tuner {
    host: Host,
    params: AutotuneParams,
    file: RuleFile,
    started: u64,
    /// Those of this job, which replace the file's.
    lessons: RefCell<BTreeMap<CallKind, Lesson>>,
    /// Nanoseconds that races have added to the job.
    lost: Cell<f64>,
    report: RefCell<Report>,
}

fn open(host: &Host, params: AutotuneParams) -> Result<Autotune> {
    let file = params.file.as_deref().map(RuleFile::read).transpose()?.unwrap_or_default();
    if let Some(path) = params.file.as_deref().filter(|_| host.me() == Peer(0)) {
        file::check_writable(path)?;
    }
    let (lessons, lost, report) = Default::default();
    let (host, started) = (host.clone(), host.now());
    Ok(Autotune(Rc::new(Tuner { host, params, file, started, lessons, lost, report })))
}

impl Addon for Autotune {
    fn chooser(&self) -> Option<CollRef> {
        Some(coll::layer(&self.0))
    }

    fn report(&self) -> Result<Vec<u8>> {
        self.0.report.take().encode(&self.0.host)
    }

    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        let (tuner, report) = (&self.0, Report::of_all_ranks(&reports)?);
        let mut text = report.text(tuner.elapsed());
        let lessons = report.lessons();
        if let Some(path) = tuner.params.file.as_deref().filter(|_| !lessons.is_empty()) {
            match file::update(path, &lessons) {
                Ok(()) => text += &format!("autotune: the rules are in {}\n", path.display()),
                Err(error) => tuner.host.warn(&error),
            }
        }
        Ok(if tuner.params.report { text } else { String::new() })
    }
}

impl Tuner {
    fn elapsed(&self) -> f64 {
        (self.host.now() - self.started) as f64
    }

    /// Whether algorithms may give different results for the call.
    fn may_round(&self, cx: Coll<'_>) -> bool {
        cx.call().operation.reduces()
            && self.host.arithmetic(&cx.call().reduction).is_none_or(|it| {
                let is_float = it.number != Number::Other || &*it.datatype == "MPIX_BFLOAT16";
                is_float && ["MPI_SUM", "MPI_PROD"].contains(&&*it.operation)
            })
    }
}

impl Collectives for Tuner {
    type State = RefCell<BTreeMap<CallKind, Rc<Series>>>;

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "race", with choose);

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match (team.size, team.remote_size) {
            (2.., 0) => Ok(()),
            _ => Err(Error::declined("this is one rank, or an intercommunicator")),
        }
    }
}

async fn choose<'a>(this: &'a Attached<Tuner>, cx: Coll<'a>, _: AnyCall<'a>) -> Result<()> {
    let (tuner, team, shape) = (&*this.component, cx.team(), cx.shape()?);
    // A nonblocking call of the library's own may find a pin on one rank and none on another, so it
    // must count like any other.
    let is_the_librarys = shape.form == Form::Blocking && team.errand().is_some();
    if is_the_librarys || (!tuner.params.float_sums && tuner.may_round(cx)) {
        return cx.pass_down().await;
    }
    let kind = CallKind::of(&team.shape(), &shape);
    let series = this.state.borrow_mut().entry(kind).or_default().clone();
    series.run(tuner, cx, kind).await
}
