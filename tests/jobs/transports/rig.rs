//! The kit's rig on loopback, with hosts whose cards and secrets a test can change.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use mortise_abi::btl;
use mortise_abi::pml::Receipt;
use mortise_abi::{
    Doorbell, Host, HostServices, Peer, Reduction, RequestId, Route, Segment, SegmentId,
};
pub use mortise_check::btl::{done, pattern, peer, whole};
use mortise_mca::{Mca, Overrides};
use mortise_plugin::{Counter, Error, Result};
use {mortise_btl_ofi as _, mortise_btl_tcp as _};

pub type Settings<'a> = &'a [(&'a str, &'a str)];

/// What the hosts tell the modules. A test may change it.
#[derive(Default)]
pub struct Directory {
    pub cards: Vec<Vec<u8>>,
    /// What each rank takes to be the job's secret.
    pub secrets: Vec<&'static str>,
}

pub struct Rig {
    modules: mortise_check::btl::Rig,
    mcas: Vec<Rc<Mca>>,
    pub directory: Rc<RefCell<Directory>>,
}

impl Rig {
    pub fn open(size: usize, settings: Settings<'_>) -> Result<Self> {
        let directory = Directory { cards: Vec::new(), secrets: vec!["secret"; size] };
        let (directory, mut mcas, mut btls) = (Rc::new(RefCell::new(directory)), vec![], vec![]);
        for me in (0..size as u32).map(Peer) {
            let mca = Rc::new(Mca::with_settings(settings)?);
            let host = Host::new(RigHost { me, directory: directory.clone(), mca: mca.clone() });
            let btl =
                mca.rank::<btl::Framework>(&Overrides::default())?.candidates[0].open(&host)?;
            directory.borrow_mut().cards.push(btl.card());
            btls.push(btl);
            mcas.push(mca);
        }
        Ok(Self { modules: mortise_check::btl::Rig::new(btls), mcas, directory })
    }

    pub fn counter(&self, rank: usize, name: &str) -> u64 {
        self.mcas[rank].counter(name, "").get()
    }
}

impl Deref for Rig {
    type Target = mortise_check::btl::Rig;

    fn deref(&self) -> &Self::Target {
        &self.modules
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.modules
    }
}

struct RigHost {
    me: Peer,
    directory: Rc<RefCell<Directory>>,
    mca: Rc<Mca>,
}

fn absent<T>() -> Result<T> {
    Err(Error::other("a network transport does not need this"))
}

impl HostServices for RigHost {
    fn me(&self) -> Peer {
        self.me
    }

    fn peer_count(&self) -> u32 {
        self.directory.borrow().secrets.len() as u32
    }

    fn node_of(&self, _: Peer) -> u32 {
        0
    }

    fn local_peers(&self) -> Vec<Peer> {
        (0..self.peer_count()).map(Peer).collect()
    }

    fn card(&self, peer: Peer) -> Result<Option<Vec<u8>>> {
        Ok(self.directory.borrow().cards.get(peer.index()).cloned())
    }

    fn secret(&self, _: Peer) -> Result<Vec<u8>> {
        Ok(self.directory.borrow().secrets[self.me.index()].into())
    }

    fn is_crowded(&self) -> bool {
        false
    }

    fn now(&self) -> u64 {
        0
    }

    fn counter(&self, name: &str, help: &str) -> Counter {
        self.mca.counter(name, help)
    }

    fn warn(&self, warning: &Error) {
        panic!("unexpected warning: {warning}");
    }

    fn create_segment(&self, _: usize, _: u32) -> Result<Segment> {
        absent()
    }

    fn attach_segment(&self, _: &SegmentId) -> Result<Segment> {
        absent()
    }

    fn doorbell(&self, _: Peer) -> Result<Doorbell> {
        absent()
    }

    fn wake(&self, _: Peer) {}

    fn route(&self, _: Peer) -> Result<Route> {
        absent()
    }

    unsafe fn complete(&self, _: RequestId, _: &Receipt) {}

    fn reduction(&self, _: &str, _: &str) -> Result<Reduction> {
        absent()
    }
}
