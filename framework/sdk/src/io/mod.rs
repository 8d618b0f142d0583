//! MPI's files: the `io` framework, and what its components and those below it have in common.

mod live;

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use live::Adapter;
pub use live::{Live, coherently, routine};
use mortise_abi::Class;
use mortise_abi::io::fcoll::StrategyRef;
pub use mortise_abi::io::{
    Direction, File, FileRef, FileShape, FileWrapper, Framework, Io, IoRef, IoWrapper, Mode,
    SiteRef, Transfer, split_prefix,
};
use mortise_plugin::{Error, Result};

use crate::coll::Coll;

/// The error of a system call, in MPI's class for it. The host adds the file's name.
///
/// ```
/// use mortise_sdk::Class;
///
/// let error = mortise_sdk::io::system_error("open it", std::io::ErrorKind::NotFound);
/// assert_eq!(Class::of(&error), Class::NO_SUCH_FILE);
/// ```
pub fn system_error(action: &str, cause: impl Into<std::io::Error>) -> Error {
    let cause = cause.into();
    let class = match cause.kind() {
        ErrorKind::NotFound => Class::NO_SUCH_FILE,
        ErrorKind::PermissionDenied => Class::ACCESS,
        ErrorKind::AlreadyExists => Class::FILE_EXISTS,
        ErrorKind::StorageFull => Class::NO_SPACE,
        ErrorKind::QuotaExceeded => Class::QUOTA,
        ErrorKind::ReadOnlyFilesystem => Class::READ_ONLY,
        ErrorKind::ResourceBusy | ErrorKind::ExecutableFileBusy => Class::FILE_IN_USE,
        ErrorKind::InvalidFilename | ErrorKind::NotADirectory | ErrorKind::IsADirectory => {
            Class::BAD_FILE
        }
        _ => Class::IO,
    };
    /// `EMFILE`, for which the standard library has no stable kind.
    const OUT_OF_DESCRIPTORS: i32 = 24;
    let is_at_limit = cause.raw_os_error() == Some(OUT_OF_DESCRIPTORS);
    let error = class.error(format!("cannot {action}")).because(cause);
    if is_at_limit { error.help("close some files, or raise `ulimit -n`") } else { error }
}

/// The site's file as a path of this machine, without a prefix such as `ufs:` that names its kind.
pub fn local_path(site: &SiteRef) -> PathBuf {
    OsStr::from_bytes(split_prefix(&site.path()).1).into()
}

/// An fcoll component on one file, written as an `async fn`.
///
/// ```
/// use mortise_sdk::Result;
/// use mortise_sdk::coll::Coll;
/// use mortise_sdk::fbtl::ChannelRef;
/// use mortise_sdk::fs::StorageRef;
/// use mortise_sdk::io::{Live, Method};
///
/// struct Alone(StorageRef, ChannelRef);
///
/// impl Method for Alone {
///     async fn transfer<'a>(&'a self, cx: Coll<'a>, transfer: Live<'a>, _: bool) -> Result<()> {
///         transfer.overlap(cx, &self.0, &self.1).await
///     }
/// }
/// ```
pub trait Method: Sized + 'static {
    /// Carries out `transfer`. See [`Strategy::start`](mortise_abi::io::fcoll::Strategy::start).
    fn transfer<'a>(
        &'a self,
        cx: Coll<'a>,
        transfer: Live<'a>,
        last: bool,
    ) -> impl Future<Output = Result<()>>;

    /// What [`Fcoll::attach`](mortise_abi::io::fcoll::Fcoll::attach) returns.
    fn into_strategy(self) -> StrategyRef {
        StrategyRef::new(Adapter(self))
    }
}
