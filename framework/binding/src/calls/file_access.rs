//! Reading and writing files. The functions differ in direction, position and who takes part.

use mortise_runtime::file::{Direction, File, Position, Together};

use crate::kind::Items;
use crate::status::Statuses;
use crate::{Form, Process, Result, Started};

fn access(
    file: &File,
    (direction, position, together): (Direction, Position, Together),
    items: &Items,
    status: Statuses,
    form: Form,
) -> Result<Started> {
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

        pub fn $ordered(_: &Process, file: File, items: Items, status: Statuses) -> Result<()> {
            let how = (Direction::$direction, Position::Shared, Together::Yes);
            access(&file, how, &items, status, Form::Blocking).map(drop)
        }

        pub fn $begin_at(_: &Process, file: File, offset: i64, items: Items) -> Result<()> {
            file.begin_split(Direction::$direction, Position::At(offset), items.data())
        }

        pub fn $begin(_: &Process, file: File, items: Items) -> Result<()> {
            file.begin_split(Direction::$direction, Position::Individual, items.data())
        }

        pub fn $begin_ordered(_: &Process, file: File, items: Items) -> Result<()> {
            file.begin_split(Direction::$direction, Position::Shared, items.data())
        }
    };
    (@explicit $direction:ident, $($name:ident $together:ident),*) => {$(
        pub fn $name(
            _: &Process,
            file: File,
            offset: i64,
            items: Items,
            status: Statuses,
            form: Form,
        ) -> Result<Started> {
            let how = (Direction::$direction, Position::At(offset), Together::$together);
            access(&file, how, &items, status, form)
        }
    )*};
    (@pointer $direction:ident, $($name:ident $position:ident $together:ident),*) => {$(
        pub fn $name(
            _: &Process,
            file: File,
            items: Items,
            status: Statuses,
            form: Form,
        ) -> Result<Started> {
            let how = (Direction::$direction, Position::$position, Together::$together);
            access(&file, how, &items, status, form)
        }
    )*};
}

bodies!(Read: read_at read_at_all read read_all read_shared read_ordered,
    begin_read_at begin_read begin_read_ordered);
bodies!(Write: write_at write_at_all write write_all write_shared write_ordered,
    begin_write_at begin_write begin_write_ordered);

pub fn end_split(_: &Process, file: File, _buffer: *mut u8, status: Statuses) -> Result<()> {
    status.set(0, file.end_split()?);
    Ok(())
}
