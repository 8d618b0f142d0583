//! `io`, and the four frameworks below it.

/// A module of a shipped component, with the fault of its wrapper.
struct Faulty<T, F>(T, F);

mod fs {
    use mortise_sdk::fs::{Framework, FsRef, FsWrapper, StorageRef, StorageWrapper};
    use mortise_sdk::io::{Mode, SiteRef};
    use mortise_sdk::{Host, Result, component};

    use super::Faulty;

    component! {
        /// A file system with a fault.
        fs, "faulty", priority = -1, open = open
    }

    crate::faults!(Params, Fault: CreatingEmpties NeverExclusive SizeOf32Bits PreallocatingShrinks NeverShrinks);

    fn open(host: &Host, Params { fault }: Params) -> Result<FsRef> {
        Ok(FsRef::wrapping(Faulty(crate::shipped::<Framework>("ufs", host)?, fault)))
    }

    impl FsWrapper for Faulty<FsRef, Fault> {
        fn inner(&self) -> &FsRef {
            &self.0
        }

        fn open(&self, site: &SiteRef, mode: Mode) -> Result<StorageRef> {
            let exclusive = mode.exclusive && self.1 != Fault::NeverExclusive;
            let storage = self.0.open(site, Mode { exclusive, ..mode })?;
            if self.1 == Fault::CreatingEmpties && mode.create {
                storage.resize(0)?;
            }
            Ok(StorageRef::wrapping(Faulty(storage, self.1)))
        }
    }

    impl StorageWrapper for Faulty<StorageRef, Fault> {
        fn inner(&self) -> &StorageRef {
            &self.0
        }

        fn size(&self) -> Result<u64> {
            Ok(self.0.size()?
                & if self.1 == Fault::SizeOf32Bits { u32::MAX.into() } else { u64::MAX })
        }

        fn resize(&self, len: u64) -> Result<()> {
            self.0.resize(if self.1 == Fault::NeverShrinks { len.max(self.0.size()?) } else { len })
        }

        fn preallocate(&self, len: u64) -> Result<()> {
            if self.1 == Fault::PreallocatingShrinks {
                self.0.resize(len)
            } else {
                self.0.preallocate(len)
            }
        }
    }
}

mod fbtl {
    use mortise_sdk::fbtl::{ChannelRef, ChannelWrapper, FbtlRef, FbtlWrapper, Framework};
    use mortise_sdk::fs::StorageRef;
    use mortise_sdk::io::{SiteRef, Transfer, routine};
    use mortise_sdk::task::{Routine, TaskRef};
    use mortise_sdk::{Buffer, Host, Result, Run, component};

    use super::Faulty;

    component! {
        /// Reads and writes with a fault.
        fbtl, "faulty", priority = -1, open = open
    }

    crate::faults!(Params, Fault: OffsetOf32Bits ManyRuns LongWrite CountsPastTheEnd WritesItsBuffer NonblockingDoesNothing);

    fn open(host: &Host, Params { fault }: Params) -> Result<FbtlRef> {
        Ok(FbtlRef::wrapping(Faulty(crate::shipped::<Framework>("posix", host)?, fault)))
    }

    impl FbtlWrapper for Faulty<FbtlRef, Fault> {
        fn inner(&self) -> &FbtlRef {
            &self.0
        }

        fn attach(&self, site: &SiteRef, storage: &StorageRef) -> Result<ChannelRef> {
            Ok(ChannelRef::wrapping(Faulty(self.0.attach(site, storage)?, self.1)))
        }
    }

    impl Faulty<ChannelRef, Fault> {
        fn moved(&self, runs: &[Run]) -> Vec<Run> {
            let mask = if self.1 == Fault::OffsetOf32Bits { u32::MAX as isize } else { -1 };
            runs.iter().map(|run| Run { displacement: run.displacement & mask, ..*run }).collect()
        }
    }

    impl ChannelWrapper for Faulty<ChannelRef, Fault> {
        fn inner(&self) -> &ChannelRef {
            &self.0
        }

        unsafe fn start(&mut self, transfer: &Transfer, task: &TaskRef) -> Result<Option<Routine>> {
            if self.1 != Fault::NonblockingDoesNothing {
                return Ok(None);
            }
            transfer.moved.set(transfer.memory.len());
            // SAFETY: the routine borrows nothing.
            unsafe { routine::<Self, _>(task, |_| async { Ok(()) }) }.map(Some)
        }

        unsafe fn read(&mut self, runs: &[Run], into: &Buffer) -> Result<usize> {
            // SAFETY: the same contract.
            let read = unsafe { self.0.read(&self.moved(runs), into) }?;
            Ok(if self.1 == Fault::CountsPastTheEnd { into.len() } else { read })
        }

        unsafe fn write(&mut self, runs: &[Run], data: &Buffer, locked: bool) -> Result<()> {
            match (self.1, data.as_contiguous().filter(|_| !data.is_empty())) {
                (Fault::ManyRuns, _) if runs.len() > 1000 => return Ok(()),
                (Fault::LongWrite, _) if data.len() > 1 << 20 => return Ok(()),
                // SAFETY: it is not allowed, which is the fault.
                (Fault::WritesItsBuffer, Some(start)) => unsafe {
                    start.write_volatile(start.read_volatile())
                },
                _ => {}
            }
            // SAFETY: the same contract.
            unsafe { self.0.write(&self.moved(runs), data, locked) }
        }
    }
}

mod fcoll {
    use std::cell::Cell;

