//! Parameters. The host parses and checks each value, and stores it in the component's struct.

use std::ffi::{CString, c_char};

use mortise_sdk::plugin::{Kind, ParamSpec, Value};
use mortise_sdk::{Error, Result};

use crate::{items, text};

/// The parameter `<framework>_<component>_<name>`.
#[repr(C)]
pub struct Param {
    /// `MORTISE_FIELD` fills in these three from a field of the component's struct. That is a
    /// `const char *` for text, a path or a list, and else an integer or a `bool`.
    pub name: *const c_char,
    pub offset: usize,
    pub size: usize,
    /// An integer, unless it says otherwise. A duration is stored as nanoseconds.
    pub kind: Kind,
    pub help: *const c_char,
    /// As a user would type it, such as "8KiB".
    pub default_value: *const c_char,
    /// Such as "1..=64", "64B..=1MiB" or "1..".
    pub range: *const c_char,
    /// For a choice: the names, with commas between. They are stored as 0, 1 and so on.
    pub choices: *const c_char,
    /// All ranks of a job must have the same value.
    pub agreed: bool,
}

/// `MORTISE_LIST` makes it from an array.
#[repr(C)]
pub struct Params {
    pub items: *const Param,
    pub count: usize,
}

impl Params {
    pub(crate) fn all(&self) -> &[Param] {
        // SAFETY: A1.
        unsafe { items(self.items, self.count) }
    }
}

impl Param {
    fn is_text(&self) -> bool {
        [Kind::TEXT, Kind::PATH, Kind::LIST].contains(&self.kind)
    }

    /// Its declaration, given the bytes of the struct that holds it.
    pub(crate) fn spec(&self, struct_size: usize) -> Result<ParamSpec> {
        let [name, help, default, range, choices] =
            [self.name, self.help, self.default_value, self.range, self.choices]
                // SAFETY: A1.
                .map(|pointer| unsafe { text(pointer) });
        let sizes: &[usize] = if self.is_text() { &[size_of::<&c_char>()] } else { &[1, 2, 4, 8] };
        let faults = [
            (name.is_empty(), "needs `MORTISE_FIELD`"),
            (help.is_empty(), "needs a `help`"),
            (self.offset.saturating_add(self.size) > struct_size, "lies outside `base.size`"),
            (!sizes.contains(&self.size), "has a field whose type does not fit its `kind`"),
            (
                (self.kind == Kind::CHOICE) == choices.is_empty(),
                "needs both `choices` and their kind",
            ),
        ];
        if let Some((_, fault)) = faults.iter().find(|(is_so, _)| *is_so) {
            return Err(Error::other(format!("the parameter `{name}` {fault}")));
        }
        let mut spec = match self.kind {
            Kind::CHOICE => ParamSpec::choice(&name, (0..).zip(choices.split(',').map(str::trim))),
            kind => ParamSpec::new(&name, kind),
        };
        // The field may be signed, so its top bit is no part of the magnitude.
        spec.max = i64::MAX >> (64 - 8 * self.size);
        (spec.min, spec.agreed) = (spec.min.max(-1 - spec.max), self.agreed);
        let spec = spec.help(&help).range(&range);
        Ok(if self.default_value.is_null() { spec } else { spec.default(&default) })
    }

    /// Writes `value` to its field. Gives the text, if any, to which the field then points.
    ///
    /// # Safety
    /// `spec` has accepted the size of the struct at `component`, which is writable.
    pub(crate) unsafe fn store(&self, value: &Value, component: *mut u8) -> Option<CString> {
        let text = self.is_text().then(|| CString::new(&*value.text).unwrap_or_default());
        // SAFETY: by the contract above; `spec` has checked the field's place and size.
        unsafe {
            let field = component.add(self.offset);
            match (&text, self.size) {
                (Some(text), _) => field.cast::<*const c_char>().write_unaligned(text.as_ptr()),
                (None, 1) => field.write(value.number as u8),
                (None, 2) => field.cast::<i16>().write_unaligned(value.number as i16),
                (None, 4) => field.cast::<i32>().write_unaligned(value.number as i32),
                (None, _) => field.cast::<i64>().write_unaligned(value.number),
            }
        }
        text
    }
}
