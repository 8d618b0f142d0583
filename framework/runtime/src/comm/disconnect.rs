//! Which other jobs this process is connected to, and ending that.

use std::cell::RefCell;
use std::collections::BTreeSet;

use mortise_abi::Peer;
use mortise_plugin::Result;

use super::{Comm, WeakComm};
use crate::coll::Collective;

/// The communicators that hold processes of other jobs.
#[derive(Default)]
pub(crate) struct Connections(RefCell<Vec<WeakComm>>);

impl Connections {
    #[inline]
    pub fn note(&self, comm: &Comm) {
        let process = &comm.engine().process;
        if process.peer_count() > process.size() && comm.outsiders().next().is_some() {
            let mut all = self.0.borrow_mut();
            all.retain(|earlier| earlier.upgrade().is_some());
            all.push(comm.downgrade());
        }
    }

    /// Forgets `comm`, and gives the outsiders that only it held.
    fn remove(&self, comm: &Comm) -> BTreeSet<Peer> {
        let mut all = self.0.borrow_mut();
        all.retain(|other| other.upgrade().is_some_and(|other| !other.is(comm)));
        let mut unheld: BTreeSet<_> = comm.outsiders().collect();
        for other in all.iter().filter_map(WeakComm::upgrade) {
            for peer in other.outsiders() {
                unheld.remove(&peer);
            }
        }
        unheld
    }
}

impl Comm {
    fn outsiders(&self) -> impl Iterator<Item = Peer> {
        self.members().filter(|peer| self.engine().process.is_outsider(*peer))
    }

    /// Waits for its communication to end on all ranks. After that, the end of another job's process
    /// is no error here, unless some other communicator holds it.
    pub fn disconnect(&self) -> Result<()> {
        let engine = self.engine();
        engine.wait_until(|| !engine.requests.is_any_active_on(self));
        self.on_errand("MPI_Comm_disconnect", || self.collective(&Collective::barrier()))?;
        for peer in engine.dynamic.connections.remove(self) {
            engine.transports().in_use_for(peer).inspect(|btl| btl.part_from(peer));
        }
        Ok(())
    }
}
