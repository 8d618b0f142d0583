//! A job on one thread, and the runs that it makes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Duration;

use mortise_abi::btl::BtlRef;
use mortise_abi::coll::Operation;
use mortise_abi::{Context, Peer};
use mortise_mca::{Mca, Sources};
use mortise_plugin::{Error, Result};
use mortise_runtime::conventions::{DIALECT, NAME};
use mortise_runtime::local::{Clock, Job, Plan};

use crate::buffers::BufferFactory;
use crate::counter::MessageCounter;
use crate::execution::Execution;
use crate::fabric::{Fabric, Port};
use crate::program::{self, Program};
use crate::reference::Reference;
use crate::replay::{Player, Script};
use crate::{Among, Case, Machine, Network, Outcome, Ran, Replayed, Span, Trace, rng};

/// How many links an outcome names.
const BUSIEST_LINKS: usize = 5;

/// Running ranks. They keep their state from one case to the next, as in a real job.
pub struct Simulation {
    job: Job,
    fabric: Option<Rc<RefCell<Fabric>>>,
    counter: Rc<MessageCounter>,
    has_payloads: bool,
    skew: Duration,
    /// The calls of each algorithm so far, on all ranks together.
    calls: BTreeMap<Ran, u64>,
    runs: u64,
    /// Ranks may be in the middle of calls, which would be mixed up with those of another case.
    failed: bool,
}

impl Simulation {
    /// Starts the ranks with no settings but the machine's. A misspelt one is an error.
    pub fn new(machine: &Machine) -> Result<Self> {
        let mut sources = Sources::new(NAME);
        sources.mca("mca_base_strict", "true")?;
        machine.settings.iter().try_for_each(|(name, value)| sources.mca(name, value))?;
        let simulation = Self::with_mca(machine, Mca::new(&sources, DIALECT)?)?;
        simulation.job.ranks()[0].mca().validate()?;
        Ok(simulation)
    }

    /// Starts the ranks with the settings and plugins of `mca`, in place of the machine's.
    pub fn with_mca(machine: &Machine, mca: impl Into<Rc<Mca>>) -> Result<Self> {
        if machine.nodes.is_empty() {
            return Err(Error::other("cannot simulate a machine without ranks"));
        }
        let mca: Rc<Mca> = mca.into();
        let fabric = match &machine.network {
            Network::Modelled(model) => Some(Rc::new(Fabric::new(machine, model, &mca)?.into())),
            Network::Real if machine.has_payloads => None,
            Network::Real => return Err(Error::other("real btls need payloads")),
        };
        let counter = Rc::new(MessageCounter::new(machine));
        let mut plan = Plan::new(mca, machine.nodes.clone());
        plan.places.clone_from(&machine.places);
        plan.witness = Some(counter.clone());
        if let Some(fabric) = &fabric {
            plan.btl = Some(Box::new(|me| BtlRef::new(Port::new(fabric, me))));
            plan.clock = Some(Box::new(|me| clock(fabric.clone(), me)));
        }
        let job = Job::start(&plan)?;
        drop(plan);
        let Machine { has_payloads, skew, .. } = *machine;
        Ok(Self {
            job,
            fabric,
            counter,
            has_payloads,
            skew,
            calls: BTreeMap::new(),
            runs: 0,
            failed: false,
        })
    }

    /// The ranks, in order.
    pub fn ranks(&self) -> &[mortise_runtime::Runtime] {
        self.job.ranks()
    }

    /// The distinct warnings that the ranks have given since the last call.
    pub fn take_warnings(&self) -> Vec<Error> {
        self.job.take_warnings()
    }

    /// Runs `case` and checks it. After a failure no other case can run.
    pub fn run(&mut self, case: &Case) -> Result<Outcome> {
        case.validate(self.job.ranks().len())?;
        if !self.has_payloads {
            let reference = Reference::new(case, case.size(self.job.ranks().len()));
            let members =
                HashMap::<_, _>::from_iter((0..reference.ranks).map(|it| (case.member(it), it)));
            let script = |rank| Ok(reference.script(members.get(&rank).copied()));
            return self.play(script, &mut |_| {}).map(|replayed| replayed.outcome);
        }
        self.begin()?;
        let outcome = self.execute(case, None)?;
        if case.operation == Operation::BARRIER {
            let late = rng(case.seed, [self.runs as usize]).usize(..case.size(self.ranks().len()));
            self.execute(case, Some(late))?;
        }
        self.failed = false;
        Ok(outcome)
    }

