//! An add-on that scrambles every frame, and unscrambles it again.

use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::btl::{self, BtlRef, BtlWrapper, Client, Delivery, Event, Payload};
use mortise_sdk::{Counter, Host, Peer, Result, component};

component! {
    /// Changes frames, with a fault.
    addon, "faulty", priority = 50, open = open
}

crate::faults!(Params, Fault: OneLength OneSidedFrames);

struct Scrambler<T> {
    inner: T,
    fault: Fault,
    bytes: Counter,
}

fn open(host: &Host, Params { fault }: Params) -> Result<Scrambler<()>> {
    Ok(Scrambler {
        inner: (),
        fault,
        bytes: host.counter("scrambled", "Bytes that it has changed."),
    })
}

impl Addon for Scrambler<()> {
    fn wrap(&self, component: Opened) -> Opened {
        let Self { fault, bytes, .. } = *self;
        component
            .wrap::<btl::Framework>(|inner| BtlRef::wrapping(Scrambler { inner, fault, bytes }))
    }
}

/// It undoes itself.
fn scramble(mut frame: Vec<u8>) -> Vec<u8> {
    frame.reverse();
    frame
}

impl BtlWrapper for Scrambler<BtlRef> {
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
        let frame = payload.after(header);
        let is_forgotten = match self.fault {
            Fault::OneLength => frame.len() == 333,
            Fault::OneSidedFrames => client == Client::OSC,
            Fault::None => false,
        };
        let frame = if is_forgotten { frame } else { scramble(frame) };
        let is_taken = self.inner.send_bytes(peer, client, &frame)?;
        self.bytes.add(if is_taken { frame.len() as u64 } else { 0 });
        Ok(is_taken)
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        self.inner.poll(&mut Delivery::new(&mut |event: Event| match event {
            Event::Frames(from, client, frames) => {
                to.frame(from, client, &scramble(frames[0].to_vec())).map(|()| 1)
            }
            event => to.forward(event),
        }))
    }
}
