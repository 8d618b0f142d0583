//! The ranks that a collective runs among, with the coll components' state for them.

use std::cell::{Cell, OnceCell};
use std::ops::Deref;
use std::rc::Rc;

use mortise_abi::coll::{Level, ModuleRef, Operation, TeamRef, TeamShape};
use mortise_abi::{Class, Context, Peer, coll};
use mortise_plugin::{Error, Interface, Result};

use crate::process::peer_list::PeerList;
use crate::progress::engine::Engine;
use crate::progress::mismatch::Series;
use crate::progress::request::CallId;
use crate::progress::selection::selector::Selector;
use crate::progress::selection::{Decision, SelectionKey, Stack};
use crate::progress::task::agreed_size::AgreedSize;

#[derive(Clone)]
pub(crate) struct Team(TeamRef);

pub(crate) struct TeamState {
    /// One for each of the selector's components, made at its first call.
    modules: Box<[OnceCell<ModuleRef>]>,
    pub selector: Rc<Selector>,
    pub stack: Rc<Stack>,
    pub context: Context,
    pub shape: TeamShape,
    pub rank: u32,
    /// Add-ons see its calls, and want their type signatures.
    pub watched: bool,
    /// An add-on chooses its algorithms.
    pub has_chooser: bool,
    /// It gets no modules, and so runs no collective.
    is_revoked: bool,
    /// See [`coll::Team::errand`].
    pub errand: Cell<Option<&'static str>>,
    calls: Rc<Series>,
    /// One for each operation, made when a rule first needs one.
    agreed_sizes: OnceCell<Box<[AgreedSize]>>,
    local: PeerList,
    remote: Option<PeerList>,
    pub engine: Rc<Engine>,
}

impl Deref for Team {
    type Target = TeamState;

    #[inline]
    fn deref(&self) -> &TeamState {
        // SAFETY: only `of` makes the object, and its interface takes `&self`.
        unsafe { self.0.object().value() }
    }
}

impl Team {
    pub fn new(
        engine: &Rc<Engine>,
        selector: &Rc<Selector>,
        context: Context,
        (local, remote): (PeerList, Option<PeerList>),
        level: Level,
    ) -> Result<Self> {
        let process = &engine.process;
        let rank = local.rank_of(process.me());
        let rank = rank.ok_or_else(|| Class::GROUP.error("the group lacks the calling process"))?;
        let nodes = process.nodes_spanned(&local);
        let shape = TeamShape {
            size: local.len() as u32,
            remote_size: remote.as_ref().map_or(0, |remote| remote.len() as u32),
            nodes: nodes as u32,
            level,
            shares_memory: nodes == 1
                && remote.is_none()
                && process
                    .node()
                    .is_ok_and(|node| local.iter().all(|peer| node.shares_memory_with(peer))),
        };
        let stack = selector.stack(shape)?.for_new_team(selector);
        Ok(Self::of(TeamState {
            modules: selector.members.iter().map(|_| OnceCell::new()).collect(),
            selector: selector.clone(),
            has_chooser: stack.has_chooser(selector),
            stack,
            watched: selector.layer_count > 0,
            is_revoked: false,
            errand: Cell::new(None),
            agreed_sizes: OnceCell::new(),
            calls: engine.mismatches.new_series(context),
            engine: engine.clone(),
            context,
            shape,
            rank,
            local,
            remote,
        }))
    }

    /// The same ranks and the same selection, in another context.
    pub fn duplicate(&self, context: Context) -> Self {
        self.copy(context, false)
    }

    /// The duplicate for its nonblocking calls.
    pub fn nonblocking_twin(&self) -> Self {
        self.copy(self.context.derive(u64::MAX), self.is_revoked)
    }

    /// A duplicate on which every collective fails.
    pub fn revoked_copy(&self) -> Self {
        self.copy(self.context.derive(u64::MAX - 1), true)
    }

    fn copy(&self, context: Context, is_revoked: bool) -> Self {
        Self::of(TeamState {
            is_revoked,
            modules: self.modules.iter().map(|_| OnceCell::new()).collect(),
            selector: self.selector.clone(),
            stack: self.stack.for_new_team(&self.selector),
            errand: Cell::new(None),
            agreed_sizes: OnceCell::new(),
            calls: self.engine.mismatches.new_series(context),
            local: self.local.clone(),
            remote: self.remote.clone(),
            engine: self.engine.clone(),
            context,
            ..**self
        })
    }

    /// The team of the persistent request in `context`. Ranks may start such requests in different
    /// orders, so a chooser must decide for each apart.
    pub fn for_request(&self, context: Context) -> Self {
        match self.has_chooser {
            true => self.copy(context.derive(u64::MAX), self.is_revoked),
            false => self.clone(),
        }
    }

