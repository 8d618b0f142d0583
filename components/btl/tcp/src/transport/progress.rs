//! What happens in a poll.

use std::io::{self, ErrorKind};
use std::mem::take;
use std::time::{Duration, Instant};

use mortise_sdk::btl::{Delivery, Done};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Error, Peer, Result};

use super::{Link, Loss, Tcp};
use crate::LinkId;
use crate::connect::system_failure;
use crate::poller::{Ready, Source};
use crate::stream::{Arrival, Connection};

/// A peer that vanishes has usually died. Its launcher knows why, and gets this long to say so.
const GRACE: Duration = Duration::from_secs(1);

/// The link that keeps sending. Reading its socket without asking epoll first saves a system call
/// for each message.
pub struct HotLink {
    /// Not when polls are few and far between, since each must then see every socket.
    allowed: bool,
    link: LinkId,
    /// Reads in a row that were from it.
    streak: u32,
    turns: u32,
}

impl HotLink {
    const MIN_STREAK: u32 = 4;
    /// One poll in this many goes to all sockets.
    const ROUND: u32 = 8;

    pub fn new(allowed: bool) -> Self {
        Self { allowed, link: Peer(0).into(), streak: 0, turns: 0 }
    }

    pub fn forget(&mut self) {
        self.streak = 0;
    }

    fn record_read(&mut self, link: LinkId) {
        self.streak = if self.link == link { self.streak.saturating_add(1) } else { 1 };
        self.link = link;
    }

    fn turn(&mut self) -> Option<LinkId> {
        self.turns = (self.turns + 1) % Self::ROUND;
        (self.allowed && self.streak >= Self::MIN_STREAK && self.turns > 0).then_some(self.link)
    }
}

impl Tcp {
    #[inline]
    pub(super) fn next_event(&mut self, to: &mut Delivery) -> Result<bool> {
        self.polls += 1;
        self.end_bursts();
        if self.connector.is_dialling() {
            self.handshake_wait.enter();
        }
        // A host polls until nothing comes. That last poll must not delay the client's answer.
        let mut has_polled = take(&mut self.just_delivered);
        loop {
            if self.deliver_next(to)? {
                self.just_delivered = true;
                return Ok(true);
            }
            if let Some(ready) = self.ready.pop_front() {
                self.serve(ready)?;
            } else if has_polled && !self.awaits_handshake() {
                return Ok(false);
            } else {
                has_polled = true;
                self.poll_sockets()?;
            }
        }
    }

    /// Waits a little for a dial's next step if polls are rare, and says whether anything came.
    #[inline]
    fn awaits_handshake(&mut self) -> bool {
        self.connector.is_dialling()
            && self.handshake_wait.wait(|until| self.poller.wait_until(until))
    }

    #[inline]
    pub(super) fn end_bursts(&mut self) {
        while let Some(peer) = self.bursting.pop() {
            if let Some(connection) = self.links.open(peer.into()) {
                let _ = connection.socket.set_tcp_nodelay(true);
                connection.burst = Default::default();
            }
        }
    }

    fn poll_sockets(&mut self) -> Result<()> {
        match self.hot_link.turn() {
            Some(id) if !self.poller.has_writers() && !self.connector.is_busy() => self.read(id),
            _ => self.poller.collect(&mut self.ready).map_err(system_failure),
        }
    }

