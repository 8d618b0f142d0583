//! `#[derive(Datatype)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Result, parse_quote_spanned};

pub fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &item.data else {
        let why = "only a struct can derive `Datatype`: a message may hold any bits, and not all \
                   bits are a value of an enum or a union";
        return Err(Error::new_spanned(&item.ident, why));
    };
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    for ty in &types {
        let bound = parse_quote_spanned!(ty.span()=> #ty: ::mortise_mpi::Datatype);
        item.generics.make_where_clause().predicates.push(bound);
    }
    let (name, members) = (&item.ident, data.fields.members());
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        // SAFETY: every field takes any bits, and the layout covers exactly the fields.
        #[automatically_derived]
        unsafe impl #parameters ::mortise_mpi::Datatype for #name #arguments #bounds {
            fn layout() -> ::mortise_mpi::Layout {
                ::mortise_mpi::Layout::of_struct::<Self>(&[#((
                    ::core::mem::offset_of!(Self, #members),
                    <#types as ::mortise_mpi::Datatype>::layout(),
                )),*])
            }
        }
    })
}
