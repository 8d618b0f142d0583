//! osc/rdma: each target by the most direct path available.
//!
//! An allocated window on this node is mapped. Elsewhere a contiguous put or get uses the btl's
//! own, where it has them. All else goes as active messages, in the btl's frames.
//!
//! Invariant: the host's promises to a `Window` are passed on with their arguments unchanged.
//! Buffers are promised only until a flush, so `begin` delays any goal while `Hardware` still uses
//! them.

mod atomics;
mod hardware;
mod routes;

use std::collections::BTreeMap;

use hardware::Hardware;
use mortise_rma::{Messaging, Node, Placement, boolean_hint};
use mortise_sdk::btl::{Abilities, Done};
use mortise_sdk::osc::{
    Access, Flavor, Goal, Osc, SiteRef, Ticket, Window, WindowRef, WindowShape,
};
use mortise_sdk::tracing::debug;
use mortise_sdk::{ByteSize, Error, Host, Params, Peer, Result, SegmentId, component};
use routes::Routes;

component! {
    /// Maps windows on a node, and uses the btl's put, get and atomics, or its frames, elsewhere.
    osc, "rdma", priority = 20, open = |host: &Host, params| Ok(Rdma { host: host.clone(), params })
}

#[derive(Params)]
struct RdmaParams {
    /// Longest active message. Operations are batched up to it, and cut down to it.
    #[param(default = "32KiB", range = "128B..=16MiB")]
    buffer_size: ByteSize,
    /// Every accumulate is of one aligned element of 4 or 8 bytes, so the btl's atomics can serve
    /// if it has them to all ranks. The hint of the same name overrides it.
    acc_single_intrinsic: bool,
}

struct Rdma {
    host: Host,
    params: RdmaParams,
}

impl Rdma {
    /// Beside a pml with a network of its own, the btls between nodes are TCP as a rule, and a user
    /// may have left out all.
    fn yields_to_pml(&self) -> bool {
        self.host.pml_has_network() && !self.host.is_asked_for()
    }
}

// SAFETY: each window is made for its site.
unsafe impl Osc for Rdma {
    fn serves(&self, shape: &WindowShape) -> Result<()> {
        match shape.flavor {
            Flavor::Shared => Err(Error::declined("it does not lay out shared windows")),
            _ if shape.team.nodes > 1 && self.yields_to_pml() => {
                Err(Error::declined("the pml has a network of its own, which the btls may lack"))
            }
            _ => Ok(()),
        }
    }

    fn create(&self, site: &SiteRef) -> Result<WindowRef> {
        let mut routes = Routes::new(&self.host, site, self.params.buffer_size.0);
        let (me, mut members) = (site.team().rank(), Vec::new());
        if self.yields_to_pml() {
            routes.to((me + 1) % site.shape().team.size)?;
        }
        for rank in 0..site.shape().team.size {
            let mappable = site.shape().flavor == Flavor::Allocated && routes.is_on_node(rank);
            if rank == me
                || (mappable && routes.to(rank)?.limits.abilities.has(Abilities::SHARED_MEMORY))
            {
                members.push(rank);
            }
        }
        debug!(
            "{:?} window: ranks {members:?} are accessed by load and store",
            site.shape().flavor
        );
        let node = Node::new(&self.host, site, members, Placement::Apart)?;
        Ok(WindowRef::new(RdmaWindow {
            single_intrinsic: boolean_hint(
                site,
                "acc_single_intrinsic",
                self.params.acc_single_intrinsic,
            ),
            hardware: Hardware::new(&self.host, site),
            window: Messaging::new(site, node, routes),
            delayed: BTreeMap::new(),
            last_delayed: DELAYED,
            rounds: 0,
            early: Vec::new(),
            site: site.clone(),
        }))
    }
}

/// Marks the ticket of a goal that first waits for the btl's own operations.
const DELAYED: u64 = 1 << 62;

enum Delayed {
    Waiting(Goal, u32),
    Begun(Ticket),
}

