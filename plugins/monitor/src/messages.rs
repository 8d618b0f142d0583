//! Watches the pml. A message is timed from its start until its request ends.

use std::cell::RefCell;
use std::rc::Rc;

use mortise_sdk::addon::{Observer, ObserverRef};
use mortise_sdk::pml::{
    Envelope, MessageId, PmlRef, PmlWrapper, Receipt, ReceiveRequest, SendRequest,
};
use mortise_sdk::{Buffer, Peer, RequestId, Result};

use crate::activity::{Activity, Traffic};
use crate::clock::Timer;
use crate::ledger::Ledger;

struct Started {
    timer: Timer,
    len: usize,
    /// `None` for a receive.
    to: Option<Peer>,
}

/// The program's sends and receives that are under way.
pub struct Requests {
    ledger: Rc<Ledger>,
    /// By their numbers, which the host keeps small.
    open: RefCell<Vec<Option<Started>>>,
}

impl Requests {
    pub fn new(ledger: &Rc<Ledger>) -> Self {
        Self { ledger: ledger.clone(), open: RefCell::default() }
    }

    fn start(&self, request: RequestId, buffer: &Buffer, to: Option<Peer>) {
        let started = Started { timer: self.ledger.start(), len: buffer.len(), to };
        let (mut open, index) = (self.open.borrow_mut(), request.0 as usize);
        if open.len() <= index {
            open.resize_with(index + 1, || None);
        }
        open[index] = Some(started);
    }

    pub fn end(&self, request: RequestId, receipt: &Receipt) {
        let started = self.open.borrow_mut().get_mut(request.0 as usize).and_then(Option::take);
        match started.filter(|_| !receipt.cancelled) {
            Some(Started { timer, len, to: Some(to) }) => self.sent(timer, len, to),
            Some(Started { timer, len, to: None }) => {
                self.ledger.call(Activity::Receive, timer, len.min(receipt.len), None);
            }
            None => {}
        }
    }

    /// Counts the sends that the program has freed, and that go on during `MPI_Finalize`.
    pub fn end_sends(&self) {
        for Started { timer, len, to } in self.open.take().into_iter().flatten() {
            if let Some(to) = to {
                self.sent(timer, len, to);
            }
        }
    }

    fn sent(&self, timer: Timer, len: usize, to: Peer) {
        self.ledger.call(Activity::Send, timer, len, Some(to));
        self.ledger.transfer(Traffic::PointToPoint, (self.ledger.host.me(), to), len);
    }

    fn sent_internally(&self, len: usize, to: Peer) {
        self.ledger.transfer(Traffic::Internal, (self.ledger.host.me(), to), len);
    }

    fn is_the_programs(&self, envelope: &Envelope) -> bool {
        self.ledger.host.is_communicator(envelope.context)
    }
}

pub fn watch(inner: PmlRef, requests: &Rc<Requests>) -> PmlRef {
    PmlRef::wrapping(Watched { inner, requests: requests.clone() })
}

struct Watched {
    inner: PmlRef,
    requests: Rc<Requests>,
}

impl PmlWrapper for Watched {
    fn inner(&self) -> &PmlRef {
        &self.inner
    }

    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        let timer = self.requests.is_the_programs(envelope).then(|| self.requests.ledger.start());
        // SAFETY: the same contract.
        let sent = unsafe { self.inner.send_now(to, envelope, data) }?;
        match (sent, timer) {
            (true, Some(timer)) => self.requests.sent(timer, data.len(), to),
            (true, None) => self.requests.sent_internally(data.len(), to),
            (false, _) => {}
        }
        Ok(sent)
    }

    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()> {
        match self.requests.is_the_programs(request.envelope()) {
            true => self.requests.start(request.id(), request.buffer(), Some(to)),
            false => self.requests.sent_internally(request.buffer().len(), to),
        }
        self.inner.send(to, request, synchronous)
    }

    fn receive(&mut self, request: ReceiveRequest) -> Result<()> {
        if self.requests.is_the_programs(request.envelope()) {
            self.requests.start(request.id(), request.buffer(), None);
        }
        self.inner.receive(request)
    }

    fn receive_claimed(&mut self, message: MessageId, request: ReceiveRequest) -> Result<()> {
        if self.requests.is_the_programs(request.envelope()) {
            self.requests.start(request.id(), request.buffer(), None);
        }
        self.inner.receive_claimed(message, request)
    }
}

pub fn observe(requests: &Rc<Requests>) -> ObserverRef {
    ObserverRef::new(Ends(requests.clone()))
}

struct Ends(Rc<Requests>);

impl Observer for Ends {
    fn completed(&self, request: RequestId, receipt: &Receipt) {
        self.0.end(request, receipt);
    }
}
