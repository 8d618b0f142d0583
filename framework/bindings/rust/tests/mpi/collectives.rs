//! `mortise bench` verifies the plain forms; these are the others, and the checks.

use mortise_mpi::prelude::*;
use mortise_mpi::{Axis, Class, Located, Operation, Result, Root, Similarity};

use crate::refuses;

/// The map `x -> scale * x + shift`, with more alignment than any of its fields.
#[derive(Clone, Copy, Debug, PartialEq, Datatype)]
#[repr(C, align(64))]
struct Affine {
    scale: u64,
    shift: u32,
}

#[mortise_mpi::test(ranks = [1, 4])]
fn a_function_reduces_in_rank_order(mpi: &Mpi) -> Result<()> {
    let then = |first: Affine, second: Affine| Affine {
        scale: first.scale * second.scale,
        shift: first.shift * second.scale as u32 + second.shift,
    };
    let (world, of) = (mpi.world(), |rank| Affine { scale: rank as u64 + 2, shift: rank as u32 });
    let upto = |ranks| (0..ranks).map(of).reduce(then).unwrap();
    assert_eq!(world.allreduce_one(of(world.rank()), op::ordered(then))?, upto(world.size()));
    let (own, mut prefix) = (vec![of(world.rank()); 300], vec![of(0); 300]);
    world.scope(|scope| scope.scan(&own, &mut prefix, op::ordered(then)).map(drop))?;
    assert!(prefix == vec![upto(world.rank() + 1); 300]);
    Ok(())
}

#[mortise_mpi::test(ranks = 3)]
fn blocks_may_differ_or_lie_in_place(mpi: &Mpi) -> Result<()> {
    let (world, rank, counts) = (mpi.world(), mpi.world().rank(), [2, 0, 1]);
    let mut all = [9; 3];
    world.allgatherv(&vec![rank; counts[rank]], (&mut all, &counts))?;
    assert_eq!(all, [0, 0, 2]);
    let mut own = vec![0; counts[rank]];
    world.reduce_scatter((&[1, 2, 3], &counts), &mut own, op::Sum)?;
    assert_eq!(own, [&[3, 6][..], &[], &[9]][rank]);
    all = [10 * rank, 10 * rank + 1, 10 * rank + 2];
    world.alltoall_in_place(&mut all)?;
    assert_eq!(all, [rank, 10 + rank, 20 + rank]);
    world.allgather_in_place(&mut all)?;
    assert_eq!(all, [0, 11, 22]);
    let found = Located { value: [2.0, -1.0, -1.0][rank], index: rank as i32 };
    assert_eq!(world.allreduce_one(found, op::MinLoc)?, Located { value: -1.0f64, index: 1 });
    assert_eq!(world.allreduce_one([rank, 1], op::Sum)?, [3, 3]);

    refuses(world.allgather(&[0], &mut [0; 4]), Class::COUNT, "not 3 equal blocks");
    refuses(world.allgather(&[0], &mut [0; 6]), Class::COUNT, "1 items in `send`, but 2");
    refuses(world.allreduce(&[0, 0], &mut [0], op::Sum), Class::COUNT, "2 items in `send`");
    refuses(world.allgatherv(&[0], (&mut [0; 2], &[1; 3])), Class::COUNT, "counts sum to 3");
    refuses(world.allgatherv(&[0], (&mut [0; 2], &[1; 2])), Class::COUNT, "2 counts for 3");
    refuses(world.bcast(&mut [0], 3), Class::ROOT, "root is 3");
    refuses(world.neighbor_alltoall(&[0], &mut [0]), Class::TOPOLOGY, "no topology");
    Ok(())
}

#[mortise_mpi::test(ranks = 4)]
fn ranks_are_arranged(mpi: &Mpi) -> Result<()> {
    let (world, rank) = (mpi.world(), mpi.world().rank());
    let axes = [Axis { len: 2, periodic: false }; 2];
    let grid = world.grid(&axes)?.unwrap();
    assert_eq!(grid.coordinates(), [rank / 2, rank % 2]);
    assert_eq!((grid.axes(), grid.compare(world)), (&axes[..], Similarity::Congruent));
    let column = grid.slice(&[true, false])?;
    assert_eq!(column.axes(), &axes[..1]);
    assert_eq!(column.allgather_one(rank)?, [rank % 2, rank % 2 + 2]);

    let star = world.graph(if rank == 0 { &[3, 1] } else { &[] }, &[0][..rank % 2])?;
    let mut heard = vec![9; if rank == 0 { 2 } else { 0 }];
    star.neighbor_allgather(&[rank], &mut heard)?;
    assert_eq!(heard, [3, 1][..heard.len()]);

    let side = world.split(usize::from(rank > 0), 0)?;
    let inter = side.create_inter(0, world, usize::from(rank == 0), 0)?;
    assert_eq!(inter.allgather_one(rank)?, if rank == 0 { vec![1, 2, 3] } else { vec![0] });
    let root = [Root::Rank(1), Root::Beside, Root::Here, Root::Beside][rank];
    assert_eq!(inter.bcast_one(rank, root)?, if rank == 0 { 2 } else { rank });
    assert_eq!(inter.merge(rank == 0)?.rank(), (rank + 3) % 4);
    let remote = inter.remote_group().unwrap();
    assert_eq!(remote.translate(0, &world.group()), Some(usize::from(rank == 0)));
    Ok(())
}

#[mortise_mpi::test(ranks = 2)]
fn a_communicator_has_its_own_algorithms(mpi: &Mpi) -> Result<()> {
    let world = mpi.world();
    let ring = world.duplicate_with(&[("coll_tuned_allreduce_algorithm", "ring")])?;
    ring.allreduce_one(1, op::Sum)?;
    world.allreduce_one(1, op::Sum)?;
    let ran = mpi.algorithms_run(Operation::ALLREDUCE);
    let ring_ran_once = ran.iter().any(|each| each.name == "tuned:ring" && each.calls == 1);
    assert!(ran.len() > 1 && ring_ran_once, "{ran:?}");
    refuses(world.duplicate_with(&[("btl", "tcp")]), Class::INFO_KEY, "for one communicator");
    Ok(())
}

#[mortise_mpi::test(ranks = 3)]
fn some_ranks_make_a_communicator_and_a_grid_alone(mpi: &Mpi) -> Result<()> {
    let world = mpi.world();
    if world.rank() == 1 {
        return Ok(());
    }
    let pair = world.create_among(&world.group().include([2, 0])?, 7)?.unwrap();
    assert_eq!(pair.rank(), usize::from(world.rank() == 0));
    let ring = pair.reordered_grid(&[mortise_mpi::Axis { len: 2, periodic: true }])?.unwrap();
    assert_eq!(ring.shift(0, 1)?, (Some(1 - ring.rank()), Some(1 - ring.rank())));
    Ok(())
}
