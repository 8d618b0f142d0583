//! Procedural macros behind the plugin boundary. Use them through `mortise-plugin` or `mortise-sdk`.

mod choice;
mod interface;
mod params;

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, parse_macro_input};

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(Error::into_compile_error).into()
}

/// Lets a trait be called across the plugin boundary, through a handle of the given name.
///
/// For a trait `Foo` it also declares `FooWrapper`, whose methods all forward to another `Foo`.
/// One that is marked `#[not_forwarded]` keeps its default body there. The result of one that is
/// marked `#[after_wrapper(function)]` goes through `function::<Wrapper>`, even if it is overridden.
/// `#[wrapper_only(items)]` on the trait adds items to `FooWrapper`.
#[proc_macro_attribute]
pub fn interface(handle: TokenStream, item: TokenStream) -> TokenStream {
    finish(interface::expand(parse_macro_input!(handle), parse_macro_input!(item)))
}

/// Makes each field of a struct a parameter.
#[proc_macro_derive(Params, attributes(param))]
pub fn params(item: TokenStream) -> TokenStream {
    finish(params::expand(parse_macro_input!(item), quote!(::mortise_plugin)))
}

/// Makes a fieldless enum the type of a parameter.
#[proc_macro_derive(Choice)]
pub fn choice(item: TokenStream) -> TokenStream {
    finish(choice::expand(parse_macro_input!(item), quote!(::mortise_plugin)))
}

// A component depends on the SDK alone, so the SDK's derives reach the boundary through it.

/// Makes each field of a struct a parameter.
#[proc_macro_derive(SdkParams, attributes(param))]
pub fn sdk_params(item: TokenStream) -> TokenStream {
    finish(params::expand(parse_macro_input!(item), quote!(::mortise_sdk::plugin)))
}

/// Makes a fieldless enum the type of a parameter.
#[proc_macro_derive(SdkChoice)]
pub fn sdk_choice(item: TokenStream) -> TokenStream {
    finish(choice::expand(parse_macro_input!(item), quote!(::mortise_sdk::plugin)))
}
