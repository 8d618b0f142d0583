//! Which algorithm runs a call. The answer depends only on shapes and settings that are equal on
//! all ranks, so they all give the same one.

#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use mortise_abi::coll::{CallShape, Level, Operation, TeamShape, Tuning};
use mortise_abi::{Class, Context};
use mortise_mca::{Record, Verdict};
use mortise_plugin::{Error, Result};
use mortise_rules::{Pick, Rule};

use super::selector::{Member, Selector};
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
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced(parameter) => write!(f, "forced by {parameter}"),
            Self::UserRule(place) => write!(f, "rule at {place}"),
            Self::Asked => write!(f, "asked for by the outer collective"),
            Self::DefaultRule(place) => write!(f, "default rule at {place}"),
            Self::Priority => write!(f, "highest priority"),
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
}

/// All that a decision depends on, beside the team.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Question {
    pub shape: CallShape,
    /// A bit for each component that has passed the call down.
    passed: u64,
    /// A hash of the component that was asked for, or zero.
    via: u64,
}

impl Question {
    #[inline]
    pub fn new(shape: CallShape) -> Self {
        Self { shape, passed: 0, via: 0 }
    }

    pub fn via(self, via: &str) -> Self {
        Self { via: if via.is_empty() { 0 } else { Context(0).derive_named(via).0 }, ..self }
    }

    pub fn without(self, decision: &Decision) -> Self {
        Self { passed: self.passed | bit(decision.component), via: 0, ..self }
    }
}

type Answer = (Question, Rc<Decision>);

fn bit(component: usize) -> u64 {
    1 << component.min(63)
}

/// The components that serve teams of one shape, and the decisions made so far.
pub(crate) struct Stack {
    team: TeamShape,
    /// Indices of the selector's members.
    serving: Vec<usize>,
    pub record: Record,
    answers: RefCell<[Vec<Answer>; Operation::ALL.len()]>,
}

impl Stack {
    pub fn new(team: TeamShape, serving: Vec<usize>, record: Record) -> Self {
        Self { team, serving, record, answers: RefCell::default() }
    }

    #[inline]
    pub(super) fn decide(
        &self,
        selector: &Selector,
        engine: &Engine,
        question: Question,
        via: &str,
    ) -> Result<Rc<Decision>> {
        let answers = self.answers.borrow();
        let known =
            answers[question.shape.operation.index()].iter().rfind(|(old, _)| *old == question);
        if let Some((_, decision)) = known {
            return Ok(decision.clone());
        }
        drop(answers);
        self.decide_anew(Search { stack: self, selector, engine, question }, via)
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
        answers.push((search.question, decision.clone()));
        Ok(decision)
    }
}

/// Something that names an algorithm, or a component to choose one.
struct Wish<'a> {
    component: usize,
    pick: &'a Pick,
    tuning: Tuning,
    reason: Reason,
}

struct Search<'a> {
    stack: &'a Stack,
    selector: &'a Selector,
    engine: &'a Engine,
    question: Question,
}

