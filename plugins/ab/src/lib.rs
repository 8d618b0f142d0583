//! addon/ab: a coll component that alternates between variants call by call, and compares their times.
//!
//! Calls of one operation and size on one communicator form rounds, in which each variant runs one.
//! Their order is a hash of what all ranks know, so the ranks stay in step without a message.

#![forbid(unsafe_code)]

mod results;
mod variant;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use mortise_racing::{order, timed};
use mortise_sdk::addon::Addon;
use mortise_sdk::coll::{
    self, Algorithm, AnyCall, Attached, Barrier, CallShape, Coll, CollRef, Collectives, Form,
    Operation, TeamRef, TeamShape,
};
use mortise_sdk::{Context, Error, Host, Params, Result, algorithm, component};

use self::results::{Heading, Results};
use self::variant::{Variant, letter};

component! {
    /// Alternates between collective algorithms or settings call by call, and says which is faster.
    addon, "ab", priority = 40, open = open
}

/// Sizes that are compared on one communicator. A program whose sizes never repeat has no rounds.
const MAX_SHAPES: usize = 1024;

#[derive(Params)]
struct AbParams {
    /// The baseline and its rivals. Each is a `component` or a `component:algorithm`, and any knobs
    /// and coll parameters as `name=value`. One alone is compared with what selection would choose.
    #[param(level = 3, agreed)]
    variants: Vec<String>,
    /// A knob or a coll parameter with values, as in `segment=8k,64k`. Each variant runs with each.
    #[param(level = 3, agreed)]
    sweep: String,
    /// Calls of each variant to time, for each operation, size and communicator. Later calls run as usual.
    #[param(default = 500, range = "1..", level = 4, agreed)]
    pairs: u64,
    /// Calls of each variant before those that are timed.
    #[param(default = 2, level = 5, agreed)]
    warm_up: u64,
    /// Start each timed call with a barrier, so that late ranks and the call before do not count.
    #[param(default = true, level = 5, agreed)]
    align: bool,
}

struct Ab(Rc<Alternator>);

struct Alternator {
    host: Host,
    variants: Vec<Variant>,
    params: AbParams,
    results: RefCell<Results>,
    /// Operations with different variants to compare, and those of them that were repeated enough.
    comparable: RefCell<BTreeSet<Operation>>,
    compared: RefCell<BTreeSet<Operation>>,
}

fn open(host: &Host, params: AbParams) -> Result<Ab> {
    let variants = Variant::all(&params.variants, &params.sweep)?;
    let (results, comparable, compared) = Default::default();
    Ok(Ab(Rc::new(Alternator {
        host: host.clone(),
        variants,
        params,
        results,
        comparable,
        compared,
    })))
}

impl Addon for Ab {
    fn collectives(&self) -> Option<CollRef> {
        Some(coll::layer(&self.0))
    }

    fn report(&self) -> Result<Vec<u8>> {
        let (ab, mut results) = (&self.0, self.0.results.take());
        let calls = (ab.params.warm_up + 1) * ab.variants.len() as u64;
        for operation in ab.comparable.take().difference(&ab.compared.take()) {
            let why = format!("no size came {calls} times on one communicator");
            results.add_obstacle(*operation, why);
        }
        results.encode()
    }

    fn conclude(&self, reports: Vec<Vec<u8>>) -> Result<String> {
        Ok(Results::of_slowest_ranks(&reports)?.text(self.0.variants.len()))
    }
}

#[derive(Default)]
struct PerTeam {
    /// For each variant, the team with its settings if it has any.
    teams: OnceCell<Vec<Option<TeamRef>>>,
    series: RefCell<HashMap<CallShape, Series>>,
}

/// The calls of one shape on one communicator.
struct Series {
    /// The baseline and the rivals that differ from it; none if there is nothing to compare.
    entrants: Rc<[Entrant]>,
    calls: u64,
    /// Each entrant's time in the round under way.
    times: Vec<u64>,
}

struct Entrant {
    variant: usize,
    via: String,
    heading: Heading,
}

impl Collectives for Alternator {
    type State = PerTeam;

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "alternate", with alternate);

    fn accepts(&self, _: &Algorithm<Self>, team: &TeamShape, call: &CallShape) -> Result<()> {
        const UNTIMED: &str = "only blocking calls are compared: the time of the other forms \
                               depends on what the program does meanwhile";
        match (team.size, call.form) {
            (1, _) => Err(Error::declined("there is only one rank")),
            (_, Form::Blocking) => Ok(()),
            _ => {
                self.results.borrow_mut().add_obstacle(call.operation, UNTIMED.into());
                Err(Error::declined(UNTIMED))
            }
        }
    }
}

