//! What `#[saga]` and `#[saga_executor]` do alike: find the struct, honour `#[cfg]` inside it, and
//! report one mistake as one error.
//!
//! The compiler evaluates the `#[cfg]` and `#[cfg_attr]` of fields and generic parameters before it
//! calls a derive, but not before it calls an attribute. So on a struct that has any, the attribute
//! only adds a hidden derive, which then writes the impls from the fields that are left.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use syn::{
    Attribute, Error, GenericParam, Item, ItemEnum, ItemStruct, Result, parenthesized,
    parse::ParseStream, parse_quote,
};

use crate::item::{Target, is_named, take_attributes};

/// An attribute macro that goes once on a struct.
pub struct StructAttribute {
    pub name: &'static str,
    /// The other attributes that it reads, and takes off the struct or its fields.
    pub helpers: &'static [&'static str],
    /// The hidden derive that calls [`expand_deferred`](Self::expand_deferred).
    pub deferred_derive: &'static str,
    /// Writes the impls from the arguments. It takes the helpers off the struct, even if it fails.
    pub impls: fn(TokenStream, &mut ItemStruct) -> Result<TokenStream>,
    /// Writes an error, with impls that allow everything so that no further error follows from it.
    pub fallback: fn(Error, TokenStream, &Target) -> TokenStream,
}

impl StructAttribute {
    /// The item and its impls. The item is emitted after a mistake too.
    pub fn expand(&self, args: TokenStream, tokens: TokenStream) -> TokenStream {
        match syn::parse2(tokens.clone()) {
            Ok(Item::Struct(item)) if has_conditional_parts(&item) => self.defer(args, item),
            Ok(Item::Struct(mut item)) => {
                let impls = self.impls_or_fallback(args, &mut item);
                quote!(#item #impls)
            }
            Ok(Item::Enum(item)) => self.reject_enum(args, item),
            _ => [tokens, self.misplaced().into_compile_error()].into_iter().collect(),
        }
    }

    /// The impls of a struct that [`defer`](Self::defer) wrote, now that `#[cfg]` is evaluated.
    pub fn expand_deferred(&self, mut item: ItemStruct) -> TokenStream {
        let read = |input: ParseStream<'_>| {
            let args;
            parenthesized!(args in input);
            Ok((args.parse::<TokenStream>()?, Attribute::parse_outer(input)?))
        };
        let deferred = take_attributes(&mut item.attrs, "__saga_deferred").pop();
        match deferred.map(|deferred| deferred.parse_args_with(read)) {
            Some(Ok((args, ours))) => {
                item.attrs.extend(ours);
                self.impls_or_fallback(args, &mut item)
            }
            _ => {
                let message = format!("write #[{}] in place of this derive", self.name);
                Error::new(Span::call_site(), message).into_compile_error()
            }
        }
    }

    /// The struct with the hidden derive. The arguments and our other attributes on the struct move
    /// inside `#[__saga_deferred]`, where the compiler does not expand them.
    fn defer(&self, args: TokenStream, mut item: ItemStruct) -> TokenStream {
        let is_ours = |one: &mut Attribute| is_named(one, self.name) || self.is_helper(one);
        let ours: Vec<_> = item.attrs.extract_if(.., is_ours).collect();
        let derive = Ident::new(self.deferred_derive, Span::call_site());
        item.attrs.insert(0, parse_quote!(#[derive(::saga_core::bounds::#derive)]));
        item.attrs.insert(1, parse_quote!(#[__saga_deferred((#args) #(#ours)*)]));
        quote!(#item)
    }

    fn impls_or_fallback(&self, args: TokenStream, item: &mut ItemStruct) -> TokenStream {
        let repeats = take_attributes(&mut item.attrs, self.name);
        let mut impls = (self.impls)(args.clone(), item);
        if let Some(repeat) = repeats.first() {
            let message = format!("#[{}] is given twice: put all the arguments in one", self.name);
            impls = Err(Error::new_spanned(repeat, message));
        }
        impls.unwrap_or_else(|error| {
            (self.fallback)(error, args, &Target::owned(&item.ident, &item.generics))
        })
    }

    fn reject_enum(&self, args: TokenStream, mut item: ItemEnum) -> TokenStream {
        let variants = item.variants.iter_mut().map(|variant| &mut variant.attrs);
        for attributes in variants.chain([&mut item.attrs]) {
            attributes.retain(|one| !self.is_helper(one));
        }
        let target = Target::owned(&item.ident, &item.generics);
        let impls = (self.fallback)(self.misplaced(), args, &target);
        quote!(#item #impls)
    }

    fn is_helper(&self, attribute: &Attribute) -> bool {
        self.helpers.iter().any(|helper| is_named(attribute, helper))
    }

    fn misplaced(&self) -> Error {
        Error::new(Span::call_site(), format!("#[{}] goes on a struct", self.name))
    }
}

/// Whether a field or a generic parameter has `#[cfg]` or `#[cfg_attr]`.
fn has_conditional_parts(item: &ItemStruct) -> bool {
    let on_fields = item.fields.iter().flat_map(|field| &field.attrs);
    let on_parameters = item.generics.params.iter().flat_map(|parameter| match parameter {
        GenericParam::Lifetime(parameter) => &parameter.attrs,
        GenericParam::Type(parameter) => &parameter.attrs,
        GenericParam::Const(parameter) => &parameter.attrs,
    });
    on_fields.chain(on_parameters).any(|one| is_named(one, "cfg") || is_named(one, "cfg_attr"))
}
