//! Checks a constructor's arguments and works out the type that they describe.

use crate::error::{NEGATIVE, check_blocklength, check_count, check_length};
use crate::geometry::{Geometry, GeometryBuilder};
use crate::sequence::Sequence;
use crate::{Constructor, Datatype, Encoding, Predefined, TypeError, array, kinds};

/// All that follows from a constructor's arguments.
pub(crate) struct TypeMap {
    pub geometry: Geometry,
    pub sequence: Sequence,
    pub uniform: Option<Predefined>,
}

impl TypeMap {
    #[inline(always)]
    pub fn new(constructor: &Constructor) -> Result<Self, TypeError> {
        use Constructor as C;
        let old = match constructor {
            C::Named(element) => return Ok(Self::predefined(*element)),
            C::F90Real { precision, range } => {
                return Ok(Self::predefined(kinds::real(*precision, *range)?.0));
            }
            C::F90Complex { precision, range } => {
                return Ok(Self::predefined(kinds::real(*precision, *range)?.1));
            }
            C::F90Integer { range } => return Ok(Self::predefined(kinds::integer(*range)?)),
            C::Struct { blocklengths, displacements, types } => {
                return Self::structure(blocklengths, displacements, types);
            }
            derived => &derived.types()[0],
        };
        let mut geometry = old.inner().geometry.clone();
        derive(&mut geometry, constructor, old)?;
        let copies = geometry.layout.shape.size.checked_div(old.size()).unwrap_or(0);
        Ok(Self { geometry, sequence: old.inner().sequence.repeat(copies), uniform: old.uniform() })
    }

    fn predefined(element: Predefined) -> Self {
        let uniform = Some(element);
        let Encoding::Pair(value, index) = element.encoding() else {
            let (geometry, sequence) = (Geometry::basic(element), Sequence::basic(element));
            return Self { geometry, sequence, uniform };
        };
        let displacements = [0, value.size().next_multiple_of(index.alignment()) as i64];
        let pair = Self::structure(&[1, 1], &displacements, &[value.into(), index.into()]);
        Self { uniform, ..pair.expect("two basic elements make a valid struct") }
    }

    fn structure(
        blocklengths: &[i64],
        displacements: &[i64],
        types: &[Datatype],
    ) -> Result<Self, TypeError> {
        check_length("array_of_types", types.len(), blocklengths.len())?;
        let geometry = indexed(blocklengths, displacements, 1, |index| &types[index])?;
        let members = types.iter().zip(blocklengths).filter(|(old, n)| old.size() > 0 && **n > 0);
        let sequence = Sequence::join(
            members.clone().map(|(old, &n)| old.inner().sequence.repeat(n as usize)),
        );
        let mut elements = members.map(|(old, _)| old.uniform());
        let uniform = match elements.next() {
            Some(first) => first.filter(|_| elements.all(|element| element == first)),
            None => types.first().and_then(Datatype::uniform),
        };
        Ok(Self { geometry, sequence, uniform })
    }
}

/// Makes `it`, which is the geometry of the one type `old` that `constructor` takes, the new type's.
fn derive(it: &mut Geometry, constructor: &Constructor, old: &Datatype) -> Result<(), TypeError> {
    use Constructor as C;
    let unit = old.extent() as i128;
    match constructor {
        C::Padded { .. } => pad(it, old),
        C::Contiguous { count, .. } => vector(it, *count, 1, unit, old),
        C::Vector { count, blocklength, stride, .. } => {
            vector(it, *count, *blocklength, i128::from(*stride) * unit, old)
        }
        C::Hvector { count, blocklength, stride, .. } => {
            vector(it, *count, *blocklength, i128::from(*stride), old)
        }
        C::Indexed { blocklengths, displacements, .. } => {
            indexed(blocklengths, displacements, unit, |_| old).map(|new| *it = new)
        }
        C::Hindexed { blocklengths, displacements, .. } => {
            indexed(blocklengths, displacements, 1, |_| old).map(|new| *it = new)
        }
        C::IndexedBlock { blocklength, displacements, .. } => {
            indexed_block(it, *blocklength, displacements, unit, old)
        }
        C::HindexedBlock { blocklength, displacements, .. } => {
            indexed_block(it, *blocklength, displacements, 1, old)
        }
        C::Subarray { sizes, subsizes, starts, order, .. } => {
            array::subarray(it, sizes, subsizes, starts, *order, old)
        }
        C::Darray { size, rank, gsizes, distribs, dargs, psizes, order, .. } => {
            let axes = array::darray_axes(*size, *rank, gsizes, distribs, dargs, psizes)?;
            array::darray(it, &axes, *order, old)
        }
        C::Resized { lb, extent, .. } => (it.resize((*lb).into(), (*extent).into()))
            .ok_or_else(|| TypeError::overflow("extent", *extent)),
        C::Dup { .. } => Ok(()),
        C::Named(_)
        | C::Struct { .. }
        | C::F90Real { .. }
        | C::F90Complex { .. }
        | C::F90Integer { .. } => {
            unreachable!("these take no one type")
        }
    }
}

