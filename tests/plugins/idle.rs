//! Wraps everything and does nothing, to show what an add-on costs by itself.

use std::rc::Rc;

use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::btl::{self, Abilities, BtlRef, BtlWrapper};
use mortise_sdk::coll::{self, Algorithm, AnyCall, Coll, CollRef, Collectives, TeamShape};
use mortise_sdk::io::{self, IoRef, IoWrapper};
use mortise_sdk::osc::{self, OscRef, OscWrapper};
use mortise_sdk::pml::{self, PmlRef, PmlWrapper};
use mortise_sdk::{Host, Result, algorithm, component};

component! {
    /// Hands every call on.
    addon, "idle", priority = 50, open = |_: &Host, ()| Ok(Idle)
}

struct Idle;

impl Addon for Idle {
    fn wrap(&self, component: Opened) -> Opened {
        component
            .wrap::<btl::Framework>(|inner| BtlRef::wrapping(Around(inner)))
            .wrap::<pml::Framework>(|inner| PmlRef::wrapping(Around(inner)))
            .wrap::<osc::Framework>(|inner| OscRef::wrapping(Around(inner)))
            .wrap::<io::Framework>(|inner| IoRef::wrapping(Around(inner)))
    }

    fn collectives(&self) -> Option<CollRef> {
        Some(coll::layer(&Rc::new(Idle)))
    }
}

impl Collectives for Idle {
    type State = ();
    const ALGORITHMS: &[Algorithm<Self>] =
        &algorithm!(*, "idle", async |cx: Coll<'_>, _: AnyCall<'_>| cx.pass_down().await);

    fn serves(&self, _: &TeamShape) -> Result<()> {
        Ok(())
    }
}

struct Around<T>(T);

impl BtlWrapper for Around<BtlRef> {
    const BYPASS: Abilities = Abilities::ALL;

    fn inner(&self) -> &BtlRef {
        &self.0
    }
}

impl PmlWrapper for Around<PmlRef> {
    fn inner(&self) -> &PmlRef {
        &self.0
    }
}

// SAFETY: it hands on the window that was made for the site.
unsafe impl OscWrapper for Around<OscRef> {
    fn inner(&self) -> &OscRef {
        &self.0
    }
}

impl IoWrapper for Around<IoRef> {
    fn inner(&self) -> &IoRef {
        &self.0
    }
}
