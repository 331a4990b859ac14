//! Writes the impls of a `#[saga]` struct, and the constant that checks its graph at compile time.

use std::collections::HashSet;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, ItemStruct, Type, parse_quote, spanned::Spanned};

use super::parse::Saga;
use crate::{
    args::option,
    item::{self, Target},
};

pub fn impls(saga: &Saga, item: &ItemStruct) -> TokenStream {
    let Saga { name, version, start, policy, steps: attributes, .. } = saga;
    let fields: Vec<&Type> = item.fields.iter().map(|field| &field.ty).collect();
    let first = fields[*start];
    let plain = Target::owned(&item.ident, &item.generics);
    let has_state = plain.share_state(first);
    let state = plain.state_of(first);
    let as_part =
        |field: &Type| quote_spanned!(field.span()=> <#field as ::saga_core::bounds::Part<#state>>);
    let plain = plain.bounded(parse_quote!(#first: ::saga_core::bounds::HasState));
    let target = fields.iter().fold(plain.clone(), |target, field| {
        target.bounded(parse_quote!(#field: ::saga_core::bounds::Part<#state>))
    });
    let signals: Vec<_> = saga.signals.iter().map(|(signal, _)| signal).collect();
    let target = signals.iter().fold(target, |target, signal| {
        target.bounded(
            parse_quote!(#signal: ::saga_core::Signal<#state> + ::saga_core::bounds::Storable),
        )
    });
    let accepts = saga.signals.iter().map(|(signal, name)| accepts(&target, signal, name, &state));
    let accepts: TokenStream = accepts.collect();
    let parts: Vec<_> = fields.iter().copied().map(as_part).collect();
    let members = item.fields.members();
    let deadline = option(saga.deadline.as_ref());
    let id = option(saga.id.as_ref());
    let key = option(saga.key.as_ref());
    let custom_keys = saga.key.is_some();
    let saga_impl = target.implement(
        quote!(::saga_core::Saga),
        quote! {
            type State = <Self as ::saga_core::bounds::HasState>::State;
            const NAME: &'static ::core::primitive::str = #name;
            const VERSION: ::core::primitive::u32 = #version;
            #[allow(clippy::large_stack_arrays)]
            const FIELDS: &'static [::saga_core::__private::FieldSpec] = &[#(#parts::SPEC #attributes),*];
            const START: ::core::primitive::usize = #start;
            const CUSTOM_KEYS: ::core::primitive::bool = #custom_keys;

            fn options() -> ::saga_core::__private::SagaOptions {
                ::saga_core::__private::SagaOptions { policy: #policy, deadline: #deadline, id: #id, key: #key }
            }

            fn signals() -> ::std::vec::Vec<::saga_core::__private::SignalType> {
                ::std::vec![#(::saga_core::__private::SignalType::of::<Self, #signals>()),*]
            }

            fn install(self, blueprint: &mut ::saga_core::__private::Blueprint) {
                #(#parts::install(self.#members, blueprint);)*
            }
        },
    );
    [
        plain.named(name, false),
        has_state,
        saga_impl,
        accepts,
        steps(&plain, &fields),
        branch(&target),
        graph_check(item, *start),
    ]
    .into_iter()
    .collect()
}

fn accepts(target: &Target, signal: &Type, name: &str, state: &TokenStream) -> TokenStream {
    let codec = item::codec(signal);
    let apply = quote_spanned!(signal.span()=> <#signal as ::saga_core::Signal<#state>>::apply);
    target.implement(
        quote!(::saga_core::Accepts<#signal>),
        quote! {
            const SIGNAL: &'static ::core::primitive::str = #name;
            const CODEC: ::saga_core::__private::Codec<#signal> = #codec;
            const APPLY: fn(#signal, &mut Self::State, &::saga_core::Progress)
                -> ::core::result::Result<(), ::saga_core::Rejected> = #apply;
        },
    )
}

/// A saga has each step that one of its fields has. An executor has itself.
fn steps(target: &Target, fields: &[&Type]) -> TokenStream {
    let through = |(index, field): (usize, &&Type)| {
        let bound = parse_quote!(#field: ::saga_core::HasStep<__Step, __Path>);
        let path = quote!(::saga_core::bounds::Field<#index, __Path>);
        target.implement_where(
            &["__Step", "__Path"],
            Some(bound),
            quote!(::saga_core::HasStep<__Step, #path>),
            quote!(),
        )
    };
    // With two paths to one type, the compiler could not choose.
    let mut seen = HashSet::new();
    let is_new = |(_, field): &(usize, &&Type)| seen.insert(field.to_token_stream().to_string());
    fields.iter().enumerate().filter(is_new).map(through).collect()
}

/// A saga can be a field of any other, as a branch.
fn branch(target: &Target) -> TokenStream {
    target.implement_for_any(
        quote!(::saga_core::bounds::Part<__Any>),
        quote! {
            const SPEC: ::saga_core::__private::FieldSpec = ::saga_core::__private::FieldSpec::new(
                <Self as ::saga_core::bounds::Named>::LINK,
                ::saga_core::__private::Role::Branch(<Self as ::saga_core::Saga>::FIELDS, <Self as ::saga_core::Saga>::graph),
            );

            fn install(self, blueprint: &mut ::saga_core::__private::Blueprint) {
                blueprint.add_child(self);
            }
        },
    )
}

/// A constant that fails to compile if the graph breaks a rule.
///
/// It uses the saga's default type parameters, because `cargo check` evaluates no generic constant.
/// Each field has a `panic!` of its own, so that the error points at the field.
fn graph_check(item: &ItemStruct, start: usize) -> TokenStream {
    let name = &item.ident;
    let count = item.fields.len();
    let message = quote!(__saga_message);
    let arms = item.fields.iter().enumerate().map(|(index, field)| {
        let panic = quote_spanned!(field.ty.span()=> ::core::panic!("{}", #message));
        quote!(#index => #panic,)
    });
    quote! {
        #[allow(long_running_const_eval, clippy::panic)]
        const _: () = {
            let specs = <#name as ::saga_core::Saga>::FIELDS;
            if let ::core::option::Option::Some(mistake) = ::saga_core::__private::check::<#count>(specs, #start) {
                let #message = mistake.message();
                match mistake.field { #(#arms)* _ => {} }
            }
        };
    }
}

/// The error, with impls that allow everything, so that it stays the only one.
pub fn fallback(error: Error, target: &Target) -> TokenStream {
    let unknown = item::error_type(error);
    let has_state =
        target.implement(quote!(::saga_core::bounds::HasState), quote!(type State = #unknown;));
    let saga = target.implement(
        quote!(::saga_core::Saga),
        quote! {
            type State = <Self as ::saga_core::bounds::HasState>::State;
            const NAME: &'static ::core::primitive::str = "";
            const VERSION: ::core::primitive::u32 = 0;
            const FIELDS: &'static [::saga_core::__private::FieldSpec] = &[];
            const START: ::core::primitive::usize = 0;
            const CUSTOM_KEYS: ::core::primitive::bool = false;

            fn options() -> ::saga_core::__private::SagaOptions {
                ::core::default::Default::default()
            }

            fn install(self, _: &mut ::saga_core::__private::Blueprint) {}
        },
    );
    let accepts = target.implement_for_any(
        quote!(::saga_core::Accepts<__Any>),
        quote! {
            const SIGNAL: &'static ::core::primitive::str = "";
            const CODEC: ::saga_core::__private::Codec<__Any> = ::core::unreachable!();
            const APPLY: fn(__Any, &mut Self::State, &::saga_core::Progress)
                -> ::core::result::Result<(), ::saga_core::Rejected> = ::core::unreachable!();
        },
    );
    let steps = target.implement_for_any(quote!(::saga_core::HasStep<__Any, ()>), quote!());
    [target.broken_part(), has_state, saga, accepts, steps].into_iter().collect()
}
