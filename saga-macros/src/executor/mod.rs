//! `#[saga_executor]`, with `#[revert_before]` and `#[revert_after]`.

mod expand;
mod parse;
mod validate;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::{Error, parse_quote};

use crate::item;

pub fn expand(args: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = match item::parse_struct(item, "saga_executor") {
        Ok(item) => item,
        Err(error) => return error,
    };
    let parsed = parse::Declaration::parse(args.clone(), &mut item);
    let checked = parsed.and_then(|declaration| validate::validate(declaration, &item));
    let impls = match checked {
        Ok(executor) => expand::impls(&executor, &item),
        Err(error) => expand::fallback(error, args, &item),
    };
    quote!(#item #impls)
}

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