    use mortise_sdk::coll::Coll;
    use mortise_sdk::fbtl::ChannelRef;
    use mortise_sdk::fcoll::{Fcoll, StrategyRef};
    use mortise_sdk::fs::StorageRef;
    use mortise_sdk::io::{FileShape, Live, Method, SiteRef};
    use mortise_sdk::{Host, Result, component};

    component! {
        /// Collective reads and writes with a fault.
        fcoll, "faulty", priority = -1, open = |_: &Host, params: Params| Ok(params)
    }

    crate::faults!(Params, Fault: KeepsFirstView FifthRank PermutedRanks);

    impl Fcoll for Params {
        fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
            Ok(())
        }

        fn attach(
            &self,
            _: &SiteRef,
            storage: &StorageRef,
            channel: &ChannelRef,
        ) -> Result<StrategyRef> {
            Ok(Alone(storage.clone(), channel.clone(), self.fault, Cell::new(None)).into_strategy())
        }
    }

    struct Alone(StorageRef, ChannelRef, Fault, Cell<Option<u64>>);

    impl Method for Alone {
        async fn transfer<'a>(&'a self, cx: Coll<'a>, transfer: Live<'a>, _: bool) -> Result<()> {
            let Self(storage, channel, fault, view) = self;
            view.set(view.get().or(Some(transfer.view_number)));
            match fault {
                Fault::KeepsFirstView if view.get() != Some(transfer.view_number) => Ok(()),
                Fault::FifthRank if cx.rank() == 4 => Ok(()),
                Fault::PermutedRanks if cx.team().peer(0).0 != 0 => Ok(()),
                _ => transfer.run_alone(storage, channel),
            }
        }
    }
}

mod sharedfp {
    use mortise_sdk::io::SiteRef;
    use mortise_sdk::sharedfp::{
        Framework, PointerRef, PointerWrapper, SharedfpRef, SharedfpWrapper,
    };
    use mortise_sdk::{Host, Result, component};

    use super::Faulty;

    component! {
        /// A shared pointer with a fault.
        sharedfp, "faulty", priority = -1, open = open
    }

    crate::faults!(Params, Fault: PointerOf32Bits NotAtomic NeverSetsZero);

    fn open(host: &Host, Params { fault }: Params) -> Result<SharedfpRef> {
        Ok(SharedfpRef::wrapping(Faulty(crate::shipped::<Framework>("sm", host)?, fault)))
    }

    impl SharedfpWrapper for Faulty<SharedfpRef, Fault> {
        fn inner(&self) -> &SharedfpRef {
            &self.0
        }

        fn create(&self, site: &SiteRef) -> Result<PointerRef> {
            Ok(PointerRef::wrapping(Faulty(self.0.create(site)?, self.1)))
        }
    }

    impl PointerWrapper for Faulty<PointerRef, Fault> {
        fn inner(&self) -> &PointerRef {
            &self.0
        }

        fn advance(&mut self, amount: u64) -> Result<u64> {
            match self.1 {
                Fault::PointerOf32Bits => Ok(self.0.advance(amount)? % (1 << 32)),
                Fault::NotAtomic if amount > 0 => {
                    let old = self.0.advance(0)?;
                    std::thread::yield_now();
                    self.0.set(old + amount).map(|()| old)
                }
                _ => self.0.advance(amount),
            }
        }

        fn set(&mut self, value: u64) -> Result<()> {
            if self.1 == Fault::NeverSetsZero && value == 0 { Ok(()) } else { self.0.set(value) }
        }
    }
}

mod whole {
    use mortise_sdk::io::{
        Direction, FileRef, FileWrapper, Framework, IoRef, IoWrapper, SiteRef, Transfer,
    };
    use mortise_sdk::task::{Routine, TaskRef};
    use mortise_sdk::{Host, Result, component};

    use super::Faulty;

    component! {
        /// Files with a fault.
        io, "faulty", priority = -1, open = open
    }

    crate::faults!(Params, Fault: DeletesNothing LongScatteredRead);

    fn open(host: &Host, Params { fault }: Params) -> Result<IoRef> {
        Ok(IoRef::wrapping(Faulty(crate::shipped::<Framework>("ompio", host)?, fault)))
    }

    impl IoWrapper for Faulty<IoRef, Fault> {
        fn inner(&self) -> &IoRef {
            &self.0
        }

        fn create(&self, site: &SiteRef) -> Result<FileRef> {
            Ok(FileRef::wrapping(Faulty(self.0.create(site)?, self.1)))
        }

        fn delete(&self, site: &SiteRef) -> Result<()> {
            if self.1 == Fault::DeletesNothing { Ok(()) } else { self.0.delete(site) }
        }
    }

    impl FileWrapper for Faulty<FileRef, Fault> {
        fn inner(&self) -> &FileRef {
            &self.0
        }

        unsafe fn start(&self, transfer: &Transfer, task: &TaskRef) -> Result<Routine> {
            let Transfer { direction, memory, collective, .. } = transfer;
            let is_scattered = memory.len() > 16 << 10 && memory.as_contiguous().is_none();
            let is_lost = self.1 == Fault::LongScatteredRead && *direction == Direction::Read;
            // SAFETY: the same contract.
            unsafe {
                match is_lost && is_scattered && !collective {
                    true => mortise_sdk::io::routine::<Self, _>(task, |_| async { Ok(()) }),
                    false => self.0.start(transfer, task),
                }
            }
        }
    }
}
