//! Each operation has the same few parameters, under Open MPI's names.

use mortise_sdk::coll::{Algorithm, Collectives, Operation};
use mortise_sdk::plugin::{ParamSpec, ParamType, Params, Values};
use mortise_sdk::{ByteSize, Choice, Error, Result};

use crate::Han;

/// What Open MPI's numbers stand for. An empty name leaves the choice to selection.
const LOW_NUMBERS: &[&str] = &["tuned", "sm"];
const UP_NUMBERS: &[&str] = &["", ""];
const DYNAMIC_NUMBERS: &[&str] = &["self", "basic", "", "tuned", "sm", "", "han", "sm"];

#[derive(Choice, Clone, Copy, PartialEq)]
enum Use {
    Default,
    Intra,
    Simple,
}

pub struct HanParams(Vec<PerOperation>);

pub struct PerOperation {
    operation: Operation,
    pub segment: usize,
    /// The `via` of the nested collectives at each level.
    pub low: String,
    pub up: String,
    global: String,
    only: Use,
}

impl HanParams {
    pub fn of(&self, operation: Operation) -> &PerOperation {
        let found = self.0.iter().find(|params| params.operation == operation);
        found.expect("the host asks only about operations that han has")
    }
}

impl PerOperation {
    /// Declines an algorithm that the parameters rule out.
    pub fn allows(&self, algorithm: &Algorithm<Han>) -> Result<()> {
        let Self { operation, global, .. } = self;
        if global != "han" {
            let name = format!("coll_han_{operation}_dynamic_global_communicator_module");
            return Err(Error::declined(format!("`{name}` is not han")));
        }
        let wanted = match self.only {
            Use::Intra if is_pipelined(*operation) => "pipelined",
            Use::Simple => "simple",
            _ => return Ok(()),
        };
        if algorithm.name == wanted {
            return Ok(());
        }
        Err(Error::declined(format!("`coll_han_use_{operation}_algorithm` asks for {wanted}")))
    }
}

fn having(name: &str) -> impl Iterator<Item = Operation> {
    let named = Han::ALGORITHMS.iter().filter(move |algorithm| algorithm.name == name);
    named.map(|algorithm| algorithm.operation)
}

fn is_pipelined(operation: Operation) -> bool {
    having("pipelined").any(|pipelined| pipelined == operation)
}

fn module(name: &str, help: &str) -> ParamSpec {
    String::spec(name).help(help).level(6).agreed()
}

fn operation_specs(operation: Operation) -> impl Iterator<Item = ParamSpec> {
    let level = |name: &str, place: &str| {
        let help = format!("The `component` or `component:algorithm` for {operation} {place}.");
        module(&format!("{operation}_{name}_module"), &help)
    };
    let always = [
        level("low", "inside nodes"),
        level("dynamic_intra_node", "inside nodes, if its low module is not set").level(9),
        level("up", "between nodes"),
        level("dynamic_inter_node", "between nodes, if its up module is not set").level(9),
        module(
            &format!("{operation}_dynamic_global_communicator_module"),
            &format!("Anything but han leaves {operation} to the next component."),
        )
        .default("han")
        .level(9),
        Use::spec(&format!("use_{operation}_algorithm"))
            .help(&format!("Limits {operation} to the pipelined (`intra`) or `simple` algorithm."))
            .level(9)
            .agreed(),
    ];
    let segment = is_pipelined(operation).then(|| {
        ByteSize::spec(&format!("{operation}_segsize"))
            .help(&format!("What a node gives or takes per piece of a pipelined {operation}."))
            .default(if operation == Operation::BCAST { "64KiB" } else { "512KiB" })
            .level(6)
            .agreed()
    });
    always.into_iter().chain(segment)
}

/// The component that the next value names, if it is set.
fn take_module(values: &mut Values<'_>, numbered: &[&str]) -> Option<String> {
    let text: String = values.take();
    let by_number = text.parse().ok().and_then(|number: usize| numbered.get(number));
    let name = match by_number.copied().unwrap_or(&text) {
        "libnbc" | "adapt" => "",
        name => name,
    };
    (!text.is_empty()).then(|| name.to_owned())
}

impl Params for HanParams {
    fn specs() -> Vec<ParamSpec> {
        let general = [
            module("low_module", "The `component` for all that happens inside nodes.").level(4),
            module("up_module", "The `component` for all that happens between nodes.").level(4),
            bool::spec("reproducible").help("Changes nothing: reductions always are.").level(9),
        ];
        general.into_iter().chain(having("simple").flat_map(operation_specs)).collect()
    }

    fn from_values(values: &mut Values<'_>) -> Self {
        let low = take_module(values, LOW_NUMBERS).unwrap_or_default();
        let up = take_module(values, UP_NUMBERS).unwrap_or_default();
        let _reproducible: bool = values.take();
        let level = |values: &mut Values<'_>, numbered, general: &String| {
            let own = take_module(values, numbered);
            own.or(take_module(values, DYNAMIC_NUMBERS)).unwrap_or_else(|| general.clone())
        };
        let each = |operation| PerOperation {
            operation,
            low: level(values, LOW_NUMBERS, &low),
            up: level(values, UP_NUMBERS, &up),
            global: take_module(values, DYNAMIC_NUMBERS).unwrap_or_else(|| "han".into()),
            only: values.take(),
            segment: if is_pipelined(operation) { values.take::<ByteSize>().0 } else { 0 },
        };
        Self(having("simple").map(each).collect())
    }
}
