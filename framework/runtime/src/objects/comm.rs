//! Communicators.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::Poll;

use mortise_abi::coll::{Form, Level};
use mortise_abi::task::Task as _;
use mortise_abi::{Class, Context, Peer};
use mortise_plugin::{Error, Result};

use super::send_buffer::SendBuffer;
use crate::objects::topology::Topology;
use crate::objects::{Annotated, Annotations, Group, Info, ObjectKind, Similarity};
use crate::process::peer_list::PeerList;
use crate::progress::engine::Engine;
use crate::progress::network::OpenContext;
use crate::progress::request::{Kind, Owner, Record, Request, Restart};
use crate::progress::selection::selector::Selector;
use crate::progress::task::Task;
use crate::progress::team::{Team, revoked};
use crate::{ANY_TAG, Status};

/// The children of a communicator's context. Its own is for point-to-point messages.
#[derive(Clone, Copy)]
pub(crate) enum Use {
    Collectives,
    Children,
    Groups,
    Leaders,
    Partitions,
    Recovery,
}

/// The standard's hints. They are promises of the program's, on which nothing here depends.
const DEFAULT_HINTS: [(&str, &str); 5] = [
    ("mpi_assert_no_any_tag", "false"),
    ("mpi_assert_no_any_source", "false"),
    ("mpi_assert_exact_length", "false"),
    ("mpi_assert_allow_overtaking", "false"),
    ("mpi_assert_strict_persistent_collective_ordering", "false"),
];

/// A communicator. Clones are the same object, which lives while any request still uses it.
#[derive(Clone)]
pub struct Comm(Rc<CommState>);

/// A rank's communicators, which this list does not keep alive.
#[derive(Default)]
pub(crate) struct Communicators {
    all: RefCell<Vec<Weak<CommState>>>,
    /// The latest that were revoked while this rank was still making them, or had freed them.
    revoked: RefCell<VecDeque<Context>>,
}

impl Communicators {
    fn add(&self, comm: &Comm) {
        if self.revoked.borrow().contains(&comm.context()) {
            comm.mark_revoked();
        }
        let mut all = self.all.borrow_mut();
        if all.len() == all.capacity() {
            all.retain(|comm| comm.strong_count() > 0);
            let alive = all.len();
            all.reserve(alive);
        }
        all.push(Rc::downgrade(&comm.0));
    }

    pub fn alive(&self) -> Vec<Comm> {
        self.all.borrow().iter().filter_map(Weak::upgrade).map(Comm).collect()
    }

    /// The communicator that has this context. If there is none yet, it will start out revoked.
    pub fn note_revocation(&self, context: Context) -> Option<Comm> {
        const KEPT: usize = 1024;
        let found = self.alive().into_iter().find(|comm| comm.context() == context);
        let mut revoked = self.revoked.borrow_mut();
        if found.is_none() && !revoked.contains(&context) {
            revoked.push_front(context);
            revoked.truncate(KEPT);
        }
        found
    }
}

fn peers_of(local: &Group, remote: Option<&Group>) -> (PeerList, Option<PeerList>) {
    (local.peers().clone(), remote.map(|group| group.peers().clone()))
}

struct CommState {
    context: Context,
    rank: u32,
    /// A tag is valid if it is below the first as a `u32`, and in a receive also if it is the second.
    /// Revoking changes both, so that the check of a message's tag is the check for that too.
    tags: Cell<(u32, i32)>,
    /// The remote group if there is one, else the local.
    targets: Group,
    local: Group,
    inter: bool,
    /// Replaced when info keys change the selection.
    team: RefCell<Team>,
    /// A duplicate of it, made at the first nonblocking collective.
    nonblocking_team: RefCell<OnceCell<Team>>,
    children: Cell<u64>,
    info: RefCell<Info>,
    send_buffer: SendBuffer,
    annotations: Annotations,
    /// The program has called `MPI_Comm_disconnect` on it.
    disconnected: Cell<bool>,
    topology: OnceCell<Rc<Topology>>,
    open_context: Cell<Option<OpenContext>>,
    recovery: OnceCell<Comm>,
    engine: Rc<Engine>,
}

impl Annotated for Comm {
    const OBJECT_KIND: ObjectKind = ObjectKind::Comm;

    fn annotations(&self) -> &Annotations {
        &self.0.annotations
    }
}

impl Comm {
    pub(crate) fn new(
        engine: &Rc<Engine>,
        selector: &Rc<Selector>,
        context: Context,
        local: Group,
        remote: Option<Group>,
    ) -> Result<Self> {
        let (calls, peers) =
            (context.derive(Use::Collectives as u64), peers_of(&local, remote.as_ref()));
        let team = Team::new(engine, selector, calls, peers, Level::GLOBAL)?;
        Ok(Self::around(team, context, local, remote).announced())
    }

    /// Tells the add-ons and the pml that its context is a communicator's.
    pub(crate) fn announced(self) -> Self {
        let ranks = self.group().len().max(self.targets().len());
        self.engine().addons.note_communicator(self.context());
        self.0.open_context.set(self.engine().open_context(self.context(), ranks));
        self
    }

