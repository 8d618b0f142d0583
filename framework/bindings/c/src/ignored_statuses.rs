//! The addresses that Fortran passes for `MPI_STATUS_IGNORE` and `MPI_STATUSES_IGNORE`, for C to compare with.
//!
//! Each is a common block, the same in all three bindings. The program and the Fortran library define it too, and
//! the dynamic linker gives everyone the first definition.
//!
//! Invariant: Rust never reads or writes a block, and writes the four pointers only while the library loads.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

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

/// gfortran's underscore flags give the program's blocks other names. If it has those, C is told of them.
extern "C" fn follow_the_programs_spelling() {
    let spellings = [
        (c"mortise_status_ignore__", c"mortise_statuses_ignore__"),
        (c"mortise_status_ignore", c"mortise_statuses_ignore"),
    ];
    for (one, several) in spellings {
        if let (Some(one), Some(several)) = (programs_block(one), programs_block(several)) {
            // SAFETY: the library is being loaded, so nothing reads them yet.
            unsafe {
                (MPI_F_STATUS_IGNORE, MPI_F08_STATUS_IGNORE) = (one, one);
                (MPI_F_STATUSES_IGNORE, MPI_F08_STATUSES_IGNORE) = (several, several);
            }
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = follow_the_programs_spelling;

/// The first definition of a block, unless it is that of the Fortran library, which has every spelling.
fn programs_block(name: &CStr) -> Option<*mut Common> {
    unsafe extern "C" {
        fn dlsym(handle: *mut u8, name: *const c_char) -> *mut Common;
        fn dladdr(address: *const Common, info: &mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [null(); 4];
    // SAFETY: null is `RTLD_DEFAULT`. A `Dl_info` is four pointers, and on success the first is a file's name.
    let (block, file) = unsafe {
        let block = dlsym(null_mut(), name.as_ptr());
        (!block.is_null() && dladdr(block, &mut info) != 0)
            .then(|| (block, CStr::from_ptr(info[0])))?
    };
    (!file.to_string_lossy().contains("libmpifort_abi.so")).then_some(block)
}
