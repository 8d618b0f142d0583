//! A whole job on one thread: many ranks, each with its own real components.
//!
//! Nothing here may wait, since the others could not run meanwhile. Start the nonblocking form
//! of an operation on each rank, and then drive them all with [`Job::run_until`] or [`Job::wait`].

use crate::progress::lock::RuntimeLock;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};

pub use mortise_abi::Distance;
use mortise_abi::btl::{Abilities, BtlRef};
use mortise_abi::pmi::{Pmi, PmiRef};
use mortise_abi::pml::Envelope;
use mortise_abi::{Class, Peer, pmi};
use mortise_mca::Mca;
use mortise_plugin::{Error, List, Result};
use parking_lot::Mutex;

use crate::Status;
use crate::lifecycle::boot::Boot;
use crate::lifecycle::runtime::Runtime;
use crate::objects::Data;
use crate::process::Process;
use crate::process::job_wide::JobWide;
use crate::process::node::{Node, NodeFile};
pub use crate::process::place::Place;
pub use crate::process::{Clock, Witness};
use crate::progress::engine::Engine;
use crate::progress::request::{Kind, Request, State};

/// What a job on one thread looks like.
pub struct Plan<'a> {
    /// For each rank, its node.
    pub nodes: Vec<u32>,
    /// For each rank, where in its node it runs. Of those beyond its end, nothing is known.
    pub places: Vec<Place>,
    /// Gives each rank its settings and components. Ranks may share one.
    pub mca: Box<dyn Fn(Peer) -> Rc<Mca> + 'a>,
    /// Gives each rank a btl in place of all the btl components.
    pub btl: Option<Box<dyn Fn(Peer) -> BtlRef + 'a>>,
    /// Gives each rank a clock in place of the real one.
    pub clock: Option<Box<dyn Fn(Peer) -> Clock + 'a>>,
    pub witness: Option<Rc<dyn Witness>>,
}

impl Plan<'_> {
    /// Ranks on the given nodes that share `mca`, with real btls and the real clock.
    pub fn new(mca: impl Into<Rc<Mca>>, nodes: Vec<u32>) -> Self {
        let mca = mca.into();
        Self {
            nodes,
            places: Vec::new(),
            mca: Box::new(move |_| mca.clone()),
            btl: None,
            clock: None,
            witness: None,
        }
    }
}

/// A modelled clock sees only the messages that pass through the btl.
fn require_pml_over_btls(engine: &Engine) -> Result<()> {
    let opened = engine.opened();
    if opened.network.borrow().is_none() {
        return Ok(());
    }
    Err(Error::other(format!("cannot simulate with pml/{}", opened.pml_name.borrow()))
        .because("it has a network of its own, so its messages would bypass the model")
        .help("choose a pml that uses btls, with `--mca pml NAME`"))
}

/// The ranks of a job on one thread.
pub struct Job {
    ranks: Vec<Runtime>,
    warnings: Rc<RefCell<Vec<Error>>>,
}

