//! Categories: one for each framework, and inside it one for each component.

use std::collections::BTreeSet;

use mortise_mca::{FrameworkSummary, Mca};
use mortise_runtime::events::EventType;

use super::{nth, registry, tool_error};
use crate::constants::*;
use crate::kind::SizedText;
use crate::{Process, Result};

#[derive(Clone)]
pub(super) struct Category {
    /// What the names of its members start with.
    name: String,
    help: String,
}

pub(super) fn all(mca: &Mca, frameworks: &[FrameworkSummary]) -> Vec<Category> {
    let mut all = Vec::new();
    for FrameworkSummary { name, help, components, .. } in frameworks {
        all.push(Category { name: (*name).into(), help: (*help).into() });
        all.extend(components.iter().flat_map(|component| &component.about).map(|about| {
            Category { name: format!("{name}_{}", about.name), help: about.help.to_string() }
        }));
    }
    let groups: BTreeSet<_> = mca.parameters().iter().map(|each| each.framework.clone()).collect();
    let others =
        groups.into_iter().filter(|name| frameworks.iter().all(|known| known.name != name));
    all.extend(others.map(|name| Category { help: format!("The `{name}_` parameters."), name }));
    all
}

/// The indices of what belongs directly to a category.
struct Members {
    controls: Vec<usize>,
    counters: Vec<usize>,
    events: Vec<usize>,
    categories: Vec<usize>,
}

fn members(mpi: &Process, index: i32) -> Result<Members> {
    let (mca, all) = (registry(mpi)?, mpi.tools.categories.borrow());
    let own = nth(&all, index)?.name;
    let holds = |name: &str| {
        let starts = |category: &&Category| {
            name.strip_prefix(&category.name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        all.iter()
            .filter(starts)
            .max_by_key(|category| category.name.len())
            .is_some_and(|c| c.name == own)
    };
    let is_inside =
        |other: &Category| other.name.split_once('_').is_some_and(|(outer, _)| outer == own);
    Ok(Members {
        controls: positions(&mca.parameters(), |each| holds(each.name())),
        counters: positions(&mca.counters(), |each| holds(&each.name)),
        events: positions(&EventType::ALL, |each| holds(each.describe().name)),
        categories: positions(&all, is_inside),
    })
}

fn positions<T>(items: &[T], fits: impl Fn(&T) -> bool) -> Vec<usize> {
    (0..items.len()).filter(|index| fits(&items[*index])).collect()
}

pub fn get_num(mpi: &Process) -> Result<usize> {
    registry(mpi)?;
    Ok(mpi.tools.categories.borrow().len())
}

pub fn get_index(mpi: &Process, name: String) -> Result<usize> {
    registry(mpi)?;
    let index = mpi.tools.categories.borrow().iter().position(|each| each.name == name);
    index.ok_or_else(|| tool_error(MPI_T_ERR_INVALID_NAME))
}

pub fn get_info(
    mpi: &Process,
    index: i32,
    name: SizedText,
    help: SizedText,
) -> Result<(usize, usize, usize)> {
    let Members { controls, counters, categories, .. } = members(mpi, index)?;
    let category = nth(&mpi.tools.categories.borrow(), index)?;
    name.put(&category.name);
    help.put(&category.help);
    Ok((controls.len(), counters.len(), categories.len()))
}

pub fn get_cvars(mpi: &Process, index: i32, capacity: usize) -> Result<Vec<usize>> {
    Ok(members(mpi, index)?.controls.into_iter().take(capacity).collect())
}

pub fn get_pvars(mpi: &Process, index: i32, capacity: usize) -> Result<Vec<usize>> {
    Ok(members(mpi, index)?.counters.into_iter().take(capacity).collect())
}

pub fn get_categories(mpi: &Process, index: i32, capacity: usize) -> Result<Vec<usize>> {
    Ok(members(mpi, index)?.categories.into_iter().take(capacity).collect())
}

pub fn get_num_events(mpi: &Process, index: i32) -> Result<usize> {
    Ok(members(mpi, index)?.events.len())
}

pub fn get_events(mpi: &Process, index: i32, capacity: usize) -> Result<Vec<usize>> {
    Ok(members(mpi, index)?.events.into_iter().take(capacity).collect())
}

/// Members are only ever added, so their number tells of a change.
pub fn changed(mpi: &Process) -> Result<usize> {
    let mca = registry(mpi)?;
    Ok(mca.parameters().len() + mca.counters().len())
}
