//! Grids and graphs of processes.
#![expect(clippy::too_many_arguments, reason = "they are the standard's")]

use mortise_runtime::topology::{self, Adjacent, Axis, Cartesian, Edge, Graph, Shape};
use mortise_runtime::{Comm, Info};

use crate::constants::*;
use crate::kind::{self, Array};
use crate::value::bad;
use crate::{Class, Error, Process, Result, Value};

fn shape(comm: &Comm) -> Option<&Shape> {
    comm.topology().map(|topology| &topology.shape)
}

fn missing_topology(what: &str) -> Error {
    Class::TOPOLOGY.error(format_args!("comm has no {what} topology"))
}

pub(crate) fn grid(comm: &Comm) -> Result<&Cartesian> {
    if let Some(Shape::Cartesian(grid)) = shape(comm) {
        Ok(grid)
    } else {
        Err(missing_topology("Cartesian"))
    }
}

fn graph(comm: &Comm) -> Result<&Graph> {
    if let Some(Shape::Graph(graph)) = shape(comm) {
        Ok(graph)
    } else {
        Err(missing_topology("graph"))
    }
}

fn adjacent(comm: &Comm) -> Result<&Adjacent> {
    match shape(comm) {
        Some(Shape::Distributed(adjacent)) => Ok(adjacent),
        _ => Err(missing_topology("distributed graph")),
    }
}

fn member(comm: &Comm, name: impl std::fmt::Display, rank: i32) -> Result<usize> {
    if (rank as u32) < comm.size() {
        return Ok(rank as usize);
    }
    let reason = format_args!("the communicator has ranks 0 to {}", comm.size() - 1);
    Err(bad(Class::RANK, &name.to_string(), rank, reason))
}

fn members(comm: &Comm, name: &str, ranks: &[i32]) -> Result<Vec<usize>> {
    let checked = |(index, &rank)| member(comm, format_args!("{name}[{index}]"), rank);
    ranks.iter().enumerate().map(checked).collect()
}

fn first<T>(max: usize, all: impl IntoIterator<Item = T>) -> Vec<T> {
    all.into_iter().take(max).collect()
}

