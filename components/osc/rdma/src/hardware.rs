//! The btls' own put and get, which need nothing of the target's processor.
//!
//! A rank registers its window with two btls at most: the one to its own node, and the one to others.
//!
//! Invariant: memory outlives a btl's use of it. The window calls `deregister` before its memory
//! goes. The program keeps an access's buffer until a flush, which the window holds back while
//! `is_busy_with` its target: each put and get is counted in `in_flight` until it completes.

use std::collections::BTreeMap;

use mortise_rma::Node;
use mortise_sdk::btl::{Abilities, BtlRef, Client, Completion, Remote};
use mortise_sdk::osc::{ALL_TARGETS, Access, Action, Flavor, SiteRef};
use mortise_sdk::{Counter, Host, Result, Route};

use crate::atomics::Atomics;
use crate::offer::{Offer, kind_of};
use crate::routes::Routes;

/// Operations that the btls may hold at once.
const MOST_IN_FLIGHT: usize = 64;

/// On a node the btl's put is a system call, which pays only for this many bytes.
const SMALLEST_NEAR: usize = 16 << 10;

/// The token of an atomic; any other is the target of a put or a get.
const ATOMIC: u32 = u32::MAX;

pub struct Hardware {
    /// By rank; empty if no rank has a key.
    offers: Vec<Offer>,
    registrations: Vec<(BtlRef, u64)>,
    /// By target.
    in_flight: BTreeMap<u32, usize>,
    atomics: Option<Atomics>,
    operations: Counter,
    host: Host,
    site: SiteRef,
}

impl Hardware {
    pub fn new(host: &Host, site: &SiteRef) -> Self {
        Self {
            offers: Vec::new(),
            registrations: Vec::new(),
            in_flight: BTreeMap::new(),
            atomics: None,
            operations: host
                .counter("btl_operations", "Puts, gets and atomics that a btl carried out."),
            host: host.clone(),
            site: site.clone(),
        }
    }

    /// Registers this rank's window where that is of use, and returns what the others must know.
    pub fn offer(
        &mut self,
        node: &Node,
        routes: &mut Routes,
        wants_atomics: bool,
    ) -> Result<Vec<u8>> {
        let (me, shape) = (self.site.team().rank(), self.site.shape());
        let (base, size) = (node.address_of(me), self.site.size_at(me));
        let mut offer = Offer { base: base.addr() as u64, ..Offer::default() };
        let others = || {
            (0..shape.team.size).filter(|rank| !node.has(*rank) && shape.flavor != Flavor::Dynamic)
        };
        for (near, key) in [true, false].into_iter().zip(&mut offer.keys) {
            let Some(rank) = others().find(|rank| routes.is_near(*rank) == near) else { continue };
            let route = routes.to(rank)?;
            if size == 0 || !route.limits.abilities.has(Abilities::PUT | Abilities::GET) {
                continue;
            }
            // SAFETY: the window deregisters before its memory goes. Where a btl cannot register it,
            // messages serve.
            if let Ok(registration) = unsafe { route.btl().register(base, size) } {
                self.registrations.push((route.btl().clone(), registration.id));
                *key = (kind_of(route), registration.key.to_vec());
            }
        }
        let registered = size == 0 || offer.keys.iter().any(|(kind, _)| *kind != 0);
        if wants_atomics && registered && !node.has_others() {
            let all = others().map(|rank| routes.to(rank).cloned()).collect::<Result<Vec<_>>>()?;
            self.atomics = self.common_atomics(&all)?;
        }
        offer.takes_atomics = self.atomics.is_some();
        Ok(offer.encode())
    }

    /// Atomics are atomic only within one btl, so it must reach all ranks, and this one too.
    fn common_atomics(&self, routes: &[Route]) -> Result<Option<Atomics>> {
        let Some(first) = routes.first() else { return Ok(None) };
        let usable = first.limits.abilities.has(Abilities::ATOMICS)
            && routes.iter().all(|route| kind_of(route) == kind_of(first))
            && first.btl().reach(self.host.me()).is_ok();
        usable.then(|| Atomics::new(&self.host, first.btl(), self.completion(ATOMIC))).transpose()
    }

