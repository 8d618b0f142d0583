//! The open btls, and which of them reaches each peer.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use mortise_abi::btl::{Abilities, BtlRef};
use mortise_abi::{Class, Context, Peer, Route, btl};
use mortise_mca::{Candidate, Overrides, Record, Verdict};
use mortise_plugin::{Error, Result};

use crate::process::Process;
use crate::process::card::Card;
use crate::process::events::EventType;
use crate::progress::engine::Engine;
use crate::progress::network::Network;

#[derive(Clone)]
pub(crate) struct Transport {
    pub name: String,
    pub priority: i32,
    pub route: Route,
    /// Without the add-ons' wrappers, which may be too old to pass on a call.
    pub bare: BtlRef,
}

impl Transport {
    fn new(engine: &Engine, name: String, priority: i32, bare: BtlRef) -> Result<Self> {
        let route = Route::new(&engine.addons.wrap::<btl::Framework>(&name, bare.clone())?);
        Ok(Self { name, priority, route, bare })
    }

    pub fn has(&self, abilities: Abilities) -> bool {
        self.route.limits.abilities.has(abilities)
    }
}

/// Opens btls from the highest priority down, and only as far as they are needed. So a job on one
/// node listens on no port until it meets another job.
pub(crate) struct BtlOpener {
    unopened: VecDeque<Candidate<btl::Framework>>,
    record: Record,
    open: Vec<Transport>,
    serves_other_machines: bool,
    /// Equal for processes that rank and wrap their btls alike, and so count the same links.
    pub lineup: [u8; 8],
}

impl BtlOpener {
    pub fn new(engine: &Engine, only: Option<BtlRef>) -> Result<Self> {
        let mut ranking = engine.process.mca.rank::<btl::Framework>(&Overrides::default())?;
        let given = only.map(|btl| Transport::new(engine, "given".into(), 0, btl)).transpose()?;
        if given.is_some() {
            ranking.candidates.clear();
        }
        let btls = ranking.candidates.iter().map(|btl| (btl.name(), btl.priority()));
        let addons = engine.addons.all().iter().map(|(name, _)| (name.as_str(), 0));
        let lineup = btls.chain(addons).fold(Context::default(), |hash, (name, priority)| {
            hash.derive_named(name).derive(priority as u64)
        });
        Ok(Self {
            unopened: ranking.candidates.into(),
            record: ranking.record,
            open: given.into_iter().collect(),
            serves_other_machines: !engine.process.is_on_one_node()
                && !engine.process.is_in_local_job(),
            lineup: lineup.0.to_le_bytes(),
        })
    }

    /// Lets the btls, those that are opened later too, accept peers beyond the loopback interface.
    pub fn serve_other_machines(&mut self) -> Result<()> {
        self.serves_other_machines = true;
        self.open.iter().try_for_each(|transport| transport.bare.serve_other_machines())
    }

    pub fn covers(&self, abilities: &[Abilities]) -> bool {
        abilities.iter().all(|wanted| self.open.iter().any(|transport| transport.has(*wanted)))
    }

    /// Opens btls until they have each of `enough` among them; with `None`, all.
    pub fn open(&mut self, engine: &Rc<Engine>, enough: Option<&[Abilities]>) -> Result<()> {
        while let Some(candidate) = self.unopened.front() {
            if enough.is_some_and(|abilities| self.covers(abilities)) {
                break;
            }
            let name = candidate.name().to_owned();
            let opened = candidate.open(&super::host::new(engine, candidate));
            let serve = |btl: BtlRef| btl.serve_other_machines().map(|()| btl);
            match if self.serves_other_machines { opened.and_then(serve) } else { opened } {
                Ok(btl) => {
                    self.record.note(&name, Verdict::Chosen);
                    self.open.push(Transport::new(engine, name, candidate.priority(), btl)?);
                }
                Err(why) if why.is_declined() => {
                    self.record.note(&name, Verdict::Declined(why.summary()));
                }
                Err(error) => return Err(error),
            }
            self.unopened.pop_front();
        }
        for spared in &self.unopened {
            self.record.note(spared.name(), Verdict::Outranked);
        }
        Ok(())
    }

    /// Whether plain shared memory is this rank's first choice for the others on its node.
    pub fn shares_memory(&self) -> bool {
        let first = self.open.iter().find(|transport| transport.has(Abilities::NODE));
        first.is_some_and(|transport| transport.has(Abilities::SHARED_MEMORY))
    }

    pub fn card(&self) -> Card {
        let mut card = Card::default();
        card.add("btls", self.lineup);
        for Transport { name, route, .. } in &self.open {
            card.add(format!("btl/{name}"), route.btl().card());
        }
        card
    }

