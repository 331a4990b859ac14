//! `#[derive(SagaState)]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{
    Attribute, Data, DeriveInput, Error, Field, Lit, Meta, Result, Type, ext::IdentExt, parse_quote,
};

use crate::{
    args,
    item::{self, Target},
};

pub fn expand(input: DeriveInput) -> TokenStream {
    let (event, secrets) = match event(&input).and_then(|event| Ok((event, secrets(&input)?))) {
        Ok((event, secrets)) => (event.into_token_stream(), secrets),
        Err(error) => (item::error_type(error), Vec::new()),
    };
    let (name, (_, arguments, _)) = (&input.ident, input.generics.split_for_impl());
    let codec = item::codec(quote!(#name #arguments));
    let bound = parse_quote!(Self: ::saga_core::__private::Storable + ::core::marker::Send + ::core::marker::Sync + 'static);
    let target = Target::new(name, &input.generics).bounded(bound);
    target.bounded(parse_quote!(#event: ::saga_core::SagaEvent)).implement(
        quote!(::saga_core::SagaState),
        quote! {
            type Event = #event;
            const CODEC: ::saga_core::__private::Codec<Self> = #codec;
            const SECRETS: &'static [&'static ::core::primitive::str] = &[#(#secrets),*];
        },
    )
}

fn ours(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| item::is_named(attribute, "saga_state"))
}

fn event(input: &DeriveInput) -> Result<Type> {
    let event = args::single(&input.attrs, "saga_state", "event = OrderEvent", |arg| arg.value())?;
    Ok(event.unwrap_or(parse_quote!(::std::string::String)))
}

fn secrets(input: &DeriveInput) -> Result<Vec<String>> {
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => {
            if let Some(misplaced) = data.variants.iter().flat_map(|one| ours(&one.attrs)).next() {
                let message = "#[saga_state(secret)] goes on a field, not on a variant";
                return Err(Error::new_spanned(misplaced, message));
            }
            data.variants.iter().flat_map(|variant| &variant.fields).collect()
        }
        Data::Union(_) => Vec::new(),
    };
    let mut secrets = Vec::new();
    for field in fields {
        if let Some(word) =
            args::single(&field.attrs, "saga_state", "secret", |arg| Ok(arg.name.clone()))?
        {
            let serde: Vec<_> = field.attrs.iter().flat_map(serde_tokens).collect();
            let is =
                |token: &TokenTree, word| matches!(token, TokenTree::Ident(ident) if ident == word);
            let unnamed = serde.iter().any(|token| is(token, "flatten"))
                || input
                    .attrs
                    .iter()
                    .flat_map(serde_tokens)
                    .any(|token| is(&token, "transparent") || is(&token, "into"));
            let Some(name) = field.ident.as_ref().filter(|_| !unnamed) else {
                return Err(Error::new_spanned(
                    word,
                    "a secret is hidden by its name in the JSON, and this field has none there: make it a plain named field",
                ));
            };
            secrets.push(name.unraw().to_string());
            // Whatever serde calls it: the text after `rename`, `serialize` or `alias`.
            let renames = serde.windows(3).filter(|run| {
                ["rename", "serialize", "alias"].iter().any(|word| is(&run[0], word))
            });
            secrets.extend(renames.filter_map(|run| match syn::parse2(run[2].to_token_stream()) {
                Ok(Lit::Str(text)) => Some(text.value()),
                _ => None,
            }));
        }
    }
    Ok(secrets)
}

/// The tokens of a `#[serde(...)]`, with nested lists opened.
fn serde_tokens(attribute: &Attribute) -> Vec<TokenTree> {
    fn open(token: TokenTree) -> Vec<TokenTree> {
        match token {
            TokenTree::Group(group) => group.stream().into_iter().flat_map(open).collect(),
            other => vec![other],
        }
    }
    match &attribute.meta {
        Meta::List(list) if list.path.is_ident("serde") => {
            list.tokens.clone().into_iter().flat_map(open).collect()
        }
        _ => Vec::new(),
    }
}
