//! Sends and receives that are checked once, and started many times. Their records keep the type.

use mortise_abi::RequestId;
use mortise_abi::pml::{Envelope, Receipt};
use mortise_plugin::Result;

use super::{Incoming, Mode, Outgoing};
use crate::objects::{Comm, Data};
use crate::progress::request::{Kind, Request, Requests, Restart};

impl Comm {
    /// A persistent send.
    pub fn send_init(&self, data: Data<'_>, dest: i32, tag: i32, mode: Mode) -> Result<Request> {
        let restart = Resend { comm: self.clone(), send: self.outgoing(&data, dest, tag)?, mode };
        let envelope = Envelope { context: self.context(), source: dest, tag };
        self.engine().requests.add_persistent(Kind::Send, restart, |record| {
            self.describe(record, envelope, &data.buffer(), Some(data.ty().clone()));
        })
    }

    /// A persistent receive.
    pub fn receive_init(&self, into: Data<'_>, source: i32, tag: i32) -> Result<Request> {
        let (pattern, buffer) = (self.pattern(source, tag)?, into.buffer());
        let receive = pattern.map(|pattern| Incoming::new(pattern, &into));
        let restart = Repost { comm: self.clone(), receive };
        self.engine().requests.add_persistent(Kind::Receive, restart, |record| {
            self.describe(record, pattern.unwrap_or_default(), &buffer, Some(into.ty().clone()));
        })
    }
}

struct Resend {
    comm: Comm,
    send: Option<Outgoing>,
    mode: Mode,
}

impl Restart for Resend {
    fn start(&self, id: RequestId) -> Result<()> {
        match (&self.send, self.mode) {
            (None, _) => {}
            (Some(send), Mode::Buffered) => self.comm.send_buffered(send)?,
            (Some(send), mode) => {
                self.comm.hand_over_send(send, mode, id);
                return Ok(());
            }
        }
        self.comm.engine().complete(id, &Receipt::SENT, None);
        Ok(())
    }
}

struct Repost {
    comm: Comm,
    receive: Option<Incoming>,
}

impl Restart for Repost {
    fn start(&self, id: RequestId) -> Result<()> {
        match &self.receive {
            Some(receive) => self.comm.hand_over_receive(receive, id),
            None => self.comm.engine().complete(id, &Requests::NULL_STATUS, None),
        }
        Ok(())
    }
}
