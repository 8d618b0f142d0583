//! Watches collectives.

use mortise_sdk::coll::{Algorithm, AnyCall, Attached, Coll, Collectives, TeamShape};
use mortise_sdk::{Result, algorithm};

use crate::activity::Activity;
use crate::ledger::Ledger;

impl Collectives for Ledger {
    type State = ();

    const ALGORITHMS: &[Algorithm<Self>] = &algorithm!(*, "watch", with watch);

    fn serves(&self, _: &TeamShape) -> Result<()> {
        Ok(())
    }
}

async fn watch<'a>(this: &'a Attached<Ledger>, cx: Coll<'a>, _: AnyCall<'a>) -> Result<()> {
    let (ledger, call) = (&this.component, cx.call());
    let activity = cx.team().errand().map_or(Activity::of(call.operation), |_| Activity::Internal);
    let data = if call.send.is_present() { call.send } else { call.receive };
    let start = ledger.now();
    let outcome = cx.pass_down().await;
    ledger.call(activity, start, data.bytes(), None);
    outcome
}
