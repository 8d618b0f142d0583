//! op: the kernels of the predefined reduction operations.

use std::ffi::c_void;
use std::mem::transmute;
use std::rc::Rc;

use mortise_sdk::op::{self, Op, OpRef, Operator, Reducer};
use mortise_sdk::plugin::{ComponentRef, ParamSpec};
use mortise_sdk::{self as sdk, Result};

use crate::component::{self, Base, Create, Declaration, Guard, Instance};

/// A predefined datatype as a kernel sees it. Its parts are packed: an MPI_DOUBLE_INT is 12 bytes.
#[repr(C)]
pub struct Element {
    /// The number, each part of a complex one, or the value of a pair.
    pub value: Scalar,
    /// The index of a pair.
    pub index: Scalar,
    pub is_complex: bool,
    pub is_pair: bool,
    /// Bytes of the whole.
    pub size: usize,
}

/// An [`op::Scalar`] as a number, which C can compare.
#[repr(transparent)]
pub struct Scalar(u16);

impl From<op::Element> for Element {
    fn from(element: op::Element) -> Self {
        let (value, index, is_complex, is_pair) = match element {
            op::Element::Single(value) => (value, value, false, false),
            op::Element::Complex(part) => (part, part, true, false),
            op::Element::Pair(value, index) => (value, index, false, true),
        };
        // SAFETY: a scalar is two bytes, with no padding.
        let [value, index] = unsafe { transmute::<[op::Scalar; 2], [Scalar; 2]>([value, index]) };
        Self { value, index, is_complex, is_pair, size: element.size() }
    }
}

/// `out[i] = left[i] op right[i]` for `count` elements at any alignment. `out` may be `left` or
/// `right`. The host calls it directly, so in C++ it must be `noexcept`.
pub type Kernel = Option<
    unsafe extern "C" fn(left: *const c_void, right: *const c_void, out: *mut c_void, count: usize),
>;

#[repr(C)]
pub struct OpComponent {
    pub base: Base,
    /// Its kernel, or NULL to leave the pair to the next component. The host asks at most once for
    /// each operation and datatype, and only about pairs that MPI defines.
    pub kernel: Option<
        unsafe extern "C-unwind" fn(
            component: *mut c_void,
            operation: Operator,
            element: Element,
        ) -> Kernel,
    >,
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_op_register(create: Create) {
    component::register::<OpComponent>(create);
}

/// For `MORTISE_COMPONENT`.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_op_create(
    declaration: &'static OpComponent,
    guard: Guard,
) -> ComponentRef {
    component::create(declaration, guard)
}

impl Declaration for OpComponent {
    type Framework = op::Framework;

    fn base(&self) -> &Base {
        &self.base
    }

    fn validate(&self) -> Result<Vec<ParamSpec>> {
        component::require(&[("kernel", self.kernel.is_some())]).map(|()| Vec::new())
    }

    fn module(&'static self, instance: Rc<Instance>) -> Result<OpRef> {
        Ok(OpRef::new(Kernels(self, instance)))
    }
}

struct Kernels(&'static OpComponent, Rc<Instance>);

impl Op for Kernels {
    fn kernel(&self, operator: Operator, element: op::Element) -> Option<Reducer> {
        let ask = self.0.kernel?;
        // SAFETY: A1. The two types of kernel differ only in what their pointers point to.
        unsafe {
            let kernel = self.1.enter_or_abort("kernel", |it| ask(it, operator, element.into()))?;
            Some(Reducer::new(transmute::<Kernel, Option<sdk::Kernel>>(kernel)?, element.size()))
        }
    }
}
