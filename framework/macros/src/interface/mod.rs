//! `#[interface(Handle)]`: a table of C functions for a trait, and a handle that calls them.
//!
//! Invariant: a handle's table lists the shims for its value's type in the order of the trait's
//! methods, which is the order in which its callers index it. All methods take `&self` or all take
//! `&mut self`, as `raw::enter` and `raw::enter_mut` demand.

mod method;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Attribute, Error, Ident, ItemTrait, TraitItem};

use method::Method;

const NOT_FORWARDED: &str = "not_forwarded";
const AFTER_WRAPPER: &str = "after_wrapper";
const WRAPPER_ONLY: &str = "wrapper_only";

/// Whether it is one of the attributes above, which the compiler must not see.
fn is_ours(attribute: &Attribute) -> bool {
    [NOT_FORWARDED, AFTER_WRAPPER, WRAPPER_ONLY].iter().any(|name| attribute.path().is_ident(name))
}

/// What stands in the parentheses of the attribute `name`.
fn argument<'a>(attributes: &'a [Attribute], name: &str) -> Option<&'a TokenStream> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident(name))?;
    attribute.meta.require_list().ok().map(|list| &list.tokens)
}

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
    let mut item = item.clone();
    item.attrs.retain(|attribute| !is_ours(attribute));
    for member in &mut item.items {
        if let TraitItem::Fn(method) = member {
            method.attrs.retain(|attribute| !is_ours(attribute));
        }
    }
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

            impl raw::Wraps<Self> for #handle {
                fn wrap(handle: Self) -> Self {
                    handle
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
    let (name, visibility, unsafety) = (&item.ident, &item.vis, &item.unsafety);
    let safety = unsafety.map(|_| {
        quote! {
            #[doc = ""]
            #[doc = "# Safety"]
            #[doc = "As for the trait that it wraps."]
            #[allow(clippy::missing_safety_doc, reason = "clippy reads no docs from a macro")]
        }
    });
    let wrapper = format_ident!("{name}Wrapper");
    let summary = format!(
        "A [`{name}`] around another, which gets every call that this one does not override. \
         [`{handle}::wrapping`] makes its handle."
    );
    let defaults = methods.iter().map(|method| {
        let docs = method.item.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let (signature, default) = (&method.item.sig, &method.item.default);
        if method.item.attrs.iter().any(|attribute| attribute.path().is_ident(NOT_FORWARDED)) {
            return quote!(#(#docs)* #[allow(unused_variables)] #signature #default);
        }
        let forward = method.forward(quote!(inner()), None);
        quote!(#(#docs)* #forward)
    });
    let forwards = methods
        .iter()
        .map(|method| method.forward(quote!(0), argument(&method.item.attrs, AFTER_WRAPPER)));
    let more = argument(&item.attrs, WRAPPER_ONLY);
    quote! {
        #[doc = #summary]
        #safety
        #[allow(dead_code, unused_unsafe, clippy::not_unsafe_ptr_arg_deref)]
        #visibility #unsafety trait #wrapper {
            #more

            /// The next one down.
            fn inner(&self) -> &#handle;

            #(#defaults)*
        }

        #[allow(dead_code, unused_unsafe, clippy::not_unsafe_ptr_arg_deref)]
        const _: () = {
            struct Wrapping<T>(T);

            #unsafety impl<T: #wrapper> #name for Wrapping<T> {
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
