//! The interface blocks of the modules.

use super::procedure::{
    BufferUse, Deprecation, Dummy, Intent, Number, Procedure, Role, bind_c_name,
};
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    /// `mpi`: handles are integers.
    Plain,
    /// The same, but allocated memory is a `C_PTR`.
    PlainPointer,
    F08,
}

pub fn type_of(number: Number) -> &'static str {
    match number {
        Number::Integer => "integer",
        Number::Address => "integer(MPI_ADDRESS_KIND)",
        Number::Offset => "integer(MPI_OFFSET_KIND)",
        Number::Count => "integer(MPI_COUNT_KIND)",
        Number::Logical => "logical",
        // `-fdefault-real-8` would widen `double precision`.
        Number::Double => "real(8)",
    }
}

/// The interfaces of `mpi`. They are not generic, so an array's element may stand for the array.
pub fn plain(procedures: &[Procedure], prefix: &str) -> String {
    let block = |procedure: &Procedure| {
        let name = format!("{prefix}{}", procedure.name);
        let body = interface(procedure, &name, Style::Plain);
        if !procedure.allocates() {
            return format!("interface\n{body}end interface\n");
        }
        let pointer = interface(procedure, &format!("{name}_cptr"), Style::PlainPointer);
        format!("interface {name}\n{body}{pointer}end interface\n")
    };
    procedures
        .iter()
        .filter(|p| !p.large && p.deprecation != Deprecation::Removed)
        .map(block)
        .collect()
}

/// The interfaces of `mpi_f08`. Blocks with one name add up to one generic.
pub fn f08(procedures: &[Procedure], prefix: &str) -> String {
    let block = |procedure: &Procedure| {
        let body = interface(procedure, &format!("{prefix}{}", procedure.f08_name()), Style::F08);
        format!("interface {prefix}{}\n{body}end interface\n", procedure.generic())
    };
    procedures
        .iter()
        .filter(|procedure| procedure.deprecation == Deprecation::Current)
        .map(block)
        .collect()
}

fn interface(procedure: &Procedure, name: &str, style: Style) -> String {
    let mut dummies: Vec<(&str, String)> =
        procedure.visible().map(|dummy| (&*dummy.name, declaration(dummy, style))).collect();
    if procedure.has_ierror {
        let optional = if style == Style::F08 { ", optional" } else { "" };
        dummies.push(("ierror", format!("integer{optional}, intent(out) :: ierror")));
    }
    let suffix = match style == Style::F08 && procedure.is_bind_c() {
        true => format!(" &\n      bind(C, name=\"{}\")", bind_c_name(name)),
        false => String::new(),
    };
    body(name, procedure.result, &dummies, &suffix)
}

/// An interface body, from each dummy's name and declaration.
fn body(name: &str, result: Option<Number>, dummies: &[(&str, String)], suffix: &str) -> String {
    let unit = if result.is_some() { "function" } else { "subroutine" };
    let names: Vec<&str> = dummies.iter().map(|(name, _)| *name).collect();
    let lines: Vec<String> = names.chunks(4).map(|line| line.join(", ")).collect();
    let mut text = format!("  {unit} {name}({}){suffix}\n    import\n", lines.join(", &\n      "));
    let result = result.map(|number| format!("{} :: {name}", type_of(number)));
    for declaration in dummies.iter().map(|(_, declaration)| declaration).chain(&result) {
        text += &format!("    {declaration}\n");
    }
    text + &format!("  end {unit}\n")
}

fn declaration(dummy: &Dummy, style: Style) -> String {
    let Dummy { name, role, intent, shape, .. } = dummy;
    let f08 = style == Style::F08;
    let mut bounds = shape.map(|shape| format!("({shape})")).unwrap_or_default();
    let ty = match *role {
        Role::Buffer(_) | Role::Detached if !f08 => {
            return format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\n    type(*) :: {name}(*)");
        }
        Role::Callback(interface) if f08 => return format!("procedure({interface}) :: {name}"),
        Role::Callback(_) => return format!("external :: {name}"),
        Role::Buffer(BufferUse::Transient) => "type(*), dimension(..)".into(),
        Role::Buffer(_) => "type(*), dimension(..), asynchronous".into(),
        Role::Handle(ty) if f08 => format!("type({ty})"),
        Role::Status if f08 => "type(MPI_Status)".into(),
        Role::Status => {
            bounds = format!("(MPI_STATUS_SIZE{})", if shape.is_some() { ", *" } else { "" });
            "integer".into()
        }
        Role::Allocated | Role::Detached if style != Style::Plain => "type(c_ptr)".into(),
        Role::Allocated | Role::Detached | Role::Variable => type_of(Number::Address).into(),
        Role::Number(number) | Role::Word(number) => type_of(number).into(),
        Role::Text(_) => "character(*)".into(),
        Role::Handle(_) | Role::Position | Role::Weights | Role::Errcodes | Role::Omitted => {
            "integer".to_owned()
        }
    };
    let intent = match intent {
        // The callbacks may change it.
        _ if *role == Role::Variable => "",
        Intent::In => ", intent(in)",
        // Old programs pass one variable twice, and read what a call has left alone.
        Intent::Out if f08 => ", intent(out)",
        Intent::Out | Intent::Unstated => "",
    };
    format!("{ty}{intent} :: {name}{bounds}")
}

/// The abstract interfaces of `mpi_f08`'s callbacks, and its predefined callbacks.
pub fn callbacks() -> String {
    let declare = |row: &String| {
        let (name, dummies, predefined) = text::parenthesised(row)?;
        let dummies = text::items(dummies).map(callback_dummy).collect::<Option<Vec<_>>>()?;
        let predefined = predefined.split_whitespace();
        let predefined: String =
            predefined.map(|p| format!("procedure({name}) :: {p}\n")).collect();
        Some(format!(
            "abstract interface\n{}end interface\n{predefined}",
            body(name, None, &dummies, "")
        ))
    };
    let rows = text::rows(include_str!("../../data/fortran/callbacks.txt"));
    rows.iter().map(|row| declare(row).unwrap_or_else(|| panic!("bad callback: {row}"))).collect()
}

fn callback_dummy(item: &str) -> Option<(&str, String)> {
    let (name, ty) = item.split_once(": ")?;
    let ty = match ty {
        "integer" | "logical" => ty.into(),
        "address" => type_of(Number::Address).into(),
        "offset" => type_of(Number::Offset).into(),
        "count" => type_of(Number::Count).into(),
        "value" => "type(c_ptr), value".into(),
        derived => format!("type({derived})"),
    };
    Some((name, format!("{ty} :: {name}")))
}
