//! Caches which algorithm runs a call; `search` makes the choice. That depends only on shapes and
//! settings that are equal on all ranks, so every rank chooses alike.

#![forbid(unsafe_code)]

pub(crate) mod choosing;
pub(crate) mod search;
pub(crate) mod selector;
pub(crate) mod tally;
mod via;

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;

use mortise_abi::coll::{CallShape, Form, Operation, TeamShape, Tuning};
use mortise_mca::Record;
use mortise_plugin::Result;

use self::choosing::Pin;
use self::search::Search;
use self::selector::Selector;
use self::tally::Counts;
use crate::progress::engine::Engine;
use crate::progress::word_hash::WordMap;

/// Decisions that are at hand for each operation. Most programs repeat a few sizes.
const RECENT: usize = 8;

/// Decisions that a stack remembers, for a program whose sizes vary.
const REMEMBERED: usize = 1024;

/// Why an algorithm was chosen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    /// This parameter forces it.
    Forced(String),
    /// A rule in a file that the user named, at this place.
    UserRule(String),
    /// The collective that this one is a step of asked for it.
    Asked,
    /// An add-on that chooses algorithms handed it this call.
    Tried,
    /// This add-on has pinned it.
    Pinned(String),
    /// One of a component's default rules, at this place.
    DefaultRule(String),
    /// It is the first that fits, in the highest component that has one.
    Priority,
    /// One of the last two, once the component `by` had handed the call down.
    HandedDown { by: String, then: Box<Reason> },
}

impl Reason {
    pub(crate) fn is_the_users(&self) -> bool {
        matches!(self, Self::Forced(_) | Self::UserRule(_) | Self::Tried | Self::Pinned(_))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced(parameter) => write!(f, "forced by {parameter}"),
            Self::UserRule(place) => write!(f, "rule at {place}"),
            Self::Asked => write!(f, "asked for by the outer collective"),
            Self::Tried => write!(f, "tried by an add-on"),
            Self::Pinned(addon) => write!(f, "pinned by {addon}"),
            Self::DefaultRule(place) => write!(f, "default rule at {place}"),
            Self::Priority => write!(f, "highest priority"),
            Self::HandedDown { by, then } => write!(f, "handed down by {by}; {then}"),
        }
    }
}

/// The algorithm for one kind of call.
#[derive(Debug)]
pub struct Decision {
    pub component_name: Rc<str>,
    pub algorithm_name: Rc<str>,
    pub tuning: Tuning,
    pub reason: Reason,
    pub(crate) component: usize,
    pub(crate) algorithm: u32,
    pub(crate) counts: Rc<Counts>,
    pub(crate) key: SelectionKey,
    /// The key as its algorithm sees it. That of a pinned call is as if it had been handed over.
    pub(crate) effective: SelectionKey,
}

impl Decision {
    /// The call that it is for.
    pub(crate) fn shape(&self) -> CallShape {
        self.effective.shape
    }

    /// Counts a call that it has run.
    #[inline(always)]
    pub(crate) fn count(&self) {
        self.counts.add(self.key.shape.bytes);
    }
}

/// All that a decision depends on, beside the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SelectionKey {
    pub shape: CallShape,
    /// A bit for each component that has passed the call down.
    passed: u64,
    /// A hash of the component that was asked for, or zero.
    via: u64,
    /// It is a step of another collective.
    pub nested: bool,
}

impl SelectionKey {
    #[inline]
    pub fn new(shape: CallShape) -> Self {
        Self { shape, passed: 0, via: 0, nested: false }
    }

    /// `==`, for a key that is still in registers. The derived one would have it stored, and stall on reading it.
    #[inline(always)]
    fn is(&self, Self { shape, passed, via, nested }: Self) -> bool {
        let CallShape { bytes, item, operation, form, commutative, ordered } = shape;
        let own = &self.shape;
        (own.bytes, own.item, self.passed, self.via) == (bytes, item, passed, via)
            && (own.operation, own.form) == (operation, form)
            && (own.commutative, own.ordered, self.nested) == (commutative, ordered, nested)
    }

    pub fn nested(self, via: &str) -> Self {
        Self { via: via::hash(via), nested: true, ..self }
    }

    /// The key once an add-on has handed the call to `via`, which it may have put off.
    pub fn handed_over(mut self, selector: &Selector, via: &str) -> Self {
        self.shape.ordered &= self.shape.form == Form::Blocking;
        Self { via: via::hash(via), ..self.below(selector.addon_count) }
    }

    /// The key once the first `count` members have all passed the call down.
    pub fn below(self, count: usize) -> Self {
        Self { passed: self.passed | (bit(count) - 1), ..self }
    }

    pub fn is_handed_down(self) -> bool {
        self.passed != 0
    }

    /// Under an add-on each call has two keys, and each is then the newest of its list.
    #[inline(always)]
    fn list(self) -> usize {
        self.is_handed_down().into()
    }

    /// Whether it is the key of a call that `decision` has passed down or handed over.
    pub fn is_below(self, decision: &Decision) -> bool {
        let call = |key: Self| (CallShape { ordered: false, ..key.shape }, key.nested);
        call(self) == call(decision.key) && self.was_passed_by(decision.component)
    }

