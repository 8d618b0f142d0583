//! MPI's error classes.

use std::fmt;

use mortise_plugin::Error;

/// An error class, numbered as in the standard ABI. It is the code of an [`Error`].
///
/// ```
/// use mortise_abi::Class;
///
/// let error = Class::RANK.error("dest is 7, but the communicator has 4 ranks");
/// assert_eq!(Class::of(&error).to_string(), "MPI_ERR_RANK");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class(i32);

macro_rules! classes {
    ($($name:ident = $number:literal, $meaning:literal;)*) => {
        impl Class {
            $(#[doc = $meaning] pub const $name: Self = Self($number);)*
        }

        const CLASSES: &[(&str, &str)] = &[$((stringify!($name), $meaning)),*];
    };
}

classes! {
    SUCCESS = 0, "no error";
    BUFFER = 1, "invalid buffer";
    COUNT = 2, "invalid count";
    TYPE = 3, "invalid datatype";
    TAG = 4, "invalid tag";
    COMM = 5, "invalid communicator";
    RANK = 6, "invalid rank";
    REQUEST = 7, "invalid request";
    ROOT = 8, "invalid root";
    GROUP = 9, "invalid group";
    OP = 10, "invalid operation";
    TOPOLOGY = 11, "invalid topology";
    DIMS = 12, "invalid dimensions";
    ARG = 13, "invalid argument";
    UNKNOWN = 14, "unknown error";
    TRUNCATE = 15, "message truncated";
    OTHER = 16, "other error";
    INTERN = 17, "internal error";
    PENDING = 18, "request still pending";
    IN_STATUS = 19, "see the statuses for the errors";
    ACCESS = 20, "permission denied";
    AMODE = 21, "invalid access mode";
    ASSERT = 22, "invalid assertion";
    BAD_FILE = 23, "invalid file name";
    BASE = 24, "invalid base address";
    CONVERSION = 25, "data conversion failed";
    DISP = 26, "invalid displacement";
    DUP_DATAREP = 27, "data representation already registered";
    FILE_EXISTS = 28, "file exists";
    FILE_IN_USE = 29, "file in use";
    FILE = 30, "invalid file";
    INFO_KEY = 31, "invalid info key";
    INFO_NOKEY = 32, "no such info key";
    INFO_VALUE = 33, "invalid info value";
    INFO = 34, "invalid info object";
    IO = 35, "input or output failed";
    KEYVAL = 36, "invalid attribute key";
    LOCKTYPE = 37, "invalid lock type";
    NAME = 38, "no such service name";
    NO_MEM = 39, "out of memory";
    NOT_SAME = 40, "processes disagree";
    NO_SPACE = 41, "no space left";
    NO_SUCH_FILE = 42, "no such file";
    PORT = 43, "invalid port name";
    QUOTA = 44, "quota exceeded";
    READ_ONLY = 45, "read-only file or file system";
    RMA_ATTACH = 46, "memory cannot be attached";
    RMA_CONFLICT = 47, "conflicting accesses to a window";
    RMA_RANGE = 48, "access outside the window";
    RMA_SHARED = 49, "memory cannot be shared";
    RMA_SYNC = 50, "wrong synchronisation of a window";
    SERVICE = 51, "invalid service name";
    SIZE = 52, "invalid size";
    SPAWN = 53, "processes could not be spawned";
    UNSUPPORTED_DATAREP = 54, "unsupported data representation";
    UNSUPPORTED_OPERATION = 55, "unsupported operation";
    WIN = 56, "invalid window";
    RMA_FLAVOR = 57, "wrong kind of window";
    PROC_ABORTED = 58, "a peer has aborted";
    VALUE_TOO_LARGE = 59, "value too large";
    SESSION = 60, "invalid session";
    ERRHANDLER = 61, "invalid error handler";
    ABI = 62, "incompatible ABI setting";
    // Not the standard's: only the extension for fault tolerance returns it.
    REVOKED = 63, "the communicator has been revoked";
}

impl Class {
    /// The class with this number, if there is one.
    pub fn from_number(number: i32) -> Option<Self> {
        (0..CLASSES.len() as i32).contains(&number).then_some(Self(number))
    }

    /// The class of `error`. A panic is an internal error.
    pub fn of(error: &Error) -> Self {
        match error.code() {
            Error::PANIC => Self::INTERN,
            code => Self::from_number(code).unwrap_or(Self::OTHER),
        }
    }

    /// An error of this class.
    #[cold]
    pub fn error(self, message: impl fmt::Display) -> Error {
        Error::new(self, message)
    }

    /// The error for memory that the system has refused, which names the limits to look at.
    #[cold]
    pub fn no_memory(message: impl fmt::Display) -> Error {
        let cause = "memory has run out, or the address space that `ulimit -v` allows";
        Self::NO_MEM.error(message).because(cause)
    }

    /// Its number in the standard ABI.
    pub const fn number(self) -> i32 {
        self.0
    }

    /// A few words on what it means.
    pub fn meaning(self) -> &'static str {
        CLASSES[self.0 as usize].1
    }
}

impl From<Class> for i32 {
    fn from(class: Class) -> Self {
        class.0
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if *self == Self::SUCCESS { "MPI_" } else { "MPI_ERR_" };
        write!(f, "{prefix}{}", CLASSES[self.0 as usize].0)
    }
}

impl fmt::Debug for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
