//! Checks the components and algorithms that rules and nested collectives name.

#![forbid(unsafe_code)]

use mortise_abi::coll::Operation;
use mortise_mca::nearest;
use mortise_plugin::{Error, Result};
use mortise_rules::{Pick, Rule};

use super::selector::{Member, Selector};
use crate::engine::Engine;

impl Selector {
    /// An error for a rule that names what does not exist; a warning if that is only left out.
    pub(super) fn check_rule(&self, engine: &Engine, rule: &Rule) -> Result<()> {
        let unusable =
            |cause: Error| cause.context(format!("cannot use the rule at {}", rule.origin));
        let Some(component) = &rule.component else {
            let error = Error::other(format!("`{}` belongs to no component", rule.algorithm)).help(
                "write `component:algorithm`, or name this file in \
                 `coll_<component>_dynamic_rules_filename`",
            );
            return if rule.is_pass() { Ok(()) } else { Err(unusable(error)) };
        };
        let Some(member) = self.named(component).map_err(unusable)? else {
            let warning = Error::other(format!("the rules for `{component}` have no effect"));
            engine.process.warn(&warning.because(self.verdict(component)));
            return Ok(());
        };
        if member.of(rule.operation).any(|info| rule.algorithm.admits(info)) {
            return Ok(());
        }
        let error = no_such_algorithm(member, rule.operation, &rule.algorithm);
        Err(unusable(match self.member(&rule.algorithm.to_string()) {
            Some(other) => error.help(format!("for that component, write `{}:*`", other.name())),
            None => error,
        }))
    }

    /// The component called `name`, or `None` if it exists and is not open.
    pub(super) fn named(&self, name: &str) -> Result<Option<&Member>> {
        let known = || self.record.bids.iter().map(|bid| &*bid.name);
        if known().any(|known| known == name) {
            return Ok(self.member(name));
        }
        let owner = self.members.iter().find(|member| member.has_algorithm(&Pick::parse(name)));
        let advice = match (owner, nearest(name, known())) {
            (Some(owner), _) => format!("did you mean `{}:{name}`?", owner.name()),
            (None, Some(guess)) => format!("did you mean `{guess}`?"),
            (None, None) => format!("there are: {}", known().collect::<Vec<_>>().join(", ")),
        };
        Err(Error::other(format!("there is no coll component `{name}`")).help(advice))
    }

    fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name() == name)
    }

    fn verdict(&self, name: &str) -> String {
        let bid = self.record.bids.iter().find(|bid| bid.name == name);
        bid.map(ToString::to_string).unwrap_or_default()
    }
}

pub(super) fn no_such_algorithm(member: &Member, operation: Operation, pick: &Pick) -> Error {
    let name = member.name();
    let valid: Vec<_> =
        member.of(operation).map(|info| format!("{} {}", info.number, &*info.name)).collect();
    if valid.is_empty() {
        return Error::other(format!("`{name}` has no {operation}"));
    }
    Error::other(format!("`{name}` has no {operation} algorithm `{pick}`"))
        .help(format!("it has: {}", valid.join(", ")))
}
