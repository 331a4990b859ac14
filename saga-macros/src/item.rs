//! What the macros need to know about the item that they sit on.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Attribute, Error, GenericParam, Generics, Ident, ItemStruct, Result, WherePredicate,
    parse_quote, spanned::Spanned,
};

/// The struct under an attribute or, for any other item, that item again with the error.
pub fn parse_struct(
    item: TokenStream,
    attribute: &str,
) -> std::result::Result<ItemStruct, TokenStream> {
    syn::parse2(item.clone()).map_err(|_| {
        let error = Error::new(Span::call_site(), format!("#[{attribute}] goes on a struct"));
        [item, error.into_compile_error()].into_iter().collect()
    })
}

pub fn is_named(attribute: &Attribute, name: &str) -> bool {
    attribute.path().segments.last().is_some_and(|segment| segment.ident == name)
}

pub fn take_attributes(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attributes.extract_if(.., |attribute| is_named(attribute, name)).collect()
}

/// Edges and the graph check name a type without parameters, so each needs a default.
pub fn check_generics(generics: &Generics) -> Result<()> {
    generics.params.iter().try_for_each(|param| match param {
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

    /// Adds a bound to a generic type's impls. On any other, the impl's body reports the same, once.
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
        let mut generics = self.generics.clone();
        generics.params.push(parse_quote!(__Any));
        self.write(&generics, what, body)
    }

    fn write(&self, generics: &Generics, what: impl ToTokens, body: impl ToTokens) -> TokenStream {
        let (name, (parameters, _, bounds)) = (&self.name, generics.split_for_impl());
        let (_, arguments, _) = self.generics.split_for_impl();
        quote! {
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters #what for #name #arguments #bounds { #body }
        }
    }

    /// Implements `Named`, which is what edges to the type read.
    pub fn named(&self, stored: &str) -> TokenStream {
        let type_name = self.name.to_string();
        self.implement(
            quote!(::saga_core::__private::Named),
            quote! {
                const LINK: ::saga_core::__private::Link =
                    ::saga_core::__private::Link { name: #stored, type_name: #type_name };
            },
        )
    }

    /// Lets any saga have a type whose macro failed as a field, with no further error.
    pub fn broken_part(&self) -> TokenStream {
        let named = self.named("");
        let part = self.implement_for_any(
            quote!(::saga_core::__private::Part<__Any>),
            quote! {
                const NODE: ::saga_core::__private::Node = ::saga_core::__private::Node::BROKEN;
                fn install(self, _: &mut ::saga_core::__private::Blueprint) {}
            },
        );
        quote!(#named #part)
    }
}

/// The error in the place of a type. The compiler then says nothing about code that uses the type.
pub fn error_type(error: Error) -> TokenStream {
    let first = error.into_iter().next().map(Error::into_compile_error);
    first.into_token_stream()
}

/// The codec of a type that is stored, with any error pointing at the type.
pub fn codec(stored: impl ToTokens) -> TokenStream {
    quote_spanned!(stored.span()=> <#stored as ::saga_core::__private::Storable>::CODEC)
}
