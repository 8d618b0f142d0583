//! Collective reads and writes in which the ranks take turns, to spare the file system.

use mortise_sdk::coll::Coll;
use mortise_sdk::fbtl::ChannelRef;
use mortise_sdk::fcoll::{Fcoll, StrategyRef};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, Live, Method, SiteRef};
use mortise_sdk::{Host, Params, Result, component};

component! {
    /// Lets only a few ranks use the file at once.
    fcoll, "template", priority = 110, open = |_: &Host, turns: Turns| Ok(turns)
}

#[derive(Params)]
struct Turns {
    /// How many ranks use the file at once.
    #[param(default = 2, range = "1..=1000000", agreed)]
    lanes: usize,
}

impl Fcoll for Turns {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(
        &self,
        _: &SiteRef,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<StrategyRef> {
        let (storage, channel) = (storage.clone(), channel.clone());
        Ok(Queue { lanes: self.lanes, storage, channel }.into_strategy())
    }
}

struct Queue {
    lanes: usize,
    storage: StorageRef,
    channel: ChannelRef,
}

impl Method for Queue {
    async fn transfer<'a>(&'a self, cx: Coll<'a>, transfer: Live<'a>, _last: bool) -> Result<()> {
        let token = cx.scratch(0)?;
        if let Some(before) = cx.rank().checked_sub(self.lanes) {
            cx.receive(token, before).await?;
        }
        // A rank that fails still passes the token on, or the next would wait for ever.
        let outcome = transfer.run_alone(&self.storage, &self.channel);
        if cx.rank() + self.lanes < cx.size() {
            cx.send(token, cx.rank() + self.lanes).await?;
        }
        outcome
    }
}