impl Job {
    /// Starts all ranks.
    pub fn start(plan: &Plan<'_>) -> Result<Self> {
        let warnings = Rc::default();
        let launcher = Launcher::new(plan.nodes.clone());
        let job_wide = Rc::new(JobWide::new(&plan.nodes));
        let btls: Vec<_> = (0..plan.nodes.len() as u32)
            .map(|rank| plan.btl.as_ref().map(|btl| btl(Peer(rank))))
            .collect();
        let is_shared_memory = |btl: &BtlRef| btl.limits().abilities.has(Abilities::SHARED_MEMORY);
        let shares_memory = btls.iter().flatten().all(is_shared_memory);
        let mut files = HashMap::new();
        let mut engines = Vec::new();
        for me in (0..plan.nodes.len() as u32).map(Peer) {
            // All ranks share one list of nodes, which is in `job_wide`.
            let (pmi, job) = (launcher.client(me), describe(me.0, List::from_iter([])));
            let mut process = Process::in_job((plan.mca)(me), pmi, job, job_wide.clone(), None)?;
            process.kept_warnings = Some(Rc::clone(&warnings));
            process.is_modelled = plan.btl.is_some();
            process.place = plan.places.get(me.index()).copied().unwrap_or_default().into();
            process.witness = plan.witness.clone();
            if let Some(clock) = &plan.clock {
                process.clock = clock(me);
            }
            // A modelled job may have more nodes than a process has descriptors.
            let create = || match shares_memory {
                true => NodeFile::create(process.locals.len()).map(Rc::new),
                false => Err(Error::other("this job's btl does not use shared memory")),
            };
            let file = files.entry(process.node_of(me)).or_insert_with(create).clone();
            process.node.get_or_init(|| Ok(Node::new(file?, &process.locals, me)));
            engines.push(Engine::new(process, RuntimeLock::held(), super::boot::join));
        }

        for (engine, btl) in engines.iter().zip(btls) {
            engine.open_components(btl)?;
            if plan.clock.is_some() {
                require_pml_over_btls(engine)?;
            }
        }
        let boots: Vec<_> = engines.iter().map(Boot::new).collect();
        let mut joining: Vec<_> = boots.iter().map(|boot| Box::pin(boot.join())).collect();
        while !joining.is_empty() {
            let mut unfinished = Vec::new();
            for mut future in joining {
                match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(end) => end?,
                    Poll::Pending => unfinished.push(future),
                }
            }
            joining = unfinished;
        }
        let ranks = engines.iter().map(|engine| {
            let runtime = Runtime::assemble(engine.clone())?;
            runtime.start_world().map(|()| runtime)
        });
        Ok(Self { ranks: ranks.collect::<Result<_>>()?, warnings })
    }

    /// The ranks, in order.
    pub fn ranks(&self) -> &[Runtime] {
        &self.ranks
    }

    /// The distinct warnings that ranks have given since the last call.
    pub fn take_warnings(&self) -> Vec<Error> {
        self.warnings.take()
    }

    /// One round of progress on one rank. Returns whether anything happened, or the error that
    /// would have ended a real job.
    pub fn step(&self, rank: usize) -> Result<bool> {
        let engine = &self.ranks[rank].engine;
        let moved = engine.progress() || engine.or_abort(engine.pml().stalled());
        match engine.failure() {
            Some(error) => Err(error.clone().context(format!("rank {rank}"))),
            None => Ok(moved),
        }
    }

    /// Whether a rank that has nothing to do now could sleep until a frame arrives. If not, a btl or
    /// an add-on has put something off, and wants to be polled again.
    pub fn may_sleep(&self, rank: usize) -> Result<bool> {
        let mut btls = self.ranks[rank].engine.transports().all.iter();
        btls.try_fold(true, |all, transport| Ok(transport.route.btl().may_sleep()? && all))
    }

    /// Starts a send as the pml sees it, with no communicator.
    pub fn send(
        &self,
        (rank, to): (usize, Peer),
        envelope: Envelope,
        data: Data<'_>,
        synchronous: bool,
    ) -> Result<Request> {
        let pml = self.ranks[rank].engine.pml();
        // SAFETY: `Data` vouches for the buffer.
        if !synchronous && unsafe { pml.send_now(to, &envelope, &data.buffer()) }? {
            return Ok(Request::DONE);
        }
        self.post(rank, Kind::Send { to, dest: to.0 as i32, synchronous }, envelope, data)
    }

    /// Likewise a receive.
    pub fn receive(&self, rank: usize, pattern: Envelope, into: Data<'_>) -> Result<Request> {
        self.post(rank, Kind::Receive, pattern, into)
    }

    /// Whether such a receive would match a message now.
    pub fn probe(&self, rank: usize, pattern: &Envelope) -> Result<bool> {
        self.ranks[rank].engine.pml().probe(pattern, &mut Status::default())
    }

    fn post(&self, rank: usize, kind: Kind, envelope: Envelope, data: Data<'_>) -> Result<Request> {
        let engine = &self.ranks[rank].engine;
        let record = engine.requests.add_transfer(kind, envelope, data.buffer())?;
        record.with_extras(|extras| extras.keep = Some(Box::new(data.ty().clone())));
        // SAFETY: `Data` vouches for the memory, and the record keeps the type.
        unsafe { engine.post(record) };
        Ok(record.handle())
    }

    /// Whether another round is worth trying after so many in which no rank moved. It may sleep first.
    pub fn may_yet_move(&self, idle_rounds: usize) -> bool {
        /// A btl may take a few polls to notice room.
        const POLLS: usize = 100;
        /// The kernel takes time to move bytes, and an add-on may hold frames back.
        const MILLISECONDS: usize = 10_000;
        let takes_time = |rank: &Runtime| {
            rank.engine.transports().has_costly() || !rank.engine.addons.is_empty()
        };
        if idle_rounds <= POLLS {
            return true;
        }
        let is_patient = idle_rounds <= POLLS + MILLISECONDS && self.ranks.iter().any(takes_time);
        if is_patient {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        is_patient
    }

    /// Steps all ranks in turn until `done` holds. It is an error if none can move before that.
    pub fn run_until(&self, mut done: impl FnMut() -> bool) -> Result<()> {
        let mut idle_rounds = 0;
        while !done() {
            let mut moved = false;
            for rank in 0..self.ranks.len() {
                moved |= self.step(rank)?;
            }
            idle_rounds = if moved { 0 } else { idle_rounds + 1 };
            if !self.may_yet_move(idle_rounds) {
                return Err(Class::OTHER.error("deadlock: no rank can make progress"));
            }
        }
        Ok(())
    }

    /// Runs until each rank's request has ended, and returns their statuses or the first error.
    pub fn wait(&self, requests: &[(usize, Request)]) -> Result<Vec<Status>> {
        let active = |&(rank, request): &(usize, Request)| {
            matches!(self.ranks[rank].state(request), Ok(State::Active))
        };
        self.run_until(|| !requests.iter().any(active))?;
        requests.iter().map(|&(rank, request)| self.ranks[rank].wait(request)?.result()).collect()
    }
}

