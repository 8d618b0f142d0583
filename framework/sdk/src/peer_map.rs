//! State for the few peers, of perhaps very many, that a process talks to.

use crate::Peer;

const PAGE: usize = 64;

type Page<T> = [Option<Box<T>>; PAGE];

/// A map from peers to values. A look-up hashes nothing, and an absent peer costs about one bit.
///
/// ```
/// use mortise_sdk::{Peer, PeerMap};
///
/// let mut credits = PeerMap::default();
/// credits.insert(Peer(70_000), 16);
/// assert_eq!(credits.get_mut(Peer(70_000)), Some(&mut 16));
/// assert_eq!(credits.get_mut(Peer(3)), None);
/// ```
pub struct PeerMap<T> {
    pages: Vec<Option<Box<Page<T>>>>,
}

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self { pages: Vec::new() }
    }
}

impl<T> PeerMap<T> {
    /// The value for `peer`.
    #[inline]
    pub fn get_mut(&mut self, peer: Peer) -> Option<&mut T> {
        self.pages.get_mut(peer.index() / PAGE)?.as_mut()?[peer.index() % PAGE].as_deref_mut()
    }

    /// Sets the value for `peer`.
    pub fn insert(&mut self, peer: Peer, value: T) -> &mut T {
        let page = peer.index() / PAGE;
        if self.pages.len() <= page {
            self.pages.resize_with(page + 1, || None);
        }
        let page = self.pages[page].get_or_insert_with(|| Box::new([const { None }; PAGE]));
        page[peer.index() % PAGE].insert(Box::new(value))
    }
}
