//! Why a datatype could not be made.

/// A bad argument to a constructor, under the name that the standard gives it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{argument}` is {value}, but {reason}")]
pub struct TypeError {
    /// With the index, for an element of an array: `array_of_blocklengths[2]`.
    pub argument: String,
    pub value: i64,
    pub reason: String,
    is_count: bool,
}

impl TypeError {
    /// Whether the error class is `MPI_ERR_COUNT`; otherwise it is `MPI_ERR_ARG`.
    pub fn is_count(&self) -> bool {
        self.is_count
    }

    #[cold]
    pub(crate) fn new(argument: impl Into<String>, value: i64, reason: impl Into<String>) -> Self {
        Self { argument: argument.into(), value, reason: reason.into(), is_count: false }
    }

    #[cold]
    pub(crate) fn at(array: &str, index: usize, value: i64, reason: impl Into<String>) -> Self {
        Self::new(format!("{array}[{index}]"), value, reason)
    }

    #[cold]
    pub(crate) fn overflow(argument: impl Into<String>, value: i64) -> Self {
        Self::new(argument, value, "the type's size or bounds would then not fit in 64 bits")
    }
}

pub(crate) const NEGATIVE: &str = "it must not be negative";

pub(crate) fn check_count(count: i64) -> Result<usize, TypeError> {
    usize::try_from(count)
        .map_err(|_| TypeError { is_count: true, ..TypeError::new("count", count, NEGATIVE) })
}

pub(crate) fn check_blocklength(length: i64) -> Result<usize, TypeError> {
    usize::try_from(length).map_err(|_| TypeError::new("blocklength", length, NEGATIVE))
}

/// Arrays that run in parallel must be equally long.
pub(crate) fn check_length(array: &str, length: usize, expected: usize) -> Result<(), TypeError> {
    if length == expected {
        return Ok(());
    }
    let reason = format!("the other arrays have {expected} entries");
    Err(TypeError::new(format!("{array}.len()"), length as i64, reason))
}
