//! Writes the impls of a `#[saga_executor]` struct.
//!
//! They are `Executor`, a marker trait for each thing that it declared (so that `step.next::<N>()`
//! compiles only on a declared edge), and `Part`, which lets it be a field of a saga.

use heck::ToUpperCamelCase;
use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Error, GenericParam, ItemStruct, Type, ext::IdentExt, parse_quote, spanned::Spanned};

use super::{
    parse::{Declaration, Given, Kind},
    validate::{Executor, State},
};
use crate::{
    args::option,
    item::{self, Target, link},
};

pub fn impls(executor: &Executor, item: &ItemStruct) -> TokenStream {
    let state = value(&executor.declaration.state);
    let is_over_state = item.generics.params.iter().any(|param| item::is_part_of(param, state));
    let mut target = Target::owned(&item.ident, &item.generics);
    if is_over_state {
        target = target.bounded(parse_quote!(#state: ::saga_core::SagaState));
    }
    let declared = declared_type(item, state);
    let spec = field_spec(executor, state.filter(|_| is_over_state));
    let parts = [
        target.named(&executor.name, executor.declaration.resume.is_some()),
        executor_impl(executor, &target, &declared, &spec),
        target.implement(quote!(::saga_core::HasStep<#declared, ()>), quote!()),
        markers(executor, &target),
        fork_markers(executor, &target),
        part(executor, target, &item.ident),
    ];
    parts.into_iter().collect()
}

/// The type as edges name it: with the parameters of its state, and the defaults of the others.
fn declared_type(item: &ItemStruct, state: Option<&Type>) -> TokenStream {
    let argument = |param: &GenericParam| match (param, item::is_part_of(param, state)) {
        (GenericParam::Type(param), true) => param.ident.to_token_stream(),
        (GenericParam::Const(param), true) => param.ident.to_token_stream(),
        (GenericParam::Type(param), false) => {
            param.default.as_ref().map(|it| &it.1).to_token_stream()
        }
        (GenericParam::Const(param), false) => {
            param.default.as_ref().map(|it| &it.1).to_token_stream()
        }
        (GenericParam::Lifetime(_), _) => quote!(),
    };
    let params = &item.generics.params;
    let named = params.iter().rposition(|param| item::is_part_of(param, state));
    let arguments = params.iter().take(named.map_or(0, |last| last + 1)).map(argument);
    let name = &item.ident;
    quote!(#name<#(#arguments),*>)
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

fn executor_impl(
    executor: &Executor,
    target: &Target,
    declared: &TokenStream,
    spec: &TokenStream,
) -> TokenStream {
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
    target.implement(
        quote!(::saga_core::Executor),
        quote! {
            type State = <Self as ::saga_core::bounds::HasState>::State;
            type Resume = #payload;
            type RevertResume = #revert_payload;
            type Error = #error;
            type Declared = #declared;
            const SPEC: ::saga_core::__private::FieldSpec = #spec;
            const RESUME: ::core::option::Option<::saga_core::__private::Codec<#payload>> = #codec;
            const REVERT_RESUME: ::core::option::Option<::saga_core::__private::Codec<#revert_payload>> = #revert_codec;
        },
    )
}

fn field_spec(executor: &Executor, generic_state: Option<&Type>) -> TokenStream {
    let Executor { declaration, name, ends, proceeds, .. } = executor;
    let Declaration { of, revert_before, revert_after, until, .. } = declaration;
    let [of, before, after, until] =
        [of, revert_before, revert_after, until].map(|given| option(value(given).map(link)));
    let join = match executor.join_step().map(link) {
        Some(link) => quote!(Step(#link)),
        None if executor.joins_at_end() => quote!(End),
        None => quote!(Successor),
    };
    let join =
        option(declaration.fork.as_ref().map(|_| quote!(::saga_core::__private::Join::#join)));
    let wait = value(&declaration.wait).map_or(format_ident!("All"), upper_camel);
    let state = option(generic_state.map(|state| quote!(::core::any::TypeId::of::<#state>())));
    let function = value(&declaration.lock).and_then(|path| path.segments.last());
    let lock = option(function.map(|function| function.ident.unraw().to_string()));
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
    let rewinds = declaration.on_timeout.is_some();
    let resumes = declaration.resume.is_some();
    let revert_resumes = declaration.revert_resume.is_some();
    quote! {
        ::saga_core::__private::FieldSpec {
            link: <Self as ::saga_core::bounds::Named>::LINK,
            executor: ::saga_core::__private::ExecutorId { name: #name, state: #state },
            role: ::saga_core::__private::Role::Step(::saga_core::StepKind::#kind),
            next: &[#(#next),*],
            proceeds: #proceeds,
            then: ::saga_core::__private::Successor::Following,
            ends: #ends,
            in_doubt: #in_doubt,
            of: #of,
            revert_before: #before,
            revert_after: #after,
            fork: &[#(#fork),*],
            fork_each: #fork_each,
            join: #join,
            wait: ::saga_core::Wait::#wait,
            resumes: #resumes,
            revert_resumes: #revert_resumes,
            rewinds: #rewinds,
            service: #service,
            lock: #lock,
            until: #until,
        }
    }
}

fn markers(executor: &Executor, target: &Target) -> TokenStream {
    let marker = |name: TokenStream, body: TokenStream| {
        target.implement(quote!(::saga_core::bounds::#name), body)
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
        flag(executor.kind != Kind::BestEffort, quote!(NotBestEffort)),
        flag(executor.proceeds, quote!(Proceeds)),
        flag(executor.kind == Kind::Command, quote!(IsCommand)),
        flag(executor.kind == Kind::Pivot, quote!(IsPivot)),
        takes(quote!(Resumes), executor.declaration.resume.as_ref()),
        takes(quote!(RevertResumes), value(&executor.declaration.revert_resume)),
    ];
    edges.chain(others.into_iter().flatten()).collect()
}

fn fork_markers(executor: &Executor, target: &Target) -> TokenStream {
    let Some((key, sagas)) = &executor.declaration.fork else { return quote!() };
    let each = key == "fork_each";
    let states = sagas.iter().map(|saga| target.state_of(saga));
    let forks = if each { quote!(ForksEach<#(#states)*>) } else { quote!(Forks<(#(#states,)*)>) };
    let forks = target.implement(quote!(::saga_core::bounds::#forks), quote!());
    let list = |items: Vec<TokenStream>| match each {
        true => quote!(type States = ::std::vec::Vec<#(#items)*>;),
        false => quote!(type States = (#(#items,)*);),
    };
    let starts =
        target.implement_with_states(quote!(::saga_core::bounds::HasBranches), sagas, |states| {
            list(states.iter().map(Ident::to_token_stream).collect())
        });
    let wait = value(&executor.declaration.wait).map(Ident::to_string);
    let result = |state: &Ident| match wait.as_deref() {
        Some("settled") => quote!(::core::result::Result<#state, ::saga_core::Failure>),
        Some("first") => quote!(::core::option::Option<#state>),
        _ => quote!(#state),
    };
    let joins = executor.join_step().map(|join| {
        let joins_at = quote!(::saga_core::bounds::JoinsAt<#join>);
        target.implement_with_states(joins_at, sagas, |states| match wait.as_deref() {
            Some("first") if each => quote!(type States = #(#states)*;),
            _ => list(states.iter().map(result).collect()),
        })
    });
    quote!(#forks #starts #joins)
}

/// Implements `HasState` and `Part`. `Binding` has a method for each kind's trait, named like it.
fn part(executor: &Executor, target: Target, name: &Ident) -> TokenStream {
    let Executor { declaration, state, .. } = executor;
    let (has_state, state) = match state {
        State::Of(command) => (target.share_state(command), target.state_of(command)),
        State::Own(state) => {
            let state = target.state(state);
            let what = quote!(::saga_core::bounds::HasState);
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
    let binding = quote_spanned!(name.span()=> ::saga_core::bounds::Binding::new);
    let key_lifetime = value(&declaration.key_lifetime).map(|span| quote!(.key_lifetime(#span)));
    // The closure lets the function return names that borrow from the state.
    let lock = value(&declaration.lock).map(|names| {
        quote_spanned!(names.span()=> .lock(|state| ::saga_core::bounds::IntoLockNames::into_names(#names(state))))
    });
    let bounded = target.bounded(
        parse_quote!(Self: #(::saga_core::#traits +)* ::core::marker::Send + ::core::marker::Sync),
    );
    let part = bounded.implement(
        quote!(::saga_core::bounds::Part<#state>),
        quote! {
            const SPEC: ::saga_core::__private::FieldSpec = <Self as ::saga_core::Executor>::SPEC;

            fn install(self, blueprint: &mut ::saga_core::__private::Blueprint) {
                blueprint.add_step(#binding(self, #policy) #key_lifetime #lock #(.#methods())*);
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
    let anything = quote!(<Self as ::saga_core::bounds::HasState>::State);
    let bound = |name: TokenStream| quote!(::saga_core::bounds::#name);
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
        target.implement(bound(quote!(HasState)), quote!(type State = #unknown;)),
        target.implement(quote!(::saga_core::Executor), executor),
        target.implement_for_any(
            bound(quote!(LeadsTo<__Any>)),
            quote!(
                const INDEX: ::core::primitive::usize = 0;
            ),
        ),
        target.implement_for_any(quote!(::saga_core::HasStep<__Any, ()>), quote!()),
        target.implement_for_any(bound(quote!(Forks<__Any>)), quote!()),
        target.implement_for_any(bound(quote!(ForksEach<__Any>)), quote!()),
        target.implement_for_any(bound(quote!(JoinsAt<__Any>)), quote!(type States = #anything;)),
        target.implement(bound(quote!(HasBranches)), quote!(type States = #anything;)),
    ];
    let flags =
        [quote!(Ends), quote!(Proceeds), quote!(NotBestEffort), quote!(IsCommand), quote!(IsPivot)]
            .map(|name| target.implement(bound(name), quote!()));
    let takes = [quote!(Resumes), quote!(RevertResumes)]
        .map(|name| target.implement(bound(name), quote!(type Payload = #anything;)));
    impls.into_iter().chain(flags).chain(takes).collect()
}
