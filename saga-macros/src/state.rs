//! `#[derive(SagaState)]`: records a state's event type, its revisions, and its secret and indexed fields.

use std::collections::BTreeSet;

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Attribute, Data, DeriveInput, Error, Field, Lit, LitInt, Meta, Result, Type, Variant,
    ext::IdentExt, parse_quote, spanned::Spanned,
};

use crate::{
    args,
    item::{self, Target},
};

const ARGUMENTS: &[&str] =
    &["event = OrderEvent", "revision = 2", "from = OrderV1", "removed(\"coupon\")"];

#[derive(Default)]
struct Arguments {
    event: Option<Type>,
    revision: Option<u32>,
    from: Option<Type>,
    removed: Vec<String>,
}

pub fn expand(input: DeriveInput) -> TokenStream {
    let parsed = arguments(&input).and_then(|arguments| Ok((arguments, marks(&input)?)));
    let (Arguments { event, revision, from, removed }, Marks { secrets, indexed }) = parsed
        .unwrap_or_else(|error| {
            let event = Some(Type::Verbatim(item::error_type(error)));
            (Arguments { event, ..Arguments::default() }, Marks::default())
        });
    let event = event.unwrap_or(parse_quote!(::std::string::String)).into_token_stream();
    let revision = revision.unwrap_or(1);
    let name = &input.ident;
    let (_, arguments, _) = input.generics.split_for_impl();
    let codec = item::codec(quote!(#name #arguments));
    let bound = parse_quote!(Self: ::saga_core::bounds::Storable + ::core::marker::Send + ::core::marker::Sync + 'static);
    let mut target = Target::new(name, &input.generics).bounded(bound);
    let (mut earlier, mut order_check) = (None, None);
    if let Some(from) = &from {
        target = target.bounded(parse_quote!(#from: ::saga_core::SagaState));
        target = target.bounded(parse_quote!(Self: ::core::convert::From<#from>));
        let old = target.state(from);
        earlier = Some(quote_spanned! {from.span()=>
            ::saga_core::__private::Earlier::of::<#old>(|stored| {
                ::core::result::Result::Ok(<Self as ::core::convert::From<#old>>::from(stored.read()?))
            })
        });
        // A free constant cannot mention generic parameters.
        order_check = input.generics.params.is_empty().then(|| {
            quote_spanned! {from.span()=>
                const _: () = ::core::assert!(
                    <#old as ::saga_core::SagaState>::REVISION < #revision,
                    "`from` must name a state with a lower `revision`",
                );
            }
        });
    }
    let earlier = args::option(earlier);
    for Indexed { field_type, .. } in &indexed {
        target = target.bounded(parse_quote!(#field_type: ::saga_core::Indexable));
    }
    let index = indexed.iter().map(index_field);
    let indexed: BTreeSet<_> = indexed.iter().map(|it| it.field.unraw().to_string()).collect();
    let state = target.bounded(parse_quote!(#event: ::saga_core::SagaEvent)).implement(
        quote!(::saga_core::SagaState),
        quote! {
            type Event = #event;
            const CODEC: ::saga_core::__private::Codec<Self> = #codec;
            const SECRETS: &'static [&'static ::core::primitive::str] = &[#(#secrets),*];
            const REVISION: ::core::primitive::u32 = #revision;
            const REMOVED: &'static [&'static ::core::primitive::str] = &[#(#removed),*];
            const EARLIER: ::core::option::Option<::saga_core::__private::Earlier<Self>> = #earlier;
            const INDEXED: &'static [&'static ::core::primitive::str] = &[#(#indexed),*];

            #[allow(unused_variables, irrefutable_let_patterns)]
            fn index(&self, __saga_add: &mut dyn ::core::ops::FnMut(&'static ::core::primitive::str, &::core::primitive::str)) {
                #(#index)*
            }
        },
    );
    let marks = (!secrets.is_empty()).then(|| {
        quote!(::saga_core::__private::submit! { ::saga_core::__private::MarkedFields(&[#(#secrets),*]) })
    });
    quote!(#state #order_check #marks)
}

fn state_attributes(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| item::is_named(attribute, "saga_state"))
}

fn arguments(input: &DeriveInput) -> Result<Arguments> {
    let mut found = Arguments::default();
    args::each(&input.attrs, "saga_state", ARGUMENTS, |name, arg| {
        match name {
            "event" => found.event = Some(arg.value()?),
            "revision" => found.revision = Some(revision(&arg.value()?)?),
            "from" => found.from = Some(arg.value()?),
            _ => found.removed = arg.paths()?,
        }
        Ok(())
    })?;
    match &found.from {
        Some(from) if found.revision.is_none_or(|revision| revision == 1) => {
            Err(Error::new_spanned(
                from,
                "a state that converts from another needs a higher number: add `revision = 2`",
            ))
        }
        _ => Ok(found),
    }
}

fn revision(number: &LitInt) -> Result<u32> {
    let positive = number.base10_parse().ok().filter(|revision| *revision > 0);
    positive.ok_or_else(|| Error::new(number.span(), "a revision is a number from 1 to 4294967295"))
}

/// What the fields' own attributes say.
#[derive(Default)]
struct Marks {
    /// Every JSON key under which a secret field may be stored.
    secrets: Vec<String>,
    indexed: Vec<Indexed>,
}

struct Indexed {
    /// `Self`, or one of its variants.
    owner: TokenStream,
    field: Ident,
    field_type: Type,
}

fn index_field(Indexed { owner, field, field_type }: &Indexed) -> TokenStream {
    let name = field.unraw().to_string();
    let values =
        quote_spanned!(field_type.span()=> <#field_type as ::saga_core::Indexable>::index_values);
    quote! {
        if let #owner { #field: __saga_field, .. } = self {
            #values(__saga_field, &mut |__saga_value| __saga_add(#name, __saga_value));
        }
    }
}

fn marks(input: &DeriveInput) -> Result<Marks> {
    let mut fields: Vec<(TokenStream, &Field)> = Vec::new();
    match &input.data {
        Data::Struct(data) => fields.extend(data.fields.iter().map(|field| (quote!(Self), field))),
        Data::Enum(data) => {
            for Variant { attrs, ident, fields: own, .. } in &data.variants {
                if let Some(misplaced) = state_attributes(attrs).next() {
                    let message = "#[saga_state(secret)] and #[saga_state(index)] go on a field, not on a variant";
                    return Err(Error::new_spanned(misplaced, message));
                }
                fields.extend(own.iter().map(|field| (quote!(Self::#ident), field)));
            }
        }
        Data::Union(_) => {}
    }
    let mut marks = Marks::default();
    for (owner, field) in fields {
        args::each(&field.attrs, "saga_state", &["secret", "index"], |mark, arg| {
            let refuse = |message| Err(Error::new_spanned(&arg.name, message));
            match (mark, &field.ident) {
                ("index", Some(name)) => {
                    marks.indexed.push(Indexed {
                        owner: owner.clone(),
                        field: name.clone(),
                        field_type: field.ty.clone(),
                    });
                }
                ("index", None) => {
                    return refuse("an indexed field is searched by its name: give it one");
                }
                (_, Some(name)) if has_own_key(field, input) => {
                    marks.secrets.push(name.unraw().to_string());
                    marks.secrets.extend(serde_names(field));
                }
                _ => {
                    return refuse(
                        "a secret is hidden by its name in the JSON, and this field has none there: make it a plain named field",
                    );
                }
            }
            Ok(())
        })?;
    }
    Ok(marks)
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
