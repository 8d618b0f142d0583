//! Reaching some ranks of the job without waiting for the others.
//!
//! A rank that needs another before the job has been joined makes a home for its shared memory,
//! and announces its card, which takes no fence. It also enters the job's fences, in the background:
//! a rank that is in `MPI_Init` announces nothing, and can be reached only once they are over.

use std::rc::Rc;

use mortise_abi::Peer;
use mortise_plugin::Result;

use super::boot::{self, Boot};
use crate::operations::agreement;
use crate::process::node::Node;
use crate::progress::engine::Engine;

/// Waits until the cards of `peers` are known. They include all of a group that are on this node.
pub(super) fn await_cards(engine: &Rc<Engine>, peers: &[Peer]) -> Result<()> {
    let process = &engine.process;
    if !process.is_early.get() && !begin(engine)? {
        return engine.join();
    }
    let await_key = |key| {
        let mut missing = peers.to_vec();
        engine.poll_until(|| {
            while let Some(peer) = missing.last()
                && (engine.opened().has_joined.get() || process.learn_card(*peer, key)?)
            {
                missing.pop();
            }
            Ok(missing.is_empty())
        })
    };
    await_key("card")?;
    peers.iter().try_for_each(|peer| agreement::compare_with_card(engine, *peer))?;
    if !engine.opened().has_joined.get() {
        peers.iter().try_for_each(|peer| agreement::adopt_pml_of(engine, *peer))?;
    }
    if process.is_on_one_node() && peers.len() > 1 && !process.all_share_memory(peers)? {
        if !engine.opened().has_joined.get() && !process.has_announced_more.replace(true) {
            if !process.all_share_loopback(peers)? {
                engine.opened().opener.borrow_mut().serve_other_machines()?;
            }
            engine.opened().opener.borrow_mut().open(engine, None)?;
            engine.use_transports()?;
            process.pmi.announce("more", &boot::card(engine)?.encode())?;
        }
        await_key("more")?;
    }
    Ok(())
}

/// False if the launcher takes no announcement, so that there is only the way through the fences.
fn begin(engine: &Rc<Engine>) -> Result<bool> {
    let process = &engine.process;
    process.is_early.set(true);
    process.node.get_or_init(|| Node::apart(process.me()));
    engine.opened().opener.borrow_mut().open(engine, boot::needed_abilities(process))?;
    if let Ok(node) = process.node() {
        node.shares_memory.set(engine.opened().opener.borrow().shares_memory());
    }
    engine.use_transports()?;
    let is_announced = process.pmi.announce("card", &boot::card(engine)?.encode()).is_ok();
    let own = engine.clone();
    engine.meetings.joining.replace(Some(Box::pin(async move { Boot::new(&own).join().await })));
    engine.advance_joining();
    Ok(is_announced)
}
