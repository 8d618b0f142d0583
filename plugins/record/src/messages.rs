//! Records what the program asks of the pml.

use std::rc::Rc;

use mortise_sdk::pml::{
    Envelope, MessageId, PmlRef, PmlWrapper, Receipt, ReceiveRequest, SendRequest,
};
use mortise_sdk::{Buffer, Peer, Result};
use mortise_trace::Event;

use crate::Recorder;
use crate::log::number_of;

pub fn watch(inner: PmlRef, recorder: &Rc<Recorder>) -> PmlRef {
    PmlRef::wrapping(Watched { inner, recorder: recorder.clone() })
}

struct Watched {
    inner: PmlRef,
    recorder: Rc<Recorder>,
}

impl Watched {
    fn is_the_programs(&self, envelope: &Envelope) -> bool {
        self.recorder.host.is_communicator(envelope.context)
    }

    fn note_receive(&self, request: &ReceiveRequest) {
        let (id, mut log) = (request.id(), self.recorder.log.borrow_mut());
        if !self.is_the_programs(request.envelope()) {
            return log.ignore_transfer(id);
        }
        let envelope = log.envelope(request.envelope());
        log.start_transfer(id, &Event::Receive { request: number_of(id), envelope });
    }

    fn note_probe(&self, pattern: &Envelope, &Receipt { source, tag, .. }: &Receipt) {
        if self.is_the_programs(pattern) {
            let mut log = self.recorder.log.borrow_mut();
            let envelope = log.envelope(&Envelope { source, tag, ..*pattern });
            log.act(&Event::Probe(envelope));
        }
    }
}

impl PmlWrapper for Watched {
    fn inner(&self) -> &PmlRef {
        &self.inner
    }

    /// On another network the send may not end at once. Only with a request is the wait for it seen.
    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        // SAFETY: the same contract.
        Ok(!self.is_the_programs(envelope) && unsafe { self.inner.send_now(to, envelope, data) }?)
    }

    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()> {
        let (id, mut log) = (request.id(), self.recorder.log.borrow_mut());
        if self.is_the_programs(request.envelope()) && to.0 < self.recorder.ranks {
            let (envelope, bytes) =
                (log.envelope(request.envelope()), request.buffer().len() as u64);
            let event =
                Event::Send { request: number_of(id), envelope, to: to.0, bytes, synchronous };
            log.start_transfer(id, &event);
        } else {
            log.ignore_transfer(id);
            if self.is_the_programs(request.envelope()) {
                log.omit("messages to other jobs");
            }
        }
        drop(log);
        self.inner.send(to, request, synchronous)
    }

    fn receive(&mut self, request: ReceiveRequest) -> Result<()> {
        self.note_receive(&request);
        self.inner.receive(request)
    }

    fn probe(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<bool> {
        let has_found = self.inner.probe(pattern, found)?;
        if has_found {
            self.note_probe(pattern, found);
        }
        Ok(has_found)
    }

    fn claim(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<Option<MessageId>> {
        Ok(self.inner.claim(pattern, found)?.inspect(|_| self.note_probe(pattern, found)))
    }

    fn receive_claimed(&mut self, message: MessageId, request: ReceiveRequest) -> Result<()> {
        self.note_receive(&request);
        self.inner.receive_claimed(message, request)
    }
}
