//! Generates the Rust source of a C library's entry points.
//!
//! The source expects `mortise_binding::prelude::*` in scope, and three things of the ABI: a constant
//! `ABI`, the type `Handle`, and its `MPI_MAX_` limits.

use crate::fortran::{self, Route};
use crate::function::{Argument, Direction, Form, Function, Parameter};
use crate::kind::Kind;
use crate::text;

/// The `MPI_` and `PMPI_` entries of these functions, and their twins for Fortran.
pub fn rust_entries(functions: &[Function], route: Route) -> String {
    let entries = functions.iter().map(|function| entries(function, route));
    entries.chain(fortran::twins(functions, route).iter().map(twin)).collect()
}

/// An entry whose module gives `ABI` and `Handle` Fortran's meanings.
fn twin(function: &Function) -> String {
    let (symbol, (signature, _)) = (fortran::twin_symbol(function), signature(function));
    let language = if fortran::has_short_attributes(function) { "OldFortran" } else { "Fortran" };
    format!(
        "mod {symbol} {{ use super::*; type Handle = i32;\n\
         const ABI: &Abi = &super::ABI.for_fortran(Language::{language});\n\
         #[unsafe(no_mangle)] pub unsafe extern \"C\" fn {symbol}{signature} {{ unsafe {{ {} }} }} }}\n",
        code(function, false)
    )
}

/// The parameters and the result, and the arguments that pass the parameters on.
fn signature(function: &Function) -> (String, String) {
    let (mut declared, mut passed) = (String::new(), String::new());
    for (argument, parameter) in function.parameters() {
        let by_address = is_pointer(argument, parameter);
        let rust_type =
            if by_address { "*mut u8" } else { rust_type(parameter.kind, function.large) };
        declared += &format!("{}_: {rust_type}, ", parameter.name);
        passed += &format!("{}_, ", parameter.name);
    }
    let returns = function.returns.map_or("i32", |kind| rust_type(kind, false));
    (format!("({declared}) -> {returns}"), passed)
}

fn entries(function: &Function, route: Route) -> String {
    let name = &function.name;
    let (signature, passed) = signature(function);
    let export = |attribute: &str, name: &str, code: &str| {
        format!(
            "#[unsafe(no_mangle)] {attribute}\npub unsafe extern \"C\" fn {name}{signature} {{\n\
             unsafe {{ {code} }}\n}}\n"
        )
    };
    let mut guarded = code(function, function.has("hot"));
    if let Some(key) = fortran::announced_key(function).filter(|_| route == Route::Profiled) {
        let (token, twin) =
            (fortran::token(name, &format!("{key}_")), fortran::twin_symbol(function));
        guarded = format!(
            "if calls::fortran::take_announcement({token}) {{ return {twin}::{twin}({passed}); }}\n{guarded}"
        );
    }
    // The other name is a jump, so that the code is compiled once.
    export("#[inline(never)]", &format!("P{name}"), &guarded)
        + &export("", name, &format!("P{name}({passed})"))
}

fn rust_type(kind: &Kind, large: bool) -> &'static str {
    match kind.c_type(large) {
        "int" | "MPI_Fint" | "MPI_T_cb_safety" | "MPI_T_source_order" => "i32",
        "MPI_Count" | "MPI_Offset" => "i64",
        "double" => "f64",
        "MPI_Aint" | "MPI_File" => "isize",
        other if other.starts_with("MPI_T_") => "isize",
        other if other.ends_with("void *") => "isize",
        _ => "Handle",
    }
}

fn is_pointer(argument: &Argument, parameter: &Parameter) -> bool {
    argument.direction.writes() || parameter.array || parameter.kind.is_pointer()
}

/// The expression that wraps a parameter as a `Value` or a `Pointer`.
fn wrap(function: &Function, argument: &Argument, parameter: &Parameter) -> String {
    let Parameter { name, kind, .. } = parameter;
    let set = &kind.set;
    if !is_pointer(argument, parameter) {
        return format!("Value::new(ABI, Set::{set}, {name}_ as i64, {name:?})");
    }
    let element = match kind.c_type(function.large) {
        // What a reduction's callback is given by address is its count.
        "MPI_User_function_c *" | "MPI_Datarep_conversion_function_c *" => "i64",
        "MPI_User_function *" | "MPI_Datarep_conversion_function *" => "i32",
        other if other.contains("int ") => "i32",
        _ => rust_type(kind, function.large),
    };
    format!("Pointer::new::<{element}>(ABI, Set::{set}, {name}_, {name:?})")
}

