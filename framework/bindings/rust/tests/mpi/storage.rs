//! Windows and files.

use std::io::SeekFrom;

use mortise_mpi::prelude::*;
use mortise_mpi::{At, Class, File, Lock, Representation, Result, Selection};

use crate::refuses;

#[mortise_mpi::test(ranks = 3)]
fn local_access_keeps_remote_writes_out(mpi: &Mpi) -> Result<()> {
    let world = mpi.world();
    for osc in ["sm", "rdma", "pt2pt"] {
        let mut window = world.window_with(&[0u64], &[("osc", osc)])?;
        assert_eq!(window.component(), osc);
        for _ in 0..10 {
            if world.rank() == 0 {
                window.local(|items| {
                    let before = items[0];
                    (0..5).for_each(|_| mpi.progress());
                    items[0] = before + 100;
                })?;
            } else {
                window.lock(Lock::Shared, 0, |epoch| epoch.fetch_and_op(1, op::Sum, 0, 0))?;
            }
        }
        world.barrier()?;
        let mut total = [0];
        window.lock_all(|epoch| epoch.get(&mut total, 0, 0))?;
        assert_eq!(total, [1020]);
        window.close()?;
    }
    Ok(())
}

#[mortise_mpi::test(ranks = 2, osc = "pt2pt")]
fn a_dropped_window_serves_the_ranks_that_still_have_it(mpi: &Mpi) -> Result<()> {
    let (world, other) = (mpi.world(), 1 - mpi.world().rank());
    let (mut window, own) = (world.window(&[(0u8, 0.0f64); 2])?, [(world.rank() as u8, 0.5)]);
    let mixed =
        if other == 0 { world.window(&[0u8]).map(drop) } else { world.window(&[0u16]).map(drop) };
    refuses(mixed, Class::TYPE, "lay out items differently");
    let partner = world.group().include([other])?;
    window.expose(&partner, &partner, |epoch| epoch.put(&own, other, 1))?;
    assert_eq!(window.local(|items| items[1])?, (other as u8, 0.5));
    refuses(window.fence(|epoch| epoch.put(&own, other, 2)), Class::RMA_RANGE, "32 bytes");
    if world.rank() == 0 {
        drop(window);
        return world.barrier();
    }
    world.barrier()?;
    let mut theirs = [(9, 9.0); 2];
    window.lock(Lock::Exclusive, 0, |epoch| epoch.read(&mut theirs, 0, 0))?;
    assert_eq!(theirs, [(0, 0.0), (1, 0.5)]);
    window.close()
}

#[mortise_mpi::test(ranks = 2)]
fn ranks_share_a_file(mpi: &Mpi) -> Result<()> {
    let (world, rank) = (mpi.world(), mpi.world().rank());
    let name = format!("mortise-mpi-{}", world.bcast_one(std::process::id(), 0)?);
    let path = std::env::temp_dir().join(name);
    refuses(File::options().read().open(world, &path), Class::NO_SUCH_FILE, "mortise-mpi-");

    let file = File::options().read().write().create().delete_on_close().open(world, &path)?;
    let own = Selection::<u16>::ranges(Some(rank..rank + 1))?.repeating_every(2)?;
    file.set_view(1, &own, Representation::External32)?;
    let items = [rank as u16 + 1, rank as u16 + 3];
    world.scope(|scope| scope.write_all(&file, At::Pointer, &items).map(drop))?;
    file.sync()?;
    assert_eq!(file.seek(SeekFrom::Current(-1))?, 1);
    let mut rest = [0u16; 3];
    assert_eq!((file.read(At::Pointer, &mut rest)?, rest[0]), (1, items[1]));
    assert_eq!(std::fs::read(&path).unwrap(), [0, 0, 1, 0, 2, 0, 3, 0, 4]);
    file.close()?;
    assert!(!path.exists());
    Ok(())
}
