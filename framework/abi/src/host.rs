//! What the runtime offers every component.

use abi_stable::StableAbi;
use mortise_plugin::{
    AnyFramework, Counter, Cross, Error, Framework, Interface, Object, Result, interface,
};

use crate::btl::{BtlRef, Limits};
use crate::pml::Receipt;
use crate::{
    Arithmetic, Context, Distance, Doorbell, Kept, Peer, Reduction, RequestId, Segment, SegmentId,
};

/// The transport that carries frames to and from one peer.
#[derive(Clone, StableAbi)]
#[repr(C)]
pub struct Route {
    btl: Object,
    pub limits: Limits,
}

impl Route {
    /// A route over `btl`.
    pub fn new(btl: &BtlRef) -> Self {
        Self { btl: btl.object().clone(), limits: btl.limits() }
    }

    /// The transport.
    #[inline]
    pub fn btl(&self) -> &BtlRef {
        // SAFETY: `new` took the object from a `BtlRef`, which is a transparent wrapper of it.
        unsafe { &*std::ptr::from_ref(&self.btl).cast() }
    }
}

mortise_plugin::plain!(Route);

/// The runtime, as one component sees it. All that a component shares with others comes from
/// here, never from a static, so that many ranks can live in one process.
///
/// No method calls back into a component, except where it says so.
#[interface(Host)]
#[allow(unused_variables)]
pub trait HostServices {
    /// This process.
    fn me(&self) -> Peer;

    /// How many peers are known, this process included. It can grow.
    fn peer_count(&self) -> u32;

    /// A number that is equal for the peers of one node, whatever their job. Other jobs number differently.
    fn node_of(&self, peer: Peer) -> u32;

    /// The peers on this node in ascending order, this process included. Those of other jobs come
    /// last, while they are connected.
    fn local_peers(&self) -> Vec<Peer>;

    /// What this same btl or pml published on `peer`; `None` if it is not open there. It may ask the
    /// launcher, so call it on first contact and keep the answer. Not available during `open`.
    fn card(&self, peer: Peer) -> Result<Option<Vec<u8>>>;

    /// Random bytes that only `peer` and the processes of its job know. Whoever connects to
    /// `peer` proves that it has them. Not available during `open`.
    fn secret(&self, peer: Peer) -> Result<Vec<u8>>;

    /// Whether the job's processes outnumber the cores that they share here.
    fn is_crowded(&self) -> bool;

    /// Nanoseconds since some moment in the past. In the simulator it is modelled time.
    fn now(&self) -> u64;

    /// The counter `<framework>_<component>_<name>`, which MPI_T offers as a variable.
    fn counter(&self, name: &str, help: &str) -> Counter;

    /// Shows a warning to the user, once per job however many ranks give it.
    fn warn(&self, warning: &Error);

    /// Makes shared memory. It is given back once `users` processes, this one among them, have
    /// each mapped and dropped it, or else when the job ends.
    fn create_segment(&self, len: usize, users: u32) -> Result<Segment>;

    /// Maps a segment that any process of this node made, of this job or a connected one, without its help.
    fn attach_segment(&self, id: &SegmentId) -> Result<Segment>;

    /// The doorbell of a peer on this node. It rings until [`Btl::part_from`](crate::btl::Btl::part_from).
    fn doorbell(&self, peer: Peer) -> Result<Doorbell>;

    /// Wakes a peer on this node. Use [`Doorbell::ring`], which first checks that it sleeps.
    fn wake(&self, peer: Peer);

    /// The best btl that reaches `peer`, which is also the one that `peer` uses to come back.
    /// It calls [`Btl::reach`](crate::btl::Btl::reach), which is busy while it delivers. Only a pml,
    /// an osc or an add-on may ask.
    fn route(&self, peer: Peer) -> Result<Route>;

    /// What [`Request::complete`](crate::pml::Request::complete) calls if the host has asked for that.
    ///
    /// # Safety
    /// That request has just been completed.
    #[doc(hidden)]
    unsafe fn complete(&self, request: RequestId, receipt: &Receipt);

    /// A predefined operation on a predefined type, such as `("MPI_SUM", "MPI_DOUBLE")`.
    fn reduction(&self, operation: &str, datatype: &str) -> Result<Reduction>;

    /// What a predefined reduction computes; `None` for a user's.
    fn arithmetic(&self, reduction: &Reduction) -> Option<Arithmetic> {
        None
    }

    /// Whether the messages of `context` are the program's own, and not those of a collective, a
    /// window or a file. The host keeps track of that only while an add-on is on.
    fn is_communicator(&self, context: Context) -> bool {
        true
    }

    /// Ends the job with this message. It returns only in a job that runs on one thread.
    fn abort(&self, error: &Error) {
        Cross::after_panic(error.clone())
    }

    /// Asks the launcher to remove, if the job fails, the files whose path begins with `prefix`. Its
    /// last part must begin with `.mortise-`, and be unique to this job.
    fn remove_on_failure(&self, prefix: &[u8]) {}

