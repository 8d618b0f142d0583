//! One rank's MPI, from start to end.

use std::cell::{Cell, OnceCell};
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::thread::JoinHandle;

use mortise_abi::pmi::Environment;
use mortise_abi::{Class, Peer, pmi};
use mortise_link::env;
use mortise_mca::Mca;
use mortise_plugin::{Error, Result};

use super::boot;
use super::dynamic::Dynamic;
use crate::lifecycle::{conventions, show_params};
use crate::objects::send_buffer::{Attachment, SendBuffer};
use crate::objects::{Comm, Data, Group, Op};
use crate::operations::coll::Collective;
use crate::operations::file::Accesses;
use crate::operations::revocation::tend_revocations;
use crate::process::Process;
use crate::process::activity::Activity;
use crate::process::events::{Backlog, EventType};
use crate::process::select::open_best;
use crate::progress::engine::Engine;
use crate::progress::host::ProcessEnvironment;
use crate::progress::lock::RuntimeLock;
use crate::progress::profiler::Profiler;
use crate::progress::request::{self, Kind, Request};
use crate::progress::slow_waits::Awaited;

const RANK_VARIABLES: [&str; 4] = ["PMI_RANK", "PMI_ID", "PMIX_RANK", "SLURM_PROCID"];

/// One rank of a job. Every method is to be called under its [`RuntimeLock`].
pub struct Runtime {
    pub(crate) engine: Rc<Engine>,
    world: OnceCell<Comm>,
    own: Comm,
    /// The ranks have met to end the job, which they do only once.
    has_finalized: Cell<bool>,
}

impl Runtime {
    /// Finds the launcher, joins the job, opens the components that `mca` selects, and makes the world.
    pub fn start(
        mca: Rc<Mca>,
        lock: Arc<RuntimeLock>,
        activity: &'static Activity,
    ) -> Result<Self> {
        let engine = Self::open_engine(mca, lock, activity)?;
        engine.join()?;
        let runtime = Self::assemble(engine)?;
        runtime.start_world()?;
        runtime.start_watching(activity);
        Ok(runtime)
    }

    /// Joins the job that `pmi` describes, as one of several ranks that are threads of this process.
    pub fn start_as_thread(mca: Rc<Mca>, pmi: pmi::PmiRef) -> Result<Self> {
        let engine = Engine::new(Process::new(mca, pmi, None)?, RuntimeLock::held(), boot::join);
        engine.open_components(None)?;
        engine.join()?;
        let runtime = Self::assemble(engine)?;
        runtime.start_world().map(|()| runtime)
    }

    /// Opens a component as the runtime would, for a tool that calls it directly.
    pub fn open<F: mortise_plugin::Framework<Host = mortise_abi::Host>>(
        &self,
        candidate: &mortise_mca::Candidate<F>,
    ) -> Result<F::Module> {
        self.engine.open(candidate)
    }

    /// Starts for sessions. It waits for no other rank, and there is no world yet.
    pub fn start_alone(
        mca: Rc<Mca>,
        lock: Arc<RuntimeLock>,
        activity: &'static Activity,
    ) -> Result<Self> {
        let engine = Self::open_engine(mca, lock, activity)?;
        boot::open_alone(&engine)?;
        Self::assemble(engine).inspect(|runtime| runtime.start_watching(activity))
    }

