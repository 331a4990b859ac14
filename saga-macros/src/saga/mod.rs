//! `#[saga]`: `parse` reads the arguments and finds `#[start]`, `step` reads each field's `#[step]`,
//! and `expand` writes the impls.

mod expand;
mod parse;
mod step;

use crate::attribute::StructAttribute;

pub const ATTRIBUTE: StructAttribute = StructAttribute {
    name: "saga",
    helpers: &["start", "step"],
    deferred_derive: "DeferredSaga",
    impls: |args, item| Ok(expand::impls(&parse::Saga::parse(args, item)?, item)),
    fallback: |error, _, target| expand::fallback(error, target),
};
