//! The addresses that Fortran passes for `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`, for C to compare with.
//!
//! Each is a common block, the same in all three bindings. The program and the Fortran library define it too, and
//! the dynamic linker gives everyone the first definition.

/// As large and as strictly aligned as the Fortran library's.
#[repr(C, align(64))]
struct Common([u8; 64]);

#[unsafe(no_mangle)]
static mut mortise_status_ignore_: Common = Common([0; _]);
#[unsafe(no_mangle)]
static mut mortise_statuses_ignore_: Common = Common([0; _]);

#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: *mut Common = &raw mut mortise_status_ignore_;
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: *mut Common = &raw mut mortise_statuses_ignore_;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: *mut Common = &raw mut mortise_status_ignore_;
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: *mut Common = &raw mut mortise_statuses_ignore_;
