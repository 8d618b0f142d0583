//! The macros that `mortise-mpi` exports and documents.

#![forbid(unsafe_code)]

mod datatype;
mod ranks;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Implements `Datatype` for a struct whose fields all implement it.
#[proc_macro_derive(Datatype)]
pub fn derive_datatype(item: TokenStream) -> TokenStream {
    datatype::expand(parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Makes a function a `#[test]` that runs on several ranks.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut job = ranks::Job::default();
    let parser = syn::meta::parser(|argument| job.read(&argument));
    parse_macro_input!(arguments with parser);
    job.expand(parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}
