//! Makes one authenticated connection for each link that is used.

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

use crate::LinkId;
use crate::params::TcpParams;
use crate::poller::{Poller, Source, Watched};
use card::{Card, Listener, MAX_NETWORKS};
use dial::Dial;
use handshake::{Ack, Hello, Unauthenticated};
use interfaces::Interface;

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
}

pub struct Connector {
    local: Local,
    listeners: Vec<Watched>,
    /// The allowed addresses that are not listened on while all peers are on this machine.
    outward: Vec<Interface>,
    cards: BTreeMap<Peer, Option<Card>>,
    dials: BTreeMap<LinkId, Dial>,
    /// By serial number, so the oldest is first.
    pending: BTreeMap<u32, Unauthenticated>,
    next_serial: u32,
    connected: BTreeSet<LinkId>,
    /// The connections that were made and the dials that failed, for the owner to take.
    pub outcomes: Vec<(LinkId, Result<Watched>)>,
}

impl Connector {
    /// Starts to listen: on loopback alone, unless the parameters rule that out.
    pub fn new(host: &Host, params: TcpParams, poller: &Rc<Poller>) -> Result<Self> {
        let (loopback, outward): (Vec<_>, _) = interfaces::usable(&params)?
            .into_iter()
            .partition(|it| it.subnet.address.is_loopback());
        let identity = mortise_auth::random().map_err(system_failure)?;
        let card = Card { identity, stack: interfaces::network_stack(), listeners: Vec::new() };
        let mut connector = Self {
            local: Local { host: host.clone(), params, poller: poller.clone(), card },
            listeners: Vec::new(),
            outward,
            cards: BTreeMap::new(),
            dials: BTreeMap::new(),
            pending: BTreeMap::new(),
            next_serial: 0,
            connected: BTreeSet::new(),
            outcomes: Vec::new(),
        };
        match loopback.is_empty() {
            true => connector.listen_outward()?,
            false => connector.listen(loopback)?,
        }
        Ok(connector)
    }

    pub fn listen_outward(&mut self) -> Result<()> {
        let outward = std::mem::take(&mut self.outward);
        self.listen(outward)
    }

    fn listen(&mut self, interfaces: Vec<Interface>) -> Result<()> {
        let Local { host, params, poller, card } = &mut self.local;
        for interface in interfaces {
            let ip = interface.subnet.address;
            if card.interface_of(ip).is_some() {
                continue;
            }
            match sockets::listen(ip, params, host.me().0) {
                Ok((socket, port)) => {
                    debug!("listening on {}", SocketAddr::new(ip, port));
                    let source = Source::Listener(self.listeners.len() as u32);
                    self.listeners.push(poller.watch(socket, source).map_err(system_failure)?);
                    card.listeners.push(Listener { interface, port });
                }
                // Many machines have IPv6 only in part.
                Err(error) if ip.is_ipv6() && !self.listeners.is_empty() => {
                    debug!("going on without an address: {}", error.summary());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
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

    /// The networks that are shared with `peer`. That at index `n` is link `n + 1`.
    pub fn networks(&self, peer: Peer) -> Vec<[Listener; 2]> {
        let card = self.cards.get(&peer).and_then(Option::as_ref);
        card.map(|card| self.local.card.networks_with(card)).unwrap_or_default()
    }

    /// Whether `link` would go through an interface that `socket`, to the same peer, uses.
    pub fn overlaps(&self, link: LinkId, socket: &Watched) -> bool {
        let Some(Some(theirs)) = self.cards.get(&link.peer) else { return true };
        let Some(ends) = self.network_of(link) else { return true };
        let used = [(&self.local.card, socket.local_addr()), (theirs, socket.peer_addr())];
        used.into_iter().zip(ends).any(|((card, address), end)| {
            let ip = address.ok().and_then(|it| it.as_socket()).map(|it| it.ip());
            ip.and_then(|ip| card.interface_of(ip)) == Some(end.interface.number)
        })
    }

    fn network_of(&self, link: LinkId) -> Option<[Listener; 2]> {
        self.networks(link.peer).get(link.number.checked_sub(1)? as usize).copied()
    }

    pub fn dial(&mut self, link: LinkId) -> Result<()> {
        let (card, addresses) = self.addresses_of(link.peer)?;
        let way = match self.network_of(link) {
            Some([ours, theirs]) => (Some(ours.ip()), vec![theirs.address()]),
            None => (None, addresses),
        };
        debug!("calling {} at {:?}", link.peer, way.1);
        let (secret, nearby) =
            (self.local.host.secret(link.peer)?, card.stack == self.local.card.stack);
        self.dials.insert(link, Dial::new(link, card.identity, secret, way, nearby));
        self.advance_dial(link);
        Ok(())
    }

    pub fn advance_dial(&mut self, link: LinkId) {
        let Some(dial) = self.dials.get_mut(&link) else { return };
        if let Some(outcome) = dial.advance(&self.local).transpose() {
            self.finish_connect(link, outcome);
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
        for link in self.dials.keys().copied().collect::<Vec<_>>() {
            self.advance_dial(link);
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
        if hello.link as usize > MAX_NETWORKS {
            return Ok(());
        }
        let link = LinkId { peer, number: hello.link };
        let ours_wins = self.local.card.identity < hello.from
            && self.dials.get(&link).is_some_and(Dial::awaits_ack);
        let is_spare = ours_wins || self.connected.contains(&link);
        let ack = if is_spare { Ack::Crossed } else { Ack::Accepted };
        if handshake::send_message(&socket, &[ack as u8]).is_ok() && !is_spare {
            self.finish_connect(link, Ok(socket));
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

    fn finish_connect(&mut self, link: LinkId, outcome: Result<Watched>) {
        self.dials.remove(&link);
        if outcome.is_ok() {
            self.connected.insert(link);
        }
        self.outcomes.push((link, outcome));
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
        let own = &self.local.card;
        let addresses = card.candidates(own);
        if addresses.is_empty() {
            return Err(Error::declined(format!(
                "no address here, {:?}, can reach one of {peer}, {:?}",
                own.addresses(),
                card.addresses()
            )));
        }
        Ok((card, addresses))
    }
}