    fn open_engine(
        mca: Rc<Mca>,
        lock: Arc<RuntimeLock>,
        activity: &'static Activity,
    ) -> Result<Rc<Engine>> {
        mortise_link::rejoin::restore_channels();
        activity.attach();
        if std::env::var_os(env::NO_TERMINAL).is_some() {
            crate::process::sys::buffer_output_by_line();
        }
        // A launcher's variable labels what is logged before a pmi component tells the rank.
        let rank = RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok());
        mca.set_log_label(&format!("rank {}", rank.as_deref().unwrap_or("0")));
        crate::process::single_instance::claim()?;
        conventions::declare_all(&mca);
        mca.validate()?;
        let environment = Environment::new(ProcessEnvironment);
        let (pmi, record) = open_best::<pmi::Framework, _>(&mca, |pmi| pmi.open(&environment))?;
        let mut process = Process::new(mca, pmi, Some(activity))?;
        let profiler = activity.sheet().map(|sheet| Profiler::new(sheet, Comm::member_of));
        process.witness = profiler.clone().map(|profiler| profiler as _);
        process.mca.set_log_label(&process.me().to_string());
        if process.params.show_crash_stack {
            mortise_link::crash::show_stack_on_crash(process.me());
        }
        let engine = Engine::new(process, lock, boot::join);
        profiler.map(|profiler| engine.profiler.set(profiler));
        engine.records.borrow_mut().push(record);
        engine.waits.describe.set(Some(crate::describe_waits));
        engine.open_components(None)?;
        engine.tend_revocations.set(tend_revocations);
        Ok(engine)
    }

    /// Whether the user asked for a thread that does nothing but [`Runtime::wait_until`] the end.
    pub fn wants_progress_thread(mca: &Mca) -> Result<bool> {
        Ok(mca.params::<crate::process::MpiParams>("mpi")?.async_progress)
    }

    /// Starts that thread. Its `work` must take the lock, as the binding's own calls do.
    pub fn spawn_progress_thread(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
        thread::Builder::new().name("mpi-progress".into()).spawn(work).map_err(|cause| {
            Error::other("cannot start the progress thread")
                .asked_by("mpi_async_progress")
                .because(cause)
        })
    }

    pub(crate) fn assemble(engine: Rc<Engine>) -> Result<Self> {
        let own = predefined(&engine, 1, Group::from_peers(vec![engine.process.me()]))?;
        Ok(Self { engine, world: OnceCell::new(), own, has_finalized: Cell::new(false) })
    }

    /// Joins the job and makes the world, unless that has been done.
    pub fn start_world(&self) -> Result<()> {
        let (engine, process) = (&self.engine, &self.engine.process);
        if self.world.get().is_some() {
            return Ok(());
        }
        engine.join()?;
        if process.me() == Peer(0) && !process.is_in_local_job() {
            show_params::show_parameters(&process.mca)?;
        }
        let world = predefined(engine, 0, self.job_group())?;
        engine.records.borrow_mut().push(world.coll_record());
        self.world.get_or_init(|| world);
        Ok(())
    }

    /// The ranks of this job.
    pub fn job_group(&self) -> Group {
        Group::first(self.engine.process.size() as u32)
    }

    /// `MPI_COMM_WORLD`.
    ///
    /// # Panics
    /// After [`Runtime::start_alone`], until [`Runtime::start_world`].
    #[inline]
    pub fn world(&self) -> &Comm {
        self.world.get().expect("the world has not been started")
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
    pub fn lock(&self) -> &RuntimeLock {
        &self.engine.lock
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

    /// Memory that the node's other processes can map, unless private memory would serve as well
    /// or there is no such. `alignment` is a power of two.
    pub fn allocate_shareable(&self, len: usize, alignment: usize) -> Option<*mut u8> {
        let process = &self.engine.process;
        let has_neighbours = process.locals.len() > 1 || !process.connected_locals().is_empty();
        let node =
            process.node().ok().filter(|_| process.params.share_alloc_mem && has_neighbours)?;
        node.heap.borrow_mut().allocate(&node.file, len, alignment)
    }

    /// # Safety
    /// [`Runtime::allocate_shareable`] gave the block, which is not used or freed again.
    pub unsafe fn free_shareable(&self, block: *mut u8) {
        if let Ok(node) = self.engine.process.node() {
            node.heap.borrow_mut().free(block);
        }
    }

    /// The buffer of buffered sends on communicators that have none of their own.
    pub fn send_buffer(&self) -> &SendBuffer {
        self.engine.state()
    }

    /// Waits until the messages in `buffer` have left, and gives back what was attached.
    pub fn detach_buffer(&self, buffer: &SendBuffer) -> Option<Attachment> {
        buffer.detach(&self.engine)
    }

    /// Waits until the messages that are in `buffer` now have left.
    pub fn flush_buffer(&self, buffer: &SendBuffer) {
        buffer.flush(&self.engine);
    }

    /// The nonblocking form of [`Runtime::flush_buffer`].
    pub fn iflush_buffer(&self, buffer: &SendBuffer) -> Result<Request> {
        let has_left = buffer.close_batch();
        self.own.when(move || has_left().then_some(Ok(Request::EMPTY_STATUS)))
    }

    /// One round of progress. Returns whether anything happened.
    #[inline(always)]
    pub fn poll(&self) -> bool {
        self.engine.poll()
    }

    /// Makes the progress that is due when [`Activity::begin`] says so.
    pub fn pace(&self) {
        self.engine.pace();
    }

    /// Keeps the events of the types that are `wanted`, from now on.
    pub fn keep_events(&self, wanted: impl Fn(EventType) -> bool) {
        self.engine.process.events.keep(wanted);
        self.engine.update_observers();
    }

    /// Takes the events that have been kept.
    pub fn take_events(&self) -> Backlog {
        self.engine.process.events.take()
    }

    /// Makes progress until `done` holds.
    #[inline]
    pub fn wait_until(&self, done: impl FnMut() -> bool) {
        self.engine.wait_until(done);
    }

    /// Likewise. If that takes long, `awaited` says what for, to explain a job that is stuck.
    #[inline(always)]
    pub fn wait_on(&self, awaited: impl Fn() -> Awaited, done: impl FnMut() -> bool) {
        self.engine.wait_on(awaited, done);
    }

    /// `inout = input op inout`, as `MPI_Reduce_local`. Both have the same type and count.
    pub fn reduce_local(&self, op: &Op, input: Data<'_>, inout: Data<'_>) -> Result<()> {
        op.reduce_local(&self.engine, input, inout)
    }

    /// The smallest part of the machine that holds both this process and `peer`.
    pub fn hardware_distance_to(&self, peer: Peer) -> Result<mortise_abi::Distance> {
        self.engine.process.distance(self.me(), peer)
    }

    /// A number that is equal for the peers of one node.
    pub fn node_of(&self, peer: Peer) -> u32 {
        self.engine.process.node_of(peer)
    }

    /// Shows a warning, once per job.
    pub fn warn(&self, warning: &Error) {
        self.engine.process.warn(warning);
    }

    /// Ends the whole job with exit status `code`, and tells the user `text`.
    pub fn abort(&self, code: i32, text: &str) -> ! {
        self.engine.process.abort(code, text)
    }

    /// Waits until all that was sent has left.
    pub fn flush(&self) {
        let engine = &self.engine;
        self.send_buffer().flush(&self.engine);
        engine.wait_until(|| {
            let btls = &engine.transports().all;
            engine.pml().is_flushed() && btls.iter().all(|t| t.route.btl().is_flushed())
        });
    }

    /// Waits for the sends to other jobs whose requests the program has freed. Within the job, the last
    /// fence keeps a sender until its receivers are done.
    fn await_freed_sends(&self) {
        let engine = &self.engine;
        let is_awaited = |record: &&request::Record| {
            let Kind::Send { to, .. } = record.kind.get() else { return false };
            record.is_freed() && record.owner().is_some() && engine.process.is_of_other_job(to)
        };
        for record in engine.requests.in_use().filter(is_awaited) {
            engine.wait_until(|| !is_awaited(&record));
        }
    }

    /// Leaves the job, once all that was sent has left and every rank has come this far.
    pub fn finalize(&self) -> Result<()> {
        let (engine, pmi) = (&self.engine, &self.engine.process.pmi);
        let is_first = !self.has_finalized.replace(true);
        if is_first {
            // The other ranks may be waiting for this one to join, though it never needed them.
            self.start_world()?;
            self.send_buffer().flush(&self.engine);
            self.conclude_addons()?;
        }
        engine.wait_until(|| engine.state::<Accesses>().0.get() == 0);
        self.await_freed_sends();
        self.flush();
        engine.transports().drivers().for_each(|driver| driver.leave());
        engine.links.stop_watching();
        engine.leave_other_jobs();
        engine.state::<Dynamic>().end(pmi);
        if is_first {
            self.report_account();
            pmi.begin_fence()?;
            let mut over = Ok(false);
            engine.sleep_until(crate::process::sys::pmi_descriptor(pmi), || {
                if matches!(over, Ok(false)) {
                    over = pmi.fence_is_over();
                }
                !matches!(over, Ok(false))
            });
            over?;
            engine.transports().all.iter().for_each(|transport| transport.bare.close());
        }
        engine.profiler.get().inspect(|profiler| profiler.set_running(false));
        pmi.finalize()
    }

    /// Brings each add-on's reports to rank 0, and shows what it makes of them.
    fn conclude_addons(&self) -> Result<()> {
        let (world, process, addons) =
            (self.world(), &self.engine.process, self.engine.addons.all());
        if addons.is_empty() {
            return Ok(());
        }
        let warn = |name: &str, error: mortise_plugin::Error| {
            process.warn(&error.context(format!("add-on `{name}`")));
        };
        // All report first, so that none sees the messages that carry another's report.
        let reports: Vec<_> = addons.iter().map(|(_, addon)| addon.report()).collect();
        // Here an add-on sees a rank that is still in another collective. The world may be revoked.
        match world.on_errand("MPI_Finalize", || world.collective(&Collective::barrier())) {
            Err(error) if Class::of(&error) != Class::REVOKED => return Err(error),
            _ => {}
        }
        let world = world.recovery()?;
        for ((name, addon), report) in addons.iter().zip(reports) {
            let report = report.map_err(|error| warn(name, error)).unwrap_or_default();
            let gathered = world.on_errand("MPI_Finalize", || world.gather_bytes(&report))?;
            match gathered.map(|reports| addon.conclude(reports)) {
                Some(Ok(text)) => drop(std::io::stderr().write_all(text.as_bytes())),
                Some(Err(error)) => warn(name, error),
                None => {}
            }
        }
        Ok(())
    }

    /// Makes it usable again after [`Runtime::finalize`], which must then be called once more.
    pub fn resume(&self) -> Result<()> {
        self.engine.watch_sources();
        self.update_profile();
        self.engine.process.pmi.resume()
    }
}

fn predefined(engine: &Rc<Engine>, label: u64, group: Group) -> Result<Comm> {
    let context = engine.process.predefined_context(label);
    Comm::new(engine, &engine.opened().selector, context, group, None)
}
