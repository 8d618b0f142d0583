//! Names of the variables that Mortise's launcher sets for each rank.

/// `descriptor:device:inode` of the rank's end of its link.
pub const LINK: &str = "MORTISE_LINK";

/// The number of the rank's PMI-1 socket, as other launchers name it too.
pub const PMI_FD: &str = "PMI_FD";

/// Where and how the rank [asks for new channels](crate::rejoin). It holds a secret.
pub const REJOIN: &str = "MORTISE_REJOIN";

/// The processor name. It differs for each virtual node.
pub const NODE_NAME: &str = "MORTISE_NODE_NAME";

/// A random secret in hexadecimal, equal on all ranks of a job. It never appears on a command line.
pub const JOB_SECRET: &str = "MORTISE_JOB_SECRET";

/// How many ranks of the job run on this real machine, over all its virtual nodes.
pub const HOST_RANKS: &str = "MORTISE_HOST_RANKS";

/// How many CPUs those ranks may use in all.
pub const HOST_CPUS: &str = "MORTISE_HOST_CPUS";

/// Followed by a parameter's name: a value that the user gave with `--mca`.
pub const PARAMETER_PREFIX: &str = "MORTISE_MCA_";

/// Set if each rank is to report what it ran, as data under this same name, when it finalizes.
pub const EXPLAIN: &str = "MORTISE_EXPLAIN";

/// `descriptor:device:inode` of the file that holds the rank's [`Page`](crate::page::Page).
pub const PAGE: &str = "MORTISE_PAGE";

/// In a job that was spawned: that job's name, a space, and the port at which its parents wait.
pub const PARENT: &str = "MORTISE_PARENT";

/// The name of the [`InitialErrhandler`](crate::InitialErrhandler), unless it is the default.
pub const INITIAL_ERRHANDLER: &str = "MORTISE_INITIAL_ERRHANDLER";

/// In a job on several hosts: where spawned processes go, as `host:slots,...`.
pub const SPARE_SLOTS: &str = "MORTISE_SPARE_SLOTS";

/// Set where the launcher could get no terminal for a rank's standard output, which C then does not
/// flush at each line.
pub const NO_TERMINAL: &str = "MORTISE_NO_TERMINAL";
