//! The part of the PMIx client's ABI that is used. It is the same in versions 3 to 6.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

mortise_foreign::declare! {
    const PMIX_SUCCESS: c_int = 0;
    const PMIX_OPERATION_SUCCEEDED: c_int = -157;
    const PMIX_ERR_NOT_SUPPORTED: c_int = -47;
    const PMIX_RANK_WILDCARD: u32 = u32::MAX - 1;
    const PMIX_GLOBAL: u8 = 3;
    const PMIX_BOOL: u16 = 1;
    const PMIX_STRING: u16 = 3;
    const PMIX_INT: u16 = 6;
    const PMIX_INT32: u16 = 9;
    const PMIX_UINT32: u16 = 14;
    const PMIX_BYTE_OBJECT: u16 = 27;

    struct pmix_proc {
        nspace: [u8; 256],
        rank: u32,
    }
    struct pmix_byte_object {
        bytes: *mut u8,
        size: usize,
    }
    struct pmix_value {
        r#type: u16,
        data: Data,
    }
    struct pmix_info {
        key: [u8; 512],
        flags: u32,
        value: pmix_value,
    }
    struct pmix_pdata {
        proc: pmix_proc,
        key: [u8; 512],
        value: pmix_value,
    }
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub number: u32,
    pub string: *mut c_char,
    pub bytes: std::mem::ManuallyDrop<pmix_byte_object>,
    pub largest: [usize; 3],
}

pub type Callback = unsafe extern "C" fn(c_int, *mut c_void);

pub struct Functions {
    pub init: unsafe extern "C" fn(*mut pmix_proc, *const pmix_info, usize) -> c_int,
    pub finalize: unsafe extern "C" fn(*const pmix_info, usize) -> c_int,
    pub abort: unsafe extern "C" fn(c_int, *const c_char, *const pmix_proc, usize) -> c_int,
    pub put: unsafe extern "C" fn(u8, *const c_char, *mut pmix_value) -> c_int,
    pub commit: unsafe extern "C" fn() -> c_int,
    pub fence_nb: unsafe extern "C" fn(
        *const pmix_proc,
        usize,
        *const pmix_info,
        usize,
        Callback,
        *mut c_void,
    ) -> c_int,
    pub get: unsafe extern "C" fn(
        *const pmix_proc,
        *const c_char,
        *const pmix_info,
        usize,
        *mut *mut pmix_value,
    ) -> c_int,
    pub publish: unsafe extern "C" fn(*const pmix_info, usize) -> c_int,
    pub lookup: unsafe extern "C" fn(*mut pmix_pdata, usize, *const pmix_info, usize) -> c_int,
    pub unpublish: unsafe extern "C" fn(*const *const c_char, *const pmix_info, usize) -> c_int,
    pub error_string: unsafe extern "C" fn(c_int) -> *const c_char,
}
