//! Writes the impls of a `#[saga]` struct, and the constant that checks its graph at compile time.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Error, ItemStruct, Type, parse_quote, spanned::Spanned};

use super::parse::Saga;
use crate::{
    args::option,
    item::{self, Target},
};

pub fn impls(saga: &Saga, item: &ItemStruct) -> TokenStream {
    let Saga { name, version, start, policy, .. } = saga;
    let fields: Vec<&Type> = item.fields.iter().map(|field| &field.ty).collect();
    let first = fields[*start];
    let plain = Target::owned(&item.ident, &item.generics);
    let has_state = plain.share_state(first);
    let state = plain.state_of(first);
    let as_part = |field: &Type| quote_spanned!(field.span()=> <#field as ::saga_core::__private::Part<#state>>);
    let plain = plain.bounded(parse_quote!(#first: ::saga_core::__private::HasState));
    let target = fields.iter().fold(plain.clone(), |target, field| {
        target.bounded(parse_quote!(#field: ::saga_core::__private::Part<#state>))
    });
    let parts: Vec<_> = fields.iter().copied().map(as_part).collect();
    let members = item.fields.members();
    let deadline = option(saga.deadline.as_ref());
    let id = option(saga.id.as_ref());
    let key = option(saga.key.as_ref());
    let custom_keys = saga.key.is_some();
    let saga_impl = target.implement(
        quote!(::saga_core::Saga),
        quote! {
            type State = <Self as ::saga_core::__private::HasState>::State;
            const NAME: &'static ::core::primitive::str = #name;
            const VERSION: ::core::primitive::u32 = #version;
            #[allow(clippy::large_stack_arrays)]
            const FIELDS: &'static [::saga_core::__private::FieldSpec] = &[#(#parts::SPEC),*];
            const START: ::core::primitive::usize = #start;
            const CUSTOM_KEYS: ::core::primitive::bool = #custom_keys;

            fn options() -> ::saga_core::__private::SagaOptions {
                ::saga_core::__private::SagaOptions { policy: #policy, deadline: #deadline, id: #id, key: #key }
            }

            fn install(self, blueprint: &mut ::saga_core::__private::Blueprint) {
                #(#parts::install(self.#members, blueprint);)*
            }
        },
    );
    [plain.named(name, false), has_state, saga_impl, branch(&target), graph_check(item, *start)]
        .into_iter()
        .collect()
}

/// A saga can be a field of any other, as a branch.
fn branch(target: &Target) -> TokenStream {
    target.implement_for_any(
        quote!(::saga_core::__private::Part<__Any>),
        quote! {
            const SPEC: ::saga_core::__private::FieldSpec = ::saga_core::__private::FieldSpec::new(
                <Self as ::saga_core::__private::Named>::LINK,
                ::saga_core::__private::Role::Branch(<Self as ::saga_core::Saga>::FIELDS),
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
        target.implement(quote!(::saga_core::__private::HasState), quote!(type State = #unknown;));
    let saga = target.implement(
        quote!(::saga_core::Saga),
        quote! {
            type State = <Self as ::saga_core::__private::HasState>::State;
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
    [target.broken_part(), has_state, saga].into_iter().collect()
}