impl Alternator {
    /// A mistake in the settings ends the job, whatever its error handler.
    fn teams(&self, team: &TeamRef) -> Vec<Option<TeamRef>> {
        let with_settings = |Variant { settings, .. }: &Variant| {
            let fail = |error: Error| self.host.abort(&error.context(format!("ab: `{settings}`")));
            (!settings.is_empty()).then(|| team.with_settings(settings).map_err(fail).ok())?
        };
        self.variants.iter().map(with_settings).collect()
    }

    fn entrants(&self, cx: Coll<'_>, teams: &[Option<TeamRef>]) -> Result<Vec<Entrant>> {
        let (operation, own) = (cx.call().operation, cx.team());
        let note = |why| self.results.borrow_mut().add_obstacle(operation, why);
        let mut entrants: Vec<Entrant> = Vec::new();
        for (index, (variant, team)) in self.variants.iter().zip(teams).enumerate() {
            let name = letter(index);
            let selected = cx.select(team.as_ref().unwrap_or(&own), &variant.via);
            let via = match selected.and_then(|choice| variant.require_named(choice)) {
                Err(why) if why.is_declined() => {
                    note(format!("{name}, `{}`, cannot run it: {}", variant.via, why.summary()));
                    if index == 0 { return Ok(Vec::new()) } else { continue }
                }
                selected => selected?.to_string(),
            };
            let label = format!("{via} {}", variant.settings).trim_end().to_owned();
            if let Some(same) = entrants.iter().find(|other| other.heading.labels[1] == label) {
                note(match self.variants[same.variant].via.is_empty() {
                    true => format!(
                        "{name} runs {label}, which selection chooses anyway, and so is variant A too; \
                         name another baseline before it, as in `basic,{}`",
                        variant.via
                    ),
                    false => format!("{} and {name} both run {label}", letter(same.variant)),
                });
                continue;
            }
            let baseline = entrants.first().map_or(&label, |it| &it.heading.labels[1]).clone();
            let (operation, ranks) = (operation.to_string(), cx.size());
            let heading = Heading { operation, ranks, rival: index, labels: [baseline, label] };
            entrants.push(Entrant { variant: index, via, heading });
        }
        if entrants.len() < 2 {
            return Ok(Vec::new());
        }
        self.comparable.borrow_mut().insert(operation);
        Ok(entrants)
    }
}

/// The entrants of this call's series and the call's number there, unless it is to run as usual.
fn next_turn(
    this: &Attached<Alternator>,
    cx: Coll<'_>,
    teams: &[Option<TeamRef>],
) -> Result<Option<(Rc<[Entrant]>, u64)>> {
    let (ab, shape, mut all) = (&this.component, cx.shape()?, this.state.series.borrow_mut());
    if !all.contains_key(&shape) && all.len() < MAX_SHAPES {
        let entrants = ab.entrants(cx, teams)?;
        all.insert(
            shape,
            Series { times: vec![0; entrants.len()], entrants: entrants.into(), calls: 0 },
        );
    }
    let Some(series) = all.get_mut(&shape) else { return Ok(None) };
    let rounds = ab.params.warm_up.saturating_add(ab.params.pairs);
    let is_timed = series.calls < rounds.saturating_mul(series.entrants.len() as u64);
    series.calls += 1;
    Ok(is_timed.then(|| (series.entrants.clone(), series.calls - 1)))
}

async fn alternate<'a>(
    this: &'a Attached<Alternator>,
    cx: Coll<'a>,
    call: AnyCall<'a>,
) -> Result<()> {
    let (ab, team, shape) = (&this.component, cx.team(), cx.shape()?);
    if team.errand().is_some() {
        return cx.pass_down().await;
    }
    let teams = this.state.teams.get_or_init(|| ab.teams(&team));
    let Some((entrants, turn)) = next_turn(this, cx, teams)? else { return cx.pass_down().await };
    let (round, place) = (turn / entrants.len() as u64, turn as usize % entrants.len());
    let labels = [shape.operation.index(), shape.bytes, shape.item, shape.commutative.into()];
    let seed = labels.into_iter().map(|it| it as u64).fold(team.context(), Context::derive);
    let index = order(entrants.len(), seed.derive(round))[place];

    if ab.params.align {
        cx.nested(&team, "", Operation::BARRIER, Barrier).await?;
    }
    let Entrant { variant, via, .. } = &entrants[index];
    let team = teams[*variant].as_ref().unwrap_or(&team);
    let (took, outcome) = timed(&ab.host, || cx.nested(team, via, shape.operation, call)).await;

    let mut all = this.state.series.borrow_mut();
    let times = &mut all.get_mut(&shape).expect("it has had a turn").times;
    times[index] = took;
    if place + 1 == entrants.len() && round >= ab.params.warm_up {
        ab.compared.borrow_mut().insert(shape.operation);
        // The rounds of one series stay together, and in their order.
        let round = (seed.0 << 32).wrapping_add(round);
        for (rival, time) in entrants.iter().zip(&*times).skip(1) {
            ab.results.borrow_mut().add(&rival.heading, shape.bytes, round, [times[0], *time]);
        }
    }
    outcome
}
