//! `#[saga_executor]`, with `#[revert_before]` and `#[revert_after]`.
//!
//! `parse` reads the arguments, `validate` checks them against each other, and `expand` writes the
//! impls.

mod expand;
mod parse;
mod validate;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::{Error, parse_quote};

use crate::{attribute::StructAttribute, item};

pub const ATTRIBUTE: StructAttribute = StructAttribute {
    name: "saga_executor",
    helpers: &["revert_before", "revert_after"],
    deferred_derive: "DeferredExecutor",
    impls: |args, item| {
        let declaration = parse::Declaration::parse(args, item)?;
        Ok(expand::impls(&validate::validate(declaration, item)?, item))
    },
    fallback: expand::fallback,
};

/// A chain attribute above `#[saga_executor]` moves below it, where that macro reads it.
pub fn defer_chain(name: &str, args: TokenStream, item: TokenStream) -> TokenStream {
    match syn::parse2::<syn::ItemStruct>(item.clone()) {
        Ok(mut item) if item.attrs.iter().any(|one| item::is_named(one, "saga_executor")) => {
            let name = Ident::new(name, Span::call_site());
            item.attrs.push(parse_quote!(#[#name(#args)]));
            quote!(#item)
        }
        _ => {
            let message = format!("#[{name}] goes on a struct with #[saga_executor(command, ...)]");
            let error = Error::new(Span::call_site(), message).into_compile_error();
            quote!(#item #error)
        }
    }
}
