//! addon/ab: a coll component that alternates two others call by call, and compares their times.
//!
//! Calls of one operation and size on one communicator form pairs, of which each variant runs one.
//! Which goes first is a hash of what all ranks know, so they stay in step without a message.

#![forbid(unsafe_code)]

mod results;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use mortise_sdk::addon::Addon;
use mortise_sdk::coll::{
    self, Algorithm, AnyCall, Attached, Barrier, CallShape, Coll, CollRef, Collectives, Form,
    Operation, TeamShape,
};
use mortise_sdk::{Context, Error, Host, Params, Result, algorithm, component};

use results::{SeriesKey, Timings};

component! {
    /// Alternates two coll components or algorithms call by call, and says which is faster.
    addon, "ab", priority = 40, open = open
}

/// Sizes that are compared on one communicator. A program whose sizes never repeat has no pairs.
const MAX_SHAPES: usize = 1024;

#[derive(Params)]
struct AbParams {
    /// The baseline and its rival, each a `component` or a `component:algorithm`. One alone is
    /// compared with what selection would choose.
    #[param(level = 3, agreed)]
    variants: Vec<String>,
    /// Pairs of calls to time, for each operation, size and communicator. Later calls run as usual.
    #[param(default = 500, range = "1..", level = 4, agreed)]
    pairs: u64,
    /// Pairs to run before those that are timed.
    #[param(default = 2, level = 5, agreed)]
    warm_up: u64,
    /// Start each timed call with a barrier, so that late ranks and the call before do not count.
    #[param(default = true, level = 5, agreed)]
    align: bool,
}

struct Ab(Rc<Alternator>);

struct Alternator {
    host: Host,
    /// As [`Coll::nested`] takes them.
    variants: [String; 2],
    params: AbParams,
    timings: RefCell<Timings>,
}

fn open(host: &Host, params: AbParams) -> Result<Ab> {
    let variants = match &params.variants[..] {
        [rival] => [String::new(), rival.clone()],
        [baseline, rival] => [baseline.clone(), rival.clone()],
        given => {
            return Err(Error::other(format!("it compares two variants, not {}", given.len()))
                .help(
                    "write, for example, `--mca addon_ab_variants tuned:ring,tuned:rabenseifner`",
                ));
        }
    };
    Ok(Ab(Rc::new(Alternator {
        host: host.clone(),
        variants,
        params,
        timings: RefCell::default(),
    })))
}

impl Addon for Ab {
    fn collectives(&self) -> Option<CollRef> {
        Some(coll::layer(&self.0))
    }

    fn report(&self) -> Result<Vec<u8>> {
        self.0.timings.take().encode()
    }

    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        Ok(Timings::of_slowest_ranks(&reports)?.compare())
    }
}

/// The calls of one shape on one communicator.
struct Series {
    key: SeriesKey,
    calls: u64,
    /// The times of the pair under way.
    pair: [u64; 2],
}

impl Collectives for Alternator {
    /// `None` where the variants do not offer two different algorithms.
    type State = RefCell<HashMap<CallShape, Option<Series>>>;

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "alternate", with alternate);

    fn accepts(&self, _: &Algorithm<Self>, team: &TeamShape, call: &CallShape) -> Result<()> {
        match (team.size, call.form) {
            (1, _) => Err(Error::declined("there is only one rank")),
            (_, Form::Blocking) => Ok(()),
            _ => Err(Error::declined(
                "the time of this call depends on what the program does meanwhile",
            )),
        }
    }
}

impl Alternator {
    fn new_series(&self, cx: Coll<'_>, shape: CallShape) -> Result<Option<Series>> {
        let (baseline, rival) = (cx.offer(&self.variants[0])?, cx.offer(&self.variants[1])?);
        let algorithms = baseline.zip(rival).filter(|(baseline, rival)| baseline != rival);
        Ok(algorithms.map(|algorithms| Series {
            key: SeriesKey {
                operation: shape.operation.to_string(),
                ranks: cx.size(),
                bytes: shape.bytes,
                algorithms: algorithms.into(),
            },
            calls: 0,
            pair: [0; 2],
        }))
    }
}

/// The number of this call in its series, unless it is to run as usual.
fn next_turn(this: &Attached<Alternator>, cx: Coll<'_>, shape: CallShape) -> Result<Option<u64>> {
    let (ab, mut all) = (&this.component, this.state.borrow_mut());
    if !all.contains_key(&shape) && all.len() < MAX_SHAPES {
        all.insert(shape, ab.new_series(cx, shape)?);
    }
    let Some(Some(series)) = all.get_mut(&shape) else { return Ok(None) };
    series.calls += 1;
    Ok(Some(series.calls - 1).filter(|turn| turn / 2 < ab.params.warm_up + ab.params.pairs))
}

async fn alternate<'a>(
    this: &'a Attached<Alternator>,
    cx: Coll<'a>,
    call: AnyCall<'a>,
) -> Result<()> {
    let (ab, team, shape) = (&this.component, cx.team(), cx.shape()?);
    let turn = if team.errand().is_none() { next_turn(this, cx, shape)? } else { None };
    let Some(turn) = turn else { return cx.pass_down().await };
    // A fixed order would favour one variant in a program whose calls come in a rhythm.
    let labels = [shape.operation.index() as u64, shape.bytes as u64, turn / 2];
    let variant = (labels.into_iter().fold(team.context(), Context::derive).0 ^ turn) as usize % 2;

    if ab.params.align {
        cx.nested(&team, "", Operation::BARRIER, Barrier).await?;
    }
    let start = ab.host.now();
    cx.nested(&team, &ab.variants[variant], shape.operation, call).await?;
    let took = ab.host.now() - start;

    if let Some(Some(series)) = this.state.borrow_mut().get_mut(&shape) {
        series.pair[variant] = took;
        if turn % 2 == 1 && turn / 2 >= ab.params.warm_up {
            ab.timings.borrow_mut().add(&series.key, team.context(), series.pair);
        }
    }
    Ok(())
}
