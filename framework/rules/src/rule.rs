//! One rule.

use std::fmt;

use mortise_abi::coll::{AlgorithmInfo, Knobs, Operation, Tuning};

use crate::When;

/// Which of a component's algorithms a rule asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pick {
    /// The one that the component would choose.
    Any,
    Name(String),
    Number(u32),
}

impl Pick {
    /// A name in any case, or a number.
    pub fn parse(word: &str) -> Self {
        match word.trim() {
            "" | "*" => Self::Any,
            word => word.parse().map_or_else(|_| Self::Name(word.to_lowercase()), Self::Number),
        }
    }

    /// Whether `algorithm` is one that it asks for.
    pub fn admits(&self, algorithm: &AlgorithmInfo) -> bool {
        match self {
            Self::Any => true,
            Self::Name(name) => name.eq_ignore_ascii_case(&algorithm.name),
            Self::Number(number) => *number == algorithm.number,
        }
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("*"),
            Self::Name(name) => f.write_str(name),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// For these calls, use that algorithm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    pub operation: Operation,
    pub when: When,
    /// `None` in a [pass](Rule::is_pass), and for a bare algorithm in a file that has no owner.
    pub component: Option<String>,
    pub algorithm: Pick,
    pub tuning: Tuning,
    /// The knobs that its algorithm must take. Open MPI's formats state every knob, and demand none.
    pub demands: Knobs,
    /// Where it stands: `FILE, line N`.
    pub origin: String,
}

impl Rule {
    /// Whether it says `use = "next"`: the call is left to whatever comes after this file.
    pub fn is_pass(&self) -> bool {
        self.component.is_none() && self.algorithm == Pick::Any
    }
}

/// Sets the knob `name`. The error says what is wrong.
pub fn set_knob(tuning: &mut Tuning, name: &str, value: &str) -> Result<(), String> {
    let is_not = |expected: &str| format!("`{name}` is `{value}`, which is not {expected}");
    let count = || value.parse().map_err(|_| is_not("a count"));
    match name {
        "segment" => {
            let size = mortise_mca::parse_size(value);
            tuning.segment = size.ok_or_else(|| is_not("a size such as 64KiB"))?;
        }
        "fanout" => tuning.fanout = count()?,
        "radix" => {
            let radix = value.parse().ok().filter(|radix| *radix != 1);
            tuning.radix = radix.ok_or_else(|| is_not("2 or more"))?;
        }
        "max_requests" => tuning.max_requests = count()?,
        _ => return Err(format!("`{name}` is none of segment, fanout, radix and max_requests")),
    }
    Ok(())
}

/// The tuning values of an Open MPI rule. Its fanout also serves as a reduction's radix.
pub(crate) fn open_mpi_tuning(
    operation: Operation,
    fanout: u32,
    segment: usize,
    max_requests: u32,
) -> Tuning {
    let radix = if operation == Operation::REDUCE && fanout > 1 { fanout } else { 0 };
    Tuning { segment, fanout, radix, max_requests }
}
