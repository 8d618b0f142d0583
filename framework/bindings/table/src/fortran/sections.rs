//! Generates what an entry of `mpi_f08` does with its buffers, which come as array descriptors.

use super::procedure::{BufferUse, Dummy, Intent, Procedure, Role};

/// Code that replaces each descriptor with an address, makes `call`, and hands the copies of array
/// sections to the operation that it has started.
pub fn wrap_call(procedure: &Procedure, call: &str) -> String {
    let (mut before, mut after) = (String::new(), String::new());
    for (index, Dummy { name, role, .. }) in procedure.dummies.iter().enumerate() {
        let Role::Buffer(usage) = *role else { continue };
        before += &replace(procedure, index, usage);
        if matches!(usage, BufferUse::Typed | BufferUse::Partitioned | BufferUse::Retained) {
            after += &format!("if let Some(copy) = {name}.copy() {{ {} }}\n", keep(procedure));
        }
    }
    if after.is_empty() {
        return before + call;
    }
    format!(
        "{before}let mut code = 0; {{ let ierror = &raw mut code; {call}; }}\n\
         if code == 0 {{ {after} }} finish(code, ierror)"
    )
}

fn replace(procedure: &Procedure, index: usize, usage: BufferUse) -> String {
    let Dummy { name, intent, .. } = &procedure.dummies[index];
    let (array, written) = (format!("Array::at({name}_)"), *intent != Intent::In);
    let argument = format!("c\"{name}\"");
    let next = |place: usize| &*procedure.dummies[index + place].name;
    // The section may change these arguments, so the call is given variables of our own.
    let (changed, section) = match usage {
        BufferUse::AddressOnly => return format!("let {name}_ = {array}.address();\n"),
        BufferUse::Transient | BufferUse::Retained => {
            (vec![], format!("staged({array}, {written})"))
        }
        BufferUse::Typed => (
            vec![next(1), next(2)],
            format!("typed({array}, {written}, &mut {}, &mut {}, {argument})", next(1), next(2)),
        ),
        BufferUse::Partitioned => (
            vec!["count"],
            format!(
                "partitioned({array}, {written}, *partitions_, &mut count, *datatype_, {argument})"
            ),
        ),
        BufferUse::Contiguous => {
            (vec!["size"], format!("contiguous({array}, &mut size, {argument})"))
        }
    };
    let read: String = changed.iter().map(|it| format!("let mut {it} = *{it}_; ")).collect();
    let lent: String = changed.iter().map(|it| format!("let {it}_ = &raw mut {it}; ")).collect();
    format!("{read}let {name} = Section::{section}; {lent}let {name}_ = {name}.address();\n")
}

/// Statements that give `copy` to whatever completes the operation.
fn keep(procedure: &Procedure) -> String {
    let has = |name: &str| procedure.dummies.iter().any(|dummy| dummy.name == name);
    let request = if has("request") { "keep_for_request(copy, *request_);" } else { "" };
    match (has("win"), has("request")) {
        (true, has_request) => {
            format!(
                "{request}keep_for_window(copy, *target_rank_, *win_, {});",
                i32::from(has_request)
            )
        }
        (false, true) => request.into(),
        (false, false) => "keep_for_file(copy, *fh_ as isize);".into(),
    }
}
