//! Makes one authenticated connection for each pair of peers that communicate.

#![forbid(unsafe_code)]

pub(crate) mod card;
mod dial;
pub(crate) mod handshake;
mod interfaces;
mod sockets;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Instant;

use mortise_sdk::tracing::debug;
use mortise_sdk::{Error, Host, Peer, Result};

use crate::params::TcpParams;
use crate::poller::{Poller, Source, Watched};
use card::Card;
use dial::Dial;
use handshake::{Ack, Hello, Unauthenticated};
use interfaces::Subnet;

/// How many unauthenticated connections are kept, beyond one for each peer.
const SPARE_PENDING: usize = 64;

pub fn system_failure(error: io::Error) -> Error {
    Error::other("a system call failed in btl/tcp").because(error)
}

/// This end.
struct Local {
    host: Host,
    params: TcpParams,
    poller: Rc<Poller>,
    card: Card,
    subnets: Vec<Subnet>,
}

pub struct Connector {
    local: Local,
    listeners: Vec<Watched>,
    cards: BTreeMap<Peer, Option<Card>>,
    dials: BTreeMap<Peer, Dial>,
    /// By serial number, so the oldest is first.
    pending: BTreeMap<u32, Unauthenticated>,
    next_serial: u32,
    connected: BTreeSet<Peer>,
    /// The connections that were made and the dials that failed, for the owner to take.
    pub outcomes: Vec<(Peer, Result<Watched>)>,
}

impl Connector {
    /// Starts to listen.
    pub fn new(host: &Host, params: TcpParams, poller: &Rc<Poller>) -> Result<Self> {
        let mut subnets = interfaces::usable(&params)?;
        let (mut listeners, mut addresses) = (Vec::new(), Vec::new());
        for is_ipv4 in [true, false] {
            let ips = subnets.iter().map(|subnet| subnet.address);
            let ips: Vec<_> = ips.filter(|ip| ip.is_ipv4() == is_ipv4).collect();
            if ips.is_empty() {
                continue;
            }
            match sockets::listen(&ips, &params, host.me().0) {
                Ok((socket, port)) => {
                    let source = Source::Listener(listeners.len() as u32);
                    listeners.push(poller.watch(socket, source).map_err(system_failure)?);
                    addresses.extend(ips.iter().map(|&ip| SocketAddr::new(ip, port)));
                }
                // Many machines have IPv6 only in part.
                Err(error) if !listeners.is_empty() => {
                    debug!("going on without IPv6: {}", error.summary());
                    subnets.retain(|subnet| subnet.address.is_ipv4());
                }
                Err(error) => return Err(error),
            }
        }
        debug!("listening on {addresses:?}");
        let identity = mortise_auth::random().map_err(system_failure)?;
        let card = Card { identity, stack: interfaces::network_stack(), addresses };
        Ok(Self {
            local: Local { host: host.clone(), params, poller: poller.clone(), card, subnets },
            listeners,
            cards: BTreeMap::new(),
            dials: BTreeMap::new(),
            pending: BTreeMap::new(),
            next_serial: 0,
            connected: BTreeSet::new(),
            outcomes: Vec::new(),
        })
    }

    pub fn card(&self) -> Vec<u8> {
        self.local.card.encode()
    }

    #[inline]
    pub fn is_dialling(&self) -> bool {
        !self.dials.is_empty()
    }

    /// Whether a handshake with a peer is under way.
    pub fn is_busy(&self) -> bool {
        self.is_dialling() || self.pending.values().any(Unauthenticated::has_signed_hello)
    }

    /// Declines unless `peer` has an address that may be reachable.
    pub fn reach(&mut self, peer: Peer) -> Result<()> {
        self.addresses_of(peer).map(drop)
    }

    pub fn dial(&mut self, peer: Peer) -> Result<()> {
        let (card, addresses) = self.addresses_of(peer)?;
        debug!("calling {peer} at {addresses:?}");
        let (secret, nearby) = (self.local.host.secret(peer)?, card.stack == self.local.card.stack);
        self.dials.insert(peer, Dial::new(peer, card.identity, secret, addresses, nearby));
        self.advance_dial(peer);
        Ok(())
    }

    pub fn advance_dial(&mut self, peer: Peer) {
        let Some(dial) = self.dials.get_mut(&peer) else { return };
        if let Some(outcome) = dial.advance(&self.local).transpose() {
            self.finish_connect(peer, outcome);
        }
    }

    pub fn accept(&mut self, listener: u32) -> Result<()> {
        // A bounded number, so that a flood of connections does not stop the messages.
        for _ in 0..SPARE_PENDING {
            match sockets::accept(&self.listeners[listener as usize]) {
                Ok(socket) => self.admit(socket)?,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if sockets::is_out_of_descriptors(&error) => {
                    return self.evict_pending().ok_or_else(sockets::out_of_descriptors);
                }
                Err(error) => debug!("an incoming connection failed: {error}"),
            }
        }
        Ok(())
    }