    /// Whether the pml has given its context the usual place; `None` without a network of its own.
    pub(crate) fn is_in_usual_place(&self) -> Option<bool> {
        let open = self.0.open_context.take()?;
        let answer = open.is_in_usual_place;
        self.0.open_context.set(Some(open));
        Some(answer)
    }

    /// Undoes [`Self::announced`] before its first message, so that its context may be used again and
    /// again. Its receives then take no wildcards.
    pub(crate) fn withdraw_announcement(&self) {
        self.engine().addons.communicators.borrow_mut().remove(&self.context());
        self.0.open_context.take();
        self.engine().report_closed_contexts();
    }

    pub(crate) fn around(
        team: Team,
        context: Context,
        local: Group,
        remote: Option<Group>,
    ) -> Self {
        let comm = Self(Rc::new(CommState {
            context,
            rank: team.rank,
            tags: Cell::new((1 << 31, ANY_TAG)),
            inter: remote.is_some(),
            targets: remote.unwrap_or_else(|| local.clone()),
            local,
            engine: team.engine.clone(),
            team: RefCell::new(team),
            nonblocking_team: RefCell::default(),
            children: Cell::new(0),
            info: RefCell::default(),
            send_buffer: SendBuffer::default(),
            annotations: Annotations::default(),
            disconnected: Cell::new(false),
            topology: OnceCell::new(),
            open_context: Cell::new(None),
            recovery: OnceCell::new(),
        }));
        comm.engine().state::<Communicators>().add(&comm);
        comm
    }

    pub(crate) fn from_owner(owner: Owner) -> Option<Self> {
        owner.downcast().ok().map(Self)
    }

    /// Whom `rank` addresses in the communicator `owner`, and whether that is the library's own.
    pub(crate) fn member_of(owner: Owner, rank: u32) -> Option<(Peer, bool)> {
        let comm = Self::from_owner(owner)?;
        Some((comm.targets().get(rank)?, comm.team().errand.get().is_some()))
    }

