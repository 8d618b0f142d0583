//! This process's place in its job: what is known before any transport is open.

pub mod activity;
pub(crate) mod caller;
pub(crate) mod card;
mod contacts;
pub mod events;
pub(crate) mod job_wide;
pub(crate) mod launcher;
pub(crate) mod node;
pub(crate) mod peer_list;
pub(crate) mod place;
pub(crate) mod remote_peers;
pub(crate) mod repeats;
pub(crate) mod select;
pub(crate) mod single_instance;
pub(crate) mod sys;

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use mortise_abi::pmi::{Job, PmiRef};
use mortise_abi::pml::Envelope;
use mortise_abi::{Class, Context, Kernel, Peer, Segment};
use mortise_hardware::limits;
use mortise_link::page::Page;
use mortise_link::{Report, env, profile};
use mortise_mca::Mca;
use mortise_plugin::{Error, List, Params, Result};

use self::activity::Activity;
use self::card::Card;
use self::events::Events;
use self::job_wide::JobWide;
use self::node::Node;
use self::peer_list::PeerList;
use self::place::Place;
use self::remote_peers::{ProcessId, RemotePeer, RemotePeers};

#[derive(Params)]
pub(crate) struct MpiParams {
    /// How long a waiting rank polls before it starts to yield its core.
    #[param(default = "200us", level = 5)]
    pub spin_time: Duration,
    /// How long a waiting rank then yields its core between polls, before it sleeps.
    #[param(default = "5ms", level = 5)]
    pub yield_time: Duration,
    /// Yield the core without spinning first, as ranks do anyway when they outnumber the cores.
    #[param(level = 3)]
    pub yield_when_idle: bool,
    /// Give each rank a thread that makes progress while the program computes.
    #[param(level = 3)]
    pub async_progress: bool,
    /// Warn in MPI_Finalize of the requests and other objects that the program has not freed.
    #[param(level = 3)]
    pub show_handle_leaks: bool,
    /// Show the stack of a rank that crashes, for each signal that the program does not handle itself.
    #[param(default = true, level = 3)]
    pub show_crash_stack: bool,
    /// Let the node's other ranks map what MPI_Alloc_mem gives, which makes messages and windows there faster.
    #[param(default = true, level = 4)]
    pub share_alloc_mem: bool,
    /// The one IP address on which `MPI_Open_port` and spawning listen; by default, all.
    #[param(level = 3)]
    port_address: String,
}

impl MpiParams {
    pub fn port_address(&self) -> Result<Option<IpAddr>> {
        let text = Some(&self.port_address).filter(|text| !text.is_empty());
        text.map(|text| text.parse()).transpose().map_err(|_| {
            Error::other(format!("mpi_port_address is `{}`", self.port_address))
                .help("give one of this machine's IP addresses, such as 127.0.0.1")
        })
    }
}

/// Nanoseconds since some moment in the past.
pub type Clock = Rc<dyn Fn() -> u64>;

/// Is told of the messages of collective algorithms.
pub trait Witness {
    /// An algorithm starts to send a message.
    fn sent(&self, from: Peer, to: Peer, envelope: &Envelope, bytes: usize);

    /// An algorithm's receive has ended.
    fn received(&self, at: Peer, envelope: &Envelope);

    /// In a job without payloads, what stands in for every kernel on items of that many bytes.
    fn kernel(&self, item: usize) -> Option<Kernel>;

    /// Whether it stands in for a reduction of that many bytes that no kernel runs directly.
    fn takes_reduction(&self, bytes: usize) -> bool;
}

pub(crate) struct Process {
    pub mca: Rc<Mca>,
    pub params: MpiParams,
    pub pmi: PmiRef,
    /// Its list of nodes has moved to `job_wide`.
    pub job: Job,
    pub job_wide: Rc<JobWide>,
    /// The job's ranks on this node, in ascending order.
    pub locals: Vec<Peer>,
    pub oversubscribed: bool,
    /// A btl that a test or the simulator has made stands in for the network.
    pub is_modelled: bool,
    pub clock: Clock,
    pub witness: Option<Rc<dyn Witness>>,
    /// `None` for a rank that shares its process.
    pub activity: Option<&'static Activity>,
    /// Where it notes what it is doing, for the launcher.
    pub page: &'static Page,
    pub events: Events,
    /// The node's shared memory, or why there is none.
    pub node: OnceCell<Result<Node>>,
    /// The pmi key under which the peers' current cards stand.
    card_key: Cell<Option<&'static str>>,
    /// The key that the current fence publishes.
    pub next_card_key: Cell<Option<&'static str>>,
    /// It has needed other ranks before the job was joined, and announced its card to them.
    pub is_early: Cell<bool>,
    pub has_announced_more: Cell<bool>,
    own_secret: OnceCell<[u8; 32]>,
    machine: OnceCell<u64>,
    pub place: OnceCell<Place>,
    /// Where a rank that shares its process with others keeps its warnings.
    pub kept_warnings: Option<Rc<RefCell<Vec<Error>>>>,
    pub remote_peers: RefCell<RemotePeers>,
    /// Known before the first remote peer is.
    job_id: OnceCell<u64>,
    cards: RefCell<HashMap<Peer, Rc<Card>>>,
    warned: RefCell<HashSet<String>>,
    /// While it is set, warnings wait here.
    pub held_warnings: RefCell<Option<Vec<Error>>>,
}

