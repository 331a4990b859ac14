//! Helpers for the item that a macro sits on: reading its attributes, and writing impls for it.
//!
//! One mistake should give one compile error. The compiler reports nothing further about a type that
//! failed to resolve, so several helpers here turn a mistake into such a type.

use std::slice;

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, GenericParam, Generics, Ident, Result, Type, WherePredicate, ext::IdentExt,
    parse_quote, spanned::Spanned,
};

pub fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == name)
}

pub fn take_attributes(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attributes.extract_if(.., |attribute| is_named(attribute, name)).collect()
}

/// Whether the type `state` is made with the generic parameter `param`.
pub fn is_part_of(param: &GenericParam, state: Option<&Type>) -> bool {
    fn mentions(tokens: TokenStream, name: &Ident) -> bool {
        tokens.into_iter().any(|token| match token {
            TokenTree::Ident(word) => word == *name,
            TokenTree::Group(group) => mentions(group.stream(), name),
            _ => false,
        })
    }
    match param {
        GenericParam::Type(param) => mentions(state.to_token_stream(), &param.ident),
        GenericParam::Const(param) => mentions(state.to_token_stream(), &param.ident),
        GenericParam::Lifetime(_) => false,
    }
}

/// Edges and the graph check name a type without parameters, so each needs a default, unless an
/// executor's `state` is made with it.
pub fn check_generics(generics: &Generics, state: Option<&Type>) -> Result<()> {
    generics.params.iter().try_for_each(|param| match param {
        _ if is_part_of(param, state) => Ok(()),
        GenericParam::Type(param) if param.default.is_some() => Ok(()),
        GenericParam::Const(param) if param.default.is_some() => Ok(()),
        GenericParam::Lifetime(_) => Err(Error::new_spanned(
            param,
            "the engine keeps this struct, so it cannot borrow: own the value, or use an `Arc`",
        )),
        _ => Err(Error::new_spanned(
            param,
            "give this parameter a default, like `G = Stripe`: edges name the type without it",
        )),
    })
}

/// Writes trait impls for one type.
#[derive(Clone)]
pub struct Target {
    name: Ident,
    generics: Generics,
}

impl Target {
    pub fn new(name: &Ident, generics: &Generics) -> Self {
        Self { name: name.clone(), generics: generics.clone() }
    }

