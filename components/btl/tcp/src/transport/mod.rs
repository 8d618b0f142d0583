//! The `Btl` implementation and the send path. The receive path is in `progress`.

mod handshake_wait;
mod links;
mod progress;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use mortise_sdk::btl::{Abilities, Btl, Client, Completion, Delivery, Limits, Payload};
use mortise_sdk::{Buffer, Class, Counter, Error, Host, Peer, Result};

use crate::LinkId;
use crate::connect::{Connector, system_failure};
use crate::params::TcpParams;
use crate::poller::{Poller, Ready};
use crate::stream::wire::{self, Header};
use crate::stream::{self, BurstPosition, Connection, RecvBuffer, Transfer};
use handshake_wait::HandshakeWait;
use links::{Link, Links};
use progress::HotLink;

/// Up to this length, copying a frame together is quicker than a vectored write.
const GATHERED: usize = 2048;

/// A connection that broke or could not be made, and is not yet reported.
struct Loss {
    link: LinkId,
    due: Instant,
    error: Error,
}

pub struct Tcp {
    limits: Limits,
    poller: Rc<Poller>,
    connector: Connector,
    handshake_wait: HandshakeWait,
    links: Links,
    bytes_sent: Counter,
    bytes_received: Counter,
    connections: Counter,

    /// Where frames are put together, and scattered data is packed.
    scratch: Vec<u8>,
    burst_threshold: u32,
    /// The connections whose kernel may be holding frames.
    bursting: Vec<Peer>,
    polls: u64,

    recv_buffer: RecvBuffer,
    /// Whose bytes are in the receive buffer.
    buffered_link: Option<LinkId>,
    /// The receive buffer may hold something complete.
    unparsed: bool,
    /// The last poll gave an event, so the client probably has what it waits for.
    just_delivered: bool,
    hot_link: HotLink,
    ready: VecDeque<Ready>,
    finished: VecDeque<(Peer, Completion)>,
    /// Oldest first.
    losses: Vec<Loss>,
    is_finalizing: bool,
    /// The peers of other jobs that are no longer needed.
    disconnected: BTreeSet<Peer>,
}

impl Tcp {
    pub fn open(host: &Host, params: TcpParams) -> Result<Self> {
        params.check(host)?;
        let poller = Poller::new().map_err(system_failure)?;
        let max_frame = params.max_send_size.0;
        let abilities =
            Abilities::NODE | Abilities::NETWORK | Abilities::COSTLY_POLL | Abilities::BULK;
        let eager = params.eager_limit.0;
        Ok(Self {
            limits: Limits { abilities, max_frame, fragment: max_frame, eager },
            burst_threshold: if params.use_nagle { 0 } else { params.burst_threshold },
            connector: Connector::new(host, params, &poller)?,
            handshake_wait: HandshakeWait::default(),
            poller,
            links: Links::default(),
            bytes_sent: host.counter("bytes_sent", "Bytes written to peers, with framing"),
            bytes_received: host.counter("bytes_received", "Bytes read from peers, with framing"),
            connections: host.counter("connections", "Connections made with peers"),
            scratch: Vec::new(),
            bursting: Vec::new(),
            polls: 0,
            recv_buffer: RecvBuffer::default(),
            buffered_link: None,
            unparsed: false,
            just_delivered: false,
            hot_link: HotLink::new(!host.is_crowded()),
            ready: VecDeque::new(),
            finished: VecDeque::new(),
            losses: Vec::new(),
            is_finalizing: false,
            disconnected: BTreeSet::new(),
        })
    }

    /// Whether a frame of `len` bytes can be taken now. First contact starts to connect.
    #[inline]
    fn takes_frame(&mut self, peer: Peer, len: usize) -> Result<bool> {
        if len > self.limits.max_frame {
            return Err(Class::INTERN.error(format!("btl/tcp was given a frame of {len} bytes")));
        }
        match self.links.of(peer.into()) {
            Link::Open(connection) => Ok(connection.outgoing.takes_frame()),
            Link::Finalized => Ok(true),
            _ => self.connect(peer.into()).map(|()| false),
        }
    }

    /// Makes sure that a link that is needed is open, or on its way.
    #[cold]
    fn connect(&mut self, id: LinkId) -> Result<()> {
        match self.links.of(id) {
            link @ Link::Trying => *link = Link::Waiting,
            Link::Unused | Link::Failed(_) => self.dial(id, Link::Waiting)?,
            Link::Waiting | Link::Open(_) | Link::Finalized => {}
        }
        Ok(())
    }

    fn dial(&mut self, id: LinkId, meanwhile: Link) -> Result<()> {
        *self.links.of(id) = meanwhile;
        if !self.connector.is_dialling() {
            self.handshake_wait = HandshakeWait::default();
            self.handshake_wait.enter();
        }
        self.connector.dial(id)?;
        self.take_outcomes()
    }

