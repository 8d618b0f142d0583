use mortise_sdk::pml::{self, Envelope, PmlRef, PmlWrapper, Receipt, SendRequest};
use mortise_sdk::{Buffer, Host, Peer, RequestId, Result, component};

component! {
    /// Messages with a fault.
    pml, "faulty", priority = -1, open = open
}

crate::faults!(Params, Fault: TagOf16Bits SourceIsPeer OneLength SequenceOf16Bits NeverSynchronous
    WritesSendBuffer ProbeOfAnySource ProbeLengthOf16Bits CancelsNothing);

struct Faulty {
    inner: PmlRef,
    me: Peer,
    fault: Fault,
    sent: usize,
}

fn open(host: &Host, Params { fault }: Params) -> Result<PmlRef> {
    let inner = crate::shipped::<pml::Framework>("ob1", host)?;
    Ok(PmlRef::wrapping(Faulty { inner, me: host.me(), fault, sent: 0 }))
}

impl PmlWrapper for Faulty {
    fn inner(&self) -> &PmlRef {
        &self.inner
    }

    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        let (mut envelope, mut data) = (*envelope, *data);
        self.sent += 1;
        match self.fault {
            Fault::TagOf16Bits => envelope.tag &= 0xffff,
            Fault::SourceIsPeer => envelope.source = self.me.0 as i32,
            Fault::OneLength if data.len() == 1024 => data = data.slice(0, 1023),
            Fault::SequenceOf16Bits if self.sent == 1 << 16 => return Ok(true),
            _ => {}
        }
        // SAFETY: the same contract.
        unsafe { self.inner.send_now(to, &envelope, &data) }
    }

    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()> {
        let start = request.buffer().as_contiguous().filter(|_| !request.buffer().is_empty());
        if let Some(start) = start.filter(|_| self.fault == Fault::WritesSendBuffer) {
            // SAFETY: it is not allowed, which is the fault.
            unsafe { start.write_volatile(start.read_volatile()) };
        }
        self.inner.send(to, request, synchronous && self.fault != Fault::NeverSynchronous)
    }

    fn probe(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<bool> {
        let source = if self.fault == Fault::ProbeOfAnySource {
            Envelope::ANY_SOURCE
        } else {
            pattern.source
        };
        let is_there = self.inner.probe(&Envelope { source, ..*pattern }, found)?;
        found.len &= if self.fault == Fault::ProbeLengthOf16Bits { 0xffff } else { usize::MAX };
        Ok(is_there)
    }

    fn cancel(&mut self, request: RequestId) -> Result<()> {
        if self.fault == Fault::CancelsNothing { Ok(()) } else { self.inner.cancel(request) }
    }
}
