//! Where a call's algorithm is chosen. [`Search::run`] tries, in this order: the add-ons' layers,
//! what an outer collective asked for, a forced algorithm, the user's rules, the add-ons' choosers
//! with what they have pinned, and each component by priority.

#![forbid(unsafe_code)]

use mortise_abi::Class;
use mortise_abi::coll::{Knobs, Operation, Tuning};
use mortise_mca::Verdict;
use mortise_plugin::{Error, Result};
use mortise_rules::{Pick, Rule, Rules};

use super::selector::{Member, Selector, no_such_algorithm};
use super::via::Via;
use super::{Decision, Reason, SelectionKey, Stack};
use crate::progress::engine::Engine;

/// Something that names an algorithm, or a component to choose one.
pub(super) struct Preference<'a> {
    pub component: usize,
    pub pick: &'a Pick,
    pub tuning: Tuning,
    pub reason: Reason,
}

pub(crate) struct Search<'a> {
    pub(super) stack: &'a Stack,
    pub(super) selector: &'a Selector,
    pub(super) engine: &'a Engine,
    pub(super) key: SelectionKey,
    /// That of the pin which it follows, or zero.
    pub(super) label: u64,
}

impl<'a> Search<'a> {
    #[inline(always)]
    pub fn new(
        stack: &'a Stack,
        selector: &'a Selector,
        engine: &'a Engine,
        key: SelectionKey,
    ) -> Self {
        Self { stack, selector, engine, key, label: 0 }
    }
}

