//! Selection for a communicator that does not exist, by the code that would serve it.

#![forbid(unsafe_code)]

use std::rc::Rc;

use mortise_abi::coll::{CallShape, Form, Knobs, Operation, TeamShape};
use mortise_mca::Record;
use mortise_plugin::Result;
use mortise_rules::Pick;

use crate::objects::Comm;
use crate::progress::selection::{Decision, SelectionKey, Stack};
use crate::progress::team::Team;

/// The coll components of an imagined communicator.
pub struct Preview {
    team: Team,
    stack: Rc<Stack>,
}

impl Comm {
    /// Selection as it would be if this communicator had `size` ranks on `nodes` nodes. Like this
    /// one, it must span one node, or several.
    pub fn preview(&self, size: u32, nodes: u32) -> Result<Preview> {
        let team = self.team().clone();
        let stack = team.selector.stack(TeamShape { size, nodes, ..team.shape })?;
        Ok(Preview { team, stack })
    }

    /// The knobs that an algorithm takes; none if its component is not open.
    pub fn knobs(&self, operation: Operation, component: &str, algorithm: &str) -> Knobs {
        let selector = self.team().selector.clone();
        let member = selector.members.iter().find(|member| member.name() == component);
        member.map_or(Knobs::NONE, |member| member.knobs(operation, &Pick::parse(algorithm)))
    }
}

impl Preview {
    /// Which components would serve it, and why the others would not.
    pub fn record(&self) -> &Record {
        &self.stack.record
    }

    /// The algorithm for a call of [`CallShape::bytes`]; for a reduction, a sum of doubles.
    pub fn decide(&self, operation: Operation, form: Form, bytes: usize) -> Result<Rc<Decision>> {
        let item = if operation.reduces() { size_of::<f64>() } else { 1 };
        let ordered = form != Form::Persistent;
        let call = CallShape { bytes, item, operation, form, commutative: true, ordered };
        let Self { team, stack } = self;
        stack.decide(
            &team.selector,
            &team.engine,
            SelectionKey::new(call).below(team.selector.addon_count),
            "",
        )
    }
}