    /// Sends a frame made of `parts`, or without them the one in `scratch`.
    #[inline]
    fn write_frame(
        &mut self,
        peer: Peer,
        (client, len): (Client, usize),
        parts: Option<[&[u8]; 2]>,
    ) -> Result<bool> {
        let Some(Connection { socket, outgoing, burst, .. }) = self.links.open(peer.into()) else {
            return Ok(true);
        };
        let place = burst.count(self.polls, self.burst_threshold);
        let header =
            Header::Frame { client, len, in_burst: place != BurstPosition::Outside }.encode();
        let (header, counter) = (&header[..wire::SHORT_HEADER], self.bytes_sent);
        let taken = match parts {
            Some([a, b]) => outgoing.write_frame(socket, [header, a, b], counter),
            None => {
                let frame = &mut self.scratch[..wire::SHORT_HEADER + len];
                frame[..wire::SHORT_HEADER].copy_from_slice(header);
                outgoing.write_frame(socket, [frame], counter)
            }
        };
        if outgoing.is_full() {
            socket.want_writable(true).map_err(system_failure)?;
        } else if place == BurstPosition::Start && socket.set_tcp_nodelay(false).is_ok() {
            self.bursting.push(peer);
        }
        Ok(taken)
    }

    #[inline]
    fn frame_buffer(&mut self, len: usize) -> &mut [u8] {
        &mut stream::spare(&mut self.scratch, wire::SHORT_HEADER + len)[wire::SHORT_HEADER..]
    }

    /// The connection for a bulk transfer, once there is one.
    fn bulk_connection(&mut self, id: LinkId) -> Result<Option<&mut Connection>> {
        self.connect(id)?;
        match self.links.of(id) {
            Link::Open(connection) => Ok(Some(connection)),
            Link::Finalized => {
                Err(Error::other(format!("cannot finish a message with {}", id.peer))
                    .because("it has finalised"))
            }
            _ => Ok(None),
        }
    }
}

impl Btl for Tcp {
    fn limits(&mut self) -> Limits {
        self.limits
    }

    fn card(&mut self) -> Vec<u8> {
        self.connector.card()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        self.disconnected.remove(&peer);
        self.connector.reach(peer)
    }

    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload,
    ) -> Result<bool> {
        let len = header.len() + payload.len();
        if !self.takes_frame(peer, len)? {
            return Ok(false);
        }
        if let Some(payload) = payload.as_slice().filter(|_| len > GATHERED) {
            return self.write_frame(peer, (client, len), Some([header, payload]));
        }
        let (first, second) = self.frame_buffer(len).split_at_mut(header.len());
        first.copy_from_slice(header);
        payload.copy_to(second);
        self.write_frame(peer, (client, len), None)
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        self.next_event(to)
    }

    fn is_flushed(&mut self) -> bool {
        self.end_bursts();
        let is_flushed = self.links.connections().all(Connection::is_delivered);
        if !is_flushed {
            // No event tells when the kernel's queue has emptied.
            let _ = self.poller.wake_by(Instant::now() + Duration::from_millis(1));
        }
        is_flushed
    }

    fn descriptor(&mut self) -> Option<i32> {
        Some(self.poller.descriptor())
    }

    fn may_sleep(&mut self) -> Result<bool> {
        self.end_bursts();
        self.hot_link.forget();
        self.handshake_wait = Default::default();
        Ok(!self.unparsed && self.ready.is_empty() && self.finished.is_empty())
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        unsafe { self.receive_bulk_over(peer, 0, name, buffer, done) }
    }

    unsafe fn receive_bulk_over(
        &mut self,
        peer: Peer,
        number: u32,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let Some(connection) = self.bulk_connection(LinkId { peer, number })? else {
            return Ok(false);
        };
        // SAFETY: by this method's contract.
        connection.incoming.expect(unsafe { Transfer::new(buffer, name, done) });
        Ok(true)
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        unsafe { self.send_bulk_over(peer, 0, name, buffer, done) }
    }

    unsafe fn send_bulk_over(
        &mut self,
        peer: Peer,
        number: u32,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let id = LinkId { peer, number };
        let Some(connection) = self.bulk_connection(id)? else { return Ok(false) };
        // SAFETY: by this method's contract; `Outgoing` only reads.
        connection.outgoing.push(unsafe { Transfer::new(buffer, name, done) });
        if !connection.outgoing.is_full() {
            self.flush(id)?;
        }
        Ok(true)
    }

    fn serve_other_machines(&mut self) -> Result<()> {
        self.connector.listen_outward()
    }

    /// Link 0 takes whichever address answers, so each network has a number besides.
    fn link_count(&mut self, peer: Peer) -> u32 {
        match self.connector.networks(peer).len() as u32 {
            0 | 1 => 1,
            networks => 1 + networks,
        }
    }

    fn open_link(&mut self, peer: Peer, number: u32) -> Result<bool> {
        let id = LinkId { peer, number };
        if let Link::Unused = self.links.of(id) {
            match self.links.open(peer.into()) {
                None if number > 0 => return Ok(false),
                Some(first) if self.connector.overlaps(id, &first.socket) => {
                    *self.links.of(id) = Link::Failed(Error::other("link 0 uses its interface"));
                }
                _ => self.dial(id, Link::Trying)?,
            }
        }
        match self.links.of(id) {
            Link::Failed(error) => Err(Error::declined(error.message())),
            link => Ok(matches!(link, Link::Open(_))),
        }
    }

    fn leave(&mut self) {
        if !std::mem::replace(&mut self.is_finalizing, true) {
            self.losses.clear();
            self.links.connections().for_each(Connection::say_goodbye);
        }
    }

    fn part_from(&mut self, peer: Peer) {
        self.disconnected.insert(peer);
        for loss in self.losses.extract_if(.., |loss| loss.link.peer == peer) {
            *self.links.of(loss.link) = Link::Finalized;
        }
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.leave();
    }
}
