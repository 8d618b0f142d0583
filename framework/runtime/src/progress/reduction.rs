//! Reduction operations as components see them, and the op components that give their kernels.
//!
//! Invariant: a kernel in the table is one for items of its element's size. Only `ask` fills it.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use mortise_abi::op::{self, OpRef};
use mortise_abi::{Arithmetic, Buffer, Class, Kernel, Number, Reduction};
use mortise_datatype::{Category, Encoding, Predefined};
use mortise_mca::{Overrides, Record};
use mortise_op::Builtin;
use mortise_plugin::{Error, Result};

use crate::process::select::{Wanted, choose};
use crate::progress::engine::Engine;

/// What [`Reduction::user`] points to: `[left, right, out]` under a user's function. It runs outside
/// the lock, on operands that are alive as for [`Reduction::apply`].
pub(crate) type UserReduction = Box<dyn Fn(&[Buffer; 3]) -> Result<()>>;

/// The answers of the op components. No component is loaded before the first reduction.
pub(crate) struct Kernels {
    table: [[Cell<Option<Kernel>>; Builtin::ALL.len()]; Predefined::ALL.len()],
    components: OnceCell<Components>,
    /// The component behind each kernel of the table.
    pub chosen: RefCell<Vec<(Builtin, Predefined, String)>>,
}

/// Those that are open, by falling priority, and how they were chosen.
type Components = (Vec<(String, OpRef)>, Record);

impl Default for Kernels {
    fn default() -> Self {
        let table = [const { [const { Cell::new(None) }; _] }; _];
        Self { table, components: OnceCell::new(), chosen: RefCell::default() }
    }
}

impl Engine {
    /// `op` on items of `element`.
    #[inline(always)]
    pub fn reduction(self: &Rc<Self>, op: Builtin, element: Predefined) -> Result<Reduction> {
        let kernel = match self.kernels.table[element as usize][op as usize].get() {
            Some(kernel) => kernel,
            None => self.ask(op, element)?,
        };
        let identity = ((op.index() + 1) << 16) | element.index();
        // SAFETY: the module's invariant.
        Ok(unsafe { Reduction::predefined(kernel, element.size(), identity) })
    }

    /// The inverse of [`Reduction::identity`].
    pub fn reduction_with_identity(self: &Rc<Self>, identity: u32) -> Result<Reduction> {
        match operands_of(identity) {
            Some((op, element)) => self.reduction(op, element),
            None => Err(Class::OP.error(format!("no operation has the identity {identity:#x}"))),
        }
    }

    #[cold]
    fn ask(self: &Rc<Self>, op: Builtin, element: Predefined) -> Result<Kernel> {
        if !op.applies_to(element) {
            return Err(misfit(op, element.name()));
        }
        let (components, record) = self.op_components()?;
        let mut offers = components.iter().filter_map(|(name, component)| {
            Some((name, component.kernel(op.operator(), mortise_op::element(element))?))
        });
        let (name, reducer) =
            offers.next().ok_or_else(|| record.nobody().context(format!("{op} on {element}")))?;
        if reducer.item() != element.size() {
            let sizes = format!("its items have {} bytes, not {}", reducer.item(), element.size());
            return Err(Class::INTERN
                .error(format!("op/{name} has a wrong kernel for {op} on {element}"))
                .because(sizes)
                .help(format!("leave it out with `--mca op ^{name}`")));
        }
        tracing::info!(target: "op", "{op} on {element}: {name}");
        self.kernels.chosen.borrow_mut().push((op, element, name.clone()));
        let stand_in = self.process.witness.as_ref().and_then(|it| it.kernel(element.size()));
        let kernel = stand_in.unwrap_or(reducer.kernel());
        self.kernels.table[element as usize][op as usize].set(Some(kernel));
        Ok(kernel)
    }

    fn op_components(self: &Rc<Self>) -> Result<&Components> {
        if let Some(components) = self.kernels.components.get() {
            return Ok(components);
        }
        let mut ranking = self.process.mca.rank::<op::Framework>(&Overrides::default())?;
        let open = choose(&mut ranking, Wanted::All, |candidate| {
            let name = candidate.name();
            Ok((name.to_owned(), candidate.open(&super::host::new(self, candidate))?))
        })?;
        self.note_selection(ranking.record.clone());
        Ok(self.kernels.components.get_or_init(|| (open, ranking.record)))
    }
}

fn operands_of(identity: u32) -> Option<(Builtin, Predefined)> {
    let op = Builtin::from_index((identity >> 16).wrapping_sub(1));
    op.zip(Predefined::from_index(identity & 0xffff))
}

/// What a predefined reduction computes.
pub(crate) fn arithmetic(reduction: &Reduction) -> Option<Arithmetic> {
    let (op, element) = operands_of(reduction.identity())?;
    let parts = if element.category() == Category::Complex { 2 } else { 1 };
    let number = match element.encoding() {
        Encoding::Float => Number::Float((element.size() / parts) as u8),
        Encoding::LongDouble => Number::LongDouble,
        _ => Number::Other,
    };
    Some(Arithmetic { operation: op.name().into(), datatype: element.name().into(), number })
}

#[cold]
pub(crate) fn misfit(op: Builtin, subject: &str) -> Error {
    Class::OP.error(format!("op is {}, which does not apply to {subject}", op.name()))
}
