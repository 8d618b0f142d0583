//! Making a communicator from another.
//!
//! Contexts are hashes, so ranks need no vote on them. Each call waits for all its ranks even so:
//! other libraries' do, and programs count on that to keep two rounds of messages apart.

pub(crate) mod hardware;
pub(crate) mod inter;
mod reorder;
mod topology;

use mortise_abi::coll::Form;
use mortise_abi::{Class, Context};
use mortise_plugin::Result;

use crate::objects::comm::Use;
use crate::objects::{Comm, Group};
use crate::operations::coll::Collective;
use crate::progress::request::Request;

/// What a rank asks of a split. A negative colour asks for nothing.
type ColourAndKey = [i32; 2];

impl Comm {
    /// The same groups and selection of components, in a new context.
    pub fn dup(&self) -> Result<Self> {
        self.synchronize()?;
        self.settle(self.dup_at_once())
    }

    /// Spares a pml with its own network from asking each peer about a `new` communicator, which all
    /// its members are making in a blocking call.
    pub fn settle(&self, new: Self) -> Result<Self> {
        if let Some(is_so_here) = new.is_in_usual_place()
            && self.revoking_too(&new, || new.holds_on_all(is_so_here))?
            && is_so_here
        {
            self.engine().pml().confirm_context(new.context());
        }
        Ok(new)
    }

    fn child(&self, context: Context, local: Group, remote: Option<Group>) -> Result<Self> {
        self.settle(self.sibling(context, local, remote)?)
    }

    /// The nonblocking form of [`Comm::dup`].
    pub fn idup(&self) -> Result<(Self, Request)> {
        let team = self.team_for(Form::Nonblocking).clone();
        let request = team.on_errand(Self::MAKING, || self.icollective(&Collective::barrier()))?;
        Ok((self.dup_at_once(), request))
    }

    /// A duplicate, for a caller that waits for the other ranks in a way of its own.
    #[must_use]
    pub fn dup_at_once(&self) -> Self {
        let new = self.dup_without_topology();
        if let Some(topology) = self.topology() {
            new.set_topology(topology.clone());
        }
        new
    }

    fn dup_without_topology(&self) -> Self {
        let context = self.next_child();
        if self.team().selector.is_stale(self.engine()) {
            match self.sibling(context, self.group().clone(), self.remote_group().cloned()) {
                Ok(comm) => return comm,
                Err(error) => self.engine().process.warn(&error),
            }
        }
        let team = self.team().duplicate(context.derive(Use::Collectives as u64));
        let (local, remote) = (self.group().clone(), self.remote_group().cloned());
        self.inherit(Self::around(team, context, local, remote).announced())
    }

    /// A duplicate for the library's own use, whose calls add-ons do not take for the program's.
    pub(crate) fn dup_for(&self, errand: &'static str) -> Self {
        let new = self.dup_at_once();
        new.team().errand.set(Some(errand));
        self.engine().addons.communicators.borrow_mut().remove(&new.context());
        new
    }

    /// A communicator with this one's components, whose members all pass the same `context`.
    pub fn sibling(&self, context: Context, local: Group, remote: Option<Group>) -> Result<Self> {
        let selector = self.team().selector.current(self.engine())?;
        let adopt = |group: Group| group.in_session(self.group().session());
        let (local, remote) = (adopt(local), remote.map(adopt));
        Ok(self.inherit(Self::new(self.engine(), &selector, context, local, remote)?))
    }

    /// Splits it by `colour`, in the order of `key`. `None` gets no communicator.
    pub fn split(&self, colour: Option<u32>, key: i32) -> Result<Option<Self>> {
        let context = self.next_child();
        let own_entry = [colour.map_or(-1, |colour| colour as i32), key];
        let theirs = self.allgather_words(own_entry)?;
        let ours = match self.is_inter() {
            true => Some(self.local_side(context)?.allgather_words(own_entry)?),
            false => None,
        };
        let Some(colour) = colour else { return Ok(None) };
        let members = |group: &Group, entries: &[ColourAndKey]| {
            let mut chosen: Vec<_> = entries
                .iter()
                .zip(group.iter())
                .filter(|([own, _], _)| *own == own_entry[0])
                .collect();
            chosen.sort_by_key(|([_, key], _)| *key);
            Group::from_peers(chosen.into_iter().map(|(_, peer)| peer).collect())
        };
        let (context, targets) = (context.derive(colour.into()), members(self.targets(), &theirs));
        match ours {
            None => self.child(context, targets, None).map(Some),
            Some(_) if targets.is_empty() => Ok(None),
            Some(ours) => {
                self.child(context, members(self.group(), &ours), Some(targets)).map(Some)
            }
        }
    }

    /// A communicator for `group`. All ranks call this, and the members of a group pass the same.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        self.require_subset(group)?;
        let rank = group.rank_of(self.engine().process.me());
        if self.is_inter() {
            return self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        self.synchronize()?;
        let context = self.engine().process.label(group.peers(), self.next_child());
        rank.map(|_| self.child(context, group.clone(), None)).transpose()
    }

    /// A communicator for `group`. Only its members call this.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Self>> {
        self.require_intra()?;
        self.require_subset(group)?;
        if tag < 0 {
            return Err(Class::TAG.error(format!("tag is {tag}, but it must not be negative")));
        }
        if group.rank_of(self.engine().process.me()).is_none() {
            return self.require_not_revoked().map(|()| None);
        }
        let family = self.context().derive(Use::Groups as u64).derive(tag as u64);
        let family = self.engine().process.label(group.peers(), family);
        let members = self.sibling(family, group.clone(), None)?;
        let context = self.revoking_too(&members, || members.fresh_context())?;
        self.child(context, group.clone(), None).map(Some)
    }

    /// An error unless it has just one group.
    pub fn require_intra(&self) -> Result<()> {
        match self.is_inter() {
            true => {
                Err(Class::COMM
                    .error("comm is an intercommunicator, which this call does not take"))
            }
            false => Ok(()),
        }
    }

    /// An error unless all of `group` are in its local group.
    pub fn require_subset(&self, group: &Group) -> Result<()> {
        match group.difference(self.group()).get(0) {
            Some(peer) => Err(Class::GROUP
                .error(format!("group holds world {peer}, which is not in the communicator"))),
            None => Ok(()),
        }
    }

    /// The local group of an intercommunicator, for the construction that `context` belongs to.
    pub(crate) fn local_side(&self, context: Context) -> Result<Self> {
        let context = self.engine().process.label(self.group().peers(), context.derive(u64::MAX));
        self.sibling(context, self.group().clone(), None)
    }
}
