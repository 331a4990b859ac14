//! `#[saga]`.

mod expand;
mod parse;

use proc_macro2::TokenStream;
use quote::quote;

use crate::item;

pub fn expand(args: TokenStream, item: TokenStream) -> TokenStream {
    let mut item = match item::parse_struct(item, "saga") {
        Ok(item) => item,
        Err(error) => return error,
    };
    let impls = match parse::Saga::parse(args, &mut item) {
        Ok(saga) => expand::impls(&saga, &item),
        Err(error) => expand::fallback(error, &item),
    };
    quote!(#item #impls)
}