struct RdmaWindow {
    window: Messaging<Routes>,
    hardware: Hardware,
    single_intrinsic: bool,
    delayed: BTreeMap<u64, Delayed>,
    last_delayed: u64,
    rounds: u32,
    /// Frames that came while a route to their sender was lacking: a busy btl gives none.
    early: Vec<Vec<u8>>,
    site: SiteRef,
}

// SAFETY: the addresses are those of its `Node`, which keeps that memory.
unsafe impl Window for RdmaWindow {
    /// First the memory is mapped, and then it is registered.
    fn set_up(&mut self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let Messaging { node, carrier: routes, .. } = &mut self.window;
        self.rounds += 1;
        Ok(match self.rounds {
            1 => Some([&node.card()[..], &(routes.max_frame as u64).to_le_bytes()].concat()),
            2 => {
                node.meet(&heard)?;
                let limits = heard.iter().filter_map(|said| said[SegmentId::LEN..].first_chunk());
                routes.max_frame = limits
                    .map(|limit| u64::from_le_bytes(*limit) as usize)
                    .fold(routes.max_frame, usize::min);
                Some(self.hardware.register(node, routes, self.single_intrinsic)?)
            }
            _ => {
                self.hardware.store_keys(heard);
                None
            }
        })
    }

    fn address_of(&mut self, rank: u32) -> *mut u8 {
        self.window.node.address_of(rank)
    }

    #[inline]
    unsafe fn access(&mut self, access: &Access) -> Result<bool> {
        let Messaging { node, carrier: routes, .. } = &mut self.window;
        // SAFETY: the same contract.
        unsafe {
            match self.hardware.access(access, node, routes)? {
                Some(accepted) => Ok(accepted),
                None => self.window.access(access),
            }
        }
    }

    #[inline]
    fn begin(&mut self, goal: Goal, target: u32) -> Result<Ticket> {
        if !self.hardware.is_busy_with(target) {
            return self.window.begin(goal, target);
        }
        self.last_delayed += 1;
        self.delayed.insert(self.last_delayed, Delayed::Waiting(goal, target));
        Ok(Ticket(self.last_delayed))
    }

    fn has_reached(&mut self, ticket: Ticket) -> Result<bool> {
        let begun = match self.delayed.get(&ticket.0) {
            None => return self.window.has_reached(ticket),
            Some(&Delayed::Waiting(_, target)) if self.hardware.is_busy_with(target) => {
                return Ok(false);
            }
            Some(&Delayed::Waiting(goal, target)) => self.window.begin(goal, target)?,
            Some(&Delayed::Begun(begun)) => begun,
        };
        self.delayed.remove(&ticket.0);
        let reached = begun == Ticket::REACHED || self.window.has_reached(begun)?;
        if !reached {
            self.delayed.insert(ticket.0, Delayed::Begun(begun));
        }
        Ok(reached)
    }

    fn progress(&mut self) -> Result<()> {
        for frame in std::mem::take(&mut self.early) {
            self.window.receive(&frame)?;
        }
        self.hardware.progress()?;
        self.window.progress()
    }

    fn deliver(&mut self, from: Peer, frame: &[u8]) -> Result<()> {
        if !self.window.carrier.has_route_to(from) {
            self.early.push(frame.to_vec());
            self.site.poll_again(true);
            return Ok(());
        }
        self.window.carrier.is_delivering = true;
        let received = self.window.receive(frame);
        self.window.carrier.is_delivering = false;
        received
    }

    fn transfer_ended(&mut self, done: Done) -> Result<()> {
        self.hardware.completed(done.completion().token as u32);
        Ok(())
    }

    unsafe fn attach(&mut self, base: *mut u8, len: usize) -> Result<()> {
        // SAFETY: the same contract.
        unsafe { self.window.node.attach(base, len) };
        Ok(())
    }

    fn detach(&mut self, base: *mut u8) -> Result<()> {
        self.window.node.detach(base);
        Ok(())
    }
}

/// Memory is deregistered before it is freed.
impl Drop for RdmaWindow {
    fn drop(&mut self) {
        self.hardware.deregister();
    }
}
