//! `#[interface(Handle)]`: a table of C functions for a trait, and a handle that calls them.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::visit_mut::VisitMut;
use syn::{
    Error, FnArg, Ident, ItemTrait, Pat, ReturnType, TraitItem, TraitItemFn, Type, TypeReference,
    parse_quote,
};

pub fn expand(handle: Ident, item: ItemTrait) -> syn::Result<TokenStream> {
    let methods: Vec<_> = item.items.iter().map(Method::parse).collect::<Result<_, _>>()?;
    if let Some(odd) = methods.iter().find(|method| method.exclusive != methods[0].exclusive) {
        let rule = "the methods of an interface all take `&self`, or all take `&mut self`";
        return Err(Error::new_spanned(&odd.item.sig, rule));
    }
    let (name, visibility, count) = (&item.ident, &item.vis, methods.len());
    let names = methods.iter().map(|method| &method.item.sig.ident);
    let shims = methods.iter().map(|method| method.shim(name));
    let callers = methods.iter().enumerate().map(|(index, method)| method.caller(index));
    let descriptions = methods.iter().map(Method::description);
    let summary =
        format!("A shared handle to a [`{name}`], on either side of the plugin boundary.");
    let wrapper = wrapper(&handle, &item, &methods);
    Ok(quote! {
        #item

        #wrapper

        #[doc = #summary]
        #[derive(Clone)]
        #[repr(transparent)]
        #visibility struct #handle(::mortise_plugin::Object);

        #[allow(improper_ctypes_definitions, unused_unsafe, clippy::not_unsafe_ptr_arg_deref)]
        const _: () = {
            use ::mortise_plugin::{Cross, Interface, Object, Plain, raw};

            #(#shims)*

            struct TableOf<T>(T);
            impl<T: #name> TableOf<T> {
                const TABLE: &'static raw::Table<#count> =
                    &raw::Table::new::<T>([#(#names::<T> as *const ()),*]);
            }

            impl #handle {
                /// Wraps `value`, which lives until the last handle to it is dropped.
                pub fn new<T: #name + 'static>(value: T) -> Self {
                    Self(unsafe { Object::new(TableOf::<T>::TABLE, value) })
                }

                #(#callers)*
            }

            impl<T: #name + 'static> raw::Wraps<T> for #handle {
                fn wrap(value: T) -> Self {
                    Self::new(value)
                }
            }

            unsafe impl Interface for #handle {
                const INFO: raw::InterfaceInfo =
                    raw::InterfaceInfo::new(stringify!(#name), &[#(#descriptions),*]);

                fn object(&self) -> &Object {
                    &self.0
                }

                unsafe fn from_object(object: Object) -> Self {
                    Self(object)
                }
            }

            unsafe impl Plain for #handle {
                type Layout = Object;
            }

            impl Cross for #handle {
                type Raw = Object;

                #[inline]
                fn into_raw(self) -> Object {
                    self.0
                }

                #[inline]
                unsafe fn from_raw(raw: Object) -> Self {
                    Self(raw)
                }
            }
        };
    })
}

/// A second trait, whose methods hand each call to an inner handle unless they are overridden.
fn wrapper(handle: &Ident, item: &ItemTrait, methods: &[Method]) -> TokenStream {
    let (name, visibility) = (&item.ident, &item.vis);
    let wrapper = format_ident!("{name}Wrapper");
    let summary = format!(
        "A [`{name}`] around another, which gets every call that this one does not override. \
         [`{handle}::wrapping`] makes its handle."
    );
    let defaults = methods.iter().map(|method| {
        let docs = method.item.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let forward = method.forward(quote!(inner()));
        quote!(#(#docs)* #forward)
    });
    let forwards = methods.iter().map(|method| method.forward(quote!(0)));
    quote! {
        #[doc = #summary]
        #[allow(dead_code, unused_unsafe, clippy::not_unsafe_ptr_arg_deref)]
        #visibility trait #wrapper {
            /// The next one down.
            fn inner(&self) -> &#handle;

            #(#defaults)*
        }

        #[allow(dead_code, unused_unsafe, clippy::not_unsafe_ptr_arg_deref)]
        const _: () = {
            struct Wrapping<T>(T);

            impl<T: #wrapper> #name for Wrapping<T> {
                #(#forwards)*
            }

            impl #handle {
                /// The handle of a wrapper, which lives until the last handle to it is dropped.
                pub fn wrapping<T: #wrapper + 'static>(wrapper: T) -> Self {
                    Self::new(Wrapping(wrapper))
                }
            }
        };
    }
}

struct Method<'a> {
    item: &'a TraitItemFn,
    exclusive: bool,
    names: Vec<&'a Ident>,
    types: Vec<&'a Type>,
    output: Type,
}

impl<'a> Method<'a> {
    fn parse(item: &'a TraitItem) -> syn::Result<Self> {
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
    fn shim(&self, interface: &Ident) -> TokenStream {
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
    fn caller(&self, index: usize) -> TokenStream {
        let Self { item, names, types, output, .. } = self;
        let (attributes, unsafety, method) = (&item.attrs, &item.sig.unsafety, &item.sig.ident);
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

    /// The method, with a body that calls the same one on the `member` of `self`.
    fn forward(&self, member: TokenStream) -> TokenStream {
        let (signature, names) = (&self.item.sig, &self.names);
        let method = &signature.ident;
        // In a declarative macro, only the signature's own `self` names its receiver.
        let receiver = signature.receiver().map(|receiver| receiver.self_token);
        quote!(#signature { unsafe { #receiver.#member.#method(#(#names),*) } })
    }

    /// What the loader compares when a plugin was built against another version.
    fn description(&self) -> TokenStream {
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
    }
    let mut ty = ty.clone();
    NameLifetimes.visit_type_mut(&mut ty);
    quote!(<#ty as Cross>::Raw)
}