/// A launcher for ranks that share a process.
pub struct Launcher {
    nodes: Vec<u32>,
    values: Mutex<HashMap<(u32, String), Vec<u8>>>,
    /// How many fences each rank has entered, all together.
    arrivals: AtomicUsize,
}

impl Launcher {
    /// `nodes` holds the node of each rank.
    pub fn new(nodes: Vec<u32>) -> Arc<Self> {
        Arc::new(Self { nodes, values: Mutex::default(), arrivals: AtomicUsize::new(0) })
    }

    /// What the rank `me` talks to it through.
    pub fn client(self: &Arc<Self>, me: Peer) -> PmiRef {
        PmiRef::new(Client { launcher: self.clone(), rank: me.0, fences: 0 })
    }
}

fn describe(rank: u32, nodes: List<u32>) -> pmi::Job {
    pmi::Job { name: "local".into(), rank, nodes, application: 0, universe: 0 }
}

struct Client {
    launcher: Arc<Launcher>,
    rank: u32,
    fences: usize,
}

impl Pmi for Client {
    fn job(&mut self) -> Result<pmi::Job> {
        Ok(describe(self.rank, self.launcher.nodes.iter().copied().collect()))
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        self.launcher.values.lock().insert((self.rank, key.to_owned()), value.to_vec());
        Ok(())
    }

    fn begin_fence(&mut self) -> Result<()> {
        self.fences += 1;
        self.launcher.arrivals.fetch_add(1, SeqCst);
        Ok(())
    }

    fn fence_is_over(&mut self) -> Result<bool> {
        Ok(self.launcher.arrivals.load(SeqCst) >= self.fences * self.launcher.nodes.len())
    }

    fn descriptor(&mut self) -> Option<i32> {
        None
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let value = self.launcher.values.lock().get(&(rank, key.to_owned())).cloned();
        value.ok_or_else(|| Class::INTERN.error(format!("rank {rank} has not put `{key}`")))
    }

    fn abort(&mut self, _: i32, _: &str) -> Result<()> {
        Ok(())
    }

    fn finalize(&mut self) -> Result<()> {
        Ok(())
    }
}
