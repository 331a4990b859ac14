//! `#[derive(SagaState)]`: records a state's event type, and the JSON keys of its secret fields.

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
    let name = &input.ident;
    let (_, arguments, _) = input.generics.split_for_impl();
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

fn state_attributes(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| item::is_named(attribute, "saga_state"))
}

fn event(input: &DeriveInput) -> Result<Type> {
    let event = args::single(&input.attrs, "saga_state", "event = OrderEvent", |arg| arg.value())?;
    Ok(event.unwrap_or(parse_quote!(::std::string::String)))
}

/// Every JSON key under which a secret field may be stored.
fn secrets(input: &DeriveInput) -> Result<Vec<String>> {
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => {
            if let Some(misplaced) =
                data.variants.iter().flat_map(|one| state_attributes(&one.attrs)).next()
            {
                let message = "#[saga_state(secret)] goes on a field, not on a variant";
                return Err(Error::new_spanned(misplaced, message));
            }
            data.variants.iter().flat_map(|variant| &variant.fields).collect()
        }
        Data::Union(_) => Vec::new(),
    };
    let mut secrets = Vec::new();
    for field in fields {
        let marker =
            args::single(&field.attrs, "saga_state", "secret", |arg| Ok(arg.name.clone()))?;
        let Some(marker) = marker else { continue };
        match &field.ident {
            Some(name) if has_own_key(field, input) => secrets.push(name.unraw().to_string()),
            _ => {
                return Err(Error::new_spanned(
                    marker,
                    "a secret is hidden by its name in the JSON, and this field has none there: make it a plain named field",
                ));
            }
        }
        secrets.extend(serde_names(field));
    }
    Ok(secrets)
}

/// Whether serde writes a named field under a key of its own.
fn has_own_key(field: &Field, state: &DeriveInput) -> bool {
    let has = |attributes: &[Attribute], word| {
        attributes.iter().flat_map(serde_tokens).any(|token| is_word(&token, word))
    };
    !has(&field.attrs, "flatten") && !has(&state.attrs, "transparent") && !has(&state.attrs, "into")
}

/// The other names that serde gives a field: the text after `rename =`, `serialize =` or `alias =`.
fn serde_names(field: &Field) -> Vec<String> {
    let tokens: Vec<_> = field.attrs.iter().flat_map(serde_tokens).collect();
    let mut names = Vec::new();
    for [key, _equals, value] in tokens.array_windows() {
        if ["rename", "serialize", "alias"].iter().any(|word| is_word(key, word))
            && let Ok(Lit::Str(name)) = syn::parse2(value.to_token_stream())
        {
            names.push(name.value());
        }
    }
    names
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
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
