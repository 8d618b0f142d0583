//! One rank's MPI, from start to end.

use std::rc::Rc;
use std::sync::Arc;

use mortise_abi::pmi::{self, Environment};
use mortise_abi::{Context, Peer};
use mortise_link::env;
use mortise_mca::{Mca, Record};
use mortise_plugin::{Error, Result};

use crate::boot::{Boot, open_best};
use crate::coll::{Selector, Usage};
use crate::engine::Engine;
use crate::host::ProcessEnvironment;
use crate::process::Process;
use crate::{Comm, Group, Lane, SendBuffer, activity, conventions, show};

const RANK_VARIABLES: [&str; 3] = ["PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// One rank of a job. Every method is to be called inside its [`Lane`].
pub struct Runtime {
    pub(crate) engine: Rc<Engine>,
    world: Comm,
    own: Comm,
}

impl Runtime {
    /// Finds the launcher, joins the job and opens the components that `mca` selects.
    pub fn start(mca: Rc<Mca>, lane: Arc<Lane>) -> Result<Self> {
        activity::attach();
        // A launcher's variable labels what is logged before a pmi component tells the rank.
        if let Some(rank) = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()) {
            mca.set_log_label(&format!("rank {rank}"));
        }
        crate::sole::claim()?;
        conventions::declare_all(&mca);
        mca.validate()?;
        let environment = Environment::new(ProcessEnvironment);
        let (pmi, record) = open_best::<pmi::Framework>(&mca, |pmi| pmi.open(&environment))?;
        let process = Process::new(mca, pmi)?;
        process.mca.set_log_label(&process.me().to_string());
        let engine = Engine::new(process, lane);
        engine.records.borrow_mut().push(record);
        let selector = Boot::new(&engine).run()?;
        if engine.process.me() == Peer(0) {
            show::show_parameters(&engine.process.mca)?;
        }
        Self::assemble(engine, selector).inspect(|_| activity::start_timing())
    }

    /// Whether the user asked for a thread that does nothing but [`Runtime::wait_until`] the end.
    pub fn wants_progress_thread(mca: &Mca) -> Result<bool> {
        Ok(mca.params::<crate::process::MpiParams>("mpi")?.async_progress)
    }

    pub(crate) fn assemble(engine: Rc<Engine>, selector: Rc<Selector>) -> Result<Self> {
        let process = &engine.process;
        let job = Context::default().derive_named(&process.job.name);
        let comm = |label, group| Comm::new(&engine, &selector, job.derive(label), group, None);
        let world = comm(0, Group::first(process.size() as u32))?;
        let own = comm(1, Group::from_peers(vec![process.me()]))?;
        engine.records.borrow_mut().push(world.coll_record());
        Ok(Self { engine, world, own })
    }

    /// `MPI_COMM_WORLD`.
    #[inline]
    pub fn world(&self) -> &Comm {
        &self.world
    }

    /// `MPI_COMM_SELF`.
    #[inline]
    pub fn comm_self(&self) -> &Comm {
        &self.own
    }

    /// This process.
    pub fn me(&self) -> Peer {
        self.engine.process.me()
    }

    /// Its settings and components.
    pub fn mca(&self) -> &Rc<Mca> {
        &self.engine.process.mca
    }

    /// Its lock.
    #[inline]
    pub fn lane(&self) -> &Lane {
        &self.engine.lane
    }

    /// `MPI_APPNUM`, if the launcher gave one.
    pub fn application(&self) -> Option<u32> {
        self.engine.process.job.application.try_into().ok()
    }

    /// `MPI_UNIVERSE_SIZE`, if the launcher gave one.
    pub fn universe(&self) -> Option<u32> {
        Some(self.engine.process.job.universe).filter(|size| *size > 0)
    }

    /// The name of this node, real or virtual.
    pub fn processor_name() -> String {
        std::env::var(env::NODE_NAME)
            .unwrap_or_else(|_| rustix::system::uname().nodename().to_string_lossy().into_owned())
    }

    /// The buffer of buffered sends on communicators that have none of their own.
    pub fn send_buffer(&self) -> &SendBuffer {
        &self.engine.send_buffer
    }

    /// One round of progress. Returns whether anything happened.
    pub fn poll(&self) -> bool {
        self.engine.poll()
    }

    /// Makes progress until `done` holds.
    #[inline]
    pub fn wait_until(&self, done: impl FnMut() -> bool) {
        self.engine.wait_until(done);
    }

    /// Likewise. If that takes long, `awaited` says what for, to explain a job that is stuck.
    #[inline]
    pub fn wait_on(&self, awaited: impl Fn() -> activity::Awaited, done: impl FnMut() -> bool) {
        self.engine.wait_on(awaited, done);
    }

    /// How the components of each framework were chosen; for `coll`, on the world.
    pub fn records(&self) -> Vec<Record> {
        self.engine.records.borrow().clone()
    }

    /// The btl that carries messages to `peer`, which is contacted if it has not been.
    pub fn transport_to(&self, peer: Peer) -> Result<String> {
        Ok(self.engine.transports().route(&self.engine.process, peer)?.name.clone())
    }

    /// The peers that have been contacted, each with its btl.
    pub fn contacts(&self) -> Vec<(Peer, String)> {
        let transports = self.engine.transports();
        let routes = transports.routes.borrow();
        routes.iter().map(|(peer, index)| (*peer, transports.all[*index].name.clone())).collect()
    }

    /// A number that is equal for the peers of one node.
    pub fn node_of(&self, peer: Peer) -> u32 {
        self.engine.process.node_of(peer)
    }

    /// The collective algorithms that have run.
    pub fn collectives_run(&self) -> Vec<Usage> {
        self.engine.tally.usage()
    }

    /// Shows a warning, once per job.
    pub fn warn(&self, warning: &Error) {
        self.engine.process.warn(warning);
    }

    /// Ends the whole job with exit status `code`, and tells the user `text`.
    pub fn abort(&self, code: i32, text: &str) -> ! {
        self.engine.process.abort(code, text)
    }

    /// Leaves the job, once all that was sent has left and every rank has come this far.
    pub fn finalize(&self) -> Result<()> {
        let (engine, pmi) = (&self.engine, &self.engine.process.pmi);
        activity::report_profile();
        self.send_buffer().flush(self);
        engine.addons.conclude(self.world())?;
        engine.wait_until(|| {
            let btls = &engine.transports().all;
            engine.pml().is_flushed() && btls.iter().all(|t| t.route.btl().is_flushed())
        });
        engine.transports().all.iter().for_each(|transport| transport.route.btl().leave());
        self.report_account();
        pmi.begin_fence()?;
        let mut over = Ok(false);
        engine.sleep_until(pmi.descriptor(), || {
            if matches!(over, Ok(false)) {
                over = pmi.fence_is_over();
            }
            !matches!(over, Ok(false))
        });
        over?;
        pmi.finalize()
    }
}