    pub fn advance_pending(&mut self, serial: u32) -> Result<()> {
        let Some(mut pending) = self.pending.remove(&serial) else { return Ok(()) };
        let Local { host, card, .. } = &self.local;
        match pending.advance(&card.identity, &host.secret(host.me())?) {
            Ok(Some(hello)) => return self.acknowledge(&hello, pending.socket),
            Ok(None) if pending.deadline.is_none_or(|deadline| Instant::now() < deadline) => {
                if let Some(deadline) = pending.deadline {
                    self.local.poller.wake_by(deadline).map_err(system_failure)?;
                }
                self.pending.insert(serial, pending);
            }
            Ok(None) => debug!("dropping a connection that proved nothing in time"),
            Err(error) => debug!("dropping an incoming connection: {error}"),
        }
        Ok(())
    }

    /// Looks at all that may have a deadline.
    pub fn check_deadlines(&mut self) -> Result<()> {
        for peer in self.dials.keys().copied().collect::<Vec<_>>() {
            self.advance_dial(peer);
        }
        let serials: Vec<_> = self.pending.keys().copied().collect();
        serials.into_iter().try_for_each(|serial| self.advance_pending(serial))
    }

    fn admit(&mut self, socket: socket2::Socket) -> Result<()> {
        if self.pending.len() >= self.local.host.peer_count() as usize + SPARE_PENDING {
            self.evict_pending();
        }
        let serial = self.next_serial;
        self.next_serial = serial.wrapping_add(1);
        let Local { poller, params, .. } = &self.local;
        let socket =
            poller.watch(socket, Source::Unauthenticated(serial)).map_err(system_failure)?;
        self.pending.insert(
            serial,
            Unauthenticated::new(socket, Instant::now() + params.handshake_timeout),
        );
        self.advance_pending(serial)
    }

    /// Drops the oldest connection without a signed hello, or else the oldest of all.
    fn evict_pending(&mut self) -> Option<()> {
        let (&serial, _) =
            self.pending.iter().min_by_key(|(_, pending)| pending.has_signed_hello())?;
        self.pending.remove(&serial).map(drop)
    }

    /// Decides on a authenticated connection. If each end has sent its proof, each sees the other's
    /// while it awaits an ack, and the call from the lower identity wins at both.
    fn acknowledge(&mut self, hello: &Hello, socket: Watched) -> Result<()> {
        let Some(peer) = self.identify(hello)? else {
            let _ = handshake::send_message(&socket, &[Ack::Later as u8]);
            return Ok(());
        };
        let ours_wins = self.local.card.identity < hello.from
            && self.dials.get(&peer).is_some_and(Dial::awaits_ack);
        let is_spare = ours_wins || self.connected.contains(&peer);
        let ack = if is_spare { Ack::Crossed } else { Ack::Accepted };
        if handshake::send_message(&socket, &[ack as u8]).is_ok() && !is_spare {
            self.finish_connect(peer, Ok(socket));
        }
        Ok(())
    }

    /// A process of another job has a different index here, most likely one of the last.
    fn identify(&mut self, hello: &Hello) -> Result<Option<Peer>> {
        let places = 0..self.local.host.peer_count();
        let claimed = places.contains(&hello.place).then_some(hello.place);
        for peer in claimed.into_iter().chain(places.rev()).map(Peer) {
            if self.card_of(peer)?.is_some_and(|card| card.identity == hello.from) {
                return Ok(Some(peer));
            }
        }
        Ok(None)
    }

    fn finish_connect(&mut self, peer: Peer, outcome: Result<Watched>) {
        self.dials.remove(&peer);
        if outcome.is_ok() {
            self.connected.insert(peer);
        }
        self.outcomes.push((peer, outcome));
    }

    fn card_of(&mut self, peer: Peer) -> Result<Option<&Card>> {
        if !self.cards.contains_key(&peer) {
            let damaged = || Error::other(format!("the btl/tcp card of {peer} is damaged"));
            let bytes = self.local.host.card(peer)?;
            let card = bytes.map(|bytes| Card::decode(&bytes).ok_or_else(damaged)).transpose()?;
            self.cards.insert(peer, card);
        }
        Ok(self.cards[&peer].as_ref())
    }

    fn addresses_of(&mut self, peer: Peer) -> Result<(Card, Vec<SocketAddr>)> {
        if peer == self.local.host.me() {
            return Err(Error::declined("it does not connect a process to itself"));
        }
        let card = self.card_of(peer)?.cloned();
        let card = card.ok_or_else(|| Error::declined(format!("it is not open on {peer}")))?;
        let Local { subnets, card: own, .. } = &self.local;
        let addresses = card.candidates(subnets, card.stack == own.stack);
        if addresses.is_empty() {
            return Err(Error::declined(format!(
                "no address here, {:?}, can reach one of {peer}, {:?}",
                own.addresses, card.addresses
            )));
        }
        Ok((card, addresses))
    }
}
