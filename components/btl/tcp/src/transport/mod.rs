//! The btl's state, and how a frame leaves.

mod calls;
mod linger;
mod progress;

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::time::Instant;

use mortise_sdk::btl::{Abilities, Btl, Client, Completion, Limits};
use mortise_sdk::{Class, Counter, Error, Host, Peer, Result};

use crate::connect::{Connector, system_failure};
use crate::params::TcpParams;
use crate::poller::{Poller, Ready};
use crate::stream::wire::{self, Header};
use crate::stream::{self, Connection, Place, Stage};
use linger::Linger;
use progress::Favourite;

#[derive(Default)]
enum Link {
    #[default]
    Unused,
    /// A connection is being made, or an error is about to be reported.
    Waiting,
    Open(Box<Connection>),
    /// The peer has finalised. Frames to it, such as late credits, are dropped.
    Departed,
}

/// By peer.
#[derive(Default)]
struct Links(Vec<Link>);

impl Links {
    #[inline]
    fn of(&mut self, peer: Peer) -> &mut Link {
        if self.0.len() <= peer.index() {
            self.0.resize_with(peer.index() + 1, Link::default);
        }
        &mut self.0[peer.index()]
    }

    #[inline]
    fn open(&mut self, peer: Peer) -> Option<&mut Connection> {
        match self.0.get_mut(peer.index())? {
            Link::Open(connection) => Some(connection),
            _ => None,
        }
    }

    fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.0.iter().filter_map(|link| if let Link::Open(it) = link { Some(&**it) } else { None })
    }
}

/// A connection that broke or could not be made, and is not yet reported.
struct Loss {
    peer: Peer,
    due: Instant,
    error: Error,
}

pub struct Tcp {
    limits: Limits,
    poller: Rc<Poller>,
    connector: Connector,
    linger: Linger,
    links: Links,
    bytes_sent: Counter,
    bytes_received: Counter,
    connections: Counter,

    /// Where frames are put together, and scattered data is packed.
    scratch: Vec<u8>,
    /// The client and length of the frame that is reserved in `scratch`.
    reserved: (Client, usize),
    burst_threshold: u32,
    /// The connections whose kernel may be holding frames.
    bursting: Vec<Peer>,
    polls: u64,

    stage: Stage,
    /// Whose bytes are on the stage.
    staged: Option<Peer>,
    /// The stage may hold something complete.
    unparsed: bool,
    /// The last poll gave an event, so the client probably has what it waits for.
    just_delivered: bool,
    favourite: Favourite,
    ready: VecDeque<Ready>,
    finished: VecDeque<(Peer, Completion)>,
    /// Oldest first.
    losses: Vec<Loss>,
    has_left: bool,
    /// The peers of other jobs that are no longer needed.
    parted: BTreeSet<Peer>,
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
            linger: Linger::default(),
            poller,
            links: Links::default(),
            bytes_sent: host.counter("bytes_sent", "Bytes written to peers, with framing"),
            bytes_received: host.counter("bytes_received", "Bytes read from peers, with framing"),
            connections: host.counter("connections", "Connections made with peers"),
            scratch: Vec::new(),
            reserved: Default::default(),
            bursting: Vec::new(),
            polls: 0,
            stage: Stage::default(),
            staged: None,
            unparsed: false,
            just_delivered: false,
            favourite: Favourite::new(!host.is_crowded()),
            ready: VecDeque::new(),
            finished: VecDeque::new(),
            losses: Vec::new(),
            has_left: false,
            parted: BTreeSet::new(),
        })
    }

    /// Whether a frame of `len` bytes can be taken now. First contact starts to connect.
    #[inline]
    fn takes_frame(&mut self, peer: Peer, len: usize) -> Result<bool> {
        if len > self.limits.max_frame {
            return Err(Class::INTERN.error(format!("btl/tcp was given a frame of {len} bytes")));
        }
        match self.links.of(peer) {
            Link::Open(connection) => Ok(connection.outgoing.takes_frame()),
            Link::Departed => Ok(true),
            Link::Waiting | Link::Unused => self.connect(peer).map(|()| false),
        }
    }

    #[cold]
    fn connect(&mut self, peer: Peer) -> Result<()> {
        if let link @ Link::Unused = self.links.of(peer) {
            *link = Link::Waiting;
            if !self.connector.is_dialling() {
                self.linger = Linger::default();
                self.linger.enter();
            }
            self.connector.dial(peer)?;
            self.take_outcomes()?;
        }
        Ok(())
    }

    /// Sends a frame made of `parts`, or without them the one in `scratch`. A reserved frame must
    /// be taken, so its commit passes no `may_refuse`.
    #[inline]
    fn write_frame(
        &mut self,
        peer: Peer,
        (client, len): (Client, usize),
        parts: Option<[&[u8]; 2]>,
        may_refuse: bool,
    ) -> Result<bool> {
        let Some(Connection { socket, outgoing, burst, .. }) = self.links.open(peer) else {
            return Ok(true);
        };
        let place = burst.count(self.polls, self.burst_threshold);
        let header = Header::Frame { client, len, in_burst: place != Place::Outside }.encode();
        let (header, counter) = (&header[..wire::SHORT], self.bytes_sent);
        let taken = match parts {
            Some([a, b]) => outgoing.write_frame(socket, [header, a, b], may_refuse, counter),
            None => {
                let frame = &mut self.scratch[..wire::SHORT + len];
                frame[..wire::SHORT].copy_from_slice(header);
                outgoing.write_frame(socket, [frame], may_refuse, counter)
            }
        };
        if outgoing.is_full() {
            socket.want_room(true).map_err(system_failure)?;
        } else if place == Place::Start && socket.set_tcp_nodelay(false).is_ok() {
            self.bursting.push(peer);
        }
        Ok(taken)
    }

    #[inline]
    fn frame_room(&mut self, len: usize) -> &mut [u8] {
        &mut stream::room(&mut self.scratch, wire::SHORT + len)[wire::SHORT..]
    }

    /// The connection for a bulk transfer, once there is one.
    fn bulk_connection(&mut self, peer: Peer) -> Result<Option<&mut Connection>> {
        self.connect(peer)?;
        match self.links.of(peer) {
            Link::Open(connection) => Ok(Some(connection)),
            Link::Departed => Err(Error::other(format!("cannot finish a message with {peer}"))
                .because("it has finalised")),
            Link::Waiting | Link::Unused => Ok(None),
        }
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.leave();
    }
}
