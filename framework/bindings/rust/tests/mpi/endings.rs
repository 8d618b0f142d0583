//! A rank that fails ends its job, and says why, while the others wait for it.

use mortise_mpi::prelude::*;
use mortise_mpi::{Class, Error, Result};

#[mortise_mpi::test(ranks = 2)]
#[should_panic(expected = "rank one gives up")]
fn an_error_ends_the_job(mpi: &Mpi) -> Result<()> {
    let _dropping_it_must_not_wait = mpi.world().window(&[0])?;
    match mpi.world().rank() {
        1 => Err(Error::other("rank one gives up")),
        _ => mpi.world().barrier(),
    }
}

#[mortise_mpi::test(ranks = 2)]
#[should_panic(expected = "a panic came while MPI was using the program's memory")]
fn a_panic_frees_no_buffer_that_is_in_use(mpi: &Mpi) {
    let (world, mut data) = (mpi.world(), vec![0u8; 8]);
    let _caught = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        world.scope(|scope| {
            scope.receive(&mut data, Source::Any, 0)?;
            assert_eq!(world.rank(), 0);
            Ok(())
        })
    }));
}

#[mortise_mpi::test(ranks = 2)]
#[should_panic(expected = "the function of a reduction panicked")]
fn a_panic_in_a_reduction_ends_the_job(mpi: &Mpi) -> Result<()> {
    mpi.world().allreduce_one(0, op::commutative(|a: u8, b| a / b)).map(drop)
}

#[mortise_mpi::test(ranks = 1)]
#[should_panic(expected = "the function of a reduction panicked")]
fn a_panic_in_dropping_a_reduction_ends_the_job(mpi: &Mpi) -> Result<()> {
    struct Touchy;
    impl Drop for Touchy {
        fn drop(&mut self) {
            panic!("it was dropped");
        }
    }
    let touchy = Touchy;
    let add = op::commutative(move |a: u8, b| {
        let _captured = &touchy;
        a + b
    });
    mpi.world().allreduce_one(1, add).map(drop)
}

#[mortise_mpi::test(ranks = 1)]
fn mpi_starts_once(_: &Mpi) {
    crate::refuses(mortise_mpi::run(|_| Ok(())), Class::OTHER, "only once");
}

#[mortise_mpi::test(ranks = 2, timeout = 20)]
#[should_panic(expected = "MPI_Recv")]
fn a_test_that_hangs_says_where(mpi: &Mpi) -> Result<()> {
    mpi.world().receive_one::<u8>(Source::Any, 0).map(drop)
}