    /// Has `record` keep this communicator, whose handler is to hear of its errors.
    #[inline(always)]
    pub(crate) fn own<'a>(&self, record: &'a Record) -> &'a Record {
        record.set_owner(self.0.clone());
        record
    }

    #[inline(always)]
    pub(crate) fn add_request(&self, kind: Kind) -> Result<&Record> {
        Ok(self.own(self.engine().requests.add(kind)?))
    }

    /// An inactive request, which `restart` starts.
    pub(crate) fn add_persistent(&self, kind: Kind, restart: impl Restart) -> Result<Request> {
        let record = self.add_request(kind)?;
        record.set_restart(restart);
        Ok(record.make_persistent())
    }

    /// A request that ends with a future of the runtime's own, whose messages travel in `context`.
    pub(crate) fn start_task<F: Future<Output = Result<Status>> + 'static>(
        &self,
        context: Context,
        future: impl FnOnce(Task) -> F,
    ) -> Result<Request> {
        let record = self.add_request(Kind::Local)?;
        let task = Task::begin(&self.team(), context);
        task.spawn(self.engine(), record, future);
        Ok(record.handle())
    }

    /// A request that ends when `outcome` gives something. It is asked in each round of progress,
    /// and must not itself wait or make progress.
    pub(crate) fn when(
        &self,
        mut outcome: impl FnMut() -> Option<Result<Status>> + 'static,
    ) -> Result<Request> {
        self.start_task(self.context(), |task| {
            poll_fn(move |_| {
                outcome().map(Poll::Ready).unwrap_or_else(|| {
                    task.poll_again(false);
                    Poll::Pending
                })
            })
        })
    }

    /// Waits for one of the runtime's own requests.
    pub(crate) fn wait_for(&self, request: Request) -> Result<Status> {
        self.engine().wait_out_of_line(self.engine().requests.find(request)?).result()
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.0.rank
    }

    /// The size of its local group.
    #[inline]
    pub fn size(&self) -> u32 {
        self.0.local.len() as u32
    }

    /// Its local group.
    #[inline]
    pub fn group(&self) -> &Group {
        &self.0.local
    }

    /// The remote group of an intercommunicator.
    #[inline]
    pub fn remote_group(&self) -> Option<&Group> {
        self.0.inter.then_some(&self.0.targets)
    }

    /// The group that ranks in messages refer to: the remote one if there is one.
    #[inline]
    pub fn targets(&self) -> &Group {
        &self.0.targets
    }

    /// The processes of its local group, and then those of the remote one.
    pub(crate) fn members(&self) -> impl Iterator<Item = Peer> {
        self.group().iter().chain(self.remote_group().into_iter().flat_map(Group::iter))
    }

    /// Whether it joins two groups.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.0.inter
    }

    /// The space of its point-to-point messages, which is the same on all its ranks.
    #[inline]
    pub fn context(&self) -> Context {
        self.0.context
    }

    /// Its own buffer for buffered sends.
    pub fn send_buffer(&self) -> &SendBuffer {
        &self.0.send_buffer
    }

    /// Its virtual topology, if it has one.
    pub fn topology(&self) -> Option<&Rc<Topology>> {
        self.0.topology.get()
    }

    pub(crate) fn set_topology(&self, topology: Rc<Topology>) {
        self.0.topology.get_or_init(|| topology);
    }

    /// Gives `child` what every communicator takes from the one that it was made from.
    pub(crate) fn inherit(&self, child: Self) -> Self {
        child.annotations().set_handler(self.annotations().handler());
        child
    }

    pub(crate) fn disconnected(&self) -> &Cell<bool> {
        &self.0.disconnected
    }

    pub(crate) fn recovery_twin(&self) -> &OnceCell<Self> {
        &self.0.recovery
    }

    /// Whether a message may be sent with this tag. None may once it is revoked.
    #[inline(always)]
    pub(crate) fn sends_tag(&self, tag: i32) -> bool {
        (tag as u32) < self.0.tags.get().0
    }

    /// Likewise for a receive.
    #[inline(always)]
    pub(crate) fn receives_tag(&self, tag: i32) -> bool {
        self.sends_tag(tag) || tag == self.0.tags.get().1
    }

    /// Whether this rank knows that it has been revoked.
    #[inline]
    pub fn is_revoked(&self) -> bool {
        !self.sends_tag(0)
    }

    pub(crate) fn require_not_revoked(&self) -> Result<()> {
        if self.is_revoked() { Err(revoked()) } else { Ok(()) }
    }

    /// Has every later message fail at its tag, and every collective when it looks for its module.
    pub(crate) fn mark_revoked(&self) {
        self.0.tags.set((0, i32::MIN));
        self.0.nonblocking_team.take();
        let team = self.team().revoked_copy();
        self.0.team.replace(team);
    }

    /// Whether both are one object.
    pub fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }

    /// Compares as `MPI_Comm_compare` does.
    pub fn compare(&self, other: &Self) -> Similarity {
        if self.is(other) {
            return Similarity::Identical;
        }
        if self.is_inter() != other.is_inter() {
            return Similarity::Unequal;
        }
        let groups =
            self.group().compare(other.group()).max(self.targets().compare(other.targets()));
        groups.max(Similarity::Congruent)
    }

    /// The standard's hints, and those that have set a parameter.
    pub fn info(&self) -> Info {
        self.0.info.borrow().in_force(&self.engine().process.mca, &DEFAULT_HINTS, |_| false)
    }

    /// Adds hints. Those that name coll components or their parameters change the selection for
    /// this communicator and for those made from it. All ranks must give the same ones.
    pub fn set_info(&self, hints: &Info) -> Result<()> {
        let mut info = self.0.info.borrow().clone();
        hints.iter().for_each(|(key, value)| info.set(key, value));
        let (engine, context) = (self.engine(), self.next_child());
        let mca = &engine.process.mca;
        let added = hints.overrides(mca);
        if !added.is_empty() {
            mca.validate_overrides(&added)?;
            let selector = Selector::open(engine, &info.overrides(mca))?;
            engine.process.warn_of_settings();
            let groups = peers_of(self.group(), self.remote_group());
            self.0.nonblocking_team.take();
            self.0.team.replace(Team::new(engine, &selector, context, groups, Level::GLOBAL)?);
        }
        self.0.info.replace(info);
        Ok(())
    }

    /// Which coll components serve it, and why the others do not.
    pub fn coll_record(&self) -> mortise_mca::Record {
        (*self.team().stack.record).clone()
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Rc<Engine> {
        &self.0.engine
    }

    /// Not to be held while waiting.
    #[inline]
    pub(crate) fn team(&self) -> Ref<'_, Team> {
        self.0.team.borrow()
    }

    /// Nonblocking calls are numbered apart. The standard wants one order for all, but other
    /// libraries forgive a blocking call that crosses them, and programs have come to rely on that.
    /// Add-ons see the one order, so that they can check it.
    #[inline(always)]
    pub(crate) fn team_for(&self, form: Form) -> Ref<'_, Team> {
        let team = self.team();
        if form != Form::Nonblocking || team.watched {
            return team;
        }
        let make = || team.nonblocking_twin();
        Ref::map(self.0.nonblocking_team.borrow(), |twin| twin.get_or_init(make))
    }

    /// A context for something that all ranks make together, in the same order.
    pub(crate) fn next_child(&self) -> Context {
        self.0.children.update(|children| children + 1);
        self.context().derive(Use::Children as u64).derive(self.0.children.get())
    }

    #[cold]
    pub(crate) fn bad_rank(&self, class: Class, argument: &str, rank: i32) -> Error {
        let holder = if self.is_inter() { "remote group" } else { "communicator" };
        let last = self.targets().len() - 1;
        class.error(format!("{argument} is {rank}, but the {holder} has ranks 0 to {last}"))
    }
}