    pub fn was_passed_by(self, component: usize) -> bool {
        self.passed & bit(component) != 0
    }

    pub fn without(self, decision: &Decision) -> Self {
        Self { passed: self.passed | bit(decision.component), via: 0, ..self }
    }
}

fn bit(component: usize) -> u64 {
    1 << component.min(63)
}

/// The components that serve teams of one shape, and the decisions made so far. Such teams share
/// it, unless a chooser serves them: what that pins holds for one team.
pub(crate) struct Stack {
    pub(crate) team: TeamShape,
    /// Indices of the selector's members.
    pub(crate) serving: Vec<usize>,
    pub record: Rc<Record>,
    pins: RefCell<Vec<Pin>>,
    has_rule_on_size: [OnceCell<bool>; Operation::ALL.len()],
    /// By operation, and by whether the call has been handed down; the newest last.
    recent: RefCell<[[Vec<Rc<Decision>>; 2]; Operation::ALL.len()]>,
    remembered: RefCell<WordMap<SelectionKey, Rc<Decision>>>,
}

impl Stack {
    pub fn new(team: TeamShape, serving: Vec<usize>, record: Rc<Record>) -> Self {
        let (pins, has_rule_on_size, recent, remembered) = Default::default();
        Self { team, serving, record, pins, has_rule_on_size, recent, remembered }
    }

    pub(crate) fn has_chooser(&self, selector: &Selector) -> bool {
        self.serving.iter().any(|index| selector.choosers().contains(index))
    }

    /// The stack for one more team of its shape.
    pub(crate) fn for_new_team(self: &Rc<Self>, selector: &Selector) -> Rc<Self> {
        match self.has_chooser(selector) {
            true => Rc::new(Self::new(self.team, self.serving.clone(), self.record.clone())),
            false => self.clone(),
        }
    }

    pub(crate) fn pin(&self, pin: Pin) {
        self.recent.borrow_mut()[pin.operation.index()] = Default::default();
        self.remembered.borrow_mut().retain(|key, _| key.shape.operation != pin.operation);
        self.pins.borrow_mut().push(pin);
    }

    /// Whether a rule or a chooser may tell calls of `operation` on such teams apart by size.
    #[inline]
    pub(crate) fn has_rule_on_size(&self, selector: &Selector, operation: Operation) -> bool {
        *self.has_rule_on_size[operation.index()].get_or_init(|| {
            let defaults = self.serving.iter().flat_map(|&it| selector.members[it].default_rules());
            let mut files = selector.user_rules.iter().chain(defaults);
            let is_forced = || selector.members.iter().any(|it| it.forced(operation).is_some());
            self.team.remote_size == 0
                && (files.any(|it| it.depend_on_size(&self.team, operation))
                    || (self.has_chooser(selector) && !is_forced()))
        })
    }

    #[inline(always)]
    pub(crate) fn decide(
        &self,
        selector: &Selector,
        engine: &Engine,
        key: SelectionKey,
        via: &str,
    ) -> Result<Rc<Decision>> {
        match self.cached(key) {
            Some(decision) => Ok(decision),
            None => self.search_and_cache(Search::new(self, selector, engine, key), via),
        }
    }

    #[inline(always)]
    fn cached(&self, key: SelectionKey) -> Option<Rc<Decision>> {
        let decisions = &self.recent.borrow()[key.shape.operation.index()][key.list()];
        match decisions.last()? {
            newest if newest.key.is(key) => Some(newest.clone()),
            _ => decisions.iter().rfind(|old| old.key.is(key)).cloned(),
        }
    }

    /// A recent decision for a call like that of `key`, which `fits`.
    fn find(&self, key: SelectionKey, fits: impl Fn(&Decision) -> bool) -> Option<Rc<Decision>> {
        let decisions = &self.recent.borrow()[key.shape.operation.index()][key.list()];
        decisions.iter().rfind(|old| fits(old)).cloned()
    }

    #[inline(never)]
    fn search_and_cache(&self, search: Search<'_>, via: &str) -> Result<Rc<Decision>> {
        let remembered = self.remembered.borrow().get(&search.key).cloned();
        let decision = remembered.map_or_else(|| self.search_and_remember(&search, via), Ok)?;
        let recent = &mut self.recent.borrow_mut()[search.key.shape.operation.index()];
        let recent = &mut recent[search.key.list()];
        if recent.len() == RECENT {
            recent.remove(0);
        }
        recent.push(decision.clone());
        Ok(decision)
    }

    #[inline(never)]
    fn search_and_remember(&self, search: &Search<'_>, via: &str) -> Result<Rc<Decision>> {
        let decision = Rc::new(search.run(via)?);
        let CallShape { operation, bytes, .. } = search.key.shape;
        let Decision { component_name, algorithm_name, reason, .. } = &*decision;
        tracing::info!(target: "coll", "{operation} of {bytes} bytes: {component_name}:{algorithm_name}, {reason}");
        let mut remembered = self.remembered.borrow_mut();
        if remembered.len() == REMEMBERED {
            remembered.clear();
        }
        remembered.insert(search.key, decision.clone());
        Ok(decision)
    }
}
