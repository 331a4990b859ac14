//! Reads the arguments of `#[saga_executor]` and its chain attributes, as they were written.

use proc_macro2::{Ident, TokenStream};
use syn::{Error, ItemStruct, Path, Result, Type};

use crate::{
    args::{self, Arg, Policy},
    item,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Query,
    Command,
    Pivot,
    Retriable,
    BestEffort,
    RevertBefore,
    RevertAfter,
}

impl Kind {
    fn named(word: &str) -> Option<Self> {
        Some(match word {
            "query" => Self::Query,
            "command" => Self::Command,
            "pivot" => Self::Pivot,
            "retriable" => Self::Retriable,
            "best_effort" => Self::BestEffort,
            "revert_before" => Self::RevertBefore,
            "revert_after" => Self::RevertAfter,
            _ => return None,
        })
    }

    pub fn is_chained(self) -> bool {
        matches!(self, Self::RevertBefore | Self::RevertAfter)
    }
}

/// An argument's value, with its name for errors to point at.
pub type Given<T> = Option<(Ident, T)>;

/// The arguments as they were written.
#[derive(Default)]
pub struct Declaration {
    pub kind: Given<Kind>,
    pub state: Given<Type>,
    pub of: Given<Type>,
    pub next: Option<Vec<Type>>,
    pub in_doubt: Given<Ident>,
    pub resume: Option<Type>,
    pub revert_resume: Given<Type>,
    pub on_timeout: Given<Ident>,
    pub fork: Given<Vec<Type>>,
    pub join: Given<Type>,
    pub wait: Given<Ident>,
    pub revert_before: Given<Type>,
    pub revert_after: Given<Type>,
    pub blocking: bool,
    pub name: Given<String>,
    pub service: Option<String>,
    pub policy: Policy,
    pub key_lifetime: Given<TokenStream>,
    pub lock: Given<Path>,
    pub until: Given<Type>,
}

const ARGUMENTS: &[&str] = &[
    "command",
    "query",
    "pivot",
    "retriable",
    "best_effort",
    "revert_before",
    "revert_after",
    "state = Order",
    "of = ReserveStock",
    "next(NextStep, End)",
    "in_doubt = revert",
    "resume = Payload",
    "revert_resume = Payload",
    "on_timeout = rewind",
    "fork(FirstSaga, SecondSaga)",
    "fork_each(ChildSaga)",
    "join = NextStep",
    "wait = settled",
    "blocking",
    "name = \"reserve-stock\"",
    "service = \"stock\"",
    "retry = RetryPolicy::attempts(3)",
    "timeout = \"5s\"",
    "key_lifetime = \"6h\"",
    "lock = function_that_names_them",
    "until = LaterStep",
];

impl Declaration {
    /// Takes the chain attributes off `item`, whether or not it succeeds.
    pub fn parse(args: TokenStream, item: &mut ItemStruct) -> Result<Self> {
        let before = item::take_attributes(&mut item.attrs, "revert_before");
        let after = item::take_attributes(&mut item.attrs, "revert_after");
        let mut declaration = Self {
            revert_before: chain("revert_before", &before)?,
            revert_after: chain("revert_after", &after)?,
            ..Self::default()
        };
        args::parse(args, ARGUMENTS, |name, arg| declaration.set(name, &arg))?;
        Ok(declaration)
    }

    fn set(&mut self, name: &str, arg: &Arg<'_>) -> Result<()> {
        let key = arg.name.clone();
        match name {
            "state" => self.state = Some((key, arg.value()?)),
            "of" => self.of = Some((key, arg.value()?)),
            "next" => self.next = Some(arg.types()?),
            "in_doubt" => self.in_doubt = Some((key, arg.value()?)),
            "resume" => self.resume = Some(arg.value()?),
            "revert_resume" => self.revert_resume = Some((key, arg.value()?)),
            "on_timeout" => self.on_timeout = Some((key, arg.value()?)),
            "fork" | "fork_each" => only_one(&mut self.fork, key, arg.types()?)?,
            "join" => self.join = Some((key, arg.value()?)),
            "wait" => self.wait = Some((key, arg.value()?)),
            "blocking" => self.blocking = true,
            "name" => self.name = Some((key, arg.stored_name()?)),
            "service" => self.service = Some(arg.stored_name()?),
            "retry" => self.policy.retry = Some(arg.expression()?),
            "timeout" => self.policy.timeout = Some(arg.duration()?),
            "key_lifetime" => self.key_lifetime = Some((key, arg.duration_or_forever()?)),
            "lock" => self.lock = Some((key, arg.value()?)),
            "until" => self.until = Some((key, arg.value()?)),
            kind => Kind::named(kind).map_or(Ok(()), |kind| only_one(&mut self.kind, key, kind))?,
        }
        Ok(())
    }
}

fn only_one<T>(slot: &mut Given<T>, key: Ident, value: T) -> Result<()> {
    match slot.replace((key.clone(), value)) {
        Some((first, _)) => Err(Error::new(
            key.span(),
            format!("a step cannot have both `{first}` and `{key}`: keep one"),
        )),
        None => Ok(()),
    }
}

fn chain(name: &str, attributes: &[syn::Attribute]) -> Result<Given<Type>> {
    if let Some(second) = attributes.get(1) {
        let message = format!(
            "a command has one #[{name}]: link further steps with `next(...)` on the first"
        );
        return Err(Error::new_spanned(second, message));
    }
    args::single(attributes, name, "start_from = FirstStep", |arg| {
        Ok((Ident::new(name, arg.name.span()), arg.value()?))
    })
}
