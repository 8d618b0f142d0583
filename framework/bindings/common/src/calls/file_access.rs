//! Reading and writing files. The functions differ in direction, position and who takes part.

use mortise_runtime::file::{Direction, File, Position, Together};

use crate::kind::Items;
use crate::status::Statuses;
use crate::{Form, Process, Result, Started};

type How = (Direction, Position, Together);

/// A rank whose data are wrong still takes its part in a collective access.
fn checked(
    file: &File,
    (direction, position, together): How,
    items: Result<Items>,
) -> Result<Items> {
    if items.is_err() && together == Together::Yes {
        file.abstain(direction, position);
    }
    items
}

fn begin(
    file: &File,
    direction: Direction,
    position: Position,
    items: Result<Items>,
) -> Result<()> {
    let items = checked(file, (direction, position, Together::Yes), items)?;
    file.begin_split(direction, position, items.data())
}

fn access(
    file: &File,
    how: How,
    items: Result<Items>,
    status: Statuses,
    form: Form,
) -> Result<Started> {
    let (items, (direction, position, together)) = (checked(file, how, items)?, how);
    if form == Form::Nonblocking {
        return file.start_access(direction, position, together, items.data()).map(Some);
    }
    status.set(0, file.access(direction, position, together, items.data())?);
    Ok(None)
}

/// The bodies of one direction.
macro_rules! bodies {
    ($direction:ident: $at:ident $at_all:ident $here:ident $all:ident $shared:ident $ordered:ident,
     $begin_at:ident $begin:ident $begin_ordered:ident) => {
        bodies!(@explicit $direction, $at No, $at_all Yes);
        bodies!(@pointer $direction, $here Individual No, $all Individual Yes, $shared Shared No);

        pub fn $ordered(_: &Process, file: File, items: Result<Items>, status: Statuses) -> Result<()> {
            let how = (Direction::$direction, Position::Shared, Together::Yes);
            access(&file, how, items, status, Form::Blocking).map(drop)
        }

        pub fn $begin_at(_: &Process, file: File, offset: i64, items: Result<Items>) -> Result<()> {
            begin(&file, Direction::$direction, Position::At(offset), items)
        }

        pub fn $begin(_: &Process, file: File, items: Result<Items>) -> Result<()> {
            begin(&file, Direction::$direction, Position::Individual, items)
        }

        pub fn $begin_ordered(_: &Process, file: File, items: Result<Items>) -> Result<()> {
            begin(&file, Direction::$direction, Position::Shared, items)
        }
    };
    (@explicit $direction:ident, $($name:ident $together:ident),*) => {$(
        pub fn $name(
            _: &Process,
            file: File,
            offset: i64,
            items: Result<Items>,
            status: Statuses,
            form: Form,
        ) -> Result<Started> {
            let how = (Direction::$direction, Position::At(offset), Together::$together);
            access(&file, how, items, status, form)
        }
    )*};
    (@pointer $direction:ident, $($name:ident $position:ident $together:ident),*) => {$(
        pub fn $name(
            _: &Process,
            file: File,
            items: Result<Items>,
            status: Statuses,
            form: Form,
        ) -> Result<Started> {
            let how = (Direction::$direction, Position::$position, Together::$together);
            access(&file, how, items, status, form)
        }
    )*};
}

bodies!(Read: read_at read_at_all read read_all read_shared read_ordered,
    begin_read_at begin_read begin_read_ordered);
bodies!(Write: write_at write_at_all write write_all write_shared write_ordered,
    begin_write_at begin_write begin_write_ordered);

pub fn end_split(mpi: &Process, file: File, _buffer: *mut u8, status: Statuses) -> Result<()> {
    // The access is over even if it has failed.
    status.set(0, mpi.sections.completing(&file, None, || Ok(file.end_split()))??);
    Ok(())
}
