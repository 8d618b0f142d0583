//! The Fortran library over the MPICH ABI: its sentinels, and the generated entry points.
//!
//! Invariant: the C library defines the imported statics with these types. Only `mpirinitf_` writes the two that
//! are mutable: first while the library loads, before anything reads them, and always the same values.

mod modules;

use constants::*;
use modules::*;
use mortise_fortran::{Abi, Common, Sentinel, common_blocks, conversion_null};

type Handle = i32;

struct Own;

common_blocks!(mpipriv1_ mpipriv2_ mpiprivc_ mpifcmb5_ mpifcmb9_ mpifcmba_);
// Under `-fno-underscoring`. `-fsecond-underscore` leaves these names as they are.
common_blocks!(mpipriv1 mpipriv2 mpiprivc mpifcmb5 mpifcmb9 mpifcmba);

/// The variable at that offset in a common block, under either of its names.
#[inline(always)]
fn at(blocks: [&Common; 2], offset: usize) -> [*mut u8; 2] {
    blocks.map(|block| block.at(offset))
}

// The C library has these.
unsafe extern "C" {
    safe static MPI_UNWEIGHTED: isize;
    safe static MPI_WEIGHTS_EMPTY: isize;
    safe static MPI_F08_STATUS_IGNORE: *mut u8;
    safe static MPI_F08_STATUSES_IGNORE: *mut u8;
    static mut MPI_F_STATUS_IGNORE: *mut u8;
    static mut MPI_F_STATUSES_IGNORE: *mut u8;
}

const INTEGER: usize = size_of::<i32>();

impl Abi for Own {
    const STATUS_SIZE: usize = MPI_F_STATUS_SIZE as usize;

    #[inline(always)]
    fn sentinel(sentinel: Sentinel) -> ([*mut u8; 3], isize) {
        let ([plain, bare], f08, in_c) = match sentinel {
            Sentinel::Bottom => {
                (at([&mpipriv1_, &mpipriv1], 0), (&raw mut BOTTOM).cast(), MPI_BOTTOM as isize)
            }
            Sentinel::InPlace => (
                at([&mpipriv1_, &mpipriv1], INTEGER),
                (&raw mut IN_PLACE).cast(),
                MPI_IN_PLACE as isize,
            ),
            Sentinel::BufferAutomatic => (
                at([&mpifcmba_, &mpifcmba], 0),
                (&raw mut BUFFER_AUTOMATIC).cast(),
                MPI_BUFFER_AUTOMATIC as isize,
            ),
            Sentinel::StatusIgnore => (
                at([&mpipriv1_, &mpipriv1], 2 * INTEGER),
                MPI_F08_STATUS_IGNORE,
                MPI_STATUS_IGNORE as isize,
            ),
            Sentinel::StatusesIgnore => (
                at([&mpipriv2_, &mpipriv2], 0),
                MPI_F08_STATUSES_IGNORE,
                MPI_STATUSES_IGNORE as isize,
            ),
            Sentinel::ErrcodesIgnore => (
                at([&mpipriv2_, &mpipriv2], Self::STATUS_SIZE * INTEGER),
                (&raw mut ERRCODES_IGNORE).cast(),
                0,
            ),
            Sentinel::Unweighted => {
                (at([&mpifcmb5_, &mpifcmb5], 0), (&raw mut UNWEIGHTED).cast(), MPI_UNWEIGHTED)
            }
            Sentinel::WeightsEmpty => {
                (at([&mpifcmb9_, &mpifcmb9], 0), (&raw mut WEIGHTS_EMPTY).cast(), MPI_WEIGHTS_EMPTY)
            }
            Sentinel::ArgvsNull => {
                (at([&mpiprivc_, &mpiprivc], 0), (&raw mut ARGVS_NULL).cast(), 0)
            }
            Sentinel::ArgvNull => (at([&mpiprivc_, &mpiprivc], 1), (&raw mut ARGV_NULL).cast(), 0),
        };
        ([f08, plain, bare], in_c)
    }

    fn is_conversion_null(function: *mut u8, large: bool) -> bool {
        function == module_conversion_null(large) || conversion_null(large).contains(&function)
    }

    /// Each predefined key is one more than C's.
    fn keyval(in_fortran: i32) -> i32 {
        let in_c = in_fortran.wrapping_sub(1);
        let predefined = [MPI_TAG_UB..=MPI_APPNUM, MPI_WIN_BASE..=MPI_WIN_MODEL];
        let is_predefined = in_c % 2 == 1 && predefined.iter().any(|keys| keys.contains(&in_c));
        if is_predefined { in_c } else { in_fortran }
    }
}

/// Tells C where Fortran's ignored statuses are. It runs when the library is loaded, and programs
/// that start MPI from C may call it too.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {
    // SAFETY: nothing reads them before MPI starts, and they only ever get these values.
    unsafe {
        MPI_F_STATUS_IGNORE = Own::sentinel(Sentinel::StatusIgnore).0[1];
        MPI_F_STATUSES_IGNORE = Own::sentinel(Sentinel::StatusesIgnore).0[1];
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = mpirinitf_;

#[allow(unused)]
mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// The safety contract of each procedure is the standard's.
#[allow(non_snake_case, unused, clippy::all, clippy::undocumented_unsafe_blocks)]
mod entries {
    use mortise_fortran::*;

    use super::{Handle, Own};

    include!(concat!(env!("OUT_DIR"), "/entries.rs"));
}
