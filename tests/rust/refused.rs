//! What must not compile. Each marked line has just those errors, and no other line has any.
#![allow(unused, forgetting_copy_types)]

use std::mem::forget;

use mortise_mpi::prelude::*;
use mortise_mpi::{File, Lock, Result, Selection, Window};

fn read_during_a_forgotten_receive(comm: &Comm, mut data: Vec<u8>) -> Result<u8> {
    comm.scope(|scope| {
        forget(scope.receive(&mut data, 0, 0)?);
        Ok(data[0]) //~ E0502
    })
}

fn write_during_a_forgotten_send(comm: &Comm, mut data: Vec<u8>) -> Result<()> {
    comm.scope(|scope| {
        forget(scope.send(&data, 0, 0)?);
        data.clear(); //~ E0502
        Ok(())
    })
}

fn free_before_the_scope_ends(comm: &Comm) -> Result<()> {
    comm.scope(|scope| {
        let mut data = vec![0u8; 8];
        forget(scope.receive(&mut data, 0, 0)?); //~ E0597
        Ok(())
    })
}

fn receive_twice_into_one_buffer(comm: &Comm, mut data: [u8; 8]) -> Result<()> {
    comm.scope(|scope| {
        scope.receive(&mut data, 0, 0)?;
        scope.receive(&mut data, 1, 0).map(drop) //~ E0499
    })
}

fn free_during_a_collective(comm: &Comm) -> Result<()> {
    comm.scope(|scope| {
        let mut data = [0u8];
        forget(scope.allreduce_in_place(&mut data, op::Sum)?); //~ E0597
        Ok(())
    })
}

fn free_during_a_selected_send(comm: &Comm, column: &Selection<u8>) -> Result<()> {
    comm.scope(|scope| {
        let data = [0u8; 8];
        forget(scope.send_block(column.of(&data)?, 0, 0)?); //~ E0597
        Ok(())
    })
}

fn free_during_a_read(comm: &Comm, file: &File) -> Result<()> {
    comm.scope(|scope| {
        let mut data = [0u8];
        forget(scope.read(file, 0, &mut data)?); //~ E0597
        Ok(())
    })
}

fn let_a_request_escape(comm: &Comm) {
    let mut escaped = None;
    comm.scope(|scope| {
        escaped = scope.barrier().ok(); //~ E0521
        Ok(())
    });
}

fn use_a_buffer_that_a_request_owns(comm: &Comm, data: Vec<u8>) -> u8 {
    forget(comm.receive_owned(data, 0, 0));
    data[0] //~ E0382
}

fn borrow_in_a_request_that_owns(comm: &Comm) {
    let data = [0u8];
    forget(comm.start((), |scope, _| scope.send(&data, 0, 0))); //~ E0597
}

fn alias_the_sides_of_a_collective(comm: &Comm, mut data: [u8; 1]) {
    comm.allreduce(&data, &mut data, op::Sum); //~ E0502
}

fn read_before_a_get_is_complete(window: &mut Window<u8>, mut data: Vec<u8>) -> Result<u8> {
    window.fence(|epoch| {
        epoch.get(&mut data, 0, 0)?;
        Ok(data[0]) //~ E0502
    })
}

fn free_before_a_put_is_complete(window: &mut Window<u8>) -> Result<()> {
    window.lock(Lock::Shared, 0, |epoch| {
        let data = vec![0];
        epoch.put(&data, 0, 0)?; //~ E0597
        Ok(())
    })
}

fn touch_a_window_that_others_write(window: &mut Window<u8>) {
    window.fence(|_| window.local(|items| items[0])); //~ E0500 E0501
}

fn keep_a_window_s_memory(window: &mut Window<u8>) {
    let mut kept = None;
    window.local(|items| kept = Some(items)); //~ E0521
}

fn outlive_finalize() {
    let mut kept = None;
    mortise_mpi::run(|mpi| -> Result<()> {
        kept = Some(mpi.world().duplicate()); //~ E0521
        Ok(())
    });
}

fn take_a_communicator_to_a_thread(comm: Comm) {
    std::thread::scope(|threads| drop(threads.spawn(move || drop(comm)))); //~ E0277
}

fn receive_what_has_invalid_bits(comm: &Comm) {
    comm.receive(&mut [false], 0, 0); //~ E0277
}

fn use_an_operation_of_other_types(comm: &Comm) {
    comm.allreduce_one(1.0f64, op::BitOr); //~ E0277
}

#[derive(Clone, Copy, Datatype)]
struct Flagged {
    flag: bool, //~ E0277
}

#[derive(Clone, Copy, Datatype)]
enum Choice { //~ only a struct can derive `Datatype`
    Yes,
}

#[derive(Clone, Copy, Datatype)]
struct Metres {
    value: f64,
}

#[derive(Clone, Copy, Datatype)]
struct Seconds {
    value: f64,
}

impl op::Number for Metres {} //~ E0277
impl op::Op<Seconds> for op::Sum {} //~ E0277
impl op::Atomic<Seconds> for op::Sum {} //~ E0277

fn main() {}
