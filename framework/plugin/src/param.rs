//! How a component declares parameters. The host parses and checks every value.

use abi_stable::StableAbi;

use crate::{List, ParamType, Text};

/// The syntax of a parameter's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct Kind(u32);

impl Kind {
    /// A whole number, in [`Value::number`].
    pub const INTEGER: Self = Self(0);
    /// Bytes, with an optional unit, in [`Value::number`].
    pub const SIZE: Self = Self(1);
    /// A time with a unit, as nanoseconds in [`Value::number`].
    pub const DURATION: Self = Self(2);
    /// 0 or 1 in [`Value::number`].
    pub const BOOLEAN: Self = Self(3);
    /// One of [`ParamSpec::choices`]: its number, and its name in [`Value::text`].
    pub const CHOICE: Self = Self(4);
    /// Words, joined by bare commas in [`Value::text`].
    pub const LIST: Self = Self(5);
    /// A file or folder, in [`Value::text`]; empty if unset.
    pub const PATH: Self = Self(6);
    /// Any text.
    pub const TEXT: Self = Self(7);
}

/// One value of a [`Kind::CHOICE`] parameter.
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Enumerator {
    pub number: i64,
    pub name: Text,
}

/// Another name for a parameter, in full: the component's prefix is not added.
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Alias {
    pub name: Text,
    /// Using it gives a warning that names the replacement.
    pub deprecated: bool,
}

/// All that is known of a parameter before it has a value.
#[derive(Clone, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct ParamSpec {
    pub name: Text,
    pub kind: Kind,
    pub help: Text,
    /// As a user would type it.
    pub default: Text,
    /// `LOW..=HIGH` in the value's own syntax, with either end optional; empty for no range.
    pub range: Text,
    /// What the Rust type can hold, whatever `range` says.
    pub min: i64,
    pub max: i64,
    pub choices: List<Enumerator>,
    pub aliases: List<Alias>,
    /// 1 to 3 for users, 4 to 6 for tuners, 7 to 9 for developers.
    pub level: u8,
    /// All the processes of a job must have the same value.
    pub agreed: bool,
}

crate::plain!(ParamSpec, Value);

impl ParamSpec {
    /// A parameter at level 4 whose default is zero, false or empty.
    pub fn new(name: &str, kind: Kind) -> Self {
        let default = match kind {
            Kind::INTEGER | Kind::SIZE => "0",
            Kind::DURATION => "0s",
            Kind::BOOLEAN => "false",
            _ => "",
        };
        Self {
            name: name.into(),
            kind,
            help: Text::default(),
            default: default.into(),
            range: Text::default(),
            min: if kind == Kind::INTEGER { i64::MIN } else { 0 },
            max: i64::MAX,
            choices: List::default(),
            aliases: List::default(),
            level: 4,
            agreed: false,
        }
    }

    /// A parameter that takes one of `choices`, by default the first.
    pub fn choice<'a>(name: &str, choices: impl IntoIterator<Item = (i64, &'a str)>) -> Self {
        let choices: List<_> = choices
            .into_iter()
            .map(|(number, name)| Enumerator { number, name: name.into() })
            .collect();
        let default = choices.first().map(|first| first.name.clone()).unwrap_or_default();
        Self { choices, default, ..Self::new(name, Kind::CHOICE) }
    }

    /// Sets the help text.
    pub fn help(self, help: &str) -> Self {
        Self { help: help.into(), ..self }
    }

    /// Sets the default.
    pub fn default(self, default: &str) -> Self {
        Self { default: default.into(), ..self }
    }

    /// Sets the range, such as `64B..=1MiB` or `1..`.
    pub fn range(self, range: &str) -> Self {
        Self { range: range.into(), ..self }
    }

    /// Sets the level.
    pub fn level(self, level: u8) -> Self {
        Self { level, ..self }
    }

    /// Requires the same value in every process of a job.
    pub fn agreed(self) -> Self {
        Self { agreed: true, ..self }
    }

    /// Adds another full name.
    pub fn synonym(mut self, name: &str) -> Self {
        self.aliases.push(Alias { name: name.into(), deprecated: false });
        self
    }

    /// Adds a former full name.
    pub fn deprecated(mut self, name: &str) -> Self {
        self.aliases.push(Alias { name: name.into(), deprecated: true });
        self
    }
}

/// A parsed and checked value. Its [`Kind`] says which field counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Value {
    pub number: i64,
    pub text: Text,
}

/// The values of a component's parameters, in the order of their declaration.
pub struct Values<'a>(std::slice::Iter<'a, Value>);

impl<'a> Values<'a> {
    /// Starts at the first.
    pub fn new(values: &'a [Value]) -> Self {
        Self(values.iter())
    }

    /// The next value.
    pub fn take<T: ParamType>(&mut self) -> T {
        T::from_value(self.0.next().expect("the host passes a value for each parameter"))
    }
}

/// A struct whose fields are parameters. Doc comments become the help.
///
/// ```
/// use mortise_plugin::{ByteSize, Choice, Params};
///
/// #[derive(Choice)]
/// enum Copying {
///     Pipelined,
///     SingleCopy,
/// }
///
/// #[derive(Params)]
/// struct RingParams {
///     /// Largest message copied through the ring.
///     #[param(default = "8KiB", range = "64B..=1MiB", level = 3)]
///     eager_limit: ByteSize,
///     /// How larger messages move.
///     #[param(default = Copying::SingleCopy, agreed, deprecated = "btl_ring_mechanism")]
///     copying: Copying,
/// }
///
/// let specs = RingParams::specs();
/// assert_eq!(&*specs[0].help, "Largest message copied through the ring.");
/// assert_eq!(&*specs[1].default, "single_copy");
/// ```
pub trait Params: Sized {
    /// The declarations, in order.
    fn specs() -> Vec<ParamSpec>;

    /// Takes one value for each of [`Params::specs`].
    fn from_values(values: &mut Values<'_>) -> Self;
}

impl Params for () {
    fn specs() -> Vec<ParamSpec> {
        Vec::new()
    }

    fn from_values(_: &mut Values<'_>) {}
}