/// The bounds that Open MPI gives `old`. Of the types without data, only a struct and a vector keep theirs.
fn pad(it: &mut Geometry, old: &Datatype) -> Result<(), TypeError> {
    use Constructor as C;
    let keeps_bounds = old.size() > 0
        || matches!(
            old.mpi_constructor(),
            C::Struct { .. } | C::Vector { .. } | C::Hvector { .. } | C::Dup { .. }
        );
    if !keeps_bounds {
        *it = Geometry::default();
    }
    it.pad().ok_or_else(|| TypeError::overflow("extent", old.extent() as i64))
}

/// `length` items of `old`, an extent apart.
#[inline(always)]
fn block(it: &mut Geometry, length: i64, old: &Datatype) -> Result<(), TypeError> {
    let block = it.repeat(check_blocklength(length)?, old.extent() as i128);
    block.ok_or_else(|| TypeError::overflow("blocklength", length))
}

fn vector(
    it: &mut Geometry,
    count: i64,
    length: i64,
    stride: i128,
    old: &Datatype,
) -> Result<(), TypeError> {
    let repeats = check_count(count)?;
    block(it, length, old)?;
    it.repeat(repeats, stride).ok_or_else(|| TypeError::overflow("count", count))
}

fn indexed_block(
    it: &mut Geometry,
    length: i64,
    displacements: &[i64],
    unit: i128,
    old: &Datatype,
) -> Result<(), TypeError> {
    block(it, length, old)?;
    it.repeat_at(displacements, unit).ok_or_else(|| {
        let farthest = (0..displacements.len()).max_by_key(|at| displacements[*at].unsigned_abs());
        too_far(displacements, farthest.unwrap_or(0))
    })
}

#[cold]
fn too_far(displacements: &[i64], index: usize) -> TypeError {
    TypeError::overflow(format!("array_of_displacements[{index}]"), displacements[index])
}

/// Blocks at `displacements`, which count `unit` bytes.
fn indexed<'a>(
    lengths: &[i64],
    displacements: &[i64],
    unit: i128,
    type_at: impl Fn(usize) -> &'a Datatype,
) -> Result<Geometry, TypeError> {
    check_length("array_of_displacements", displacements.len(), lengths.len())?;
    let mut current = Geometry::default();
    let mut parts = GeometryBuilder::with_capacity(lengths.len());
    for (index, &displacement) in displacements.iter().enumerate() {
        let (length, old) = (lengths[index], type_at(index));
        // Equal neighbours share one shape, so that the layout can see a pattern in them.
        if index == 0 || length != lengths[index - 1] || !old.is_same(type_at(index - 1)) {
            let argument = || format!("array_of_blocklengths[{index}]");
            let items = length.try_into().map_err(|_| TypeError::new(argument(), length, NEGATIVE));
            current.clone_from(&old.inner().geometry);
            let block = current.repeat(items?, old.extent() as i128);
            block.ok_or_else(|| TypeError::overflow(argument(), length))?;
        }
        parts
            .push(&current, i128::from(displacement) * unit)
            .ok_or_else(|| too_far(displacements, index))?;
    }
    Ok(parts.finish())
}
