//! Who has sent a control message. UCX does not say, and each job numbers its peers in its own way.

#![forbid(unsafe_code)]

use std::collections::HashMap;

use mortise_sdk::{Class, Context, Error, Host, Peer, Result};

/// A process, in terms that hold in every job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// In its own job.
    pub rank: u32,
    /// Made from its worker's address, which holds a random number.
    pub worker: u64,
}

pub struct Peers {
    host: Host,
    pub me: Identity,
    own_address: Vec<u8>,
    /// The peers of other jobs below this number are in `others`.
    indexed: u32,
    others: HashMap<u64, Peer>,
    job_size: u32,
}

impl Peers {
    pub fn new(host: &Host, own_address: Vec<u8>) -> Self {
        let (me, job_size) =
            (Identity { rank: host.me().0, worker: worker_at(&own_address) }, host.peer_count());
        let (host, others) = (host.clone(), HashMap::new());
        Self { host, me, own_address, indexed: job_size, others, job_size }
    }

    pub fn address(&self, peer: Peer) -> Result<Vec<u8>> {
        if peer.0 == self.me.rank {
            return Ok(self.own_address.clone());
        }
        self.host.card(peer)?.ok_or_else(|| {
            Error::other(format!("{peer} does not use pml/ucx"))
                .help("name one pml for all ranks, as with `--mca pml ucx`")
        })
    }

    pub fn find(&mut self, identity: Identity) -> Result<Peer> {
        for peer in (self.indexed..self.host.peer_count()).map(Peer) {
            self.others.insert(worker_at(&self.address(peer)?), peer);
            self.indexed += 1;
        }
        if let Some(peer) = self.others.get(&identity.worker) {
            return Ok(*peer);
        }
        let peer = Peer(identity.rank);
        if peer.0 < self.job_size && worker_at(&self.address(peer)?) == identity.worker {
            return Ok(peer);
        }
        Err(Class::INTERN.error("pml/ucx has heard from a process that is none of its peers"))
    }
}

fn worker_at(address: &[u8]) -> u64 {
    address.iter().fold(Context(0), |hash, byte| hash.derive((*byte).into())).0
}
