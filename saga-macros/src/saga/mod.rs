//! `#[saga]`.

mod expand;
mod parse;

use proc_macro2::TokenStream;

use crate::item;

pub fn expand(args: TokenStream, item: TokenStream) -> TokenStream {
    let impls =
        |item: &mut syn::ItemStruct| Ok(expand::impls(&parse::Saga::parse(args, item)?, item));
    item::expand(item, "saga", &["start"], impls, |error, target| expand::fallback(error, &target))
}