impl Search<'_> {
    fn run(&self, via: &str) -> Result<Decision> {
        if !via.is_empty()
            && let Some(decision) = self.asked_for(via)?
        {
            return Ok(decision);
        }
        for (component, member) in self.members() {
            if let Some(decision) = self.forced(component, member)? {
                return Ok(decision);
            }
        }
        for rule in self.selector.user_rules.iter().flat_map(|rules| self.matching(rules)) {
            if let Some(decision) = self.follow(rule, Reason::UserRule(rule.origin.clone()))? {
                return Ok(decision);
            }
        }
        let mut record = self.stack.record.clone();
        for (component, member) in self.members() {
            let (tuning, reason) = (Tuning::default(), Reason::Priority);
            match self.grant(&Wish { component, pick: &Pick::Any, tuning, reason }) {
                Err(why) if why.is_declined() => {
                    record.note(member.name(), Verdict::Declined(why.summary()));
                }
                granted => return granted,
            }
        }
        let operation = self.question.shape.operation;
        Err(record.nobody().context(operation).with_code(Class::UNSUPPORTED_OPERATION))
    }

    /// The components that serve the team and have not passed the call down.
    fn members(&self) -> impl Iterator<Item = (usize, &Member)> {
        let open =
            self.stack.serving.iter().filter(|index| self.question.passed & bit(**index) == 0);
        open.map(|&index| (index, &self.selector.members[index]))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.members().find(|(_, member)| member.name() == name).map(|(index, _)| index)
    }

    /// The two sides of an intercommunicator differ in size, so rules would not agree there.
    fn matching<'r>(&'r self, rules: &'r mortise_rules::Rules) -> impl Iterator<Item = &'r Rule> {
        let team = &self.stack.team;
        rules.matching(team, &self.question.shape).filter(|_| team.remote_size == 0)
    }

    fn asked_for(&self, via: &str) -> Result<Option<Decision>> {
        let (name, pick) = match via.split_once(':') {
            Some((name, algorithm)) => (name, Pick::Name(algorithm.to_owned())),
            None => (via, Pick::Any),
        };
        let Some(component) = self.find(name) else { return Ok(None) };
        if pick == Pick::Any
            && let Some(forced) = self.forced(component, &self.selector.members[component])?
        {
            return Ok(Some(forced));
        }
        let wish =
            Wish { component, pick: &pick, tuning: Tuning::default(), reason: Reason::Asked };
        unless_declined(self.grant(&wish), |_| {})
    }

    fn forced(&self, component: usize, member: &Member) -> Result<Option<Decision>> {
        let operation = self.question.shape.operation;
        let Some((setting, tuning)) = member.forced(operation) else { return Ok(None) };
        let pick = &Pick::Number(setting.value.number as u32);
        let wish = Wish { component, pick, tuning, reason: Reason::Forced(setting.name.clone()) };
        unless_declined(self.grant(&wish), |why| {
            let name = format!("{}:{}", member.name(), setting.value.text);
            let warning = Error::other(format!("`{name}` cannot run some {operation} calls"))
                .asked_by(format!("{} ({})", setting.name, setting.origin))
                .because(why.summary())
                .help("those calls use the algorithm that they would use without this setting");
            self.engine.process.warn(&warning);
        })
    }

    fn follow(&self, rule: &Rule, reason: Reason) -> Result<Option<Decision>> {
        let Some(component) = rule.component.as_deref().and_then(|name| self.find(name)) else {
            return Ok(None);
        };
        let wish = Wish { component, pick: &rule.algorithm, tuning: rule.tuning, reason };
        unless_declined(self.grant(&wish), |_| {})
    }

    /// The decision that fulfils `wish`, or the reason why its component declines.
    fn grant(&self, wish: &Wish<'_>) -> Result<Decision> {
        let member = &self.selector.members[wish.component];
        let (team, call) = (&self.stack.team, &self.question.shape);
        if *wish.pick == Pick::Any {
            let named = |rule: &&Rule| rule.algorithm != Pick::Any;
            for rule in self.matching(member.default_rules()?).filter(named) {
                let reason = match wish.reason {
                    Reason::Priority => Reason::DefaultRule(rule.origin.clone()),
                    _ => wish.reason.clone(),
                };
                if let Some(decision) = self.follow(rule, reason)? {
                    return Ok(decision);
                }
            }
        }
        let mut refusal = Error::declined(format!("it has no such {} algorithm", call.operation));
        for (index, info) in (0..).zip(&member.algorithms) {
            let picked = match wish.pick {
                Pick::Any => true,
                Pick::Name(name) => **name == *info.name,
                Pick::Number(number) => *number == info.number,
            };
            if info.operation != call.operation || !picked {
                continue;
            }
            let accepted = match info.needs.unmet(team, call) {
                Some(need) => Err(Error::declined(format!("it needs {need}"))),
                None => member.coll.accepts(index, team, call),
            };
            if unless_declined(accepted, |why| refusal = why)?.is_some() {
                return Ok(self.decision(wish, member, index));
            }
        }
        Err(refusal)
    }

    fn decision(&self, wish: &Wish<'_>, member: &Member, algorithm: u32) -> Decision {
        let component_name = member.name().to_owned();
        let algorithm_name = member.algorithms[algorithm as usize].name.to_string();
        let counts = self.engine.tally.counts((
            self.stack.team.level != Level::GLOBAL,
            self.question.shape.operation,
            component_name.clone(),
            algorithm_name.clone(),
            wish.reason.clone(),
        ));
        let Wish { component, tuning, .. } = *wish;
        let reason = wish.reason.clone();
        Decision { component_name, algorithm_name, tuning, reason, component, algorithm, counts }
    }
}

fn unless_declined<T>(result: Result<T>, declined: impl FnOnce(Error)) -> Result<Option<T>> {
    match result {
        Err(why) if why.is_declined() => {
            declined(why);
            Ok(None)
        }
        result => result.map(Some),
    }
}