/// The argument whose error handler the call's errors go to.
fn subject(function: &Function) -> Option<&Argument> {
    function.arguments.iter().find(|argument| {
        matches!(argument.check, "comm" | "win" | "file" | "session")
            && argument.direction != Direction::Out
    })
}

/// The subject of a call that makes an object from no other, and is given the handler for it.
fn given_handler(function: &Function) -> Option<String> {
    let find = |checks: &[&str], direction| {
        let fits = |it: &&Argument| checks.contains(&it.check) && it.direction == direction;
        function.arguments.iter().find(fits)
    };
    let handler = find(&["errhandler"], Direction::In)?;
    let made = find(&["comm", "session"], Direction::Out)?.check;
    Some(format!("Subject::new_{made}({})", wrap(function, handler, &handler.parameters[0])))
}

fn call(function: &Function) -> String {
    let name = &function.name;
    let subject = match subject(function) {
        // Files report to the handler of the null file until they are open.
        _ if ["MPI_File_open", "MPI_File_delete"].contains(&&**name)
            || name.starts_with("MPI_Register_datarep") =>
        {
            "Subject::NO_FILE".into()
        }
        _ if function.has("anythread") => "Subject::ANY_THREAD".into(),
        _ if name.starts_with("MPI_T_") => "Subject::TOOL".into(),
        Some(argument) => {
            let wrapped = wrap(function, argument, &argument.parameters[0]);
            let make = if argument.direction.writes() { "behind" } else { "of" };
            format!("Subject::{make}({wrapped})")
        }
        None => given_handler(function).unwrap_or("Subject::NONE".into()),
    };
    let anytime = function.has("anytime") || name.starts_with("MPI_T_");
    let communicates = function.has("communicates");
    format!(
        "Call {{ site: &Site {{ function: const {{ Function::named({name:?}) }}, abi: ABI, \
         anytime: {anytime}, communicates: {communicates} }}, subject: {subject} }}"
    )
}

/// If it `is_hot`, the guard is inlined.
fn code(function: &Function, is_hot: bool) -> String {
    let Some(body) = &function.body else {
        return format!("guard::unsupported({})", call(function));
    };
    if let Some(returns) = function.returns {
        let arguments = function.parameters().map(|(_, each)| format!("{}_ as _, ", each.name));
        let mut arguments: String = arguments.collect();
        if function.has("abi") {
            // It converts a handle, which is either its argument or its result.
            let mut kinds = function.parameters().map(|(_, each)| each.kind);
            let handle = kinds.find(|kind| kind.set != "Plain").unwrap_or(returns);
            arguments += &format!("ABI, Set::{}", handle.set);
        }
        return format!("calls::{body}({arguments}) as _");
    }
    let mut glue = Glue::default();
    // The subject goes first: other checks need it, and its error is the one to report.
    let subject = subject(function);
    let is_subject = |argument: &&Argument| subject.is_some_and(|s| std::ptr::eq(s, *argument));
    for argument in subject.into_iter().chain(function.arguments.iter().filter(|a| !is_subject(a)))
    {
        glue.checks += &check(function, argument);
    }
    function.arguments.iter().for_each(|argument| glue.pass(function, argument));
    glue.pass_form(function);
    let Glue { checks, inputs, outputs, stores } = glue;
    let (guard, closure) = match is_hot {
        true => ("hot", "#[inline(always)] |mpi|"),
        false if function.has("lockless") => ("lockless", "&|mpi|"),
        false => ("cold", "&|mpi|"),
    };
    format!(
        "guard::{guard}({}, {closure} {{\n{checks}let ({}) = calls::{body}(mpi, {})?;\n{stores}Ok(())\n}})",
        call(function),
        outputs.join(", "),
        inputs.join(", "),
    )
}

