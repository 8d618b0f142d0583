//! Generates the Rust source of a Fortran library's entry points.
//!
//! The source expects `mortise_fortran::*` in scope, and of the ABI the type `Own`, which implements
//! `Abi`, and the integer type `Handle`, which stands for C's handles other than a file's.

use super::procedure::{Age, Dummy, Intent, Number, Procedure, Role, Text, Use, procedures};

/// The symbols of a procedure, from its name in lower case without `mpi_`.
pub type Symbols = fn(&str) -> Vec<String>;

/// Those that the standard and gfortran give.
pub fn usual_symbols(name: &str) -> Vec<String> {
    vec![format!("mpi_{name}_"), format!("pmpi_{name}_")]
}

/// The entries of every procedure. ABIs differ in the symbols of `mpi_f08`'s.
pub fn rust_entries(f08_symbols: Symbols) -> String {
    procedures().iter().map(|procedure| entries(procedure, f08_symbols)).collect()
}

/// One private function does the work, and the exported names call it.
fn entries(procedure: &Procedure, f08_symbols: Symbols) -> String {
    let short = |name: &str| name["MPI_".len()..].to_lowercase();
    let worker = format!("do_{}", short(&procedure.name));
    let parameters = parameters(procedure);
    let declared: String = parameters.iter().map(|(name, ty)| format!("{name}: {ty}, ")).collect();
    let passed: String = parameters.iter().map(|(name, _)| format!("{name}, ")).collect();
    let returns = procedure.result.map_or("()", rust_type);
    let define = |head: &str, name: &str, code: &str| {
        format!("{head} fn {name}({declared}) -> {returns} {{ unsafe {{ {code} }} }}\n")
    };
    let export = |symbols: Symbols, name: &str, code: &str| {
        let head = "#[unsafe(no_mangle)] pub unsafe extern \"C\"";
        symbols(&short(name)).iter().map(|symbol| define(head, symbol, code)).collect::<String>()
    };
    let call = format!("{worker}({passed})");
    let mut source = define("unsafe", &worker, &work(procedure));
    if !procedure.large {
        let detaches = procedure.dummies.iter().any(|dummy| dummy.role == Role::Detached);
        let scratch = if detaches { "let buffer_addr_ = &mut 0;" } else { "" };
        source += &export(usual_symbols, &procedure.name, &format!("{scratch}{call}"));
        if procedure.allocates() {
            source += &export(usual_symbols, &format!("{}_cptr", procedure.name), &call);
        }
    }
    if procedure.age == Age::Current {
        let mut call = call;
        if procedure.has_buffer() {
            source += &define("unsafe", &format!("{worker}_ts"), &(sections(procedure) + &call));
            call = format!("{worker}_ts({passed})");
        }
        source += &export(f08_symbols, &procedure.f08_name(), &call);
    }
    source
}

fn rust_type(number: Number) -> &'static str {
    match number {
        Number::Integer | Number::Logical => "i32",
        Number::Address => "isize",
        Number::Offset | Number::Count => "i64",
        Number::Double => "f64",
    }
}

/// What the address of a dummy points to.
fn pointee(dummy: &Dummy) -> &'static str {
    match dummy.role {
        Role::Number(number) | Role::Word(number) => rust_type(number),
        Role::Handle(_) | Role::Position => "i32",
        Role::Allocated | Role::Detached => "isize",
        _ => "u8",
    }
}

/// Everything goes by address, and the lengths of strings follow at the end.
fn parameters(procedure: &Procedure) -> Vec<(String, String)> {
    let dummies = procedure.visible().map(|d| (format!("{}_", d.name), pointee(d)));
    let ierror = procedure.has_ierror.then(|| ("ierror".to_owned(), "i32"));
    let addresses = dummies.chain(ierror).map(|(name, ty)| (name, format!("*mut {ty}")));
    let texts = procedure.visible().filter(|dummy| matches!(dummy.role, Role::Text(_)));
    addresses.chain(texts.map(|d| (format!("{}_len", d.name), "usize".into()))).collect()
}

/// Statements that replace each array descriptor with the address of its data.
fn sections(procedure: &Procedure) -> String {
    let mut code = String::new();
    for (index, Dummy { name, role, intent, .. }) in procedure.dummies.iter().enumerate() {
        let Role::Buffer(usage) = role else { continue };
        let array = format!("Array::at({name}_)");
        let argument = format!("c\"{name} of {}\"", procedure.generic());
        code += &match usage {
            Use::Located => format!("let {name}_ = {array}.address();\n"),
            Use::Brief => format!(
                "let mut {name} = Staged::new({array}, {}); let {name}_ = {name}.address();\n",
                *intent != Intent::In
            ),
            Use::Kept => format!(
                "let Some({name}_) = checked({array}.contiguous({argument}), ierror) else {{ return }};\n"
            ),
            Use::Typed => {
                let [count, datatype] = [1, 2].map(|next| &procedure.dummies[index + next].name);
                format!(
                    "let typed = Typed::new({array}, *{count}_, *{datatype}_, {argument});\n\
                     let Some(mut {name}) = checked(typed, ierror) else {{ return }};\n\
                     let ({name}_, {count}_, {datatype}_) = {name}.arguments();\n"
                )
            }
        };
    }
    code
}

/// How one argument reaches C.
struct Passage {
    before: String,
    /// The type of C's parameter, and what is passed for it.
    c_type: &'static str,
    value: String,
    after: String,
}

const POINTER: &str = "*mut u8";

