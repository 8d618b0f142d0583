//! A transport inside one node: each process has an inbox in shared memory, which all write to.
//!
//! Invariant: an inbox has one reader, and each writer has a seat of its own. All use the same
//! shape, since its size is an `agreed` parameter, and each is stored beside the segment that it
//! points into.

use mortise_ring::Region;
use mortise_ring::queue::{Reader, Shape, Writer};
use mortise_sdk::btl::{Abilities, Btl, Client, Event, Limits};
use mortise_sdk::{ByteSize, Doorbell, Error, Host, Params, Peer, PeerMap, Result};
use mortise_sdk::{Segment, SegmentId, component};

component! {
    /// Carries frames through one queue for each receiver.
    btl, "template", priority = 70_000, open = open
}

const MAX_FRAME: usize = 8192;

#[derive(Params)]
struct InboxParams {
    /// Size of each process's inbox.
    #[param(default = "256KiB", range = "16KiB..=1GiB", agreed)]
    inbox_size: ByteSize,
}

struct Inboxes {
    host: Host,
    /// The processes of this node. Each is known to the queues by its place here.
    neighbours: Vec<Peer>,
    shape: Shape,
    inbox: Reader,
    segment: Segment,
    links: PeerMap<Link>,
    /// The length of the frame of the last event.
    held: Option<usize>,
    reserved: (Client, usize),
}

/// The way into one peer's inbox.
struct Link {
    writer: Writer,
    doorbell: Doorbell,
    _segment: Segment,
}

fn open(host: &Host, params: InboxParams) -> Result<Inboxes> {
    let neighbours = host.local_peers();
    let shape = Shape::new(params.inbox_size.0, MAX_FRAME, neighbours.len());
    let segment = host.create_segment(shape.size(), neighbours.len() as u32)?;
    // SAFETY: the segment is new and of that size, and is kept as long as the reader.
    let inbox = unsafe { Reader::new(Region::new(segment.address()), shape) };
    let (links, held, reserved) = Default::default();
    Ok(Inboxes { host: host.clone(), neighbours, shape, inbox, segment, links, held, reserved })
}

impl Inboxes {
    fn seat(&self) -> usize {
        self.neighbours.partition_point(|&peer| peer < self.host.me())
    }
}

impl Btl for Inboxes {
    fn limits(&mut self) -> Limits {
        let (fragment, eager) = (MAX_FRAME - Limits::MIN_FRAME, 4 * MAX_FRAME);
        Limits { abilities: Abilities::NODE, max_frame: MAX_FRAME, fragment, eager }
    }

    fn card(&mut self) -> Vec<u8> {
        self.segment.id().0.to_vec()
    }

    fn reach(&mut self, peer: Peer) -> Result<()> {
        let card = self.host.card(peer)?.filter(|_| self.neighbours.contains(&peer));
        let id = card.and_then(|card| card.try_into().ok());
        let id = id.ok_or_else(|| Error::declined("it has no inbox on this node"))?;
        let segment = self.host.attach_segment(&SegmentId(id))?;
        // SAFETY: the peer made it with the same shape, and the link keeps it mapped.
        let writer =
            unsafe { Writer::new(Region::new(segment.address()), self.shape, self.seat()) };
        let doorbell = self.host.doorbell(peer)?;
        self.links.insert(peer, Link { writer, doorbell, _segment: segment });
        Ok(())
    }

    fn send(&mut self, peer: Peer, client: Client, header: &[u8], payload: &[u8]) -> Result<bool> {
        let room = self.reserve(peer, client, header.len() + payload.len())?;
        if room.is_null() {
            return Ok(false);
        }
        // SAFETY: the room holds both.
        unsafe {
            room.copy_from(header.as_ptr(), header.len());
            room.add(header.len()).copy_from(payload.as_ptr(), payload.len());
        }
        self.commit(peer).map(|()| true)
    }

    /// Null means *not now*: the inbox is full, and the client tries again.
    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        let link = self.links.get_mut(peer).expect("`reach` comes first");
        self.reserved = (client, len);
        Ok(link.writer.reserve(len).unwrap_or_default())
    }

    fn commit(&mut self, peer: Peer) -> Result<()> {
        let ((client, len), seat) = (self.reserved, self.seat());
        let link = self.links.get_mut(peer).expect("`reach` comes first");
        // SAFETY: the client has just reserved this frame, and filled it.
        unsafe { link.writer.commit(len, client.0, seat as u32) };
        link.doorbell.ring(&self.host);
        Ok(())
    }

    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        if let Some(len) = self.held.take() {
            // SAFETY: the frame of the last event is not read after the next poll.
            unsafe { self.inbox.release(len, |seat| self.host.wake(self.neighbours[seat])) };
        }
        let next = self.inbox.peek().map_err(|_| Error::other("the inbox is corrupt"))?;
        let Some((frame, seat)) = next else { return Ok(false) };
        // SAFETY: the frame stays where it is until it is released.
        let bytes = unsafe { std::slice::from_raw_parts(frame.data, frame.len) };
        *event = Event::frame(self.neighbours[seat as usize], Client(frame.tag), bytes);
        self.held = Some(frame.len);
        Ok(true)
    }
}