impl Process {
    pub fn new(mca: Rc<Mca>, pmi: PmiRef, activity: Option<&'static Activity>) -> Result<Self> {
        let job = pmi.job()?;
        let job_wide = Rc::new(JobWide::new(&job.nodes));
        let mut this = Self::in_job(mca, pmi, job, job_wide, activity)?;
        let (ranks, cpus) = ranks_and_cpus(this.locals.len());
        let busy = ranks.min(cpus);
        // A yield on an idle core returns at once, and so would use up the others' quota.
        let is_throttled = busy > 1 && limits::cpu_quota().is_some_and(|quota| quota < busy);
        if is_throttled {
            this.params.yield_time = Duration::ZERO;
        }
        this.oversubscribed = ranks > cpus || is_throttled;
        Ok(this)
    }

    /// The rank that `job` names, on the nodes of `job_wide`. It is taken to have a core to itself.
    pub fn in_job(
        mca: Rc<Mca>,
        pmi: PmiRef,
        job: Job,
        job_wide: Rc<JobWide>,
        activity: Option<&'static Activity>,
    ) -> Result<Self> {
        let Some(&here) = job_wide.nodes.get(job.rank as usize) else {
            let (rank, size) = (job.rank, job_wide.nodes.len());
            return Err(Error::other(format!("the launcher says this is rank {rank} of {size}")));
        };
        let started = profile::now();
        Ok(Self {
            params: mca.params("mpi")?,
            oversubscribed: false,
            is_modelled: false,
            clock: Rc::new(move || profile::now() - started),
            node: OnceCell::new(),
            card_key: Cell::new(None),
            next_card_key: Cell::new(None),
            is_early: Cell::new(false),
            has_announced_more: Cell::new(false),
            own_secret: OnceCell::new(),
            machine: OnceCell::new(),
            place: OnceCell::new(),
            kept_warnings: None,
            witness: None,
            activity,
            page: activity.map_or(Page::unwatched(), Activity::page),
            remote_peers: RefCell::default(),
            job_id: OnceCell::new(),
            events: Events::default(),
            cards: RefCell::default(),
            warned: RefCell::default(),
            held_warnings: RefCell::default(),
            mca,
            pmi,
            job: Job { nodes: List::from_iter([]), ..job },
            locals: job_wide.ranks_on(here).to_vec(),
            job_wide,
        })
    }

    #[inline]
    pub fn me(&self) -> Peer {
        Peer(self.job.rank)
    }

    pub fn size(&self) -> usize {
        self.job_wide.nodes.len()
    }

    pub fn is_on_one_node(&self) -> bool {
        self.locals.len() == self.size()
    }

    /// Whether it is one of the ranks of a [`local`](crate::local) job, which share a real process.
    pub fn is_in_local_job(&self) -> bool {
        self.kept_warnings.is_some()
    }

    /// The ranks of this job, and the remote peers.
    pub fn peer_count(&self) -> usize {
        self.size() + self.remote_peers.borrow().len()
    }

    pub fn is_of_other_job(&self, peer: Peer) -> bool {
        peer.index() >= self.size()
    }