impl Search<'_> {
    /// `via` is what an outer collective asks for or an add-on hands the call to, or empty.
    pub fn run(&self, via: &str) -> Result<Decision> {
        if !self.key.nested && !via.is_empty() {
            return self.handed_over(via, Reason::Tried);
        }
        if !self.key.nested
            && let Some(decision) = self.next_layer()?
        {
            return Ok(decision);
        }
        if !via.is_empty()
            && let Some(decision) = self.asked_for(via)?
        {
            return Ok(decision);
        }
        for (component, member) in self.selector.members.iter().enumerate() {
            if let Some(decision) = self.forced(component, member)? {
                return Ok(decision);
            }
        }
        for rules in &self.selector.user_rules {
            if let Some(decision) = self.follow_first(rules)? {
                return Ok(decision);
            }
        }
        if !self.key.nested
            && let Some(decision) = self.next_chooser()?
        {
            return Ok(decision);
        }
        self.by_priority()
    }

    /// The first of a user's rules that matches, and whose algorithm can serve the call.
    pub(super) fn follow_first(&self, rules: &Rules) -> Result<Option<Decision>> {
        for rule in self.matching(rules).take_while(|rule| !rule.is_pass()) {
            if let Some(decision) = self.follow(rule, Reason::UserRule(rule.origin.clone()))? {
                return Ok(Some(decision));
            }
        }
        Ok(None)
    }

    pub(super) fn by_priority(&self) -> Result<Decision> {
        let mut refusals = Vec::new();
        for (component, member) in self.members() {
            let (tuning, reason) = (Tuning::default(), Reason::Priority);
            match self.try_select(&Preference { component, pick: &Pick::Any, tuning, reason }) {
                Err(why) if why.is_declined() => refusals.push((member, why)),
                selected => return selected,
            }
        }
        let mut record = (*self.stack.record).clone();
        for (member, why) in refusals {
            record.note(member.name(), Verdict::Declined(why.summary()));
        }
        let operation = self.key.shape.operation;
        Err(record.nobody().context(operation).with_code(Class::UNSUPPORTED_OPERATION))
    }

    /// The members that serve the team and have not passed the call down.
    pub(super) fn remaining(&self) -> impl Iterator<Item = usize> {
        self.stack.serving.iter().copied().filter(|index| !self.key.was_passed_by(*index))
    }

    /// Those of them that selection chooses among.
    pub(super) fn members(&self) -> impl Iterator<Item = (usize, &Member)> {
        let components = self.remaining().filter(|index| *index >= self.selector.addon_count);
        components.map(|index| (index, &self.selector.members[index]))
    }

    /// The next add-on's layer that takes the call.
    fn next_layer(&self) -> Result<Option<Decision>> {
        let layers = self.remaining().take_while(|index| *index < self.selector.layer_count);
        layers.map(|layer| self.addon(layer)).find_map(Result::transpose).transpose()
    }

    pub(super) fn addon(&self, component: usize) -> Result<Option<Decision>> {
        let (tuning, reason) = (Tuning::default(), Reason::Forced("addon".into()));
        let selected = self.try_select(&Preference { component, pick: &Pick::Any, tuning, reason });
        unless_declined(selected, |_| {})
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.members().find(|(_, member)| member.name() == name).map(|(index, _)| index)
    }

    /// The two sides of an intercommunicator differ in size, so rules would not agree there.
    fn matching<'r>(&'r self, rules: &'r Rules) -> impl Iterator<Item = &'r Rule> {
        let team = &self.stack.team;
        rules.matching(team, &self.key.shape).filter(|_| team.remote_size == 0)
    }

    /// Why the component `name` is not among `members`, where the user would want to know: not if
    /// it passed the call down, and not on teams that have components of their own.
    pub(super) fn absence(&self, name: &str) -> Option<String> {
        let team = &self.stack.team;
        let bid = self.stack.record.bids.iter().find(|bid| bid.name == name)?;
        let is_ordinary = team.size > 1 && team.remote_size == 0;
        (is_ordinary && bid.verdict != Verdict::Chosen).then(|| format!("{name} {}", bid.verdict))
    }

    fn warn_of_fallback(&self, name: &str, asker: &str, why: &str) {
        let operation = self.key.shape.operation;
        let warning = Error::other(format!("`{name}` cannot run some {operation} calls"))
            .asked_by(asker)
            .because(why)
            .help("those calls use the algorithm that they would use without this setting");
        self.engine.process.warn(&warning);
    }

    fn asked_for(&self, text: &str) -> Result<Option<Decision>> {
        const ASKER: &str = "the component that runs the outer collective";
        let via = Via::parse(text).and_then(|via| self.resolve(via));
        // Only this team's ranks would see an error, and the others would wait for them.
        let via = via.map_err(|error| error.asked_by(ASKER));
        let Via { component: name, pick, tuning } =
            via.inspect_err(|error| self.engine.fail(error.clone()))?;
        let Some(component) = self.find(name) else {
            self.absence(name).inspect(|why| self.warn_of_fallback(text, ASKER, why));
            return Ok(None);
        };
        let preference = Preference { component, pick: &pick, tuning, reason: Reason::Asked };
        let warn = |why: Error| self.warn_of_fallback(text, ASKER, &why.summary());
        unless_declined(self.select_named(&preference), warn)
    }

    /// As [`Self::try_select`], but a component that is left to choose runs what is forced on it.
    pub(super) fn select_named(&self, preference: &Preference<'_>) -> Result<Decision> {
        let Preference { component, pick, tuning, .. } = *preference;
        if *pick == Pick::Any
            && let Some(forced) = self.forced(component, &self.selector.members[component])?
        {
            return Ok(Decision { tuning: overlay(tuning, forced.tuning), ..forced });
        }
        self.try_select(preference)
    }

    /// One name may stand for several steps, so an algorithm of another operation means any.
    pub(super) fn resolve<'v>(&self, via: Via<'v>) -> Result<Via<'v>> {
        let operation = self.key.shape.operation;
        let Some(member) = self.selector.named(via.component)? else { return Ok(via) };
        if !member.has_algorithm(&via.pick) {
            return Err(no_such_algorithm(member, operation, &via.pick));
        }
        let taken = Operation::ALL.iter().map(|operation| member.knobs(*operation, &via.pick));
        if let Some(knob) = taken.fold(via.tuning.knobs(), Knobs::without).names().next() {
            return Err(Error::other(format!(
                "`{}:{}` takes no `{knob}`",
                via.component, via.pick
            )));
        }
        match member.of(operation).any(|info| via.pick.admits(info)) {
            true => Ok(via),
            false => Ok(Via { pick: Pick::Any, tuning: Tuning::default(), ..via }),
        }
    }

    fn forced(&self, component: usize, member: &Member) -> Result<Option<Decision>> {
        let Some(&(ref setting, tuning)) = member.forced(self.key.shape.operation) else {
            return Ok(None);
        };
        let warn = |why: &str| {
            let name = format!("{}:{}", member.name(), setting.value.text);
            self.warn_of_fallback(&name, &format!("{} ({})", setting.name, setting.origin), why);
        };
        if self.find(member.name()).is_none() {
            self.absence(member.name()).filter(|_| !self.key.nested).inspect(|why| warn(why));
            return Ok(None);
        }
        let pick = &Pick::Number(setting.value.number as u32);
        let preference =
            Preference { component, pick, tuning, reason: Reason::Forced(setting.name.clone()) };
        unless_declined(self.try_select(&preference), |why| warn(&why.summary()))
    }

    fn follow(&self, rule: &Rule, reason: Reason) -> Result<Option<Decision>> {
        let Some(component) = rule.component.as_deref().and_then(|name| self.find(name)) else {
            return Ok(None);
        };
        let preference =
            Preference { component, pick: &rule.algorithm, tuning: rule.tuning, reason };
        unless_declined(self.try_select(&preference), |_| {})
    }

    /// The decision that fulfils `preference`, or the reason why its component declines.
    pub(super) fn try_select(&self, preference: &Preference<'_>) -> Result<Decision> {
        let member = &self.selector.members[preference.component];
        let (team, call) = (&self.stack.team, &self.key.shape);
        if *preference.pick == Pick::Any {
            for rule in self.matching(member.default_rules()?) {
                if rule.is_pass() && preference.reason == Reason::Priority {
                    return Err(Error::declined(format!("the rule at {} passes", rule.origin)));
                } else if rule.algorithm == Pick::Any {
                    continue;
                }
                let reason = match preference.reason {
                    Reason::Priority => Reason::DefaultRule(rule.origin.clone()),
                    _ => preference.reason.clone(),
                };
                if let Some(decision) = self.follow(rule, reason)? {
                    // The knobs of a rule that names only the component still count.
                    let tuning = overlay(preference.tuning, decision.tuning);
                    return Ok(Decision { tuning, ..decision });
                }
            }
        }
        let mut refusal = None;
        for (index, info) in (0..).zip(&member.algorithms) {
            if info.operation != call.operation || !preference.pick.admits(info) {
                continue;
            }
            let accepted = match info.needs.unmet(team, call) {
                Some(need) => Err(Error::declined(format!("it needs {need}"))),
                None => member.coll.accepts(index, team, call),
            };
            if unless_declined(accepted, |why| refusal = Some(why))?.is_some() {
                return Ok(self.decision(preference, member, index));
            }
        }
        Err(refusal.unwrap_or_else(|| Error::declined("it has no algorithm for this")))
    }

    /// A call that was handed down counts for both components, so the second one's reason says so.
    fn reported_reason(&self, reason: &Reason) -> Reason {
        let mut components =
            self.selector.members.iter().enumerate().skip(self.selector.addon_count);
        match components.rfind(|(index, _)| self.key.was_passed_by(*index)) {
            Some((_, above)) if matches!(reason, Reason::DefaultRule(_) | Reason::Priority) => {
                Reason::HandedDown { by: above.name().to_owned(), then: reason.clone().into() }
            }
            _ => reason.clone(),
        }
    }

    fn decision(&self, preference: &Preference<'_>, member: &Member, algorithm: u32) -> Decision {
        let Preference { component, tuning, .. } = *preference;
        let (SelectionKey { nested, shape, .. }, reason) =
            (self.key, self.reported_reason(&preference.reason));
        // A program whose sizes keep changing comes here in every call, with the same outcome.
        let is_alike = |old: &Decision| {
            (old.component, old.algorithm, old.key.nested) == (component, algorithm, nested)
                && old.reason == reason
        };
        let alike = self.stack.find(self.key, is_alike).filter(|_| self.label == 0);
        let (component_name, algorithm_name, counts) = match alike {
            Some(old) => {
                (old.component_name.clone(), old.algorithm_name.clone(), old.counts.clone())
            }
            None => {
                let (name, own) = (member.name(), &*member.algorithms[algorithm as usize].name);
                let key = (nested, shape.operation, name.into(), own.into(), reason.clone());
                (name.into(), own.into(), self.engine.tally.counts(key, self.label))
            }
        };
        counts.chosen_for(self.key.shape.bytes);
        Decision {
            component_name,
            algorithm_name,
            tuning,
            reason,
            component,
            algorithm,
            counts,
            key: self.key,
            effective: self.key,
        }
    }
}

/// The knobs that `upper` sets, and the rest from `lower`.
fn overlay(upper: Tuning, lower: Tuning) -> Tuning {
    // Each of these two stands in for the other, so they are set as a pair.
    let shape = if upper.fanout == 0 && upper.radix == 0 { lower } else { upper };
    Tuning {
        segment: if upper.segment == 0 { lower } else { upper }.segment,
        max_requests: if upper.max_requests == 0 { lower } else { upper }.max_requests,
        ..shape
    }
}

pub(super) fn unless_declined<T>(
    result: Result<T>,
    declined: impl FnOnce(Error),
) -> Result<Option<T>> {
    match result {
        Err(why) if why.is_declined() => {
            declined(why);
            Ok(None)
        }
        result => result.map(Some),
    }
}
