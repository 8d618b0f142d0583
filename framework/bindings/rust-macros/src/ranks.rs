//! `#[mortise_mpi::test]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::{Error, Expr, ItemFn, LitStr, Result, Visibility};

/// The attribute's arguments.
#[derive(Default)]
pub struct Job {
    ranks: Vec<Expr>,
    timeout: Option<Expr>,
    threads: bool,
    settings: Vec<(String, LitStr)>,
}

impl Job {
    pub fn read(&mut self, argument: &ParseNestedMeta<'_>) -> Result<()> {
        match argument.path.require_ident()?.to_string().as_str() {
            "ranks" => match argument.value()?.parse()? {
                Expr::Array(list) => self.ranks.extend(list.elems),
                one => self.ranks.push(one),
            },
            "timeout" => self.timeout = Some(argument.value()?.parse()?),
            "threads" => self.threads = true,
            name => {
                let expected = "expected `ranks`, `timeout`, `threads` or `PARAMETER = \"value\"`";
                let value = argument.value().and_then(|value| value.parse());
                self.settings.push((name.into(), value.map_err(|_| argument.error(expected))?));
            }
        }
        Ok(())
    }

    pub fn expand(self, mut body: ItemFn) -> Result<TokenStream> {
        let Self { ranks, timeout, threads, settings } = self;
        let name = body.sig.ident.clone();
        if ranks.is_empty() {
            return Err(Error::new_spanned(name, "say how many ranks run this test: `ranks = 4`"));
        }
        let attributes = std::mem::take(&mut body.attrs);
        body.vis = Visibility::Inherited;
        let timeout = timeout.map_or(quote!(300), |seconds| quote!(#seconds));
        let (parameters, values): (Vec<_>, Vec<_>) = settings.into_iter().unzip();
        Ok(quote! {
            #[::core::prelude::v1::test]
            #(#attributes)*
            fn #name() {
                #body
                let job = ::mortise_mpi::testing::Job {
                    path: ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name)),
                    ranks: &[#(#ranks),*],
                    timeout: ::core::time::Duration::from_secs(#timeout),
                    builder: ::mortise_mpi::Builder::new()
                        .threads(#threads)
                        #(.set(#parameters, #values))*,
                };
                job.run(#name);
            }
        })
    }
}
