//! `#[derive(Params)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Error, Expr, ExprLit, Field, ItemStruct, Lit, Meta};

pub fn expand(item: ItemStruct, plugin: TokenStream) -> syn::Result<TokenStream> {
    let name = &item.ident;
    let specs: Vec<_> = item.fields.iter().map(|f| spec(f, &plugin)).collect::<Result<_, _>>()?;
    let fields = item.fields.iter().map(|field| &field.ident);
    Ok(quote! {
        impl #plugin::Params for #name {
            fn specs() -> Vec<#plugin::ParamSpec> {
                vec![#(#specs),*]
            }

            fn from_values(values: &mut #plugin::Values<'_>) -> Self {
                Self { #(#fields: values.take()),* }
            }
        }
    })
}

fn spec(field: &Field, plugin: &TokenStream) -> syn::Result<TokenStream> {
    let Some(name) = field.ident.as_ref().map(|name| name.unraw().to_string()) else {
        return Err(Error::new_spanned(field, "a parameter needs a name"));
    };
    let help = help_text(&field.attrs);
    if help.is_empty() {
        return Err(Error::new_spanned(field, "a parameter needs a doc comment: it is the help"));
    }
    let ty = &field.ty;
    let mut spec = quote!(<#ty as #plugin::ParamType>::spec(#name).help(#help));
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("param")) {
        attribute.parse_nested_meta(|option| {
            let key = option.path.require_ident()?;
            spec = match key.to_string().as_str() {
                "agreed" => quote!(#spec.agreed()),
                "default" => match option.value()?.parse()? {
                    Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => quote!(#spec.default(#text)),
                    value => quote!(#spec.default(&<#ty as #plugin::ParamType>::to_text(&#value))),
                },
                "range" | "level" | "synonym" | "deprecated" => {
                    let value: Expr = option.value()?.parse()?;
                    quote!(#spec.#key(#value))
                }
                _ => {
                    let known = "expected default, range, level, synonym, deprecated or agreed";
                    return Err(option.error(known));
                }
            };
            Ok(())
        })?;
    }
    Ok(spec)
}

/// The doc comment among `attributes`, as one line.
fn help_text(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => None,
        },
        _ => None,
    });
    lines.collect::<Vec<_>>().join(" ").split_whitespace().collect::<Vec<_>>().join(" ")
}
