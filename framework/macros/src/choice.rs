//! `#[derive(Choice)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Fields, ItemEnum};

pub fn expand(item: ItemEnum, plugin: TokenStream) -> syn::Result<TokenStream> {
    if let Some(variant) = item.variants.iter().find(|v| !matches!(v.fields, Fields::Unit)) {
        return Err(Error::new_spanned(variant, "a choice's variants have no fields"));
    }
    let name = &item.ident;
    let variants: Vec<_> = item.variants.iter().map(|variant| &variant.ident).collect();
    let words: Vec<_> = variants.iter().map(|variant| snake_case(&variant.to_string())).collect();
    Ok(quote! {
        impl #plugin::ParamType for #name {
            fn spec(name: &str) -> #plugin::ParamSpec {
                #plugin::ParamSpec::choice(name, [#((Self::#variants as i64, #words)),*])
            }

            fn from_value(value: &#plugin::Value) -> Self {
                match value.number {
                    #(number if number == Self::#variants as i64 => Self::#variants,)*
                    number => unreachable!("the host passed {number}, which is no choice"),
                }
            }

            fn to_text(&self) -> String {
                match self { #(Self::#variants => #words,)* }.to_owned()
            }
        }
    })
}

fn snake_case(camel: &str) -> String {
    let mut snake = String::new();
    for letter in camel.chars() {
        if letter.is_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.extend(letter.to_lowercase());
    }
    snake
}
