//! Writes the impls of a `#[saga_executor]` struct.
//!
//! They are `Executor`, a marker trait for each thing that it declared (so that `step.next::<N>()`
//! compiles only on a declared edge), and `Part`, which lets it be a field of a saga.

use heck::ToUpperCamelCase;
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::{Error, ItemStruct, Type, parse_quote};

use super::{
    parse::{Given, Kind},
    validate::{Executor, State},
};
use crate::{
    args::option,
    item::{self, Target, link},
};

pub fn impls(executor: &Executor, item: &ItemStruct) -> TokenStream {
    let target = Target::owned(&item.ident, &item.generics);
    let parts = [
        target.named(&executor.name, executor.declaration.resume.is_some()),
        executor_impl(executor, &target, &item.ident),
        markers(executor, &target),
        fork_markers(executor, &target),
        part(executor, target, &item.ident),
    ];
    parts.into_iter().collect()
}

fn value<T>(given: &Given<T>) -> Option<&T> {
    given.as_ref().map(|(_, value)| value)
}

fn upper_camel(word: &Ident) -> Ident {
    Ident::new(&word.to_string().to_upper_camel_case(), word.span())
}

fn error_of(is_retriable: bool) -> TokenStream {
    if is_retriable { quote!(::saga_core::NonFatalError) } else { quote!(::saga_core::StepError) }
}

fn executor_impl(executor: &Executor, target: &Target, name: &Ident) -> TokenStream {
    let declaration = &executor.declaration;
    let resume = declaration.resume.as_ref();
    let revert_resume = value(&declaration.revert_resume);
    let payload_type =
        |given: Option<&Type>| given.cloned().unwrap_or(parse_quote!(::saga_core::NoResume));
    let payload = payload_type(resume);
    let revert_payload = payload_type(revert_resume);
    let codec = option(resume.map(item::codec));
    let revert_codec = option(revert_resume.map(item::codec));
    let error = error_of(executor.kind == Kind::Retriable);
    let spec = field_spec(executor);
    target.implement(
        quote!(::saga_core::Executor),
        quote! {
            type State = <Self as ::saga_core::__private::HasState>::State;
            type Resume = #payload;
            type RevertResume = #revert_payload;
            type Error = #error;
            type Declared = #name;
            const SPEC: ::saga_core::__private::FieldSpec = #spec;
            const RESUME: ::core::option::Option<::saga_core::__private::Codec<#payload>> = #codec;
            const REVERT_RESUME: ::core::option::Option<::saga_core::__private::Codec<#revert_payload>> = #revert_codec;
        },
    )
}

