//! The open btls, and which of them reaches each peer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use mortise_abi::btl::{self, Abilities, BtlRef};
use mortise_abi::{Class, Peer, Route};
use mortise_mca::{Candidate, Overrides, Record, Verdict};
use mortise_plugin::{Error, Interface, Result};

use crate::card::Card;
use crate::engine::Engine;
use crate::process::Process;

pub(crate) struct Transport {
    pub name: String,
    pub route: Route,
}

impl Transport {
    /// Nobody may go around a btl that an add-on has wrapped.
    fn new(engine: &Engine, name: String, bare: BtlRef) -> Result<Self> {
        let btl = engine.addons.wrap::<btl::Framework>(&name, bare.clone())?;
        let mut route = Route::new(&btl);
        if btl.object().head() != bare.object().head() {
            route.limits.abilities = route.limits.abilities.without(Abilities::SHARED_MEMORY);
        }
        Ok(Self { name, route })
    }

    fn has(&self, abilities: Abilities) -> bool {
        self.route.limits.abilities.has(abilities)
    }
}

/// Opens btls from the highest priority down.
pub(crate) struct Opener<'a> {
    engine: &'a Rc<Engine>,
    unopened: std::vec::IntoIter<Candidate<btl::Framework>>,
    record: Record,
    open: Vec<Transport>,
}

impl<'a> Opener<'a> {
    pub fn new(engine: &'a Rc<Engine>, only: Option<BtlRef>) -> Result<Self> {
        let mut ranking = engine.process.mca.rank::<btl::Framework>(&Overrides::default())?;
        let given = only.map(|btl| Transport::new(engine, "given".into(), btl)).transpose()?;
        if given.is_some() {
            ranking.candidates.clear();
        }
        let (unopened, record) = (ranking.candidates.into_iter(), ranking.record);
        Ok(Self { engine, unopened, record, open: given.into_iter().collect() })
    }

    /// With `sparing`, it opens only what a one-node job needs, so that such a job listens on no
    /// port. The rest stay for a later call.
    pub fn open(&mut self, sparing: bool) -> Result<()> {
        let alone = self.engine.process.size() == 1;
        let mut spared = Vec::new();
        while let Some(candidate) = self.unopened.next() {
            let has = |ability| self.open.iter().any(|transport| transport.has(ability));
            if sparing && has(Abilities::SELF) && (alone || has(Abilities::NODE)) {
                self.record.note(candidate.name(), Verdict::Outranked);
                spared.push(candidate);
                continue;
            }
            let name = candidate.name().to_owned();
            match candidate.open(&self.engine.host("btl", &name)) {
                Ok(btl) => {
                    self.record.note(&name, Verdict::Chosen);
                    self.open.push(Transport::new(self.engine, name, btl)?);
                }
                Err(why) if why.is_declined() => {
                    self.record.note(&name, Verdict::Declined(why.summary()));
                }
                Err(error) => return Err(error),
            }
        }
        self.unopened = spared.into_iter();
        Ok(())
    }

    /// Whether plain shared memory is this rank's first choice for the others on its node.
    pub fn shares_memory(&self) -> bool {
        let first = self.open.iter().find(|transport| transport.has(Abilities::NODE));
        first.is_some_and(|transport| transport.has(Abilities::SHARED_MEMORY))
    }

    pub fn card(&self) -> Card {
        let mut card = Card::default();
        for Transport { name, route } in &self.open {
            card.add(format!("btl/{name}"), route.btl().card());
        }
        card
    }

    pub fn finish(self, node_shares_memory: bool) -> Result<Transports> {
        if self.open.is_empty() {
            return Err(self.record.nobody());
        }
        let btls = |costly| {
            let open = self.open.iter().filter(|t| t.has(Abilities::COSTLY_POLL) == costly);
            open.map(|transport| transport.route.btl().clone()).collect()
        };
        let (cheap, costly) = (btls(false), btls(true));
        self.engine.records.borrow_mut().push(self.record.clone());
        Ok(Transports {
            cheap,
            costly,
            all: self.open,
            node_shares_memory,
            cheap_reaches_others: Cell::new(false),
            routes: RefCell::default(),
            record: self.record,
        })
    }
}

pub(crate) struct Transports {
    /// By falling priority.
    pub all: Vec<Transport>,
    pub cheap: Vec<BtlRef>,
    /// Those whose polling takes a system call.
    pub costly: Vec<BtlRef>,
    /// Every rank of this node reaches the others through plain shared memory.
    pub node_shares_memory: bool,
    /// A cheap btl is in use beyond this process, so polling the costly ones would slow it.
    pub cheap_reaches_others: Cell<bool>,
    /// An index into `all`, for the peers that have been contacted.
    pub routes: RefCell<BTreeMap<Peer, usize>>,
    record: Record,
}

impl Transports {
    pub fn route(&self, process: &Process, peer: Peer) -> Result<&Transport> {
        if let Some(&index) = self.routes.borrow().get(&peer) {
            return Ok(&self.all[index]);
        }
        let me = process.me();
        let (needed, distance) = match peer {
            _ if peer == me => (Abilities::SELF, "a process's own messages"),
            _ if process.node_of(peer) == process.node_of(me) => (Abilities::NODE, "its node"),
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
                    if peer != me && !transport.has(Abilities::COSTLY_POLL) {
                        self.cheap_reaches_others.set(true);
                    }
                    self.routes.borrow_mut().insert(peer, index);
                    return Ok(transport);
                }
                Err(why) if why.is_declined() => reasons.push((&transport.name, why.summary())),
                Err(error) => return Err(error),
            }
        }
        let mut record = self.record.clone();
        reasons.into_iter().for_each(|(name, why)| record.note(name, Verdict::Declined(why)));
        Err(record.nobody().context(format!("{me} cannot reach {peer}")).with_code(Class::OTHER))
    }
}
