//! Selection as add-ons see it: what could run a call, and the choices that they have pinned.

#![forbid(unsafe_code)]

use std::ops::RangeInclusive;

use mortise_abi::coll::{CallShape, Choice, Form, Knobs, Operation, Tuning};
use mortise_plugin::{Error, Result};
use mortise_rules::{Pick, Rules};

use super::search::{Preference, Search, unless_declined};
use super::via::Via;
use super::{Decision, Reason};

/// What runs some calls of one team in place of the chooser that pinned it.
pub(crate) struct Pin {
    pub chooser: usize,
    pub operation: Operation,
    pub form: Form,
    pub bytes: RangeInclusive<usize>,
    pub via: String,
    /// What its calls are counted under.
    pub label: u64,
}

impl Pin {
    fn covers(&self, chooser: usize, call: &CallShape) -> bool {
        (self.chooser, self.operation, self.form) == (chooser, call.operation, call.form)
            && self.bytes.contains(&call.bytes)
    }
}

impl Search<'_> {
    /// The next chooser that takes the call, or what that one has pinned.
    pub(super) fn next_chooser(&self) -> Result<Option<Decision>> {
        for chooser in self.remaining().filter(|index| self.selector.choosers().contains(index)) {
            let pins = self.stack.pins.borrow();
            if let Some(pin) = pins.iter().rfind(|pin| pin.covers(chooser, &self.key.shape)) {
                let key = self.key.handed_over(self.selector, &pin.via);
                let reason = Reason::Pinned(self.selector.members[chooser].name().to_owned());
                let decision =
                    Search { key, label: pin.label, ..*self }.handed_over(&pin.via, reason)?;
                return Ok(Some(Decision { key: self.key, ..decision }));
            }
            if let Some(decision) = self.addon(chooser)? {
                return Ok(Some(decision));
            }
        }
        Ok(None)
    }

    /// What a chooser names, or by priority for a call which that cannot run.
    pub(super) fn handed_over(&self, via: &str, reason: Reason) -> Result<Decision> {
        unless_declined(self.named(via, reason), |_| {})?.map_or_else(|| self.by_priority(), Ok)
    }

    /// What `via` itself would run, with no falling back and no warning.
    pub fn select(&self, via: &str) -> Result<Choice> {
        let decision = if via.is_empty() { self.run(via) } else { self.named(via, Reason::Asked) };
        decision.map(|decision| self.choice(&decision))
    }

    /// Declines if `via` cannot run the call, and ends the job if it names what does not exist.
    fn named(&self, via: &str, reason: Reason) -> Result<Decision> {
        let known = Via::parse(via).and_then(|via| self.resolve(via));
        let fail = |error: &Error| self.engine.fail(error.clone().asked_by(format!("`{via}`")));
        let Via { component: name, pick, tuning } = known.inspect_err(fail)?;
        let absent = || self.absence(name).unwrap_or(format!("{name} does not serve these ranks"));
        let component = self.find(name).ok_or_else(|| Error::declined(absent()))?;
        self.select_named(&Preference { component, pick: &pick, tuning, reason })
    }

    /// What each component would choose, and then every other algorithm that can run the call.
    pub fn candidates(&self) -> Result<Vec<Choice>> {
        let own_choices = self.members().map(|(component, _)| (component, Pick::Any));
        let algorithms = self.members().flat_map(|(component, member)| {
            let all = member.of(self.key.shape.operation);
            all.map(move |info| (component, Pick::Number(info.number)))
        });
        let mut found = Vec::new();
        for (component, pick) in own_choices.chain(algorithms) {
            let (tuning, reason) = (Tuning::default(), Reason::Asked);
            let selected = self.try_select(&Preference { component, pick: &pick, tuning, reason });
            let choice = unless_declined(selected, |_| {})?.map(|decision| self.choice(&decision));
            found.extend(choice.filter(|choice| !found.contains(choice)));
        }
        Ok(found)
    }

    /// What the rules in `text` choose for the call. `source` names the text in errors.
    pub fn ruled(&self, text: &str, source: &str) -> Result<Option<Choice>> {
        Ok(self.follow_first(&Rules::parse(text, source, None)?)?.map(|it| self.choice(&it)))
    }

    fn choice(&self, decision: &Decision) -> Choice {
        let Decision { component_name, algorithm_name, tuning, .. } = decision;
        let knobs = self.selector.members[decision.component].coll.knobs(decision.algorithm);
        // A parameter or one of Open MPI's rules may have set knobs that it does not take.
        let taken = |knob, value| if knobs.has(knob) { value } else { 0 };
        let tuning = Tuning {
            segment: if knobs.has(Knobs::SEGMENT) { tuning.segment } else { 0 },
            fanout: taken(Knobs::FANOUT, tuning.fanout),
            radix: taken(Knobs::RADIX, tuning.radix),
            max_requests: taken(Knobs::MAX_REQUESTS, tuning.max_requests),
        };
        Choice { name: format!("{component_name}:{algorithm_name}").into(), tuning, knobs }
    }
}
