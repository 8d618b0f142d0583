use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::btl::{self, BtlRef, BtlWrapper, Event};
use mortise_sdk::{Counter, Host, Result, component};

component! {
    /// Counts what arrives from every transport.
    addon, "arrivals", priority = 50, open = open
}

struct Arrivals(Counter);

fn open(host: &Host, (): ()) -> Result<Arrivals> {
    Ok(Arrivals(host.counter("events", "Frames and completions.")))
}

impl Addon for Arrivals {
    fn wrap(&self, component: Opened) -> Opened {
        component.wrap::<btl::Framework>(|inner| BtlRef::wrapping(Counting(inner, self.0)))
    }
}

struct Counting(BtlRef, Counter);

impl BtlWrapper for Counting {
    fn inner(&self) -> &BtlRef {
        &self.0
    }

    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        self.0.poll(event).inspect(|&found| self.1.add(found.into()))
    }
}