    pub fn learn(&mut self, heard: Vec<Vec<u8>>) {
        self.offers = heard.iter().map(|said| Offer::decode(said).unwrap_or_default()).collect();
        if !self.offers.iter().all(|offer| offer.takes_atomics) {
            self.atomics = None;
        }
        if self.offers.iter().all(|offer| offer.key().is_none()) {
            self.offers = Vec::new();
        }
    }

    fn completion(&self, low: u32) -> Completion {
        Completion {
            client: Client::OSC,
            token: u64::from(self.site.token_prefix()) << 32 | u64::from(low),
        }
    }

    /// Starts `access` or says *not now*; `None` if it is not one for the hardware.
    ///
    /// # Safety
    /// As for [`Window::access`](mortise_sdk::osc::Window::access).
    #[inline]
    pub unsafe fn access(
        &mut self,
        access: &Access,
        node: &Node,
        routes: &mut Routes,
    ) -> Result<Option<bool>> {
        let Some(offer) = self.offers.get(access.target as usize) else { return Ok(None) };
        let (target, address) =
            (access.target, offer.base.wrapping_add(access.remote.origin().0.addr() as u64));
        let remote = Remote { peer: routes.peer(target), address };
        let local = match (access.action, &mut self.atomics, offer.key()) {
            (Action::Put, ..) => access.origin,
            (Action::Get, ..) => access.result,
            (_, Some(atomics), Some(key)) => {
                // SAFETY: the same contract.
                let accepted = unsafe { atomics.start(access, remote, key) }?;
                self.operations.add(accepted.into());
                return self.progress().map(|()| Some(accepted));
            }
            _ => return Ok(None),
        };
        let near = routes.is_near(target);
        let plain = local.as_contiguous().is_some() && access.remote.as_contiguous().is_some();
        if node.has(target) || !plain {
            return Ok(None);
        }
        let ((kind, key), route) = (&offer.keys[usize::from(!near)], routes.to(target)?);
        let through_kernel = route.limits.abilities.has(Abilities::SHARED_MEMORY);
        if *kind != kind_of(route) || (through_kernel && local.len() < SMALLEST_NEAR) {
            return Ok(None);
        }
        let (btl, done) = (route.btl(), self.completion(target));
        if self.in_flight.values().sum::<usize>() == MOST_IN_FLIGHT {
            return Ok(Some(false));
        }
        // SAFETY: the same contract; the host has checked the range against the registered window.
        let started = unsafe {
            match access.action {
                Action::Put => btl.put(&local, remote, key, done),
                _ => btl.get(&local, remote, key, done),
            }
        };
        let accepted = match started {
            Err(reason) if reason.is_declined() => return Ok(None),
            started => started?,
        };
        if accepted {
            *self.in_flight.entry(target).or_default() += 1;
            self.operations.add(1);
        }
        Ok(Some(accepted))
    }

    #[inline]
    pub fn is_busy_with(&self, target: u32) -> bool {
        let copying = if target == ALL_TARGETS {
            !self.in_flight.is_empty()
        } else {
            self.in_flight.contains_key(&target)
        };
        copying || self.atomics.as_ref().is_some_and(Atomics::is_busy)
    }

    pub fn completed(&mut self, token: u32) -> Result<()> {
        if let (ATOMIC, Some(atomics)) = (token, &mut self.atomics) {
            atomics.completed();
            return self.progress();
        }
        if let Some(count) = self.in_flight.remove(&token).filter(|count| *count > 1) {
            self.in_flight.insert(token, count - 1);
        }
        Ok(())
    }

    pub fn progress(&mut self) -> Result<()> {
        if let Some(atomics) = &mut self.atomics
            && !atomics.issue()?
        {
            self.site.poll_again(false);
        }
        Ok(())
    }

    pub fn deregister(&mut self) {
        for (btl, id) in self.registrations.drain(..) {
            if let Err(error) = btl.deregister(id) {
                self.host.warn(&error);
            }
        }
    }
}
