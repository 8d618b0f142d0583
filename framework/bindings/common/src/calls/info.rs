//! Info objects.

use mortise_runtime::Info;

use super::world;
use crate::constants::{MPI_MAX_INFO_KEY, MPI_MAX_INFO_VAL, Set};
use crate::kind::TextBuffer;
use crate::objects::SharedInfo;
use crate::value::bad;
use crate::{Class, Maybe, Pointer, Process, Result};

pub fn create(_: &Process) -> Result<Info> {
    Ok(Info::default())
}

/// The command line comes from the system, so the program's copy is not needed.
pub fn create_env(mpi: &Process, _argc: i32, _argv: Pointer) -> Result<Info> {
    Ok(world::environment(mpi))
}

pub fn dup(_: &Process, info: SharedInfo) -> Result<Info> {
    Ok(info.lock().clone())
}

pub fn free(mpi: &Process, info: SharedInfo) -> Result<Option<SharedInfo>> {
    mpi.require_not_predefined(Set::Info, "info", &info)?;
    mpi.infos.release(&info);
    Ok(None)
}

fn checked(key: &[u8]) -> Result<&[u8]> {
    if key.is_empty() || key.len() >= MPI_MAX_INFO_KEY as usize {
        let reason = format_args!("a key has from 1 to {} bytes", MPI_MAX_INFO_KEY - 1);
        return Err(bad(
            Class::INFO_KEY,
            "key",
            format_args!("{:.40?}", String::from_utf8_lossy(key)),
            reason,
        ));
    }
    Ok(key)
}

pub fn set(_: &Process, info: SharedInfo, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
    if value.len() > MPI_MAX_INFO_VAL as usize {
        let length = format_args!("{} bytes long", value.len());
        return Err(bad(Class::INFO_VALUE, "value", length, "that is over MPI_MAX_INFO_VAL"));
    }
    info.lock().set_bytes(checked(&key)?, &value);
    Ok(())
}

pub fn delete(_: &Process, info: SharedInfo, key: Vec<u8>) -> Result<()> {
    match info.lock().remove(checked(&key)?) {
        true => Ok(()),
        false => Err(bad(
            Class::INFO_NOKEY,
            "key",
            format_args!("{:?}", String::from_utf8_lossy(&key)),
            "it is not set",
        )),
    }
}

pub fn get(
    mpi: &Process,
    info: SharedInfo,
    key: Vec<u8>,
    len: usize,
    value: TextBuffer,
) -> Result<bool> {
    Ok(get_string(mpi, info, key, len + 1, value)?.1)
}

pub fn get_string(
    _: &Process,
    info: SharedInfo,
    key: Vec<u8>,
    capacity: usize,
    value: TextBuffer,
) -> Result<(usize, bool)> {
    let info = info.lock();
    let Some(text) = info.get_bytes(checked(&key)?) else { return Ok((capacity, false)) };
    value.put(text)?;
    Ok((text.len() + 1, true))
}

pub fn get_valuelen(_: &Process, info: SharedInfo, key: Vec<u8>) -> Result<(Maybe<usize>, bool)> {
    let len = info.lock().get_bytes(checked(&key)?).map(<[u8]>::len);
    Ok((Maybe(len), len.is_some()))
}

pub fn get_nkeys(_: &Process, info: SharedInfo) -> Result<usize> {
    Ok(info.lock().key_count())
}

pub fn get_nthkey(_: &Process, info: SharedInfo, n: usize) -> Result<Vec<u8>> {
    let info = info.lock();
    let key = info.nth_key(n).map(Vec::from);
    key.ok_or_else(|| bad(Class::ARG, "n", n, format_args!("there are {} keys", info.key_count())))
}