    fn remote_peer(&self, peer: Peer) -> Option<Ref<'_, RemotePeer>> {
        let earlier = peer.index().checked_sub(self.size())?;
        Some(Ref::map(self.remote_peers.borrow(), |all| all.get(earlier)))
    }

    pub fn node_of(&self, peer: Peer) -> u32 {
        self.remote_peer(peer).map_or_else(|| self.job_wide.nodes[peer.index()], |other| other.node)
    }

    /// How many nodes `group` spans.
    pub fn nodes_spanned(&self, group: &PeerList) -> usize {
        if matches!(*group, PeerList::Range { first: 0, step: 1, len } if len as usize == self.size())
        {
            return self.job_wide.node_count;
        }
        let mut nodes: Vec<_> = group.iter().map(|peer| self.node_of(peer)).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes.len()
    }

    /// A launcher may use a job's name again, so the secret goes into this too.
    pub fn job_id(&self) -> Result<u64> {
        if let Some(id) = self.job_id.get() {
            return Ok(*id);
        }
        let named = Context::default().derive_named(&self.job.name);
        let secret = hmac_sha256::Hash::hash(&self.secret(Peer(0))?);
        let id = secret.into_iter().fold(named, |id, byte| id.derive(byte.into()));
        self.page.set_world(id.0);
        Ok(*self.job_id.get_or_init(|| id.0))
    }

    /// Until [`Self::job_id`] has been asked for, these only tell this job's ranks apart.
    pub fn id_of(&self, peer: Peer) -> ProcessId {
        let own = || ProcessId { job: self.job_id.get().copied().unwrap_or(0), rank: peer.0 };
        self.remote_peer(peer).map_or_else(own, |other| other.id)
    }

    pub fn peer_with(&self, id: ProcessId) -> Option<Peer> {
        match self.job_id.get() == Some(&id.job) {
            true => Some(Peer(id.rank)).filter(|peer| !self.is_of_other_job(*peer)),
            false => self.remote_peers.borrow().place_of(id),
        }
    }

    /// That of the job's world for label 0, and of each rank's own communicator for 1.
    pub fn predefined_context(&self, label: u64) -> Context {
        Context::default().derive_named(&self.job.name).derive(label)
    }

    /// The child of `context` that belongs to exactly this group, of which this process is a member.
    pub fn label(&self, group: &PeerList, context: Context) -> Context {
        let start = context.derive(group.len() as u64);
        if !group.iter().any(|peer| self.is_of_other_job(peer)) {
            return group.iter().fold(start, |context, peer| context.derive(peer.0.into()));
        }
        let ids = group.iter().map(|peer| self.id_of(peer));
        ids.fold(start, |context, id| context.derive(id.job).derive(id.rank.into()))
    }

    /// The segment in which this range of the program's memory lies, if the heap gave it.
    pub fn segment_holding(&self, address: *const u8, len: usize) -> Option<Segment> {
        let node = self.node.get()?.as_ref().ok()?;
        node.heap.borrow().segment_holding(address, len).cloned()
    }

    pub fn node(&self) -> Result<&Node> {
        match self.node.get() {
            Some(node) => node.as_ref().map_err(Error::clone),
            None => Err(Class::INTERN.error("shared memory is not set up yet")),
        }
    }

    /// Shows `warning` once per job.
    pub fn warn(&self, warning: &Error) {
        if let Some(held) = &mut *self.held_warnings.borrow_mut() {
            return held.push(warning.clone());
        }
        let text = warning.to_string();
        if !self.warned.borrow_mut().insert(text.clone()) {
            return;
        }
        if let Some(kept) = &self.kept_warnings {
            if !kept.borrow().iter().any(|known| known.to_string() == text) {
                kept.borrow_mut().push(warning.clone());
            }
        } else if !launcher::to_launcher(&Report::Warning { text: text.clone() })
            && self.job.rank == 0
        {
            launcher::print("warning", &text);
        }
    }

    pub fn warn_of_settings(&self) {
        self.mca.take_warnings().iter().for_each(|warning| self.warn(warning));
    }

    /// Ends the whole job with `code`.
    pub fn abort(&self, code: i32, text: &str) -> ! {
        sys::flush_user_output();
        if !launcher::to_launcher(&Report::Abort { code, text: text.to_owned() }) {
            launcher::print("error", &format!("{}: {text}", self.me()));
            let _exiting_ends_the_job_too = self.pmi.abort(code, text);
        }
        sys::exit(code)
    }
}

/// How many ranks share this machine, and how many CPUs they have.
fn ranks_and_cpus(local_ranks: usize) -> (usize, usize) {
    let number = |name| std::env::var(name).ok()?.parse::<usize>().ok();
    match (number(env::HOST_RANKS), number(env::HOST_CPUS)) {
        (Some(ranks), Some(cpus)) => (ranks, cpus),
        // This rank may be bound to one core, so its own affinity says nothing.
        _ => (local_ranks, sys::online_processors()),
    }
}

#[cold]
pub(crate) fn no_memory(len: usize) -> Error {
    Class::no_memory(format!("cannot allocate {len} bytes"))
}