    /// Runs a recorded program, and tells `observe` of each call as it ends. The machine has the
    /// trace's ranks, and no payloads.
    pub fn replay(
        &mut self,
        trace: &Trace,
        observe: &mut dyn FnMut(&Span<'_>),
    ) -> Result<Replayed> {
        if self.has_payloads || self.job.ranks().len() != trace.ranks() {
            return Err(Error::other(format!(
                "the trace needs {} ranks without payloads",
                trace.ranks()
            )));
        }
        self.play(|rank| trace.script(rank), observe)
    }

    fn begin(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.failed, true) {
            true => Err(Error::other("the simulation cannot go on after a failure")),
            false => Ok(()),
        }
    }

    fn play<'a>(
        &mut self,
        script: impl Fn(usize) -> Result<Script<'a>>,
        observe: &mut dyn FnMut(&Span<'_>),
    ) -> Result<Replayed> {
        let scripts = (0..self.job.ranks().len()).map(script).collect::<Result<_>>()?;
        self.begin()?;
        self.runs += 1;
        let fabric = self.fabric.as_deref().expect("a job without payloads has a model");
        let player =
            Player::new(&self.job, fabric, Context::default().derive(self.runs), scripts, observe);
        let mut execution = Execution::begin(&self.job, Some(fabric), self.skew, player);
        execution.run_until_quiet()?;
        execution.require_done()?;
        let (time, costs) = (execution.time(), execution.programs.into_costs());
        let outcome = self.outcome(time, 0)?;
        self.failed = false;
        Ok(costs.with(outcome))
    }

    /// A `late` rank starts only once the others can do no more, and none may be done by then.
    fn execute(&mut self, case: &Case, late: Option<usize>) -> Result<Outcome> {
        self.runs += 1;
        let reference = Reference::new(case, case.size(self.job.ranks().len()));
        let shapes = BufferFactory::shapes(&reference)?;
        let mut factory = BufferFactory::new(&reference, &shapes);
        let (op, context) = (program::operation(&factory), Context::default().derive(self.runs));
        let programs =
            self.job.ranks().iter().map(|rank| Program::new(rank, &mut factory, &op, context));
        let programs = programs.collect::<Result<Vec<_>>>()?;

        let mut execution =
            Execution::begin(&self.job, self.fabric.as_deref(), self.skew, programs);
        execution.held_back = late.map(|late| case.member(late));
        execution.run_until_quiet()?;
        if let Some(late) = execution.held_back.take().and(late) {
            let is_through = |&rank: &usize| execution.programs[case.member(rank)].ended() > 0;
            if let Some(early) = reference.groups(late).1.find(is_through) {
                return Err(Error::other(format!(
                    "rank {early} left a barrier before rank {late} came"
                )));
            }
            execution.run_until_quiet()?;
        }
        execution.require_done()?;

        let digest = check(&mut factory, &execution.programs)?;
        let time = execution.time();
        drop(execution);
        self.outcome(time, digest)
    }

    fn outcome(&mut self, time: Duration, digest: u64) -> Result<Outcome> {
        let links = self.fabric.as_ref().map(|fabric| fabric.borrow().busiest_links(BUSIEST_LINKS));
        let busiest_links = links.unwrap_or_default();
        match self.counter.close() {
            (_, Some(peer)) => Err(Error::other(format!("a message to {peer} was never received"))),
            (figures, None) => {
                Ok(Outcome { time, digest, busiest_links, ran: self.newly_run(), ..figures })
            }
        }
    }

    fn newly_run(&mut self) -> BTreeSet<Ran> {
        let mut calls = BTreeMap::new();
        for usage in self.job.ranks().iter().flat_map(|rank| rank.collectives_run()) {
            let name = format!("{}:{}", usage.component, usage.algorithm);
            let ran = Ran {
                nested: usage.nested,
                operation: usage.operation,
                name,
                reason: usage.reason,
            };
            *calls.entry(ran).or_default() += usage.calls;
        }
        let before = std::mem::replace(&mut self.calls, calls);
        let grown = self.calls.iter().filter(|(ran, calls)| before.get(ran) != Some(calls));
        grown.map(|(ran, _)| ran.clone()).collect()
    }
}

fn clock(fabric: Rc<RefCell<Fabric>>, me: Peer) -> Clock {
    Rc::new(move || fabric.borrow().clock(me.index()) / 1000)
}

/// Checks every rank's buffers, and returns a hash of all results.
fn check<'a>(factory: &mut BufferFactory<'a>, programs: &[Program<'a>]) -> Result<u64> {
    let case = factory.reference.case;
    let all_alike = case.operation == Operation::ALLREDUCE && case.among == Among::World;
    let mut digest = Context::default();
    for call in 0..case.calls {
        let mut first = None;
        for rank in 0..factory.reference.ranks {
            let result = factory.check(programs[case.member(rank)].buffers(call), call)?;
            if all_alike && *first.get_or_insert(result) != result {
                return Err(Error::other(format!(
                    "ranks 0 and {rank} have results with different bits"
                )));
            }
            digest = digest.derive(result);
        }
    }
    Ok(digest.0)
}
