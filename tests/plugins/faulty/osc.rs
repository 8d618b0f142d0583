use mortise_sdk::osc::{self, Access, Action, Goal, OscRef, OscWrapper, SiteRef, Ticket};
use mortise_sdk::osc::{WindowRef, WindowWrapper};
use mortise_sdk::{Host, Result, component};

component! {
    /// Windows with a fault.
    osc, "faulty", priority = -1, open = open
}

crate::faults!(Params, Fault: LongPut OddGet SeventhTarget PermutedRanks MaxOfDoubles SwapOfOneByte
    SharedLockIsFree ExclusiveIsShared LocalFlushIsFree);

struct Faulty<T> {
    inner: T,
    host: Host,
    fault: Fault,
}

fn open(host: &Host, Params { fault }: Params) -> Result<OscRef> {
    let inner = crate::shipped::<osc::Framework>("pt2pt", host)?;
    Ok(OscRef::wrapping(Faulty { inner, host: host.clone(), fault }))
}

// SAFETY: it wraps the window that was made for the site.
unsafe impl OscWrapper for Faulty<OscRef> {
    fn inner(&self) -> &OscRef {
        &self.inner
    }

    fn create(&self, site: &SiteRef) -> Result<WindowRef> {
        let is_permuted = site.team().peer(site.team().rank()).0 != site.team().rank();
        let fault = if self.fault == Fault::PermutedRanks && !is_permuted {
            Fault::None
        } else {
            self.fault
        };
        Ok(WindowRef::wrapping(Faulty {
            inner: self.inner.create(site)?,
            host: self.host.clone(),
            fault,
        }))
    }
}

// SAFETY: the addresses are those of the window inside.
unsafe impl WindowWrapper for Faulty<WindowRef> {
    fn inner(&self) -> &WindowRef {
        &self.inner
    }

    unsafe fn access(&mut self, access: &Access) -> Result<bool> {
        let (len, arithmetic) = (access.remote.len(), self.host.arithmetic(&access.reduction));
        let is_lost = match (self.fault, access.action) {
            (Fault::LongPut, Action::Put) => len > 1 << 20,
            (Fault::OddGet, Action::Get) => len > 8 && len % 2 == 1,
            (Fault::SeventhTarget, Action::Put) => access.target == 6,
            (Fault::PermutedRanks, Action::Put) => true,
            (Fault::MaxOfDoubles, Action::Accumulate) => arithmetic
                .is_some_and(|it| [&*it.operation, &*it.datatype] == ["MPI_MAX", "MPI_DOUBLE"]),
            _ => false,
        };
        if self.fault == Fault::SwapOfOneByte && access.action == Action::CompareSwap && len == 1 {
            // SAFETY: the result is writable. The swap is reported, and never made.
            unsafe { access.compare.copy_to(&access.result) };
            return Ok(true);
        }
        // SAFETY: the same contract.
        Ok(is_lost || unsafe { self.inner.access(access) }?)
    }

    fn begin(&mut self, goal: Goal, target: u32) -> Result<Ticket> {
        let goal = match (self.fault, goal) {
            (Fault::SharedLockIsFree, Goal::LockShared) => return Ok(Ticket::REACHED),
            (Fault::LocalFlushIsFree, Goal::FlushLocal) => return Ok(Ticket::REACHED),
            (Fault::SharedLockIsFree, Goal::UnlockShared) => Goal::Flush,
            (Fault::ExclusiveIsShared, Goal::LockExclusive) => Goal::LockShared,
            (Fault::ExclusiveIsShared, Goal::UnlockExclusive) => Goal::UnlockShared,
            _ => goal,
        };
        self.inner.begin(goal, target)
    }
}
