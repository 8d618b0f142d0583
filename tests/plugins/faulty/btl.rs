use mortise_sdk::btl::{self, Abilities, BtlRef, BtlWrapper, Client, Completion, Delivery, Done};
use mortise_sdk::btl::{Event, Payload, Remote};
use mortise_sdk::{Buffer, Host, Peer, Result, component};

component! {
    /// A transport with a fault.
    btl, "faulty", priority = -1, open = open
}

crate::faults!(Params, Fault: OneLength LongestFrame ClientOf7Bits DropsWhenFull SequenceOf16Bits
    NinthPeer BulkEndsEarly LongPut GetOverruns);

struct Faulty {
    inner: BtlRef,
    fault: Fault,
    sent: usize,
    /// Completions that it reports before their time.
    early: Vec<(Peer, Completion)>,
}

fn open(host: &Host, Params { fault }: Params) -> Result<BtlRef> {
    let name = if fault == Fault::BulkEndsEarly { "tcp" } else { "sm" };
    let inner = crate::shipped::<btl::Framework>(name, host)?;
    Ok(BtlRef::wrapping(Faulty { inner, fault, sent: 0, early: Vec::new() }))
}

/// The token of a completion that has been reported already.
const REPORTED: u64 = u64::MAX;

impl BtlWrapper for Faulty {
    const BYPASS: Abilities = Abilities::ALL;

    fn inner(&self) -> &BtlRef {
        &self.inner
    }

    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload,
    ) -> Result<bool> {
        let len = header.len() + payload.len();
        let is_cut = match self.fault {
            Fault::OneLength => len == 57,
            Fault::LongestFrame => len == self.inner.limits().max_frame,
            Fault::SequenceOf16Bits => self.sent == 1 << 16,
            Fault::NinthPeer => peer == Peer(8),
            _ => false,
        };
        let client =
            if self.fault == Fault::ClientOf7Bits { Client(client.0 & 127) } else { client };
        let is_taken = match is_cut && payload.after(header) != b"no more" {
            true => self.inner.send_bytes(peer, client, &vec![0; len + 1][..len.max(1) - 1])?,
            false => self.inner.send(peer, client, header, payload)?,
        };
        self.sent += usize::from(is_taken);
        Ok(is_taken || self.fault == Fault::DropsWhenFull && len > 7)
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        if let Some((peer, completion)) = self.early.pop() {
            // SAFETY: the buffer is still in use, which is the fault.
            return to.done(unsafe { Done::new(peer, completion) }).map(|()| true);
        }
        self.inner.poll(&mut Delivery::new(&mut |event: Event| match event {
            Event::Done(done) if done.completion().token == REPORTED => Ok(1),
            event => to.forward(event),
        }))
    }

    fn may_sleep(&mut self) -> Result<bool> {
        Ok(self.early.is_empty() && self.inner.may_sleep()?)
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        data: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        let is_taken = unsafe {
            self.inner.send_bulk(peer, name, data, Completion { token: REPORTED, ..done })
        }?;
        self.early.extend(is_taken.then_some((peer, done)));
        Ok(is_taken)
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let len = if self.fault == Fault::LongPut { local.len().min(2 << 20) } else { local.len() };
        // SAFETY: the same contract.
        unsafe { self.inner.put(&local.slice(0, len), remote, key, done) }
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        let rounded = Buffer::contiguous(local.origin().0, local.len().next_multiple_of(2));
        // SAFETY: the same contract, but for the fault.
        unsafe {
            self.inner.get(
                if self.fault == Fault::GetOverruns { &rounded } else { local },
                remote,
                key,
                done,
            )
        }
    }
}
