//! Grids of processes, numbered in row-major order.

#![forbid(unsafe_code)]

use mortise_abi::Class;
use mortise_plugin::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// At least 1.
    pub len: usize,
    pub periodic: bool,
}

impl Axis {
    /// Wraps a coordinate; `None` if it lies off an axis that has ends.
    fn place(self, coordinate: i64) -> Option<usize> {
        match (0..self.len as i64).contains(&coordinate) {
            true => Some(coordinate as usize),
            false => self.periodic.then(|| coordinate.rem_euclid(self.len as i64) as usize),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cartesian {
    pub axes: Vec<Axis>,
}

impl Cartesian {
    /// The number of processes, or `usize::MAX` if that overflows.
    pub fn size(&self) -> usize {
        self.axes.iter().fold(1, |size, axis| size.saturating_mul(axis.len))
    }

    pub fn coordinates(&self, mut rank: usize) -> Vec<usize> {
        let mut coordinates = vec![0; self.axes.len()];
        for (coordinate, axis) in coordinates.iter_mut().zip(&self.axes).rev() {
            (rank, *coordinate) = (rank / axis.len, rank % axis.len);
        }
        coordinates
    }

    pub fn rank(&self, coordinates: &[i64]) -> Result<usize> {
        let mut places = self.axes.iter().zip(coordinates).enumerate();
        places.try_fold(0, |rank, (index, (axis, &coordinate))| match axis.place(coordinate) {
            Some(place) => Ok(rank * axis.len + place),
            None => {
                let reason = format!("that dimension is not periodic and has {} places", axis.len);
                Err(Error::new(
                    Class::ARG,
                    format!("coords[{index}] is {coordinate}, but {reason}"),
                ))
            }
        })
    }

    /// The rank that lies `steps` from `rank` along an axis; `None` past an end.
    pub fn step(&self, rank: usize, axis: usize, steps: i64) -> Option<usize> {
        let stride: usize = self.axes[axis + 1..].iter().map(|axis| axis.len).product();
        let from = rank / stride % self.axes[axis].len;
        let to = self.axes[axis].place(from as i64 + steps)?;
        Some(rank - from * stride + to * stride)
    }

    /// For each axis, the neighbour below and then the one above.
    pub fn neighbors(&self, rank: usize) -> Vec<Option<usize>> {
        (0..self.axes.len())
            .flat_map(|axis| [-1, 1].map(|way| self.step(rank, axis, way)))
            .collect()
    }

    /// The grid of the axes that `keep` marks, and the number of the one such grid that holds `rank`.
    pub fn slice(&self, rank: usize, keep: &[bool]) -> (Cartesian, usize) {
        let (mut axes, mut number) = (Vec::new(), 0);
        for ((axis, coordinate), keep) in self.axes.iter().zip(self.coordinates(rank)).zip(keep) {
            match keep {
                true => axes.push(*axis),
                false => number = number * axis.len + coordinate,
            }
        }
        (Cartesian { axes }, number)
    }
}
