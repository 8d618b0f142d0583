//! Making a window: choosing its component, and letting that set itself up on all ranks.

use std::cell::RefCell;
use std::rc::Rc;

use mortise_abi::osc::{Flavor, Framework, SiteRef, WindowRef, WindowShape};
use mortise_abi::{Class, Context};
use mortise_mca::Candidate;
use mortise_plugin::{Error, Result};

use super::epochs::Epochs;
use super::site::WindowSite;
use super::{Extent, Extents, Window, WindowState};
use crate::objects::info::{ALIGNMENT, Hints};
use crate::objects::{Comm, Info};
use crate::process::select;
use crate::process::select::Wanted;
use crate::progress::windows::Registration;

const ERRAND: &str = "a collective call on a window";

/// This rank's memory in a new window.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    Created(*mut u8, Extent),
    Allocated(Extent),
    Shared(Extent),
    Dynamic,
}

impl Window {
    /// Makes a window over `comm`. Info keys can choose its component and set that one's parameters.
    ///
    /// # Safety
    /// Created memory lives until the window is freed, and no reference covers it.
    pub unsafe fn new(comm: &Comm, memory: Memory, info: &Info) -> Result<Self> {
        comm.require_intra()?;
        comm.engine().meet(&[])?;
        let null = std::ptr::null_mut();
        let (flavor, base, extent) = match memory {
            Memory::Created(base, extent) => (Flavor::Created, base, extent),
            Memory::Allocated(extent) => (Flavor::Allocated, null, extent),
            Memory::Shared(extent) => (Flavor::Shared, null, extent),
            Memory::Dynamic => (Flavor::Dynamic, null, Extent { size: 0, unit: 1 }),
        };
        let (parent, comm, engine) = (comm, comm.dup_for(ERRAND), comm.engine());
        let mca = &engine.process.mca;
        let mut ranking = mca.rank::<Framework>(&info.overrides(mca))?;
        engine.process.warn_of_settings();
        let allocates = matches!(flavor, Flavor::Allocated | Flavor::Shared);
        let alignment = if allocates { info.minimum_alignment()? } else { 1 };
        let hints = Rc::new(Hints::new(info));
        if alignment > 1 {
            hints.report(ALIGNMENT, &alignment.to_string());
        }
        let is_private =
            extent.size > 0 && engine.process.segment_holding(base, extent.size).is_none();
        // On the parent, so that revoking that ends the call on the ranks that are already waiting.
        let gather = || gather_extents(parent, extent, alignment, is_private, &ranking.candidates);
        let (extents, lies_in_segments) = parent.on_errand(ERRAND, gather)?;
        // Or the notice that ends an epoch could wait for a question, while its sender goes on.
        let comm = parent.settle(comm)?;
        let shape = WindowShape { team: comm.team().shape, flavor, lies_in_segments };

        let mut class = if flavor == Flavor::Shared { Class::RMA_SHARED } else { Class::OTHER };
        let mut chosen = select::choose(&mut ranking, Wanted::Best, |candidate| {
            let site = || WindowSite::new(&comm, shape, base, &extents, &hints);
            let (module, registration) = try_component(&comm, candidate, shape, site, &mut class)?;
            Ok((module, registration, candidate.name().to_owned()))
        })?;
        let Some((module, registration, component)) = chosen.pop() else {
            return Err(ranking.record.nobody().context("cannot make the window").with_code(class));
        };
        engine.note_selection(ranking.record);
        let mappings: Option<_> = (0..comm.size()).map(|rank| module.mapping(rank)).collect();
        Ok(Self(Rc::new(WindowState {
            base: if allocates { module.address_of(comm.rank()) } else { base },
            mappings: mappings.unwrap_or_default(),
            epochs: Epochs::new(comm.size()),
            plain_extents: match comm.engine().profiler.get() {
                Some(_) => extents.emptied(),
                None => extents.clone(),
            },
            attached: RefCell::default(),
            requests: RefCell::default(),
            hints,
            _registration: registration,
            module,
            component,
            comm,
            flavor,
            extents,
        })))
    }
}

/// Learns every rank's extent and whether the window lies in segments, and checks that all would try the same components.
fn gather_extents(
    comm: &Comm,
    own: Extent,
    alignment: usize,
    is_private: bool,
    candidates: &[Candidate<Framework>],
) -> Result<(Extents, bool)> {
    let order = candidates.iter().fold(Context(0), |hash, next| hash.derive_named(next.name()));
    let words = [own.size as u64, own.unit as u64, order.0, is_private.into(), alignment as u64];
    let all = comm.allgather_words(words)?;
    if let Some(odd) = all.iter().position(|[_, _, order, ..]| *order != all[0][2]) {
        return Err(Class::NOT_SAME
            .error(format!("ranks 0 and {odd} of the window disagree about `osc` components"))
            .help("give `osc` and its priorities the same values on every rank"));
    }
    let distinct = if all.iter().all(|words| *words == all[0]) { &[] } else { &all[..] };
    let extent =
        |[size, unit, ..]: &[u64; 5]| Extent { size: *size as usize, unit: *unit as usize };
    let alignment = all.iter().fold(1, |most, [.., asked]| most.max(*asked as usize));
    let lies_in_segments = all.iter().all(|[.., is_private, _]| *is_private == 0)
        && all.iter().any(|[size, ..]| *size > 0);
    let by_rank = distinct.iter().map(extent).collect();
    Ok((Extents { by_rank, common: own, alignment }, lies_in_segments))
}

/// All ranks get the window, or all decline with the same reason. A lack of memory sets `class`.
fn try_component(
    comm: &Comm,
    candidate: &Candidate<Framework>,
    shape: WindowShape,
    site: impl FnOnce() -> WindowSite,
    class: &mut Class,
) -> Result<(WindowRef, Registration)> {
    let osc = comm.engine().open(candidate)?;
    osc.serves(&shape)?;
    let site = site();
    let registration = site.registration();
    let module = osc.create(&SiteRef::new(site)).inspect(|module| registration.fill(module));
    let set_up = comm.negotiate(|heard| module.clone()?.set_up(heard));
    if set_up.as_ref().is_err_and(|error| Class::of(error) == Class::NO_MEM) {
        *class = Class::NO_MEM;
    }
    set_up.map_err(|error| error.with_code(Error::DECLINED))?;
    Ok((module?, registration))
}
