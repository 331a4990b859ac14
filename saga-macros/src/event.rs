//! `#[derive(SagaEvent)]`: converts each variant to and from a stored name and its fields as JSON.

use heck::ToShoutySnakeCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Error, Member, Result, Variant, ext::IdentExt, parse_quote};

use crate::{
    args,
    item::{self, Target},
};

const RENAME: &str = "rename = \"MADE_PAYMENT\"";
const MISPLACED: &str = "#[saga_event(rename = \"...\")] goes on a variant";

pub fn expand(input: DeriveInput) -> TokenStream {
    let mut target = Target::new(&input.ident, &input.generics)
        .bounded(parse_quote!(Self: ::core::marker::Send + ::core::marker::Sync + 'static));
    let mut removed = Vec::new();
    let variants = variants(&input).and_then(|variants| {
        args::each(
            &input.attrs,
            "saga_event",
            &["removed(\"MADE_PAYMENT.fee\")", RENAME],
            |name, arg| {
                if name == "rename" {
                    return Err(Error::new(arg.name.span(), MISPLACED));
                }
                arg.paths().map(|paths| removed = paths)
            },
        )?;
        Ok(variants)
    });
    let (error, to_stored, from_stored) = match variants {
        Ok(variants) => {
            for field in variants.iter().flat_map(|(variant, _)| &variant.fields) {
                let stored = &field.ty;
                target = target.bounded(parse_quote!(#stored: ::saga_core::bounds::Storable));
            }
            let (stores, loads): (Vec<_>, Vec<_>) =
                variants.iter().map(|(variant, name)| arms(variant, name)).unzip();
            let from_stored =
                quote!(match stored.name() { #(#loads)* _ => ::core::option::Option::None });
            (None, quote!(match *self { #(#stores)* }), from_stored)
        }
        Err(error) => (
            Some(error.into_compile_error()),
            quote!(::core::unreachable!()),
            quote!(::core::option::Option::None),
        ),
    };
    let event = target.implement(
        quote!(::saga_core::SagaEvent),
        quote! {
            const REMOVED: &'static [&'static ::core::primitive::str] = &[#(#removed),*];

            fn to_stored(&self) -> ::core::result::Result<::saga_core::StoredEvent, ::saga_core::JsonError> {
                #to_stored
            }

            fn from_stored(stored: &::saga_core::StoredEvent) -> ::core::option::Option<Self> {
                #from_stored
            }
        },
    );
    quote!(#error #event)
}

/// Each variant with its stored name.
fn variants(input: &DeriveInput) -> Result<Vec<(&Variant, String)>> {
    let Data::Enum(data) = &input.data else {
        return Err(Error::new(
            input.ident.span(),
            "#[derive(SagaEvent)] goes on an enum, with a variant for each event",
        ));
    };
    let mut fields =
        data.variants.iter().flat_map(|variant| &variant.fields).flat_map(|field| &field.attrs);
    if let Some(misplaced) = fields.find(|one| item::is_named(one, "saga_event")) {
        return Err(Error::new_spanned(misplaced, MISPLACED));
    }
    let mut named: Vec<(&Variant, String)> = Vec::new();
    for variant in &data.variants {
        let name = args::single(&variant.attrs, "saga_event", RENAME, |arg| arg.stored_name())?
            .unwrap_or_else(|| variant.ident.unraw().to_string().to_shouty_snake_case());
        if let Some((first, _)) = named.iter().find(|(_, taken)| *taken == name) {
            let first = &first.ident;
            let second = &variant.ident;
            let message = format!(
                "`{first}` and `{second}` are both stored as \"{name}\": give one another #[saga_event(rename = \"...\")]"
            );
            return Err(Error::new(second.span(), message));
        }
        named.push((variant, name));
    }
    Ok(named)
}

/// The variant's arm in `to_stored`, and in `from_stored`.
fn arms(variant: &Variant, name: &str) -> (TokenStream, TokenStream) {
    let ident = &variant.ident;
    let members: Vec<_> = variant.fields.members().collect();
    let key = |member: &Member| match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    };
    let keys: Vec<_> = members.iter().map(key).collect();
    let values: Vec<_> = (0..members.len()).map(|index| format_ident!("field_{index}")).collect();
    let codecs: Vec<_> = variant.fields.iter().map(|field| item::codec(&field.ty)).collect();
    let store = quote! {
        Self::#ident { #(#members: ref #values),* } =>
            ::saga_core::__private::EventFields::NONE #(.with(#keys, #values, &#codecs)?)* .named(#name),
    };
    let fields = (!members.is_empty())
        .then(|| quote!(let fields = ::saga_core::__private::EventFields::of(stored)?;));
    let load = quote! {
        #name => {
            #fields
            ::core::option::Option::Some(Self::#ident { #(#members: fields.get(#keys, &#codecs)?),* })
        }
    };
    (store, load)
}