    #[inline]
    fn deliver_next(&mut self, to: &mut Delivery) -> Result<bool> {
        if let Some((peer, completion)) = self.finished.pop_front() {
            // SAFETY: the socket has all its bytes, and the transfer is gone.
            return to.done(unsafe { Done::new(peer, completion) }).map(|()| true);
        }
        let Some(id) = self.buffered_link.filter(|_| self.unparsed) else { return Ok(false) };
        let Some(Connection { socket, incoming, .. }) = self.links.open(id) else {
            return Ok(false);
        };
        let arrival = incoming.next(&mut self.recv_buffer).map_err(|fault| {
            Error::other(format!("btl/tcp cannot understand {}", id.peer)).because(fault)
        })?;
        match arrival {
            Some(Arrival::Frame(client, at)) => {
                to.frame(id.peer, client, self.recv_buffer.get(at))?
            }
            Some(Arrival::Filled(completion)) => {
                // SAFETY: its buffer is full, and the transfer is gone.
                to.done(unsafe { Done::new(id.peer, completion) })?
            }
            None => {
                self.unparsed = false;
                if take(&mut incoming.owes_ack) {
                    let _ = socket.set_tcp_quickack(true);
                }
                // To the end of the chunk or of what has come, since the host sees no progress.
                if incoming.is_in_chunk() {
                    let source = Source::Connection(id);
                    self.ready.push_back(Ready { source, readable: true, writable: false });
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn serve(&mut self, Ready { source, readable, writable }: Ready) -> Result<()> {
        match source {
            Source::Connection(id) => {
                if writable {
                    self.flush(id)?;
                }
                return if readable { self.read(id) } else { Ok(()) };
            }
            Source::Dial(id) => {
                self.handshake_wait.note_step();
                self.connector.advance_dial(id);
            }
            Source::Unauthenticated(serial) => self.connector.advance_pending(serial)?,
            Source::Listener(index) => self.connector.accept(index)?,
            Source::Timer => {
                self.handshake_wait.note_step();
                self.connector.check_deadlines()?;
                self.take_outcomes()?;
                self.report_losses()?;
            }
        }
        self.take_outcomes()
    }

    pub(super) fn flush(&mut self, id: LinkId) -> Result<()> {
        let Some(Connection { socket, outgoing, .. }) = self.links.open(id) else {
            return Ok(());
        };
        let finished = |completion| self.finished.push_back((id.peer, completion));
        outgoing.flush(socket, &mut self.scratch, self.bytes_sent, finished);
        socket.want_writable(outgoing.is_full()).map_err(system_failure)
    }

    #[inline]
    fn read(&mut self, id: LinkId) -> Result<()> {
        if self.buffered_link != Some(id) {
            self.switch_recv_buffer(Some(id));
        }
        let Some(Connection { socket, incoming, .. }) = self.links.open(id) else {
            return Ok(());
        };
        match incoming.read(socket, &mut self.recv_buffer) {
            Ok(0) => self.close(id, None),
            Ok(read) => {
                self.bytes_received.add(read as u64);
                self.hot_link.record_read(id);
                self.unparsed = true;
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => self.close(id, Some(error)),
        }
    }

    fn switch_recv_buffer(&mut self, next: Option<LinkId>) {
        let last = std::mem::replace(&mut self.buffered_link, next);
        if let Some(connection) = last.and_then(|id| self.links.open(id)) {
            connection.incoming.leave(&mut self.recv_buffer);
        }
        if let Some(connection) = next.and_then(|id| self.links.open(id)) {
            connection.incoming.enter(&mut self.recv_buffer);
        }
    }

    #[cold]
    fn close(&mut self, id: LinkId, error: Option<io::Error>) -> Result<()> {
        self.switch_recv_buffer(None);
        self.hot_link.forget();
        let link = self.links.of(id);
        let Link::Open(connection) = std::mem::replace(link, Link::Waiting) else { return Ok(()) };
        let Connection { incoming, outgoing, .. } = *connection;
        if incoming.has_ended() && !outgoing.has_transfers() {
            *link = Link::Finalized;
            return Ok(());
        }
        let cause = match error.or(outgoing.failure) {
            Some(error) => error.to_string(),
            None => "it ended before MPI_Finalize, or in the middle of a message".into(),
        };
        self.lose(
            id,
            Error::other(format!("lost the TCP connection to {}", id.peer)).because(cause),
        )
    }

    pub(super) fn take_outcomes(&mut self) -> Result<()> {
        while let Some((id, outcome)) = self.connector.outcomes.pop() {
            match outcome {
                Ok(mut socket) => {
                    if let Some(address) = socket.peer_addr().ok().and_then(|it| it.as_socket()) {
                        debug!("connected to {} at {address}", id.peer);
                    }
                    socket.rename(Source::Connection(id)).map_err(system_failure)?;
                    let connection = Box::new(Connection::new(socket));
                    if self.is_finalizing {
                        connection.say_goodbye();
                    }
                    *self.links.of(id) = Link::Open(connection);
                    self.connections.add(1);
                    // Its call may get through where ours did not.
                    self.losses.retain(|loss| loss.link != id);
                }
                Err(error) => match self.links.of(id) {
                    Link::Open(_) => {}
                    link @ Link::Trying => {
                        debug!("going on without a link: {}", error.summary());
                        *link = Link::Failed(error);
                    }
                    _ => self.lose(id, error)?,
                },
            }
        }
        Ok(())
    }

    fn lose(&mut self, id: LinkId, error: Error) -> Result<()> {
        if self.disconnected.contains(&id.peer) {
            *self.links.of(id) = Link::Finalized;
        } else if !self.is_finalizing {
            self.losses.push(Loss { link: id, due: Instant::now() + GRACE, error });
        }
        self.report_losses()
    }

    fn report_losses(&mut self) -> Result<()> {
        match self.losses.first() {
            Some(loss) if loss.due <= Instant::now() => Err(loss.error.clone()),
            Some(loss) => self.poller.wake_by(loss.due).map_err(system_failure),
            None => Ok(()),
        }
    }
}
