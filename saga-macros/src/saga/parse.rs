//! Reads and validates the arguments of `#[saga]`, and finds the `#[start]` field.

use proc_macro2::{Span, TokenStream};
use syn::{Attribute, Error, Expr, ItemStruct, LitInt, Meta, Result};

use crate::{
    args::{self, Policy},
    item,
};

const ARGUMENTS: &[&str] = &[
    "name = \"place-order\"",
    "version = 1",
    "retry = RetryPolicy::attempts(3)",
    "timeout = \"5s\"",
    "deadline = \"2h\"",
    "id = make_id",
    "key = make_key",
];

#[derive(Default)]
pub struct Saga {
    pub name: String,
    pub version: u32,
    /// The index of the `#[start]` field.
    pub start: usize,
    pub policy: Policy,
    pub deadline: Option<TokenStream>,
    pub id: Option<Expr>,
    pub key: Option<Expr>,
}

impl Saga {
    /// Takes `#[start]` off the fields, whether or not it succeeds.
    pub fn parse(args: TokenStream, item: &mut ItemStruct) -> Result<Self> {
        let mut marks = Vec::new();
        for (index, field) in item.fields.iter_mut().enumerate() {
            let taken = item::take_attributes(&mut field.attrs, "start");
            marks.extend(taken.into_iter().map(|mark| (index, mark)));
        }
        let mut saga = Self::default();
        args::parse(args, ARGUMENTS, |name, arg| {
            match name {
                "name" => saga.name = arg.stored_name()?,
                "version" => saga.version = version(&arg.value()?)?,
                "retry" => saga.policy.retry = Some(arg.expression()?),
                "timeout" => saga.policy.timeout = Some(arg.duration()?),
                "deadline" => saga.deadline = Some(arg.duration()?),
                "id" => saga.id = Some(arg.expression()?),
                _ => saga.key = Some(arg.expression()?),
            }
            Ok(())
        })?;
        let missing = |what| {
            Err(Error::new(
                Span::call_site(),
                format!("a saga's instances are stored under its name and version: add `{what}`"),
            ))
        };
        if saga.name.is_empty() {
            return missing("name = \"...\"");
        } else if saga.version == 0 {
            return missing("version = 1");
        }
        item::check_generics(&item.generics)?;
        Ok(Self { start: start(&marks, item)?, ..saga })
    }
}

fn version(literal: &LitInt) -> Result<u32> {
    match literal.base10_parse() {
        Ok(version @ 1..) => Ok(version),
        _ => Err(Error::new(literal.span(), "a version is a whole number from 1")),
    }
}

fn start(marks: &[(usize, Attribute)], item: &ItemStruct) -> Result<usize> {
    match marks {
        [] => Err(Error::new(
            item.ident.span(),
            "this saga has no first step: put #[start] on one of its fields",
        )),
        [(index, mark)] if matches!(mark.meta, Meta::Path(_)) => Ok(*index),
        [(_, mark)] => Err(Error::new_spanned(mark, "write #[start], with no arguments")),
        [_, (_, second), ..] => {
            Err(Error::new_spanned(second, "a saga has one first step: keep one #[start]"))
        }
    }
}
