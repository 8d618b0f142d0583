//! Virtual topologies.

#![forbid(unsafe_code)]

use std::ops::Deref;

use mortise_runtime::topology::{self as rt, Adjacent, Edge, Shape};

use crate::{Class, Comm, Result};

/// One dimension of a [`Grid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// How many ranks lie along it; at least 1.
    pub len: usize,
    /// Whether its ends are neighbours.
    pub periodic: bool,
}

/// The lengths of a grid of `ranks` that is as square as can be, longest first.
pub fn balanced_dims<const N: usize>(ranks: usize) -> Result<[usize; N]> {
    let mut dims = [0; N];
    rt::fill_dims(ranks, &mut dims).map(|()| dims)
}

/// A communicator whose ranks form a grid, in row-major order.
///
/// ```
/// # use mortise_mpi::{prelude::*, Axis};
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let [rows, columns] = mortise_mpi::balanced_dims(world.size())?;
/// let axes = [Axis { len: rows, periodic: true }, Axis { len: columns, periodic: false }];
/// let grid = world.grid(&axes)?.expect("it has room for every rank");
/// let (left, right) = grid.shift(1, 1)?;
/// let mut halo = [-1.0];
/// // At an edge there is no neighbour, and nothing moves.
/// grid.send_receive((&[2.0], right, 0), (&mut halo, left, 0))?;
/// assert_eq!(halo[0] == 2.0, left.is_some());
/// # Ok(()) }).unwrap();
/// ```
#[derive(Debug)]
pub struct Grid<'m> {
    comm: Comm<'m>,
    shape: rt::Cartesian,
    /// Those of `shape`, as programs see them.
    axes: Vec<Axis>,
}

impl<'m> Comm<'m> {
    /// Arranges the lowest ranks as a grid, in their order. Those that are left over get none.
    pub fn grid(&self, axes: &[Axis]) -> Result<Option<Grid<'m>>> {
        self.make_grid(axes, false)
    }

    /// As [`Comm::grid`], but ranks may get new numbers, so that more neighbours share a node.
    pub fn reordered_grid(&self, axes: &[Axis]) -> Result<Option<Grid<'m>>> {
        self.make_grid(axes, true)
    }

    fn make_grid(&self, axes: &[Axis], reorder: bool) -> Result<Option<Grid<'m>>> {
        if let Some(index) = axes.iter().position(|axis| axis.len == 0) {
            return Err(Class::DIMS.error(format!("axis {index} has no places")));
        }
        let axes = axes.iter().map(|&Axis { len, periodic }| rt::Axis { len, periodic });
        let shape = rt::Cartesian { axes: axes.collect() };
        let comm = self.derive_some(function!(Cart_create), |comm| {
            comm.with_topology(Shape::Cartesian(shape.clone()), reorder)
        })?;
        Ok(comm.map(|comm| Grid::new(comm, shape)))
    }

    /// A communicator whose neighbourhood collectives receive from `sources` and send to
    /// `destinations`. Both ends of an edge name it.
    pub fn graph(&self, sources: &[usize], destinations: &[usize]) -> Result<Self> {
        let size = self.size();
        if let Some(rank) = sources.iter().chain(destinations).find(|rank| **rank >= size) {
            return Err(Class::RANK.error(format!("a neighbour is {rank}, of {size} ranks")));
        }
        let edges = |ranks: &[usize]| ranks.iter().map(|&rank| Edge { rank, weight: 1 }).collect();
        let own = Adjacent {
            sources: edges(sources),
            destinations: edges(destinations),
            weighted: false,
        };
        let graph = self.derive_some(function!(Dist_graph_create_adjacent), |comm| {
            comm.with_topology(Shape::Distributed(own), false)
        })?;
        Ok(graph.expect("a distributed graph takes every rank"))
    }
}

impl<'m> Grid<'m> {
    fn new(comm: Comm<'m>, shape: rt::Cartesian) -> Self {
        let axes = shape.axes.iter().map(|axis| Axis { len: axis.len, periodic: axis.periodic });
        let axes = axes.collect();
        Self { comm, shape, axes }
    }

    /// Its axes.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// This rank's place along each axis.
    pub fn coordinates(&self) -> Vec<usize> {
        self.shape.coordinates(self.rank())
    }

    /// The rank at `coordinates`, which wrap around periodic axes.
    pub fn rank_at(&self, coordinates: &[i64]) -> Result<usize> {
        self.require_one_per_axis(coordinates.len())?;
        self.shape.rank(coordinates)
    }

    /// The source and the destination of a shift by `steps` along `axis`; `None` past an end.
    pub fn shift(&self, axis: usize, steps: i32) -> Result<(Option<usize>, Option<usize>)> {
        let axes = self.axes().len();
        if axis >= axes {
            return Err(Class::DIMS.error(format!("axis is {axis}, but the grid has {axes}")));
        }
        let step = |steps| self.shape.step(self.rank(), axis, steps);
        Ok((step(-i64::from(steps)), step(steps.into())))
    }

    /// This rank's grid of only the axes that `keep` marks. All ranks call it.
    pub fn slice(&self, keep: &[bool]) -> Result<Self> {
        self.require_one_per_axis(keep.len())?;
        let comm =
            self.comm.derive_some(function!(Cart_sub), |comm| comm.slice(&self.shape, keep))?;
        let (shape, _) = self.shape.slice(self.rank(), keep);
        Ok(Self::new(comm.expect("every rank is in a slice"), shape))
    }

    fn require_one_per_axis(&self, given: usize) -> Result<()> {
        match self.axes().len() {
            axes if axes == given => Ok(()),
            axes => Err(Class::DIMS.error(format!("{given} values were given for {axes} axes"))),
        }
    }
}

impl<'m> Deref for Grid<'m> {
    type Target = Comm<'m>;

    fn deref(&self) -> &Comm<'m> {
        &self.comm
    }
}
