//! Which algorithm runs a call. The answer depends only on shapes and settings that are equal on
//! all ranks, so they all give the same one.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use mortise_abi::Context;
use mortise_abi::coll::{CallShape, Operation, TeamShape, Tuning};
use mortise_mca::Record;
use mortise_plugin::Result;

use super::search::Search;
use super::selector::Selector;
use super::tally::Counts;
use crate::engine::Engine;

/// Answers kept for each operation. Programs repeat a few sizes.
const REMEMBERED: usize = 16;

/// Why an algorithm was chosen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Reason {
    /// This parameter forces it.
    Forced(String),
    /// A rule in a file that the user named, at this place.
    UserRule(String),
    /// The collective that this one is a step of asked for it.
    Asked,
    /// One of a component's default rules, at this place.
    DefaultRule(String),
    /// It is the first that fits, in the highest component that has one.
    Priority,
    /// One of the last two, once the component `by` had handed the call down.
    HandedDown { by: String, then: Box<Reason> },
}

impl Reason {
    pub(crate) fn is_the_users(&self) -> bool {
        matches!(self, Self::Forced(_) | Self::UserRule(_))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced(parameter) => write!(f, "forced by {parameter}"),
            Self::UserRule(place) => write!(f, "rule at {place}"),
            Self::Asked => write!(f, "asked for by the outer collective"),
            Self::DefaultRule(place) => write!(f, "default rule at {place}"),
            Self::Priority => write!(f, "highest priority"),
            Self::HandedDown { by, then } => write!(f, "handed down by {by}; {then}"),
        }
    }
}

/// The algorithm for one kind of call.
#[derive(Debug)]
pub struct Decision {
    pub component_name: String,
    pub algorithm_name: String,
    pub tuning: Tuning,
    pub reason: Reason,
    pub(super) component: usize,
    pub(super) algorithm: u32,
    pub(super) counts: Rc<Counts>,
    pub(super) question: Question,
}

impl Decision {
    /// The call that it is for.
    pub(crate) fn shape(&self) -> CallShape {
        self.question.shape
    }

    /// Counts a call that it has run.
    #[inline(always)]
    pub(crate) fn count(&self) {
        self.counts.add(self.question.shape.bytes);
    }
}

/// All that a decision depends on, beside the team.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Question {
    pub shape: CallShape,
    /// A bit for each component that has passed the call down.
    passed: u64,
    /// A hash of the component that was asked for, or zero.
    via: u64,
    /// It is a step of another collective.
    pub nested: bool,
}

impl Question {
    #[inline]
    pub fn new(shape: CallShape) -> Self {
        Self { shape, passed: 0, via: 0, nested: false }
    }

    pub fn nested(self, via: &str) -> Self {
        let via = if via.is_empty() { 0 } else { Context(0).derive_named(via).0 };
        Self { via, nested: true, ..self }
    }

    /// The question once the first `layers` members have all passed the call down.
    pub fn below(self, layers: usize) -> Self {
        Self { passed: self.passed | (bit(layers) - 1), ..self }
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

/// The components that serve teams of one shape, and the decisions made so far.
pub(crate) struct Stack {
    pub(super) team: TeamShape,
    /// Indices of the selector's members.
    pub(super) serving: Vec<usize>,
    pub record: Record,
    answers: RefCell<[Vec<Rc<Decision>>; Operation::ALL.len()]>,
}

impl Stack {
    pub fn new(team: TeamShape, serving: Vec<usize>, record: Record) -> Self {
        Self { team, serving, record, answers: RefCell::default() }
    }

    #[inline(always)]
    pub(super) fn decide(
        &self,
        selector: &Selector,
        engine: &Engine,
        question: Question,
        via: &str,
    ) -> Result<Rc<Decision>> {
        match self.remembered(question) {
            Some(decision) => Ok(decision),
            None => self.decide_anew(Search { stack: self, selector, engine, question }, via),
        }
    }

    #[inline(always)]
    pub(super) fn remembered(&self, question: Question) -> Option<Rc<Decision>> {
        let answers = &self.answers.borrow()[question.shape.operation.index()];
        match answers.last()? {
            newest if newest.question == question => Some(newest.clone()),
            _ => answers.iter().rfind(|old| old.question == question).cloned(),
        }
    }

    #[cold]
    fn decide_anew(&self, search: Search<'_>, via: &str) -> Result<Rc<Decision>> {
        let decision = Rc::new(search.run(via)?);
        let CallShape { operation, bytes, .. } = search.question.shape;
        let Decision { component_name, algorithm_name, reason, .. } = &*decision;
        tracing::info!(target: "coll", "{operation} of {bytes} bytes: {component_name}:{algorithm_name}, {reason}");
        let answers = &mut self.answers.borrow_mut()[operation.index()];
        if answers.len() == REMEMBERED {
            answers.remove(0);
        }
        answers.push(decision.clone());
        Ok(decision)
    }
}
