//! Reads and validates the arguments of `#[saga]`, and finds the `#[start]` field.

use heck::ToKebabCase;
use proc_macro2::{Span, TokenStream};
use syn::{Attribute, Error, Expr, ItemStruct, LitInt, Meta, Result, Type, ext::IdentExt};

use super::step;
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
    "signals(ChangeAddress)",
];

#[derive(Default)]
pub struct Saga {
    pub name: String,
    pub version: u32,
    /// The index of the `#[start]` field.
    pub start: usize,
    /// For each field, the call that applies its `#[step]`.
    pub steps: Vec<TokenStream>,
    pub policy: Policy,
    pub deadline: Option<TokenStream>,
    pub id: Option<Expr>,
    pub key: Option<Expr>,
    /// Each with its stored name.
    pub signals: Vec<(Type, String)>,
}

impl Saga {
    /// Takes `#[start]` and `#[step]` off the fields, whether or not it succeeds.
    pub fn parse(args: TokenStream, item: &mut ItemStruct) -> Result<Self> {
        let (mut marks, mut steps) = (Vec::new(), Vec::new());
        for (index, field) in item.fields.iter_mut().enumerate() {
            let taken = item::take_attributes(&mut field.attrs, "start");
            marks.extend(taken.into_iter().map(|mark| (index, mark)));
            steps.push(item::take_attributes(&mut field.attrs, "step"));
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
                "signals" => saga.signals = signals(arg.types()?)?,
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
        item::check_generics(&item.generics, None)?;
        let steps = steps.iter().map(|attributes| step::parse(attributes, &item.fields));
        Ok(Self { start: start(&marks, item)?, steps: steps.collect::<Result<_>>()?, ..saga })
    }
}

fn signals(types: Vec<Type>) -> Result<Vec<(Type, String)>> {
    let mut signals: Vec<(Type, String)> = Vec::new();
    for signal in types {
        let mut named = &signal;
        while let Type::Group(group) = named {
            named = &group.elem;
        }
        let last = if let Type::Path(path) = named { path.path.segments.last() } else { None };
        let last =
            last.ok_or_else(|| Error::new_spanned(&signal, "a signal is a struct or an enum"))?;
        let name = last.ident.unraw().to_string().to_kebab_case();
        if signals.iter().any(|(_, taken)| *taken == name) {
            return Err(Error::new_spanned(
                signal,
                format!("two signals would be stored as \"{name}\": keep one"),
            ));
        }
        signals.push((signal, name));
    }
    Ok(signals)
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