    /// For a pml: asks for one call of its `progress` in the next round.
    fn poll_again(&self) {}

    /// The number by which `peer`, which is on this node, knows this process: [`Self::me`] within a job.
    /// It declines if the two cannot map each other's segments.
    fn number_at(&self, peer: Peer) -> Result<Peer> {
        Ok(self.me())
    }

    /// Bytes of memory that the peers on this node may use together: the machine's, or what a
    /// container or a batch system allows.
    fn memory_limit(&self) -> usize {
        usize::MAX
    }

    /// The segment in which this range of the program's memory lies, as one from `MPI_Alloc_mem` may.
    fn segment_holding(&self, address: *const u8, len: usize) -> Option<Segment> {
        None
    }

    /// How far apart two peers are, by where they were bound at their start. Every process gets the same
    /// answer, and the peers within any one distance of each other form groups that do not overlap. It may
    /// ask the launcher, so keep what it says. Not available during `open`.
    fn distance(&self, one: Peer, other: Peer) -> Result<Distance> {
        Err(Error::declined("this host does not know where ranks run"))
    }

    /// The members of the [pool](Self::pool) that serves `peers`, who share memory. These get the same
    /// list, in the same order. It is all the job's ranks on this node wherever that is possible.
    fn pool_members(&self, peers: &[Peer]) -> Vec<Peer> {
        peers.to_vec()
    }

    /// Maps the segment that these members have under `label`, making it if none has asked before. It
    /// waits for none of them. It declines on all or on none; any other error is this process's alone.
    fn pool(&self, members: &[Peer], label: u64, len: usize) -> Result<Segment> {
        Err(Error::declined("this host has no pools"))
    }

    /// What [`Host::common`] calls. Gives the value of this component's first of that kind, or null.
    #[doc(hidden)]
    fn keep(&self, fresh: Kept) -> *const u8 {
        std::ptr::null()
    }

    /// Whether the user prefers this component, or has left no other to take its place. It
    /// should then serve if it can, and not only where it is the best.
    fn is_asked_for(&self) -> bool {
        true
    }

    /// Whether a model stands in for the machine's network, as in the simulator. Only the btls use it.
    fn is_modelled(&self) -> bool {
        false
    }

    /// Whether the pml has a network of its own, which is then likely to be faster than the btls'.
    fn pml_has_network(&self) -> bool {
        false
    }

    /// The same for [`Host::common_to_process`].
    #[doc(hidden)]
    fn keep_in_process(&self, fresh: Kept) -> *const u8 {
        std::ptr::null()
    }

    /// The launcher's name for this job, which its ranks share and no other running job has.
    fn job_name(&self) -> String {
        String::new()
    }

    /// Has each write to this eventfd or pipe end the rank's sleep, until it is closed. It need not be
    /// read. Without that, a task that waits for another thread may be polled up to 0.1 s late.
    fn wake_on(&self, descriptor: i32) {}

    /// What [`Host::open_best`] and [`Host::open_all`] call. It calls that framework's components.
    ///
    /// # Safety
    /// `host` has the host interface of `framework`.
    #[doc(hidden)]
    unsafe fn open_components(
        &self,
        framework: AnyFramework,
        host: &Object,
        all: bool,
    ) -> Result<Vec<Object>> {
        Err(Error::declined("this host does not know frameworks that plugins declare"))
    }

    /// How many calls of this rank have gone straight to what was [pinned](crate::task::Task::pin)
    /// under `label`.
    fn pinned_calls(&self, label: u64) -> u64 {
        0
    }

    /// Makes a layout from another rank's [`Layout::serialize`](crate::Layout::serialize).
    fn layout(&self, serialized: &[u8]) -> Result<crate::LayoutRef> {
        Err(Error::declined("this host makes no layouts"))
    }
}

/// Frameworks that plugins declare. The component that asks lists `F` among its `frameworks`. The user
/// chooses and configures the components of `F` like any others.
impl Host {
    /// Opens the best component of `F` that does not decline. If all do, the error has their reasons.
    pub fn open_best<F: Framework>(&self, host: &F::Host) -> Result<F::Module> {
        Ok(self.open_modules::<F>(host, false)?.swap_remove(0))
    }

    /// Opens every component of `F` that does not decline, best first. There may be none.
    pub fn open_all<F: Framework>(&self, host: &F::Host) -> Result<Vec<F::Module>> {
        self.open_modules::<F>(host, true)
    }

    fn open_modules<F: Framework>(&self, host: &F::Host, all: bool) -> Result<Vec<F::Module>> {
        // SAFETY: the host and the modules are those of `F`, whose interfaces the loader compared.
        unsafe {
            let modules = self.open_components(AnyFramework::of::<F>(), host.object(), all)?;
            Ok(modules.into_iter().map(|module| F::Module::from_object(module)).collect())
        }
    }
}
