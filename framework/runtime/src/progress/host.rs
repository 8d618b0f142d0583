//! The runtime as one component sees it.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::rc::{Rc, Weak};

use mortise_abi::pmi::EnvironmentServices;
use mortise_abi::pml::Receipt;
use mortise_abi::{
    Arithmetic, Class, Context, Distance, Doorbell, Host, HostServices, Kept, Peer, Reduction,
    RequestId, Route, Segment, SegmentId,
};
use mortise_datatype::Predefined;
use mortise_link::Report;
use mortise_mca::Candidate;
use mortise_op::Builtin;
use mortise_plugin::{AnyFramework, Counter, Error, Framework, Object, Result};

use crate::process::job_wide::CommonValues;
use crate::process::select::{Wanted, choose};
use crate::process::{Process, launcher};
use crate::progress::engine::Engine;
use crate::progress::reduction::arithmetic;

struct ComponentHost {
    /// Weak, since the engine owns the component.
    engine: Weak<Engine>,
    process: Rc<Process>,
    framework: &'static str,
    name: String,
    is_asked_for: bool,
}

/// The host of one component.
pub(crate) fn new<F: Framework>(engine: &Rc<Engine>, candidate: &Candidate<F>) -> Host {
    let (framework, name) = (F::INFO.name.as_str(), candidate.name().to_owned());
    let (engine, process) = (Rc::downgrade(engine), engine.process.clone());
    Host::new(ComponentHost {
        engine,
        process,
        framework,
        name,
        is_asked_for: candidate.is_asked_for(),
    })
}

impl ComponentHost {
    fn engine(&self) -> Result<Rc<Engine>> {
        self.engine.upgrade().ok_or_else(|| Class::INTERN.error("the runtime has ended"))
    }
}

impl HostServices for ComponentHost {
    fn me(&self) -> Peer {
        self.process.me()
    }

    fn peer_count(&self) -> u32 {
        self.process.peer_count() as u32
    }

    fn node_of(&self, peer: Peer) -> u32 {
        self.process.node_of(peer)
    }

    fn local_peers(&self) -> Vec<Peer> {
        [&self.process.locals[..], &self.process.connected_locals()].concat()
    }

    fn card(&self, peer: Peer) -> Result<Option<Vec<u8>>> {
        let name = format!("{}/{}", self.framework, self.name);
        Ok(self.process.card(peer)?.get(&name).map(<[u8]>::to_vec))
    }

    fn secret(&self, peer: Peer) -> Result<Vec<u8>> {
        self.process.secret(peer)
    }

    fn job_name(&self) -> String {
        self.process.job.name.to_string()
    }

    fn is_crowded(&self) -> bool {
        self.process.oversubscribed
    }

    fn memory_limit(&self) -> usize {
        mortise_hardware::limits::memory().ram
    }

    fn now(&self) -> u64 {
        (self.process.clock)()
    }

    fn counter(&self, name: &str, help: &str) -> Counter {
        self.process.mca.counter(&format!("{}_{}_{name}", self.framework, self.name), help)
    }

    fn warn(&self, warning: &Error) {
        self.process.warn(warning);
    }

    fn create_segment(&self, len: usize, users: u32) -> Result<Segment> {
        self.process.node()?.file.create_segment(len, users)
    }

    fn attach_segment(&self, id: &SegmentId) -> Result<Segment> {
        self.process.node()?.attach_segment(id)
    }

    fn doorbell(&self, peer: Peer) -> Result<Doorbell> {
        self.process.node()?.doorbell(peer)
    }

    fn wake(&self, peer: Peer) {
        if let Ok(node) = self.process.node() {
            node.wake(peer);
        }
    }

    fn route(&self, peer: Peer) -> Result<Route> {
        // The loader has compared the btl's interface only for these.
        if !matches!(self.framework, "pml" | "osc" | "addon") {
            return Err(Class::INTERN.error(format!("a {} cannot use a btl", self.framework)));
        }
        self.engine()?.route_for_clients(peer)
    }

    unsafe fn complete(&self, request: RequestId, receipt: &Receipt) {
        if let Some(engine) = self.engine.upgrade() {
            engine.addons.observers().iter().for_each(|it| it.completed(request, receipt));
            engine.after_end(engine.requests.get(request), None);
        }
    }