    pub fn has_changed_since(&self, before: &Transports) -> bool {
        self.open.len() != before.all.len() || before.record.as_ref() != Some(&self.record)
    }

    /// The btls that are open now. They begin with those of `before`, whose routes so stay valid.
    pub fn transports(&self, before: &Transports, network: Option<Network>) -> Result<Transports> {
        if self.open.is_empty() {
            return Err(self.record.nobody());
        }
        Ok(Transports {
            all: self.open.clone(),
            network,
            usage: before.usage.clone(),
            routes: before.routes.clone(),
            record: Some(self.record.clone()),
        })
    }
}

#[derive(Default)]
pub(crate) struct Transports {
    /// By falling priority.
    pub all: Vec<Transport>,
    /// The pml's own.
    pub network: Option<Network>,
    pub usage: Cell<Usage>,
    /// An index into `all`, for the peers that have been contacted.
    pub routes: RefCell<BTreeMap<Peer, usize>>,
    /// `None` until a btl is open.
    pub record: Option<Record>,
}

/// What the routes so far say about which btls can have events.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    talks_to_itself: bool,
    /// A cheap btl is in use beyond this process, so polling the costly ones would slow it.
    cheap_reaches_others: bool,
}

/// The btls that progress polls. A *costly* one makes a system call for that.
#[derive(Default)]
pub(crate) struct Polled {
    /// In every round. The first `cheap` of them are not costly.
    pub always: Vec<BtlRef>,
    pub cheap: usize,
    /// Now and then: the costly ones beside a cheap one, and the unused ones beside a pml's own network.
    pub seldom: Vec<BtlRef>,
}

impl Transports {
    /// The btls, after the pml's own network.
    pub fn drivers(&self) -> impl Iterator<Item = &BtlRef> {
        let btls = self.all.iter().map(|transport| transport.route.btl());
        self.network.iter().map(|network| &network.driver).chain(btls)
    }

    /// Whether some btl may be left out of a cheap round.
    pub fn has_costly(&self) -> bool {
        self.network.is_some()
            || self.all.iter().any(|transport| transport.has(Abilities::COSTLY_POLL))
    }

    pub fn polled(&self) -> Polled {
        let (usage, mut polled) = (self.usage.get(), Polled::default());
        polled.always.extend(self.network.iter().map(|network| network.driver.clone()));
        for transport in &self.all {
            let reaches_others =
                transport.has(Abilities::NODE) || transport.has(Abilities::NETWORK);
            // Beside a pml's own network, a btl carries nothing until a window uses it.
            let is_spare = self.network.is_some() && reaches_others && !usage.cheap_reaches_others;
            if transport.has(Abilities::COSTLY_POLL) || is_spare {
                polled.seldom.push(transport.route.btl().clone());
            } else if reaches_others || usage.talks_to_itself {
                polled.always.push(transport.route.btl().clone());
            }
        }
        polled.cheap = polled.always.len();
        if !usage.cheap_reaches_others && self.network.is_none() {
            polled.always.append(&mut polled.seldom);
        }
        polled
    }

    pub(super) fn route(&self, process: &Process, peer: Peer) -> Result<&Transport> {
        if let Some(&index) = self.routes.borrow().get(&peer) {
            return Ok(&self.all[index]);
        }
        let me = process.me();
        let (needed, distance) = match peer {
            _ if peer == me => (Abilities::SELF, "a process's own messages"),
            _ if process.is_on_this_node(peer) => (Abilities::NODE, "its node"),
            _ => (Abilities::NETWORK, "other nodes"),
        };
        let mut reasons = Vec::new();
        for (index, transport) in self.all.iter().enumerate() {
            let reached = match transport.has(needed) {
                true => transport.route.btl().reach(peer),
                false => Err(Error::declined(format!("it does not serve {distance}"))),
            };
            match reached {
                Ok(()) => {
                    tracing::info!(target: "btl", "{} reaches {peer}", transport.name);
                    let mut usage = self.usage.get();
                    usage.talks_to_itself |= peer == me;
                    usage.cheap_reaches_others |=
                        peer != me && !transport.has(Abilities::COSTLY_POLL);
                    self.usage.set(usage);
                    self.routes.borrow_mut().insert(peer, index);
                    let numbers = [peer.0.into(), (needed != Abilities::NETWORK).into(), 0];
                    process.events.raise(EventType::PeerContacted, None, numbers);
                    return Ok(transport);
                }
                Err(why) if why.is_declined() => reasons.push((&transport.name, why.summary())),
                Err(error) => return Err(error),
            }
        }
        let mut record = self.record.clone().expect("a process without btls does not start");
        reasons.into_iter().for_each(|(name, why)| record.note(name, Verdict::Declined(why)));
        Err(record.nobody().context(format!("{me} cannot reach {peer}")).with_code(Class::OTHER))
    }
}
