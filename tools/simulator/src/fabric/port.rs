//! One rank's end of the fabric, as a btl, and all that touches the data of messages.
//!
//! Invariant: the buffers of a bulk transfer are alive until its ends are reported, and those reports
//! come only from [`Content::deliver`], which is their last use.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use mortise_abi::btl::{Abilities, Btl, Client, Completion, Delivery, Done, Limits, Payload};
use mortise_abi::{Buffer, Peer};
use mortise_plugin::{Error, Result};

use super::{Fabric, Message, Time};
use crate::phantom::Pages;

/// Room for a client's header beside a fragment.
const HEADER_SPACE: usize = Limits::MIN_FRAME;

/// Inside a node, a long message is handed on in parts of at least this size.
pub(super) const PIPELINE_STEP: usize = 32 << 10;

pub(super) enum Content {
    Frame(Frame),
    Bulk {
        source: Buffer,
        sent: Completion,
        target: Buffer,
        received: Completion,
    },
    /// Bulk data whose sender is through with it, and what its receiver is to hear.
    Buffered(News),
}

pub(super) struct Frame {
    client: Client,
    bytes: Vec<u8>,
    /// So many zeros follow, which take no memory on the way.
    zeros: usize,
}

pub(super) struct Arrival {
    pub from: Peer,
    /// What taking it costs the processor.
    pub work: Time,
    pub news: News,
}

pub(super) enum News {
    Frame(Frame),
    Done(Completion),
}

/// Where bulk transfers go.
pub(super) struct Targets {
    /// By sender, receiver, client and name.
    named: HashMap<(Peer, Peer, Client, u64), (Buffer, Completion)>,
    /// Only without payloads.
    pages: Option<Pages>,
    /// All zeros between uses.
    blank_frame: Vec<u8>,
}

impl Targets {
    pub fn new(has_payloads: bool) -> Result<Self> {
        let pages = (!has_payloads).then(Pages::open).transpose()?;
        Ok(Self { named: HashMap::new(), pages, blank_frame: Vec::new() })
    }
}

impl Content {
    /// Moves any bulk data. Gives what the sender, and what the receiver, is to hear.
    pub fn deliver(self, targets: &Targets) -> Result<(Option<News>, News)> {
        match self {
            Self::Frame(frame) => Ok((None, News::Frame(frame))),
            Self::Buffered(news) => Ok((None, news)),
            Self::Bulk { source, sent, target, received } => {
                // SAFETY: the module's invariant; `send_bulk` has compared their lengths.
                unsafe {
                    match &targets.pages {
                        Some(pages) => pages.copy(&source, &target)?,
                        None => source.copy_to(&target),
                    }
                }
                Ok((Some(News::Done(sent)), News::Done(received)))
            }
        }
    }
}

pub(crate) struct Port {
    fabric: Rc<RefCell<Fabric>>,
    me: Peer,
}

impl Port {
    pub fn new(fabric: &Rc<RefCell<Fabric>>, me: Peer) -> Self {
        Self { fabric: fabric.clone(), me }
    }

    fn hand_on(
        &self,
        from: Peer,
        Frame { client, bytes, zeros }: Frame,
        to: &mut Delivery,
    ) -> Result<()> {
        if zeros == 0 {
            return to.frame(from, client, &bytes);
        }
        let (mut frame, len) = (
            std::mem::take(&mut self.fabric.borrow_mut().targets.blank_frame),
            bytes.len() + zeros,
        );
        frame.resize(frame.len().max(len), 0);
        frame[..bytes.len()].copy_from_slice(&bytes);
        let outcome = to.frame(from, client, &frame[..len]);
        frame[..bytes.len()].fill(0);
        self.fabric.borrow_mut().targets.blank_frame = frame;
        outcome
    }
}

impl Btl for Port {
    fn limits(&mut self) -> Limits {
        let model = &self.fabric.borrow().model;
        let (eager, reach) =
            (model.eager_limit, Abilities::SELF | Abilities::NODE | Abilities::NETWORK);
        let abilities = if model.fragments { reach } else { reach | Abilities::BULK };
        Limits { abilities, max_frame: eager + HEADER_SPACE, fragment: eager.max(1), eager }
    }

    fn card(&mut self) -> Vec<u8> {
        Vec::new()
    }

    fn reach(&mut self, _: Peer) -> Result<()> {
        Ok(())
    }

    fn send(&mut self, to: Peer, client: Client, header: &[u8], payload: &Payload) -> Result<bool> {
        let fabric = &mut *self.fabric.borrow_mut();
        // Without payloads, only the program's buffers have a layout.
        let is_blank = |bytes: &[u8]| bytes.iter().fold(0, |bits, byte| bits | byte) == 0;
        let frame = match fabric.targets.pages.is_some() && payload.as_slice().is_none_or(is_blank)
        {
            true => Frame { client, bytes: header.to_vec(), zeros: payload.len() },
            false => Frame { client, bytes: payload.after(header), zeros: 0 },
        };
        let message =
            Message { from: self.me, to, len: payload.len(), content: Content::Frame(frame) };
        fabric.send(message, header.len()).map(|()| true)
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        let mut fabric = self.fabric.borrow_mut();
        let next = fabric.ranks[self.me.index()].inbox.pop_front();
        let Some(Arrival { from, work, news }) = next else { return Ok(false) };
        fabric.spend(self.me.index(), work);
        drop(fabric);
        match news {
            News::Frame(frame) => self.hand_on(from, frame, to)?,
            // SAFETY: the module's invariant.
            News::Done(completion) => to.done(unsafe { Done::new(from, completion) })?,
        }
        Ok(true)
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        let key = (peer, self.me, done.client, name);
        self.fabric.borrow_mut().targets.named.insert(key, (*buffer, done));
        Ok(true)
    }

    unsafe fn send_bulk(
        &mut self,
        to: Peer,
        name: u64,
        source: &Buffer,
        sent: Completion,
    ) -> Result<bool> {
        let (fabric, len) = (&mut *self.fabric.borrow_mut(), source.len());
        let named = fabric.targets.named.remove(&(self.me, to, sent.client, name));
        let (target, received) =
            named.filter(|(target, _)| target.len() == len).ok_or_else(|| {
                Error::other(format!("{to} expects no bulk transfer of {len} bytes named {name}"))
            })?;
        let content = Content::Bulk { source: *source, sent, target, received };
        fabric.send(Message { from: self.me, to, len, content }, 0).map(|()| true)
    }
}