/// Statements that bind an argument's first name to its checked input, and each `name_out` to an output.
fn check(function: &Function, argument: &Argument) -> String {
    let Argument { parameters, direction, check, context, .. } = argument;
    let Parameter { name, array, .. } = &parameters[0];
    let wrapped: Vec<String> = parameters.iter().map(|p| wrap(function, argument, p)).collect();
    let outputs = |required: &str| -> String {
        let bind =
            |(p, wrapped): (&Parameter, _)| format!("let {}_out = {wrapped}{required};\n", p.name);
        parameters.iter().zip(&wrapped).map(bind).collect()
    };
    let all = wrapped.join(", ");
    // Which datatypes an operation applies to depends on the ABI.
    let all = if check.starts_with("operands") { format!("ABI, {all}") } else { all };
    if let Some(capacity) = &argument.capacity {
        let capacity = match text::parenthesised(capacity) {
            Some((measure, of, _)) => format!("kind::measure::{measure}(&{of})"),
            None => capacity.clone(),
        };
        let check = if *array { "array" } else { check };
        return format!("let {name} = kind::{check}(mpi, {all}, {capacity})?;\n");
    }
    let input = match (direction, array, context) {
        _ if argument.absent => "Statuses::IGNORED".into(),
        (Direction::Out, false, _) if *check == "comm" => {
            return outputs(".required()?") + &format!("{name}_out.preset_null_comm();\n");
        }
        (Direction::Out, false, _) => return outputs(".required()?"),
        (Direction::Out | Direction::Optional, ..) => return outputs(""),
        (Direction::InOut, false, _) => {
            let input = format!("let {name} = kind::{check}(mpi, {name}_out.get(0))?;\n");
            return outputs(".required()?") + &input;
        }
        (Direction::OutParam, ..) => format!("kind::out_param(mpi, {all})?"),
        (Direction::Later | Direction::InOut, ..) | (Direction::In, true, None) => all,
        (Direction::In, true, Some(length)) => format!("{all}.read(mpi, {length}, kind::{check})?"),
        (Direction::In, false, Some(other)) => format!("kind::{check}(mpi, {all}, &{other})?"),
        (Direction::In, false, None) => format!("kind::{check}(mpi, {all})?"),
    };
    format!("let {name} = {input};\n")
}

/// The pieces of the closure that stands between an entry point and its body.
#[derive(Default)]
struct Glue {
    checks: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
    stores: String,
}

impl Glue {
    fn pass(&mut self, function: &Function, argument: &Argument) {
        let Parameter { name, array, kind } = &argument.parameters[0];
        let direction = argument.direction;
        if !matches!(direction, Direction::Out | Direction::Optional) {
            self.inputs.push(name.clone());
        }
        let by_body = direction == Direction::OutParam || (direction == Direction::InOut && *array);
        if !direction.writes() || by_body {
            return;
        }
        self.outputs.push(name.clone());
        self.stores += &match (&argument.context, argument.parameters.get(1)) {
            (Some(limit), length) if kind.name == "string" => {
                let store = format!("{name}_out.store_text(&{name}, MPI_{limit} as usize)");
                match length {
                    Some(length) => format!("{}_out.store(mpi, {store})?;\n", length.name),
                    None => format!("{store};\n"),
                }
            }
            _ if *array => format!("{name}_out.store_all(mpi, {name})?;\n"),
            _ if name == "request" && function.form.is_some() => {
                "request_out.store(mpi, Maybe(request))?;\n".into()
            }
            _ => format!("{name}_out.store(mpi, {name})?;\n"),
        };
    }

    fn pass_form(&mut self, function: &Function) {
        if function.has("sized") {
            self.inputs.push(format!("Width::{}", if function.large { "Large" } else { "Int" }));
        }
        if function.has("abi") {
            self.inputs.push("ABI".into());
        }
        match function.form {
            Some(Form::Blocking) => {
                self.inputs.push("Form::Blocking".into());
                self.outputs.push("_".into());
            }
            Some(Form::Nonblocking) => self.inputs.push("Form::Nonblocking".into()),
            Some(Form::Persistent) => {
                // A collective's info is checked, but no hint is defined for it.
                self.inputs.retain(|input| input != "info");
                self.inputs.push("Form::Persistent".into());
            }
            None => {}
        }
    }
}