fn work(procedure: &Procedure) -> String {
    let passages: Vec<Passage> =
        (0..procedure.dummies.len()).map(|index| passage(procedure, index)).collect();
    let each = |part: fn(&Passage) -> String| passages.iter().map(part).collect::<String>();
    let symbol = &procedure.c_symbol;
    let end = match (procedure.result, procedure.has_ierror) {
        (Some(_), _) => "result",
        (None, true) => "finish(result, ierror)",
        (None, false) => "",
    };
    let variadic = if end.is_empty() { "..." } else { "" };
    format!(
        "unsafe extern \"C\" {{ fn {symbol}({}{variadic}) -> {}; }}\n{}let result = {symbol}({});\n{}{end}",
        each(|passage| format!("_: {}, ", passage.c_type)),
        procedure.result.map_or("i32", rust_type),
        each(|passage| passage.before.clone()),
        each(|passage| format!("{}, ", passage.value)),
        each(|passage| passage.after.clone()),
    )
}

fn passage(procedure: &Procedure, index: usize) -> Passage {
    let dummy @ Dummy { name, role, intent, shape } = &procedure.dummies[index];
    let by_value = *intent == Intent::In && shape.is_none();
    let pass = |c_type, value| Passage { before: "".into(), c_type, value, after: "".into() };
    let address = || pass(POINTER, format!("{name}_.cast()"));
    let through = |before: String, value: String, after: String| Passage {
        before: format!("let mut {name} = {before};\n"),
        c_type: POINTER,
        value,
        after,
    };
    // C's variable may be wider than Fortran's.
    let widened = |c_type: &'static str| match by_value {
        true => pass(c_type, format!("*{name}_ as {c_type}")),
        false => through(
            format!("*{name}_ as {c_type}"),
            format!("(&raw mut {name}).cast()"),
            format!("*{name}_ = {name} as _;\n"),
        ),
    };
    let sentinels = |names: &str| pass(POINTER, format!("Own::translate({name}_, {names})"));
    let sized_text = procedure.dummies.get(index + 1).map(|next| next.role);
    match *role {
        Role::Number(_) if !by_value && sized_text == Some(Role::Text(Text::Sized)) => through(
            format!("capacity_in_c(*{name}_)"),
            format!("(&raw mut {name}).cast()"),
            format!("*{name}_ = length_in_fortran({name});\n"),
        ),
        Role::Number(_) if !by_value && name == "outcount" => through(
            "-1".into(),
            format!("(&raw mut {name}).cast()"),
            format!("*{name}_ = {name};\n"),
        ),
        Role::Number(_) if by_value && name.ends_with("keyval") => {
            pass("i32", format!("Own::keyval(*{name}_)"))
        }
        Role::Number(_) if by_value => pass(pointee(dummy), format!("*{name}_")),
        Role::Handle(_) if procedure.twin && by_value => pass("i32", format!("*{name}_")),
        Role::Handle(_) if procedure.twin => address(),
        Role::Handle("MPI_File") => widened("isize"),
        Role::Handle(_) => widened("Handle"),
        Role::Word(_) => widened("isize"),
        Role::Position => {
            let count = if shape.is_some() { "outcount" } else { "1" };
            Passage { after: format!("count_from_one({name}_, {count});\n"), ..address() }
        }
        Role::Buffer(_) => sentinels("BUFFERS"),
        Role::Status => sentinels("STATUSES"),
        Role::Weights => sentinels("WEIGHTS"),
        Role::Errcodes => sentinels("&[Sentinel::ErrcodesIgnore]"),
        Role::Detached => Passage { after: format!("Own::detached({name}_);\n"), ..address() },
        Role::Callback(interface) if interface.contains("conversion") => {
            pass(POINTER, format!("Own::conversion({name}_)"))
        }
        Role::Text(text) => {
            let (made, after) = string(procedure, index, text);
            through(made, format!("{name}.for_c()"), after)
        }
        Role::Omitted if procedure.name == "MPI_Info_create_env" && name == "argc" => {
            pass("i32", "0".into())
        }
        Role::Omitted => pass(POINTER, "std::ptr::null_mut()".into()),
        Role::Number(_) | Role::Variable | Role::Allocated | Role::Callback(_) => address(),
    }
}

/// The expression that makes C's string, and the statement that copies it back.
fn string(procedure: &Procedure, index: usize, text: Text) -> (String, String) {
    let name = &procedure.dummies[index].name;
    let characters = format!("Characters::new({name}_, {name}_len)");
    let store = format!("{name}.store({characters});\n");
    // Only the root's lists have an end.
    let list = |call: &str| {
        format!("match is_root(*root_, *comm_) {{ true => {call}, false => Strings::default() }}")
    };
    let made = match text {
        Text::Stripped => format!("{characters}.stripped()"),
        Text::Indented => format!("{characters}.trimmed()"),
        Text::Limited => {
            let length = procedure.dummies.get(index + 1).filter(|next| next.name == "resultlen");
            let cut = length.map(|_| format!("{name}.cut_length(resultlen_, {name}_len);\n"));
            return ("Answer::longest()".into(), store + &cut.unwrap_or_default());
        }
        Text::Sized => {
            return (format!("Answer::of(*{}_)", procedure.dummies[index - 1].name), store);
        }
        Text::Commands => list(&format!("Strings::commands({characters}, *count_)")),
        Text::Arguments => list(&format!("Strings::arguments::<Own>({characters})")),
        Text::ArgumentLists => list(&format!("Strings::lists::<Own>({characters}, *count_)")),
    };
    (made, String::new())
}
