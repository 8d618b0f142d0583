//! fcoll/individual: each rank reads and writes its own data.

#![forbid(unsafe_code)]

use mortise_sdk::coll::Coll;
use mortise_sdk::fbtl::ChannelRef;
use mortise_sdk::fcoll::{Fcoll, StrategyRef};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, Live, Method, SiteRef};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Host, Result, component};

component! {
    /// Lets each rank read and write its own data, which suits large or separate pieces.
    fcoll, "individual", priority = 10, open = |_: &Host, ()| Ok(Individual)
}

struct Individual;

impl Fcoll for Individual {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(
        &self,
        site: &SiteRef,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<StrategyRef> {
        debug!(
            "`{}`: in the calls that come here, each rank accesses its own data",
            site.path().escape_ascii()
        );
        Ok(IndependentAccess(storage.clone(), channel.clone()).into_strategy())
    }
}

struct IndependentAccess(StorageRef, ChannelRef);

impl Method for IndependentAccess {
    async fn transfer<'a>(&'a self, cx: Coll<'a>, transfer: Live<'a>, _: bool) -> Result<()> {
        transfer.overlap(cx, &self.0, &self.1).await
    }
}
