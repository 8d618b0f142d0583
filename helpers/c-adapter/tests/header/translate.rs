//! Rust's declarations as C's. Whatever has no translation is a panic.

use syn::{Attribute, Expr, FnArg, GenericArgument, Item, Lit, Meta, Pat, PathArguments};
use syn::{ItemFn, ItemStruct, ItemType, ReturnType, Type, Visibility};

const WIDTH: usize = 100;

/// Handles, which are pointers to what C cannot look into.
const HANDLES: [&str; 2] = ["Error", "ComponentRef"];

/// `TeamShape` is `mortise_team_shape`.
pub fn type_name(rust: &str) -> String {
    let words = rust.chars().map(|letter| match letter.is_uppercase() {
        true => format!("_{}", letter.to_lowercase()),
        false => letter.into(),
    });
    format!("mortise{}", words.collect::<String>())
}

/// The declaration of an item that C can see.
pub fn item(item: &Item) -> Option<String> {
    let (attributes, text) = match item {
        Item::Struct(it) if is_public(&it.vis) && is_repr_c(it) => (&it.attrs, structure(it)),
        Item::Type(it) if is_public(&it.vis) => (&it.attrs, alias(it)),
        Item::Fn(it) if it.sig.abi.is_some() && is_public(&it.vis) => (&it.attrs, function(it)),
        _ => return None,
    };
    Some(comment(&docs(attributes), "") + &text + "\n")
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

fn is_repr_c(item: &ItemStruct) -> bool {
    let lists = item.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("repr")).any(|list| list.tokens.to_string() == "C")
}

fn structure(item: &ItemStruct) -> String {
    let fields = item.fields.iter().map(|field| {
        let declaration = declare(&field.ty, &field.ident.as_ref().unwrap().to_string());
        comment(&docs(&field.attrs), "    ") + &statement(&declaration, "    ")
    });
    let name = type_name(&item.ident.to_string());
    format!("struct {name} {{\n{}}};\n", fields.collect::<String>())
}

fn alias(item: &ItemType) -> String {
    // The host calls a kernel with no guard in between.
    let promise = if item.ident == "Kernel" { " MORTISE_NOEXCEPT" } else { "" };
    let declaration = declare(&item.ty, &type_name(&item.ident.to_string()));
    statement(&format!("typedef {declaration}{promise}"), "")
}

fn function(item: &ItemFn) -> String {
    let arguments = item.sig.inputs.iter().map(|input| match input {
        FnArg::Typed(argument) if let Pat::Ident(name) = &*argument.pat => {
            declare(&argument.ty, &name.ident.to_string())
        }
        _ => panic!("an argument of `{}` has no plain name", item.sig.ident),
    });
    statement(&callable(&item.sig.ident.to_string(), arguments, &item.sig.output), "")
}

fn callable(name: &str, arguments: impl Iterator<Item = String>, output: &ReturnType) -> String {
    let arguments = arguments.reduce(|all, next| format!("{all}, {next}"));
    let declarator = format!("{name}({})", arguments.as_deref().unwrap_or("void"));
    match output {
        ReturnType::Default => format!("void {declarator}"),
        ReturnType::Type(_, result) => declare(result, &declarator),
    }
}

/// Declares `declarator` to have the type `ty`.
fn declare(ty: &Type, declarator: &str) -> String {
    let pointer = |target: &Type, is_mutable: bool| {
        let qualifier = if is_mutable { "" } else { "const " };
        format!("{qualifier}{}", declare(target, &format!("*{declarator}")))
    };
    match ty {
        Type::Ptr(it) => pointer(&it.elem, it.mutability.is_some()),
        Type::Reference(it) => pointer(&it.elem, it.mutability.is_some()),
        Type::BareFn(it) => {
            let arguments = it.inputs.iter().map(|argument| {
                declare(&argument.ty, &argument.name.as_ref().unwrap().0.to_string())
            });
            callable(&format!("(*{declarator})"), arguments, &it.output)
        }
        Type::Path(it) => {
            let last = it.path.segments.last().unwrap();
            match (&*last.ident.to_string(), &last.arguments) {
                // rustc refuses an `Option` in a C signature unless it is a nullable pointer.
                ("Option" | "ManuallyDrop" | "MaybeUninit", PathArguments::AngleBracketed(of))
                    if let GenericArgument::Type(inner) = &of.args[0] =>
                {
                    declare(inner, declarator)
                }
                (name, _) if HANDLES.contains(&name) => {
                    format!("{} *{declarator}", type_name(name))
                }
                (name, _) => format!("{} {declarator}", named(name)),
            }
        }
        _ => panic!("the type of `{declarator}` has no translation"),
    }
}

fn named(rust: &str) -> String {
    match rust {
        "bool" | "FILE" => rust.into(),
        "usize" => "size_t".into(),
        "c_void" | "c_char" | "c_int" => rust[2..].into(),
        "u8" | "u16" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
        "i32" | "i64" => format!("int{}_t", &rust[1..]),
        _ => type_name(rust),
    }
}

/// Ends a declaration, and breaks it between arguments.
fn statement(declaration: &str, indent: &str) -> String {
    let parts = format!("{declaration};").split_inclusive(", ").map(String::from).collect();
    fill(parts, indent, &format!("{indent}        "))
}

fn fill(parts: Vec<String>, first: &str, later: &str) -> String {
    let mut lines = vec![first.to_owned()];
    for (index, part) in parts.iter().enumerate() {
        if index > 0 && lines.last().unwrap().len() + part.trim_end().len() > WIDTH {
            lines.push(later.to_owned());
        }
        lines.last_mut().unwrap().push_str(part);
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The lines of a doc comment, with each of rustdoc's links reduced to its text.
pub fn docs(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if let Expr::Lit(value) = &pair.value => match &value.lit {
            Lit::Str(line) if pair.path.is_ident("doc") => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    let mut text = lines.map(|line| line.trim().to_owned() + "\n").collect::<String>();
    while let Some(middle) = text.find("](") {
        text.replace_range(middle..=middle + text[middle..].find(')').unwrap(), "");
        text.remove(text[..middle].rfind('[').unwrap());
    }
    text.replace("[`", "`").replace("`]", "`")
}

/// Paragraphs and the items of a list start on lines of their own.
pub fn comment(text: &str, indent: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let text = text.trim_end().replace("\n\n-", "\n-").replace("\n-", "\n\n-") + "\u{a0}*/";
    let paragraphs = text.split("\n\n").enumerate().map(|(index, paragraph)| {
        let words = paragraph.split_ascii_whitespace().map(|it| it.replace('\u{a0}', " ") + " ");
        let (first, hang) = (if index == 0 { "/*" } else { " *" }, paragraph.starts_with('-'));
        let later = format!("{indent} * {}", if hang { "  " } else { "" });
        fill(words.collect(), &format!("{indent}{first} "), &later)
    });
    paragraphs.collect()
}
