//! The state of each link.

use std::collections::BTreeMap;

use mortise_sdk::Error;

use crate::LinkId;
use crate::stream::Connection;

#[derive(Default)]
pub enum Link {
    #[default]
    Unused,
    /// A connection is being made that nothing needs yet, so a failure ends no job.
    Trying,
    /// That has failed.
    Failed(Error),
    /// A connection is being made, or an error is about to be reported.
    Waiting,
    Open(Box<Connection>),
    /// The peer has finalised. Frames to it, such as late credits, are dropped.
    Finalized,
}

#[derive(Default)]
pub struct Links {
    /// Those of number 0, by peer.
    first: Vec<Link>,
    further: BTreeMap<LinkId, Link>,
}

impl Links {
    #[inline]
    pub fn of(&mut self, id: LinkId) -> &mut Link {
        if id.number > 0 {
            return self.further.entry(id).or_default();
        }
        if self.first.len() <= id.peer.index() {
            self.first.resize_with(id.peer.index() + 1, Link::default);
        }
        &mut self.first[id.peer.index()]
    }

    #[inline]
    pub fn open(&mut self, id: LinkId) -> Option<&mut Connection> {
        let link = match id.number {
            0 => self.first.get_mut(id.peer.index()),
            _ => self.further.get_mut(&id),
        };
        if let Link::Open(connection) = link? { Some(connection) } else { None }
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        let links = self.first.iter().chain(self.further.values());
        links.filter_map(|link| if let Link::Open(it) = link { Some(&**it) } else { None })
    }
}
