//! A job on one thread, and the loop that drives it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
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
use crate::network::{Fabric, Port, Time};
use crate::program::{self, Program};
use crate::reference::Reference;
use crate::{Among, Case, Machine, Network, Outcome, Ran, rng};

/// Turns of all ranks in which nothing moves, before real btls are taken to be stuck.
const MAX_IDLE_TURNS: usize = 100;

/// Running ranks. They keep their state from one case to the next, as in a real job.
pub struct Simulation {
    job: Job,
    fabric: Option<Rc<RefCell<Fabric>>>,
    counter: Rc<MessageCounter>,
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
        let fabric = match &machine.network {
            Network::Modelled(model) => Some(Rc::new(Fabric::new(model, &machine.nodes).into())),
            Network::Real => None,
        };
        let counter = Rc::new(MessageCounter::new(&machine.nodes));
        let mut plan = Plan::new(mca, machine.nodes.clone());
        plan.places.clone_from(&machine.places);
        plan.witness = Some(counter.clone());
        if let Some(fabric) = &fabric {
            plan.btl = Some(Box::new(|me| BtlRef::new(Port::new(fabric, me))));
            plan.clock = Some(Box::new(|me| clock(fabric.clone(), me)));
        }
        let job = Job::start(&plan)?;
        drop(plan);
        Ok(Self { job, fabric, counter, calls: BTreeMap::new(), runs: 0, failed: false })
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
        if std::mem::replace(&mut self.failed, true) {
            return Err(Error::other("the simulation cannot go on after a failure"));
        }
        let outcome = self.execute(case, None)?;
        if case.operation == Operation::BARRIER {
            let late = rng(case.seed, [self.runs as usize]).usize(..case.size(self.ranks().len()));
            self.execute(case, Some(late))?;
        }
        self.failed = false;
        Ok(outcome)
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

        let start = self.fabric.as_ref().map_or(0, |fabric| fabric.borrow_mut().align_clocks());
        let held_back = late.map(|late| case.member(late));
        let mut execution = Execution { simulation: self, programs, held_back, end: start };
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
        let time = Duration::from_nanos((execution.end - start) / 1000);
        drop(execution);
        match self.counter.close() {
            (_, Some(peer)) => Err(Error::other(format!("a message to {peer} was never received"))),
            (figures, None) => Ok(Outcome { time, digest, ran: self.newly_run(), ..figures }),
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
    Rc::new(move || fabric.borrow().clocks[me.index()] / 1000)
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

/// One case under way.
struct Execution<'a> {
    simulation: &'a Simulation,
    programs: Vec<Program<'a>>,
    held_back: Option<usize>,
    /// When the last call so far ended.
    end: Time,
}

impl Execution<'_> {
    fn run_until_quiet(&mut self) -> Result<()> {
        let fabric = self.simulation.fabric.as_ref();
        let mut idle_turns = 0;
        while idle_turns == 0
            || fabric.is_none() && !self.is_done() && self.may_yet_move(idle_turns)
        {
            idle_turns += 1;
            for rank in 0..self.programs.len() {
                if self.turn(rank)? {
                    idle_turns = 0;
                }
            }
            while let Some(rank) = fabric.and_then(|fabric| fabric.borrow_mut().deliver_next()) {
                self.turn(rank)?;
            }
        }
        Ok(())
    }

    fn may_yet_move(&self, idle_turns: usize) -> bool {
        // While one rank is held back, a standstill is what the others are expected to come to.
        (self.held_back.is_none() || idle_turns < MAX_IDLE_TURNS)
            && self.simulation.job.may_yet_move(idle_turns)
    }

    /// Lets one rank do all that it can. Returns whether that was anything.
    fn turn(&mut self, rank: usize) -> Result<bool> {
        let (Simulation { job, fabric, .. }, program) = (self.simulation, &mut self.programs[rank]);
        let mut moved = false;
        loop {
            let called = self.held_back != Some(rank)
                && program.advance().map_err(|error| error.context(format!("rank {rank}")))?;
            if let Some(fabric) = fabric.as_ref().filter(|_| called) {
                self.end = self.end.max(fabric.borrow().clocks[rank]);
            }
            if !job.step(rank)? && !called {
                return Ok(moved);
            }
            moved = true;
        }
    }

    fn is_done(&self) -> bool {
        self.programs.iter().all(Program::is_done)
    }

    fn require_done(&self) -> Result<()> {
        let mut stuck = (0..self.programs.len()).filter(|&rank| !self.programs[rank].is_done());
        let Some(first) = stuck.next() else { return Ok(()) };
        let who = match stuck.count() {
            0 => format!("rank {first} waits"),
            others => format!("rank {first} and {others} more wait"),
        };
        Err(Error::other("deadlock").because(format!("{who}, and no message is under way")))
    }
}
