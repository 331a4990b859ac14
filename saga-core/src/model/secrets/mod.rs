//! What operators are not shown: the fields that are marked secret, and the values of those.
//!
//! A step can copy a value anywhere, such as into another field or an error's text. So the names
//! find the values, and then both are hidden.

mod names;
mod redaction;
mod search;
mod values;

pub use self::names::MarkedFields;
pub(crate) use self::{
    names::{SECRETS_RECORD, SecretNames},
    redaction::{HIDDEN, Redaction},
    values::SecretValues,
};
