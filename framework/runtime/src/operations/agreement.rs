//! Ranks that would choose different components could only hang, so they compare their settings.

use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_abi::{Class, Context, Peer};
use mortise_plugin::Result;

use crate::objects::{Comm, Info};
use crate::process::Process;
use crate::progress::engine::Engine;
use crate::progress::request::Request;
use crate::progress::task::Task;

/// Names and canonical values.
type Agreed = Vec<(String, String)>;

/// The first parameter that differs, and how its two values read.
fn difference(first: Agreed, other: Agreed) -> Option<(String, [String; 2])> {
    let mut values = BTreeMap::<String, [Option<String>; 2]>::new();
    for (side, agreed) in [first, other].into_iter().enumerate() {
        for (name, value) in agreed {
            values.entry(name).or_default()[side] = Some(value);
        }
    }
    let (name, pair) = values.into_iter().find(|(_, [first, other])| first != other)?;
    Some((name, pair.map(|value| value.map_or("the default".into(), |v| format!("`{v}`")))))
}

/// What two jobs must agree on to share a communicator. Their transports are their own affair.
pub(crate) fn between_jobs(engine: &Engine) -> Agreed {
    let mut agreed = engine.process.mca.agreed();
    agreed.retain(|(name, _)| name.starts_with("coll") || name.starts_with("pml"));
    agreed.push(("coll".into(), engine.opened().colls()));
    agreed.retain(|(name, _)| name != "pml");
    agreed.push(("pml".into(), engine.opened().pml_name.borrow().clone()));
    agreed
}

pub(crate) fn compare_jobs(ours: Agreed, theirs: Agreed) -> Result<()> {
    let Some((name, [ours, theirs])) = difference(ours, theirs) else { return Ok(()) };
    Err(Class::NOT_SAME
        .error(format!("the two jobs disagree about `{name}`"))
        .because(format!("this one has {ours}, and the other has {theirs}"))
        .help("start both with the same value"))
}

/// An error that names the first parameter in which `rank` differs from rank 0.
fn compare(first: Agreed, (rank, other): (u32, Agreed)) -> Result<()> {
    compare_named(("rank 0", first), (&format!("rank {rank}"), other))
}

fn compare_named((one, first): (&str, Agreed), (another, other): (&str, Agreed)) -> Result<()> {
    let Some((name, [first, other])) = difference(first, other) else { return Ok(()) };
    Err(Class::NOT_SAME
        .error(format!("ranks disagree about `{name}`"))
        .because(format!("{one} has {first}, and {another} has {other}"))
        .help("give it the same value on every rank"))
}

/// Compares this rank with `peer`, if the card of that one says what it has chosen.
pub(crate) fn compare_with_card(engine: &Engine, peer: Peer) -> Result<()> {
    let (process, me) = (&engine.process, engine.process.me());
    if peer == me {
        return Ok(());
    }
    let card = process.card(peer)?;
    let Some(theirs) = card.get("colls").map(String::from_utf8_lossy) else { return Ok(()) };
    let settings = card
        .below("set/")
        .map(|(name, value)| (name.into(), String::from_utf8_lossy(value).into()));
    compare_named(
        (&peer.to_string(), settings.collect()),
        (&me.to_string(), process.mca.agreed()),
    )?;
    // Equal settings still choose differently where a rank lacks a plugin, or has one more.
    let ours = engine.opened().colls();
    if theirs == ours {
        return Ok(());
    }
    Err(Class::NOT_SAME
        .error("ranks have different `coll` components")
        .because(format!("{peer} has `{theirs}`, and {me} has `{ours}`"))
        .help("give every rank the same plugins, or list only those that all have in `coll`"))
}

/// The pml that `peer` had chosen when it made its card.
pub(crate) fn pml_of(process: &Process, peer: Peer) -> Result<String> {
    Ok(String::from_utf8_lossy(process.card(peer)?.get("pml").unwrap_or_default()).into())
}

/// Changes to the pml of `peer`, if that is another.
pub(crate) fn adopt_pml_of(engine: &Rc<Engine>, peer: Peer) -> Result<()> {
    let (me, ours) = (engine.process.me(), engine.opened().pml_name.borrow().clone());
    let theirs = if peer == me { ours.clone() } else { pml_of(&engine.process, peer)? };
    if theirs == ours {
        return Ok(());
    }
    engine.switch_pml(&theirs, peer).map_err(|why| {
        Class::NOT_SAME
            .error(format!("{peer} has chosen pml `{theirs}`, and {me} `{ours}`"))
            .because(why.summary())
            .help("name one that every rank has in `pml`")
    })
}

impl Comm {
    /// Checks that all ranks' `hints` choose the same components. It is a blocking collective.
    pub fn agree_on_hints(&self, hints: &Info) -> Result<()> {
        self.wait_for(self.begin_agreeing_on_hints(hints)?).map(drop)
    }

    /// The nonblocking form of [`Comm::agree_on_hints`].
    pub fn begin_agreeing_on_hints(&self, hints: &Info) -> Result<Request> {
        let mca = &self.engine().process.mca;
        let agreed = mca.agreed_in(&hints.overrides(mca));
        let (context, is_inter) = (self.team().next_call(), self.is_inter());
        self.start_task(context, |task| async move {
            require_same_hints(&task, agreed, is_inter).await.map(|()| Request::EMPTY_STATUS)
        })
    }
}

async fn require_same_hints(task: &Task, own: Agreed, is_inter: bool) -> Result<()> {
    /// Enough of the settings' text to name a difference.
    const BYTES: usize = 1024;
    let text: String = own.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    let hash = Context(0).derive_named(&text).0.to_ne_bytes();
    let hashes = task.allgather(hash).await?;
    let expected = if is_inter { hash } else { hashes[0] };
    let odd = hashes.iter().position(|other| *other != expected);
    // A rank of an intercommunicator hears only the other group, where some rank has seen any
    // difference that there is.
    let others_object = is_inter && task.allgather([odd.is_some().into()]).await?.contains(&[1]);
    if odd.is_none() && !others_object {
        return Ok(());
    }
    let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
    let texts = task.allgather::<BYTES>(std::array::from_fn(byte)).await?;
    let decode = |rank: usize| -> Agreed {
        let text = String::from_utf8_lossy(&texts[rank]);
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    };
    match odd {
        Some(odd) if is_inter => {
            compare_named(("this rank", own), (&format!("remote rank {odd}"), decode(odd)))?;
        }
        Some(odd) => compare(decode(0), (odd as u32, decode(odd)))?,
        None => {}
    }
    Err(Class::NOT_SAME.error("ranks give different info keys"))
}