fn field_spec(executor: &Executor) -> TokenStream {
    let Executor { declaration, ends, .. } = executor;
    let [of, before, after, join] =
        [&declaration.of, &declaration.revert_before, &declaration.revert_after, &declaration.join]
            .map(|given| option(value(given).map(link)));
    let next = executor.next.iter().map(link);
    let fork = value(&declaration.fork).into_iter().flatten().map(link);
    let fork_each = declaration.fork.as_ref().is_some_and(|(key, _)| key == "fork_each");
    let policy = match value(&declaration.in_doubt) {
        Some(word) => Some(upper_camel(word)),
        None if executor.kind == Kind::Pivot => Some(format_ident!("Manual")),
        None => None,
    };
    let in_doubt = option(policy.map(|policy| quote!(::saga_core::InDoubt::#policy)));
    let kind = upper_camel(&executor.kind_word);
    let service = option(declaration.service.as_ref());
    let resumes = declaration.resume.is_some();
    let revert_resumes = declaration.revert_resume.is_some();
    quote! {
        ::saga_core::__private::FieldSpec {
            link: <Self as ::saga_core::__private::Named>::LINK,
            role: ::saga_core::__private::Role::Step(::saga_core::StepKind::#kind),
            next: &[#(#next),*],
            ends: #ends,
            in_doubt: #in_doubt,
            of: #of,
            revert_before: #before,
            revert_after: #after,
            fork: &[#(#fork),*],
            fork_each: #fork_each,
            join: #join,
            resumes: #resumes,
            revert_resumes: #revert_resumes,
            service: #service,
        }
    }
}

fn markers(executor: &Executor, target: &Target) -> TokenStream {
    let marker = |name: TokenStream, body: TokenStream| {
        target.implement(quote!(::saga_core::__private::#name), body)
    };
    let flag = |holds: bool, name: TokenStream| holds.then(|| marker(name, quote!()));
    let takes = |name: TokenStream, payload: Option<&Type>| {
        payload.map(|payload| marker(name, quote!(type Payload = #payload;)))
    };
    let edges = executor.next.iter().enumerate();
    let edges = edges.map(|(index, to)| {
        marker(quote!(LeadsTo<#to>), quote!(const INDEX: ::core::primitive::usize = #index;))
    });
    let others = [
        flag(executor.ends, quote!(Ends)),
        flag(executor.kind == Kind::Command, quote!(IsCommand)),
        flag(executor.kind == Kind::Pivot, quote!(IsPivot)),
        takes(quote!(Resumes), executor.declaration.resume.as_ref()),
        takes(quote!(RevertResumes), value(&executor.declaration.revert_resume)),
    ];
    edges.chain(others.into_iter().flatten()).collect()
}

fn fork_markers(executor: &Executor, target: &Target) -> TokenStream {
    let (Some((key, sagas)), Some((_, join))) =
        (&executor.declaration.fork, &executor.declaration.join)
    else {
        return quote!();
    };
    let each = key == "fork_each";
    let states = sagas.iter().map(|saga| target.state_of(saga));
    let forks = if each { quote!(ForksEach<#(#states)*>) } else { quote!(Forks<(#(#states,)*)>) };
    let forks = target.implement(quote!(::saga_core::__private::#forks), quote!());
    let joins_at = quote!(::saga_core::__private::JoinsAt<#join>);
    let joins = target.implement_with_states(joins_at, sagas, |states| {
        if each {
            quote!(type States = ::std::vec::Vec<#(#states)*>;)
        } else {
            quote!(type States = (#(#states,)*);)
        }
    });
    quote!(#forks #joins)
}

/// Implements `HasState` and `Part`. `Binding` has a method for each kind's trait, named like it.
fn part(executor: &Executor, target: Target, name: &Ident) -> TokenStream {
    let Executor { declaration, state, .. } = executor;
    let (has_state, state) = match state {
        State::Of(command) => (target.share_state(command), target.state_of(command)),
        State::Own(state) => {
            let state = target.state(state);
            let what = quote!(::saga_core::__private::HasState);
            (target.implement(what, quote!(type State = #state;)), state)
        }
    };
    let confirm = value(&declaration.in_doubt).filter(|policy| *policy == "confirm");
    let prefix = if declaration.blocking { "blocking_" } else { "" };
    let words = [&executor.kind_word].into_iter().chain(confirm);
    let methods: Vec<_> =
        words.map(|word| Ident::new(&format!("{prefix}{word}"), word.span())).collect();
    let traits = methods.iter().map(upper_camel);
    let policy = &declaration.policy;
    let binding = quote_spanned!(name.span()=> ::saga_core::__private::Binding::new);
    let bounded = target.bounded(
        parse_quote!(Self: #(::saga_core::#traits +)* ::core::marker::Send + ::core::marker::Sync),
    );
    let part = bounded.implement(
        quote!(::saga_core::__private::Part<#state>),
        quote! {
            const SPEC: ::saga_core::__private::FieldSpec = <Self as ::saga_core::Executor>::SPEC;

            fn install(self, blueprint: &mut ::saga_core::__private::Blueprint) {
                blueprint.add_step(#binding(self, #policy) #(.#methods())*);
            }
        },
    );
    quote!(#has_state #part)
}

/// The error, with impls that allow everything, so that it stays the only one.
pub fn fallback(error: Error, args: TokenStream, target: &Target) -> TokenStream {
    let is_retriable = args
        .into_iter()
        .any(|token| matches!(token, TokenTree::Ident(word) if word == "retriable"));
    let unknown = item::error_type(error);
    let error = error_of(is_retriable);
    let anything = quote!(<Self as ::saga_core::__private::HasState>::State);
    let private = |name: TokenStream| quote!(::saga_core::__private::#name);
    let executor = quote! {
        type State = #anything;
        type Resume = #anything;
        type RevertResume = #anything;
        type Error = #error;
        type Declared = #anything;
        const SPEC: ::saga_core::__private::FieldSpec = ::saga_core::__private::FieldSpec::BROKEN;
        const RESUME: ::core::option::Option<::saga_core::__private::Codec<#anything>> = ::core::option::Option::None;
        const REVERT_RESUME: ::core::option::Option<::saga_core::__private::Codec<#anything>> = ::core::option::Option::None;
    };
    let impls = [
        target.broken_part(),
        target.implement(private(quote!(HasState)), quote!(type State = #unknown;)),
        target.implement(quote!(::saga_core::Executor), executor),
        target.implement_for_any(
            private(quote!(LeadsTo<__Any>)),
            quote!(
                const INDEX: ::core::primitive::usize = 0;
            ),
        ),
        target.implement_for_any(private(quote!(Forks<__Any>)), quote!()),
        target.implement_for_any(private(quote!(ForksEach<__Any>)), quote!()),
        target.implement_for_any(private(quote!(JoinsAt<__Any>)), quote!(type States = #anything;)),
    ];
    let flags = [quote!(Ends), quote!(IsCommand), quote!(IsPivot)]
        .map(|name| target.implement(private(name), quote!()));
    let takes = [quote!(Resumes), quote!(RevertResumes)]
        .map(|name| target.implement(private(name), quote!(type Payload = #anything;)));
    impls.into_iter().chain(flags).chain(takes).collect()
}
