use std::sync::Arc;

use mortise_mpi::prelude::*;
use mortise_mpi::{Class, Error, Result, Selection, wait_any};

use crate::refuses;

/// Long enough to need a rendezvous.
const LONG: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C)]
struct Padded<T> {
    small: u8,
    large: T,
    last: u16,
}

#[mortise_mpi::test(ranks = 2)]
fn only_a_struct_s_fields_travel(mpi: &Mpi) -> Result<()> {
    let (world, item) = (mpi.world(), Padded { small: 1, large: u64::MAX, last: 0x0202 });
    if world.rank() == 0 {
        return (0..4).try_for_each(|_| world.send(&[item, item], 1, 5));
    }
    let fields = [1, 255, 255, 255, 255, 255, 255, 255, 255, 2, 2];
    assert_eq!(world.receive_vec::<u8>(0, 5)?.0, [fields, fields].concat());
    let (items, status) = world.receive_vec::<Padded<u64>>(Source::Any, ANY_TAG)?;
    assert_eq!((items, status.source, status.tag), (vec![item, item], Some(0), 5));
    refuses(world.receive_vec::<u32>(0, 5), Class::TYPE, "22 bytes, but an item has 4");
    refuses(world.receive_one::<Padded<u64>>(0, 5), Class::TRUNCATE, "22 bytes");
    refuses(world.send(&[0], usize::MAX - 2, 0), Class::RANK, "ranks 0 to 1");
    Ok(())
}

#[mortise_mpi::test(ranks = [1, 3], btl = "tcp,self", btl_tcp_if_include = "lo")]
fn a_scope_waits_for_forgotten_requests(mpi: &Mpi) -> Result<()> {
    let (world, size) = (mpi.world(), mpi.world().size());
    let (next, previous) = ((world.rank() + 1) % size, (world.rank() + size - 1) % size);
    assert_eq!(world.transport_to(next)?, if size == 1 { "self" } else { "tcp" });
    let (own, mut first, mut second) = (vec![world.rank(); LONG], vec![9; LONG], [9; 4]);
    world.scope(|scope| {
        #[expect(clippy::forget_non_drop, reason = "safety must not rest on a destructor")]
        std::mem::forget(scope.receive(&mut first, previous, 1)?);
        let mut receives = vec![scope.receive(&mut second, previous, 2)?];
        scope.send(&own[..2], next, 2)?;
        assert_eq!(wait_any(&mut receives).unwrap().wait()?.0, [previous; 2]);
        scope.send_synchronous(&own, next, 1).map(drop)
    })?;
    assert!(first == vec![previous; LONG]);
    Ok(())
}

#[mortise_mpi::test(ranks = 1)]
fn a_failed_scope_withdraws_its_receives(mpi: &Mpi) -> Result<()> {
    let (world, mut first) = (mpi.world(), [0]);
    let failed = world.scope(|scope| {
        scope.receive(&mut first, 0, 0)?;
        Err::<(), _>(Error::other("no more"))
    });
    refuses(failed, Class::OTHER, "no more");
    world.send(&[7], 0, 0)?;
    assert_eq!((world.receive_one::<i32>(0, 0)?.0, first), (7, [0]));
    Ok(())
}

#[mortise_mpi::test(ranks = 2)]
fn a_dropped_request_keeps_its_buffer_while_it_is_used(mpi: &Mpi) -> Result<()> {
    let (world, data) = (mpi.world(), Arc::new(vec![3u32; LONG]));
    if world.rank() == 1 {
        drop(world.receive_owned(vec![0u32; LONG], 0, 0)?);
        world.barrier()?;
        assert!(world.receive_owned(vec![0; LONG], 0, 0)?.wait()?.0 == *data);
        drop(world.claim(0, 1)?);
        return world.barrier();
    }
    world.barrier()?;
    drop(world.start(data.clone(), |scope, data| scope.send_synchronous(data, 1, 0))?);
    assert_eq!(Arc::strong_count(&data), 2);
    // It ends although the claimed message is dropped.
    world.send(&data, 1, 1)?;
    world.barrier()?;
    drop(world.send_owned(vec![0u8], None, 0)?);
    assert_eq!(Arc::strong_count(&data), 1);
    Ok(())
}

#[mortise_mpi::test(ranks = 1)]
fn selections_stay_within_their_slices(mpi: &Mpi) -> Result<()> {
    let (world, mut into) = (mpi.world(), [0; 6]);
    let (odd, ends) = (Selection::strided(3, 1, 2)?, Selection::ranges([4..6, 0..1])?);
    world.scope(|scope| {
        scope.receive_block(ends.of_mut(&mut into)?, 0, 0)?;
        world.send_block(odd.of(&[1, 2, 3, 4, 5])?, 0, 0)
    })?;
    assert_eq!(into, [5, 0, 0, 0, 1, 3]);
    refuses(odd.of(&[0; 4]), Class::BUFFER, "reaches over 5 items, but the slice has 4");
    refuses(Selection::<u64>::strided(2, 1, usize::MAX), Class::ARG, "not valid");
    refuses(world.duplicate().into_send(), Class::OTHER, "threads(true)");
    Ok(())
}

#[mortise_mpi::test(ranks = 2, threads, mpi_async_progress = "true")]
fn threads_communicate_side_by_side(mpi: &Mpi) -> Result<()> {
    let work = |comm: &Comm, salt: usize| -> Result<()> {
        for round in 0..20 {
            let add = op::commutative(|a: (u8, usize), b| (a.0 + b.0, a.1 + b.1));
            let sum = comm.duplicate().allreduce_one((1, round + salt), add)?;
            assert_eq!(sum, (2, 2 * (round + salt)));
        }
        Ok(())
    };
    let comms = [mpi.world().duplicate().into_send()?, mpi.world().duplicate().into_send()?];
    std::thread::scope(|threads| {
        let mut salts = 1..;
        let helpers = comms.map(|comm| {
            let salt = salts.next().unwrap();
            threads.spawn(move || work(&comm.into_comm(), salt))
        });
        work(mpi.world(), 0)?;
        helpers.into_iter().try_for_each(|helper| helper.join().unwrap())
    })
}

#[mortise_mpi::test(ranks = 2)]
fn probes_that_do_not_wait_find_only_what_has_come(mpi: &Mpi) -> Result<()> {
    let (world, other) = (mpi.world(), 1 - mpi.world().rank());
    assert!(world.try_probe(other, 1)?.is_none() && world.try_claim(other, 1)?.is_none());
    let mut items = [world.rank(); 3];
    world.send_receive_in_place(&mut items, (other, 0), (other, 0))?;
    assert_eq!(items, [other; 3]);
    world.send(&[7u8], other, 1)?;
    while world.try_probe(other, 1)?.is_none() {}
    let claimed = world.try_claim(Source::Any, 1)?;
    assert!(claimed.is_some() && world.try_probe(other, 1)?.is_none());
    Ok(())
}