    /// For a type that the engine keeps, which must therefore be `'static`.
    pub fn owned(name: &Ident, generics: &Generics) -> Self {
        Self::new(name, generics).bounded(parse_quote!(Self: 'static))
    }

    /// A type that is `named` if the expression `proof` compiles.
    ///
    /// Otherwise it fails to resolve, so the error is reported here and not at each use.
    fn checked(&self, named: &Type, proof: TokenStream) -> TokenStream {
        // A constant inside a type cannot mention generic parameters.
        if !self.generics.params.is_empty() {
            return named.to_token_stream();
        }
        quote!(<[#named; { let _ = #proof; 0 }] as ::saga_core::__private::Checked>::Type)
    }

    /// A type that must be a saga state.
    pub fn state(&self, state: &Type) -> TokenStream {
        self.checked(
            state,
            quote_spanned!(state.span()=> <#state as ::saga_core::SagaState>::SECRETS),
        )
    }

    /// The state of a type that must be an executor or a saga.
    pub fn state_of(&self, owner: &Type) -> TokenStream {
        let checked = self.checked(owner, link(owner));
        quote_spanned!(owner.span()=> <#checked as ::saga_core::bounds::HasState>::State)
    }

    /// Implements `what` with a type parameter for the state of each of `owners`.
    ///
    /// The impl cannot write `<Owner as HasState>::State`: a public saga may have private steps, and
    /// an associated type may not mention a type more private than the impl's.
    pub fn implement_with_states(
        &self,
        what: impl ToTokens,
        owners: &[Type],
        body: impl FnOnce(&[Ident]) -> TokenStream,
    ) -> TokenStream {
        // With two parameters for one owner, the compiler could infer neither.
        let texts = Vec::from_iter(owners.iter().map(|it| it.to_token_stream().to_string()));
        let first = |text| texts.iter().position(|it| it == text).unwrap_or_default();
        let states = Vec::from_iter(texts.iter().map(|it| format_ident!("__State{}", first(it))));
        let mut generics = self.generics.clone();
        let all = owners.iter().zip(&states).enumerate();
        for (_, (owner, state)) in all.filter(|(index, _)| first(&texts[*index]) == *index) {
            let owner = self.checked(owner, link(owner));
            generics.params.push(parse_quote!(#state: ::saga_core::SagaState));
            let has_state = parse_quote!(#owner: ::saga_core::bounds::HasState<State = #state>);
            generics.make_where_clause().predicates.push(has_state);
        }
        self.write(&generics, what, body(&states))
    }

    /// Implements `HasState` with the state of `owner`.
    pub fn share_state(&self, owner: &Type) -> TokenStream {
        let what = quote!(::saga_core::bounds::HasState);
        self.implement_with_states(
            what,
            slice::from_ref(owner),
            |state| quote!(type State = #(#state)*;),
        )
    }

    /// Adds a bound to the impls, if the type is generic.
    ///
    /// Otherwise the impl's body fails to compile where the bound does not hold, and the bound would
    /// only repeat that error.
    pub fn bounded(mut self, bound: WherePredicate) -> Self {
        if !self.generics.params.is_empty() {
            self.generics.make_where_clause().predicates.push(bound);
        }
        self
    }

    pub fn implement(&self, what: impl ToTokens, body: impl ToTokens) -> TokenStream {
        self.write(&self.generics, what, body)
    }

    /// Implements `what`, which mentions `__Any`, for every `__Any`.
    pub fn implement_for_any(&self, what: impl ToTokens, body: impl ToTokens) -> TokenStream {
        self.implement_where(&["__Any"], None, what, body)
    }

    /// Implements `what` for every value of these further type parameters that meets `bound`.
    pub fn implement_where(
        &self,
        parameters: &[&str],
        bound: Option<WherePredicate>,
        what: impl ToTokens,
        body: impl ToTokens,
    ) -> TokenStream {
        let mut generics = self.generics.clone();
        for parameter in parameters.iter().map(|name| format_ident!("{name}")) {
            generics.params.push(parse_quote!(#parameter));
        }
        generics.make_where_clause().predicates.extend(bound);
        self.write(&generics, what, body)
    }

    fn write(&self, generics: &Generics, what: impl ToTokens, body: impl ToTokens) -> TokenStream {
        let name = &self.name;
        let (parameters, _, bounds) = generics.split_for_impl();
        let (_, arguments, _) = self.generics.split_for_impl();
        // Keep our impls out of error messages, except on a generic type: there the user needs to
        // see which of their bounds does not hold.
        let quiet =
            self.generics.params.is_empty().then(|| quote!(#[diagnostic::do_not_recommend]));
        quote! {
            #[automatically_derived]
            #quiet
            impl #parameters #what for #name #arguments #bounds { #body }
        }
    }

    /// Implements `Named`, which is what edges to the type read.
    pub fn named(&self, stored: &str, resumes: bool) -> TokenStream {
        let type_name = self.name.unraw().to_string();
        self.implement(
            quote!(::saga_core::bounds::Named),
            quote! {
                const LINK: ::saga_core::__private::Link =
                    ::saga_core::__private::Link { name: #stored, type_name: #type_name, resumes: #resumes };
            },
        )
    }

    /// Lets any saga have a type whose macro failed as a field, with no further error.
    pub fn broken_part(&self) -> TokenStream {
        let named = self.named("", false);
        let part = self.implement_for_any(
            quote!(::saga_core::bounds::Part<__Any>),
            quote! {
                const SPEC: ::saga_core::__private::FieldSpec = ::saga_core::__private::FieldSpec::BROKEN;
                fn install(self, _: &mut ::saga_core::__private::Blueprint) {}
            },
        );
        quote!(#named #part)
    }
}

/// A type that reports `error`. The compiler then says nothing about code that uses the type.
pub fn error_type(error: Error) -> TokenStream {
    let first = error.into_iter().next().map(Error::into_compile_error);
    // `compile_error!` as the whole type would resolve to `()`, so it is an array's length.
    quote!([(); #first])
}

/// What an edge to `to` holds, with any error pointing at `to`.
pub fn link(to: &Type) -> TokenStream {
    quote_spanned!(to.span()=> <#to as ::saga_core::bounds::Named>::LINK)
}

/// The codec of a type that is stored, with any error pointing at the type.
pub fn codec(stored: impl ToTokens) -> TokenStream {
    quote_spanned!(stored.span()=> <#stored as ::saga_core::bounds::Storable>::CODEC)
}
