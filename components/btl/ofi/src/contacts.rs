//! The peers: their addresses, and the tokens by which frames prove the job's secret.
//!
//! A provider takes connections and datagrams from anyone, so each frame carries the proof: an
//! HMAC, under the receiver's secret, of the two ends' random identities. It is one word, so `==`
//! compares it in constant time.

use std::collections::BTreeMap;

use mortise_sdk::{Context, Error, Host, Peer, Result};

use crate::fabric::{Endpoint, environment, random};
use crate::health::Health;

pub struct Contact {
    pub address: u64,
    pub token_out: u64,
    pub token_in: u64,
    /// The sequence numbers of the next frame each way.
    pub next_out: u32,
    pub next_in: u32,
    pub is_in_job: bool,
    pub health: Health,
}

/// Who sent a frame.
pub enum Sender {
    Known(Peer),
    /// It has the secret, but the host has not heard of it yet.
    NotYetKnown,
    Unauthenticated,
}

pub struct Contacts {
    host: Host,
    /// Random in its upper half, and our place among the peers in its lower.
    pub identity: u64,
    /// A hash of the job's name.
    job: u64,
    /// Equal for endpoints that can talk to each other.
    network: String,
    name: Vec<u8>,
    by_peer: BTreeMap<Peer, Contact>,
    by_identity: BTreeMap<u64, Peer>,
}

impl Contacts {
    pub fn new(host: &Host, endpoint: &Endpoint) -> Result<Self> {
        let provider = endpoint.provider();
        let mut network =
            format!("{} with address format {}", provider.name, provider.address_format);
        if let Some(key) = environment::job_key(provider.core()) {
            network += &format!(" and job key {key}");
        }
        if provider.is_local() {
            network += &format!(" inside {}", rustix::system::uname().nodename().to_string_lossy());
        }
        Ok(Self {
            host: host.clone(),
            identity: random()? << 32 | u64::from(host.me().0),
            job: Context(0).derive_named(&host.job_name()).0,
            network,
            name: endpoint.name()?,
            by_peer: BTreeMap::new(),
            by_identity: BTreeMap::new(),
        })
    }

    pub fn card(&self) -> Vec<u8> {
        join_card([self.identity, self.job], &self.network, &self.name)
    }

    pub fn peer_count(&self) -> u32 {
        self.host.peer_count()
    }

    pub fn get(&mut self, peer: Peer) -> Result<&mut Contact> {
        (self.by_peer.get_mut(&peer))
            .ok_or_else(|| Error::other(format!("btl/ofi was not asked to reach {peer}")))
    }

    /// Makes a contact for `peer`, or declines.
    pub fn reach(&mut self, peer: Peer, endpoint: &Endpoint) -> Result<()> {
        if self.by_peer.contains_key(&peer) {
            return Ok(());
        }
        let card = self.host.card(peer)?;
        let card = card.ok_or_else(|| Error::declined(format!("it is not open on {peer}")))?;
        let ([identity, job], network, name) = split_card(&card)
            .ok_or_else(|| Error::other(format!("the btl/ofi card of {peer} is damaged")))?;
        if network != self.network {
            return Err(Error::declined(format!("{peer} is on {network}, not {}", self.network)));
        }
        let contact = Contact {
            address: endpoint.insert(name)?,
            token_out: token(&self.host.secret(peer)?, self.identity, identity),
            token_in: token(&self.host.secret(self.host.me())?, identity, self.identity),
            next_out: 0,
            next_in: 0,
            is_in_job: job == self.job,
            health: Health::default(),
        };
        self.by_peer.insert(peer, contact);
        self.by_identity.insert(identity, peer);
        Ok(())
    }

    pub fn identify(&mut self, identity: u64, shown: u64, endpoint: &Endpoint) -> Result<Sender> {
        if let Some(&peer) = self.by_identity.get(&identity) {
            let is_authentic = self.by_peer[&peer].token_in == shown;
            return Ok(if is_authentic { Sender::Known(peer) } else { Sender::Unauthenticated });
        }
        if shown != token(&self.host.secret(self.host.me())?, identity, self.identity) {
            return Ok(Sender::Unauthenticated);
        }
        // A process of another job has another place here, most likely among the latest.
        let places = 0..self.host.peer_count();
        let claimed = Some(identity as u32).filter(|place| places.contains(place));
        for peer in claimed.into_iter().chain(places.rev()).map(Peer) {
            if self.host.card(peer)?.is_some_and(|card| card.starts_with(&identity.to_le_bytes())) {
                return self.reach(peer, endpoint).map(|()| Sender::Known(peer));
            }
        }
        Ok(Sender::NotYetKnown)
    }
}

pub fn join_card(words: [u64; 2], network: &str, name: &[u8]) -> Vec<u8> {
    [words.map(u64::to_le_bytes).as_flattened(), network.as_bytes(), b"\0", name].concat()
}

/// The identity and the job, the network, and the endpoint's name.
pub fn split_card(card: &[u8]) -> Option<([u64; 2], &str, &[u8])> {
    let (identity, rest) = card.split_first_chunk()?;
    let (job, rest) = rest.split_first_chunk()?;
    let end = rest.iter().position(|&byte| byte == 0)?;
    let words = [*identity, *job].map(u64::from_le_bytes);
    Some((words, str::from_utf8(&rest[..end]).ok()?, &rest[end + 1..]))
}

fn token(secret: &[u8], from: u64, to: u64) -> u64 {
    let mac = mortise_auth::mac(secret, &[b"MORTOFI1", &from.to_le_bytes(), &to.to_le_bytes()]);
    u64::from_le_bytes(std::array::from_fn(|index| mac[index]))
}
