//! One method of an interface: the code on each side of its entry in the table.
//!
//! Invariant: `shim` and `caller` take their C signature from the same `raw_inputs` and `raw_type`,
//! as does the `description` that the loader compares. A caller or a forwarder is `unsafe` whenever
//! the method is, so the blocks in them hide no contract.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{
    Error, FnArg, Ident, Pat, ReturnType, TraitItem, TraitItemFn, Type, TypeReference, parse_quote,
};

pub struct Method<'a> {
    pub item: &'a TraitItemFn,
    pub exclusive: bool,
    names: Vec<&'a Ident>,
    types: Vec<&'a Type>,
    output: Type,
}

impl<'a> Method<'a> {
    pub fn parse(item: &'a TraitItem) -> syn::Result<Self> {
        let TraitItem::Fn(item) = item else {
            return Err(Error::new_spanned(item, "an interface holds only methods"));
        };
        let Some(receiver) = item.sig.receiver().filter(|this| this.reference.is_some()) else {
            return Err(Error::new_spanned(&item.sig, "expected `&self` or `&mut self`"));
        };
        let (mut names, mut types) = (Vec::new(), Vec::new());
        for input in &item.sig.inputs {
            let FnArg::Typed(argument) = input else { continue };
            let Pat::Ident(pattern) = &*argument.pat else {
                return Err(Error::new_spanned(argument, "expected a plain name"));
            };
            names.push(&pattern.ident);
            types.push(&*argument.ty);
        }
        let output = match &item.sig.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) if matches!(**ty, Type::Reference(_)) => {
                return Err(Error::new_spanned(ty, "a borrow cannot be returned across plugins"));
            }
            ReturnType::Type(_, ty) => (**ty).clone(),
        };
        Ok(Self { item, exclusive: receiver.mutability.is_some(), names, types, output })
    }

    /// The names and types of the C function's arguments. Slices come first: one that found no two
    /// registers free would be copied through the stack, by a load that waits for all earlier stores.
    fn raw_inputs(&self) -> (Vec<&'a Ident>, Vec<TokenStream>) {
        let mut inputs: Vec<_> = self.names.iter().zip(&self.types).collect();
        inputs.sort_by_key(|(_, ty)| !is_slice(ty));
        inputs.into_iter().map(|(name, ty)| (*name, raw_type(ty))).unzip()
    }

    /// The C function that stands in the table, on the implementer's side.
    pub fn shim(&self, interface: &Ident) -> TokenStream {
        let (method, names) = (&self.item.sig.ident, &self.names);
        let ((raw_names, inputs), output) = (self.raw_inputs(), raw_type(&self.output));
        let enter = if self.exclusive { quote!(enter_mut) } else { quote!(enter) };
        quote! {
            unsafe extern "C" fn #method<T: #interface>(
                this: *const raw::Head, #(#raw_names: #inputs),*
            ) -> #output {
                unsafe {
                    raw::#enter::<T, _>(this, stringify!(#method), |this| {
                        T::#method(this, #(Cross::from_raw(#names)),*)
                    })
                }
            }
        }
    }

    /// The handle's method. An implementer built before it was added gets the default body.
    pub fn caller(&self, index: usize) -> TokenStream {
        let Self { item, names, types, output, .. } = self;
        let (unsafety, method) = (&item.sig.unsafety, &item.sig.ident);
        let attributes = item.attrs.iter().filter(|it| !super::is_ours(it));
        let ((raw_names, raw_inputs), raw_output) = (self.raw_inputs(), raw_type(output));
        let fallback = item
            .default
            .as_ref()
            .map(|body| quote!(if !self.0.has_method(#index) { return #body; }));
        quote! {
            #(#attributes)*
            #[inline]
            #[allow(unused_braces, clippy::unused_unit, clippy::unit_arg)]
            pub #unsafety fn #method(&self, #(#names: #types),*) -> #output {
                #fallback
                type Entry = unsafe extern "C" fn(*const raw::Head, #(#raw_inputs),*) -> #raw_output;
                unsafe {
                    let entry = ::core::mem::transmute::<*const (), Entry>(self.0.method(#index));
                    Cross::from_raw(entry(self.0.head(), #(Cross::into_raw(#raw_names)),*))
                }
            }
        }
    }

    /// The method, with a body that calls the same one on the `member` of `self`, and hands the
    /// result to the function `after`.
    pub fn forward(&self, member: TokenStream, after: Option<&TokenStream>) -> TokenStream {
        let (signature, names) = (&self.item.sig, &self.names);
        let method = &signature.ident;
        // In a declarative macro, only the signature's own `self` names its receiver.
        let receiver = signature.receiver().map(|receiver| receiver.self_token);
        let call = quote!(unsafe { #receiver.#member.#method(#(#names),*) });
        match after {
            Some(after) => quote!(#signature { #after::<T>(#call) }),
            None => quote!(#signature { #call }),
        }
    }

    /// What the loader compares when a plugin was built against another version.
    pub fn description(&self) -> TokenStream {
        let (method, required) = (&self.item.sig.ident, self.item.default.is_none());
        let types = self.raw_inputs().1.into_iter().chain([raw_type(&self.output)]);
        let signature = quote!(&[#(<#types as raw::StableAbi>::LAYOUT),*]);
        quote!(raw::MethodInfo::new(stringify!(#method), #required, #signature))
    }
}

fn is_slice(ty: &Type) -> bool {
    matches!(ty, Type::Reference(reference) if matches!(*reference.elem, Type::Slice(_)))
}

fn raw_type(ty: &Type) -> TokenStream {
    struct NameLifetimes;
    impl VisitMut for NameLifetimes {
        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            reference.lifetime = Some(parse_quote!('static));
            self.visit_type_mut(&mut reference.elem);
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut syn::Lifetime) {
            *lifetime = parse_quote!('static);
        }
    }
    let mut ty = ty.clone();
    NameLifetimes.visit_type_mut(&mut ty);
    quote!(<#ty as Cross>::Raw)
}