    /// Not inlined, so that all teams have one table.
    #[inline(never)]
    fn of(state: TeamState) -> Self {
        Self(TeamRef::new(state))
    }

    /// The team that a component names, which it might have made itself.
    pub fn sibling(&self, handle: &TeamRef) -> Result<Self> {
        let is_ours = handle.object().has_table_of(self.0.object());
        let forged = || Class::INTERN.error("a component named a team that the host did not make");
        is_ours.then(|| Self(handle.clone())).ok_or_else(forged)
    }

    #[inline]
    pub fn handle(&self) -> &TeamRef {
        &self.0
    }
}

impl TeamState {
    /// The group that ranks in messages refer to.
    #[inline]
    pub fn targets(&self) -> &PeerList {
        self.remote.as_ref().unwrap_or(&self.local)
    }

    /// The context of the next collective call.
    #[inline(always)]
    pub fn next_call(&self) -> Context {
        let number = self.calls.begin();
        self.engine.process.page.enter_collective(self.context.0, number);
        self.context.derive(number)
    }

    /// Notes the length of the call that has just begun, if a chooser depends on it.
    #[inline(always)]
    pub fn note_length(&self, bytes: usize) {
        if self.has_chooser {
            self.calls.note_length(bytes);
        }
    }

    /// Starts collectives that add-ons are not to take for the program's.
    pub fn on_errand<T>(&self, errand: &'static str, calls: impl FnOnce() -> T) -> T {
        let outer = self.errand.get();
        self.errand.set(outer.or(Some(errand)));
        let outcome = calls();
        self.errand.set(outer);
        outcome
    }

    /// Whether a rule looks at the size of such calls, which the ranks must then agree on.
    #[inline(always)]
    pub fn needs_agreed_size(&self, operation: Operation) -> bool {
        operation.has_local_size() && self.stack.has_rule_on_size(&self.selector, operation)
    }

    pub fn agreed_size(&self, operation: Operation) -> &AgreedSize {
        let new = || Operation::ALL.iter().map(|_| AgreedSize::default()).collect();
        &self.agreed_sizes.get_or_init(new)[operation.index()]
    }

    /// The last collective call that has been made.
    pub fn last_call(&self) -> CallId {
        self.calls.last()
    }

    #[inline(always)]
    pub(crate) fn decide(&self, key: SelectionKey, via: &str) -> Result<Rc<Decision>> {
        self.stack.decide(&self.selector, &self.engine, key, via)
    }

    #[inline(always)]
    pub fn module(&self, component: usize) -> Result<&ModuleRef> {
        self.modules[component].get().map_or_else(|| self.attach(component), Ok)
    }

    #[cold]
    fn attach(&self, component: usize) -> Result<&ModuleRef> {
        if self.is_revoked {
            return Err(revoked());
        }
        let module = self.selector.members[component].coll.attach()?;
        Ok(self.modules[component].get_or_init(|| module))
    }
}

impl coll::Team for TeamState {
    fn shape(&self) -> TeamShape {
        self.shape
    }

    fn rank(&self) -> u32 {
        self.rank
    }

    fn peer(&self, rank: u32) -> Peer {
        self.local.get(rank).expect("a component asked for a rank that its team does not have")
    }

    fn subset(&self, ranks: &[u32], level: Level) -> Result<TeamRef> {
        let peers: Option<Vec<_>> = ranks.iter().map(|rank| self.local.get(*rank)).collect();
        let peers = peers.filter(|_| are_distinct(ranks));
        let misnamed =
            || Class::RANK.error(format!("{ranks:?} are not distinct ranks of the team"));
        let group = PeerList::new(peers.ok_or_else(misnamed)?);
        let context = self.engine.process.label(&group, self.context.derive(0));
        Ok(Team::new(&self.engine, &self.selector, context, (group, None), level)?.0)
    }

    fn context(&self) -> Context {
        self.context
    }

    fn errand(&self) -> Option<String> {
        self.errand.get().map(String::from)
    }

    fn with_settings(&self, settings: &str) -> Result<TeamRef> {
        let selector = self.selector.with_settings(&self.engine, settings)?;
        let (context, groups) =
            (self.context.derive_named(settings), (self.local.clone(), self.remote.clone()));
        Ok(Team::new(&self.engine, &selector, context, groups, self.shape.level)?.0)
    }

    fn remote_peers(&self) -> Vec<Peer> {
        self.remote.iter().flat_map(PeerList::iter).collect()
    }
}

fn are_distinct(ranks: &[u32]) -> bool {
    let mut sorted = ranks.to_vec();
    sorted.sort_unstable();
    sorted.is_sorted_by(|one, next| one < next)
}

/// The error of an operation on a revoked communicator.
#[cold]
pub(crate) fn revoked() -> Error {
    let error = Class::REVOKED.error("the communicator has been revoked");
    error.help("call MPIX_Comm_shrink to get a new one")
}