    fn poll_again(&self) {
        self.engine.upgrade().inspect(|engine| engine.defer_pml());
    }

    fn number_at(&self, peer: Peer) -> Result<Peer> {
        self.process.node()?.number_at(peer)
    }

    fn segment_holding(&self, address: *const u8, len: usize) -> Option<Segment> {
        self.process.segment_holding(address, len)
    }

    fn distance(&self, one: Peer, other: Peer) -> Result<Distance> {
        self.process.distance(one, other)
    }

    fn pool_members(&self, peers: &[Peer]) -> Vec<Peer> {
        self.process.pool_members(peers)
    }

    fn pool(&self, members: &[Peer], label: u64, len: usize) -> Result<Segment> {
        let label = Context(label).derive_named(self.framework).derive_named(&self.name);
        self.process.pool(members, label.derive(len as u64).0, len)
    }

    fn keep(&self, fresh: Kept) -> *const u8 {
        let Some(engine) = self.engine.upgrade() else { return std::ptr::null() };
        engine.state::<CommonValues>().keep(self.framework, &self.name, fresh)
    }

    fn keep_in_process(&self, fresh: Kept) -> *const u8 {
        self.process.job_wide.common.keep(self.framework, &self.name, fresh)
    }

    fn wake_on(&self, descriptor: i32) {
        if let Some(engine) = self.engine.upgrade().filter(|_| descriptor >= 0) {
            // SAFETY: the kernel only looks the number up, during this call.
            engine.wake_on(unsafe { BorrowedFd::borrow_raw(descriptor) });
        }
    }

    unsafe fn open_components(
        &self,
        framework: AnyFramework,
        host: &Object,
        all: bool,
    ) -> Result<Vec<Object>> {
        let mut ranking = self.process.mca.rank_untyped(framework.info())?;
        self.process.warn_of_settings();
        let wanted = if all { Wanted::All } else { Wanted::Best };
        // SAFETY: the same contract.
        let modules = choose(&mut ranking, wanted, |each| unsafe { each.open_untyped(host) })?;
        if modules.is_empty() && !all {
            return Err(ranking.record.nobody());
        }
        self.engine()?.note_selection(ranking.record);
        Ok(modules)
    }

    fn pinned_calls(&self, label: u64) -> u64 {
        self.engine().map_or(0, |engine| engine.tally.pinned_calls(label))
    }

    fn remove_on_failure(&self, prefix: &[u8]) {
        if let Ok(path) = std::path::absolute(OsStr::from_bytes(prefix)) {
            launcher::to_launcher(&Report::Temporary { prefix: path.into() });
        }
    }

    fn reduction(&self, operation: &str, datatype: &str) -> Result<Reduction> {
        let op = Builtin::ALL.into_iter().find(|op| op.name() == operation);
        let op = op.ok_or_else(|| Class::OP.error(format!("there is no `{operation}`")))?;
        let element = Predefined::from_name(datatype);
        let element =
            element.ok_or_else(|| Class::TYPE.error(format!("there is no `{datatype}`")))?;
        self.engine()?.reduction(op, element)
    }

    fn arithmetic(&self, reduction: &Reduction) -> Option<Arithmetic> {
        arithmetic(reduction)
    }

    fn is_communicator(&self, context: Context) -> bool {
        self.engine().is_ok_and(|engine| engine.addons.communicators.borrow().contains(&context))
    }

    fn is_asked_for(&self) -> bool {
        self.is_asked_for
    }

    fn is_modelled(&self) -> bool {
        self.process.is_modelled
    }

    fn pml_has_network(&self) -> bool {
        self.engine().is_ok_and(|engine| engine.transports().network.is_some())
    }

    fn layout(&self, serialized: &[u8]) -> Result<mortise_abi::LayoutRef> {
        super::layout::deserialize(serialized)
    }

    fn abort(&self, error: &Error) {
        if let Ok(engine) = self.engine() {
            engine.fail(error.clone());
        }
    }
}

/// The real environment, for pmi components.
pub(crate) struct ProcessEnvironment;

impl EnvironmentServices for ProcessEnvironment {
    fn variable(&self, name: &str) -> Option<String> {
        mortise_link::rejoin::variable(name)
    }
}
