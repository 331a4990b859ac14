//! Reads `#[step(name = "...", then = field)]` on a field of a saga.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Error, Fields, LitStr, Member, Result, ext::IdentExt};

use crate::args::{self, option};

const ARGUMENTS: &[&str] = &["then = next_field", "name = \"tell-seller\""];

/// The call that applies a field's `#[step]` to its `FieldSpec`. It is empty if there is none.
pub fn parse(attributes: &[Attribute], fields: &Fields) -> Result<TokenStream> {
    if attributes.is_empty() {
        return Ok(quote!());
    }
    let (mut name, mut then) = (None, quote!(Following));
    args::each(attributes, "step", ARGUMENTS, |key, arg| {
        if key == "name" {
            let literal: LitStr = arg.value()?;
            name = Some(args::check_step_name(&literal.value(), literal.span())?);
        } else {
            then = successor(&arg.value()?, fields)?;
        }
        Ok(())
    })?;
    let name = option(name);
    Ok(quote!(.with(#name, ::saga_core::__private::Successor::#then)))
}

fn successor(then: &Member, fields: &Fields) -> Result<TokenStream> {
    let text = |member: &Member| match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.to_token_stream().to_string(),
    };
    let known = Vec::from_iter(fields.members().map(|member| text(&member)));
    match (known.iter().position(|field| *field == text(then)), then) {
        (Some(index), _) => Ok(quote!(Field(#index))),
        (None, Member::Named(word)) if word == "End" => Ok(quote!(End)),
        (None, Member::Named(word)) => {
            Err(args::unknown(word, "field", known.iter().map(String::as_str).chain(["End"])))
        }
        (None, Member::Unnamed(index)) => {
            Err(Error::new(index.span, "this saga has no field with that number"))
        }
    }
}