pub fn test(_: &Process, comm: Comm) -> Result<i32> {
    Ok(match shape(&comm) {
        Some(Shape::Cartesian(_)) => MPI_CART,
        Some(Shape::Graph(_)) => MPI_GRAPH,
        Some(Shape::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}

fn check_dimensions(ndims: i32) -> Result<()> {
    if ndims < 0 {
        return Err(bad(Class::DIMS, "ndims", ndims, "it must not be negative"));
    }
    Ok(())
}

fn open_length(mpi: &Process, value: Value) -> Result<usize> {
    kind::length(mpi, value).map_err(|error| error.with_code(Class::DIMS))
}

fn axis_length(_: &Process, value: Value) -> Result<usize> {
    let positive = usize::try_from(value.number).ok().filter(|len| *len > 0);
    positive.ok_or_else(|| value.invalid(Class::DIMS, "it must be positive"))
}

pub fn dims_create(mpi: &Process, nodes: usize, ndims: i32, dims: Array) -> Result<()> {
    check_dimensions(ndims)?;
    let mut lengths = dims.read(mpi, open_length)?;
    topology::fill_dims(nodes, &mut lengths)?;
    dims.store(mpi, lengths)
}

fn read_grid(mpi: &Process, ndims: i32, dims: Array, periods: Array) -> Result<Shape> {
    check_dimensions(ndims)?;
    let (dims, periods) = (dims.read(mpi, axis_length)?, periods.read(mpi, kind::flag)?);
    let axes = dims.into_iter().zip(periods).map(|(len, periodic)| Axis { len, periodic });
    Ok(Shape::Cartesian(Cartesian { axes: axes.collect() }))
}

pub fn cart_create(
    mpi: &Process,
    comm: Comm,
    ndims: i32,
    dims: Array,
    periods: Array,
    reorder: bool,
) -> Result<Option<Comm>> {
    comm.with_topology(read_grid(mpi, ndims, dims, periods)?, reorder)
}

pub fn cart_map(
    mpi: &Process,
    comm: Comm,
    ndims: i32,
    dims: Array,
    periods: Array,
) -> Result<Option<usize>> {
    let is_about_grid = |error: &Error| [Class::DIMS, Class::ARG].contains(&Class::of(error));
    let place = read_grid(mpi, ndims, dims, periods).and_then(|grid| comm.place_in(&grid));
    match place {
        Err(error) if mpi.dialect().maps_any_grid && is_about_grid(&error) => {
            Ok(Some(comm.rank() as usize))
        }
        place => place,
    }
}

pub fn cart_sub(mpi: &Process, comm: Comm, remain: Array) -> Result<Option<Comm>> {
    comm.slice(grid(&comm)?, &remain.read(mpi, kind::flag)?)
}

pub fn cartdim_get(_: &Process, comm: Comm) -> Result<usize> {
    Ok(grid(&comm)?.axes.len())
}

pub fn cart_get(
    mpi: &Process,
    comm: Comm,
    max: usize,
) -> Result<(Vec<usize>, Vec<bool>, Vec<usize>)> {
    let axes = grid(&comm)?.axes.iter().take(max);
    let (dims, periods) = axes.map(|axis| (axis.len, axis.periodic)).unzip();
    Ok((dims, periods, cart_coords(mpi, comm.clone(), comm.rank() as i32, max)?))
}

pub fn cart_rank(mpi: &Process, comm: Comm, coords: Array) -> Result<usize> {
    grid(&comm)?.rank(&coords.read(mpi, kind::signed)?)
}

pub fn cart_coords(_: &Process, comm: Comm, rank: i32, max: usize) -> Result<Vec<usize>> {
    Ok(first(max, grid(&comm)?.coordinates(member(&comm, "rank", rank)?)))
}

pub fn cart_shift(_: &Process, comm: Comm, direction: usize, steps: i32) -> Result<(i32, i32)> {
    let grid = grid(&comm)?;
    if direction >= grid.axes.len() {
        let reason = format_args!("the grid has {} dimensions", grid.axes.len());
        return Err(bad(Class::ARG, "direction", direction, reason));
    }
    let step = |steps| {
        grid.step(comm.rank() as usize, direction, steps).map_or(MPI_PROC_NULL, |rank| rank as i32)
    };
    Ok((step(-i64::from(steps)), step(steps.into())))
}

fn read_graph(mpi: &Process, ends: Vec<usize>, edges: Array) -> Result<Shape> {
    Graph::new(ends, edges.read(mpi, kind::length)?).map(Shape::Graph)
}

pub fn graph_create(
    mpi: &Process,
    comm: Comm,
    _nodes: usize,
    ends: Vec<usize>,
    edges: Array,
    reorder: bool,
) -> Result<Option<Comm>> {
    comm.with_topology(read_graph(mpi, ends, edges)?, reorder)
}

pub fn graph_map(
    mpi: &Process,
    comm: Comm,
    _nodes: usize,
    ends: Vec<usize>,
    edges: Array,
) -> Result<Option<usize>> {
    comm.place_in(&read_graph(mpi, ends, edges)?)
}

pub fn graphdims_get(_: &Process, comm: Comm) -> Result<(usize, usize)> {
    graph(&comm).map(|graph| (graph.ends().len(), graph.edges().len()))
}

pub fn graph_get(
    _: &Process,
    comm: Comm,
    max_index: usize,
    max_edges: usize,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let graph = graph(&comm)?;
    Ok((first(max_index, graph.ends().to_vec()), first(max_edges, graph.edges().to_vec())))
}

pub fn graph_neighbors_count(mpi: &Process, comm: Comm, rank: i32) -> Result<usize> {
    Ok(graph_neighbors(mpi, comm, rank, usize::MAX)?.len())
}

pub fn graph_neighbors(_: &Process, comm: Comm, rank: i32, max: usize) -> Result<Vec<usize>> {
    Ok(first(max, graph(&comm)?.neighbors(member(&comm, "rank", rank)?).to_vec()))
}

/// Pairs ranks with their weights, which are 1 in a graph that has none.
fn weighted(mpi: &Process, ranks: Vec<usize>, weights: Option<Array>) -> Result<Vec<Edge>> {
    let weights = match weights {
        Some(weights) => weights.read(mpi, kind::length)?,
        None => vec![1; ranks.len()],
    };
    Ok(ranks.into_iter().zip(weights).map(|(rank, weight)| Edge { rank, weight }).collect())
}

pub fn dist_graph_create(
    mpi: &Process,
    comm: Comm,
    _n: usize,
    sources: Vec<i32>,
    degrees: Vec<usize>,
    destinations: Array,
    weights: Option<Array>,
    _info: Info,
    reorder: bool,
) -> Result<Option<Comm>> {
    let destinations = destinations.read(mpi, kind::int)?;
    let edges = weighted(mpi, members(&comm, "destinations", &destinations)?, weights)?;
    let sources = members(&comm, "sources", &sources)?.into_iter().zip(degrees);
    let sources = sources.flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let adjacent = comm.deal_edges(sources.zip(edges), weights.is_some())?;
    comm.with_topology(Shape::Distributed(adjacent), reorder)
}

pub fn dist_graph_create_adjacent(
    mpi: &Process,
    comm: Comm,
    _indegree: usize,
    sources: Vec<i32>,
    source_weights: Option<Array>,
    _outdegree: usize,
    destinations: Vec<i32>,
    destination_weights: Option<Array>,
    _info: Info,
    reorder: bool,
) -> Result<Option<Comm>> {
    let own = Adjacent {
        sources: weighted(mpi, members(&comm, "sources", &sources)?, source_weights)?,
        destinations: weighted(
            mpi,
            members(&comm, "destinations", &destinations)?,
            destination_weights,
        )?,
        weighted: source_weights.is_some() && destination_weights.is_some(),
    };
    comm.with_topology(Shape::Distributed(own), reorder)
}

pub fn dist_graph_neighbors_count(_: &Process, comm: Comm) -> Result<(usize, usize, bool)> {
    adjacent(&comm).map(|own| (own.sources.len(), own.destinations.len(), own.weighted))
}

pub fn dist_graph_neighbors(
    mpi: &Process,
    comm: Comm,
    max_sources: usize,
    source_weights: Option<Array>,
    max_destinations: usize,
    destination_weights: Option<Array>,
) -> Result<(Vec<usize>, Vec<usize>)> {
    let own = adjacent(&comm)?;
    let ranks = |edges: &[Edge], max, output: Option<Array>| {
        let (ranks, weights) = edges.iter().take(max).map(|edge| (edge.rank, edge.weight)).unzip();
        if let Some(output) = output.filter(|_| own.weighted) {
            output.store::<usize>(mpi, weights)?;
        }
        Ok::<_, Error>(ranks)
    };
    let sources = ranks(&own.sources, max_sources, source_weights)?;
    Ok((sources, ranks(&own.destinations, max_destinations, destination_weights)?))
}
