//! Frameworks, and the descriptions that the loader compares.

use std::fmt;

use abi_stable::std_types::{RSlice, RStr};
use abi_stable::type_layout::TypeLayout;

use crate::Object;

/// A handle made by [`#[interface]`](crate::interface).
///
/// # Safety
/// The type is a transparent wrapper of an [`Object`], whose table `INFO` describes.
pub unsafe trait Interface: Clone + 'static {
    #[doc(hidden)]
    const INFO: InterfaceInfo;

    #[doc(hidden)]
    fn object(&self) -> &Object;

    /// # Safety
    /// `object` implements this interface.
    #[doc(hidden)]
    unsafe fn from_object(object: Object) -> Self;
}

/// A kind of component. Declare one with [`framework!`](crate::framework!).
///
/// # Safety
/// `INFO` describes the tables of `Host` and `Module`.
pub unsafe trait Framework: 'static {
    /// What the host offers a component.
    type Host: Interface;
    /// What an open component provides.
    type Module: Interface;
    #[doc(hidden)]
    const INFO: &'static FrameworkInfo;
}

/// The version of a framework's interface. A new minor version only adds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Version {
    pub major: u16,
    pub minor: u16,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A framework as one side was built with it. Its layout never changes.
#[repr(C)]
pub struct FrameworkInfo {
    pub name: RStr<'static>,
    pub help: RStr<'static>,
    pub version: Version,
    /// The oldest host in which a plugin of this version works.
    pub oldest_host: Version,
    /// Equal on both sides only if every layout is; zero if unknown.
    pub fingerprint: u64,
    pub interfaces: RSlice<'static, InterfaceInfo>,
}

impl FrameworkInfo {
    pub const fn new(
        name: &'static str,
        help: &'static str,
        [version, oldest_host]: [(u16, u16); 2],
        fingerprint: u64,
        interfaces: &'static [InterfaceInfo],
    ) -> Self {
        Self {
            name: RStr::from_str(name),
            help: RStr::from_str(help.trim_ascii()),
            version: Version { major: version.0, minor: version.1 },
            oldest_host: Version { major: oldest_host.0, minor: oldest_host.1 },
            fingerprint: if fingerprint == 0 { 0 } else { fingerprint ^ OWN_FINGERPRINT },
            interfaces: RSlice::from_slice(interfaces),
        }
    }
}

/// Covers the types of this crate that cross the boundary.
const OWN_FINGERPRINT: u64 = fingerprint(&[
    include_str!("component.rs"),
    include_str!("counter.rs"),
    include_str!("cross.rs"),
    include_str!("error.rs"),
    include_str!("owned.rs"),
    include_str!("param.rs"),
]);

/// A hash of the source files that declare a framework's interfaces.
pub const fn fingerprint(sources: &[&str]) -> u64 {
    let (mut hash, mut file) = (0u64, 0);
    while file < sources.len() {
        let mut rest = sources[file].as_bytes();
        while let [byte, tail @ ..] = rest {
            hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
            rest = tail;
        }
        file += 1;
    }
    hash
}

#[repr(C)]
pub struct InterfaceInfo {
    pub name: RStr<'static>,
    pub methods: RSlice<'static, MethodInfo>,
}

impl InterfaceInfo {
    pub const fn new(name: &'static str, methods: &'static [MethodInfo]) -> Self {
        Self { name: RStr::from_str(name), methods: RSlice::from_slice(methods) }
    }
}

#[repr(C)]
pub struct MethodInfo {
    pub name: RStr<'static>,
    /// It has no default body, so the other side must have it.
    pub required: bool,
    /// The arguments and then the result.
    pub signature: RSlice<'static, &'static TypeLayout>,
}

impl MethodInfo {
    pub const fn new(
        name: &'static str,
        required: bool,
        signature: &'static [&'static TypeLayout],
    ) -> Self {
        Self { name: RStr::from_str(name), required, signature: RSlice::from_slice(signature) }
    }
}

/// Declares a framework.
///
/// `uses` lists the other interfaces that the two can reach, so that the loader checks them too.
/// With a `fingerprint` of their source, a plugin built from the same source skips that check.
///
/// ```
/// use mortise_plugin::{framework, interface};
///
/// #[interface(EditorRef)]
/// pub trait Editor {
///     fn language(&self) -> String;
/// }
///
/// #[interface(SpellerRef)]
/// pub trait Speller {
///     fn knows(&self, word: &str) -> bool;
/// }
///
/// framework! {
///     /// Checks spelling.
///     pub Spell { name: "spell", version: (1, 0), oldest_host: (1, 0), host: EditorRef, module: SpellerRef }
/// }
/// ```
#[macro_export]
macro_rules! framework {
    (
        #[doc = $help:literal] $(#[$more:meta])*
        $visibility:vis $marker:ident {
            name: $name:literal,
            version: $version:expr,
            oldest_host: $oldest_host:expr,
            host: $host:ty,
            module: $module:ty
            $(, uses: [$($used:ty),* $(,)?])?
            $(, fingerprint: $fingerprint:expr)? $(,)?
        }
    ) => {
        #[doc = $help] $(#[$more])*
        $visibility enum $marker {}

        impl<M> $crate::Accepts<M> for $marker
        where
            $module: $crate::raw::Wraps<M>,
        {
            fn module(opened: M) -> $module {
                $crate::raw::Wraps::wrap(opened)
            }
        }

        // SAFETY: `INFO` is made of these very types.
        unsafe impl $crate::Framework for $marker {
            type Host = $host;
            type Module = $module;
            const INFO: &'static $crate::raw::FrameworkInfo = &$crate::raw::FrameworkInfo::new(
                $name,
                $help,
                [$version, $oldest_host],
                0 $(| $fingerprint)?,
                &[
                    <$crate::ComponentRef as $crate::Interface>::INFO,
                    <$host as $crate::Interface>::INFO,
                    <$module as $crate::Interface>::INFO,
                    $($(<$used as $crate::Interface>::INFO,)*)?
                ],
            );
        }
    };
}
