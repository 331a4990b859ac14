//! The rules that one executor can break by itself. Those of the whole graph are in `saga-core`.

use heck::ToKebabCase;
use proc_macro2::{Ident, Span};
use quote::ToTokens;
use syn::{Error, ItemStruct, Result, Type, ext::IdentExt, spanned::Spanned};

use super::parse::{Declaration, Given, Kind};
use crate::{args, item};

const MAX_FORK: usize = 8;

pub struct Executor {
    pub declaration: Declaration,
    pub kind: Kind,
    pub kind_word: Ident,
    pub state: State,
    pub name: String,
    /// Its `next(...)` without `End`.
    pub next: Vec<Type>,
    pub ends: bool,
}

pub enum State {
    Own(Type),
    /// A chained step has the state of this command.
    Of(Type),
}

fn text(named: &Type) -> String {
    named.to_token_stream().to_string()
}

fn refuse<T>(at: &impl Spanned, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new(at.span(), message))
}

fn forbid<T>(given: &Given<T>, message: impl Fn(&Ident) -> String) -> Result<()> {
    given.as_ref().map_or(Ok(()), |(key, _)| refuse(key, message(key)))
}

pub fn validate(declaration: Declaration, item: &ItemStruct) -> Result<Executor> {
    let Some((kind_word, kind)) = declaration.kind.clone() else {
        let kinds = "`query`, `command`, `pivot`, `retriable`, `revert_before` or `revert_after`";
        return Err(Error::new(
            Span::call_site(),
            format!("say what kind of step this is: add {kinds}"),
        ));
    };
    item::check_generics(&item.generics)?;
    let state = state(&declaration, kind, &kind_word)?;
    check_undo(&declaration, kind, &kind_word)?;
    check_doubt(&declaration, kind, &kind_word)?;
    check_fork(&declaration, kind)?;
    let (next, ends) = edges(&declaration)?;
    let name = match &declaration.name {
        Some((_, name)) => name.clone(),
        None => item.ident.unraw().to_string().to_kebab_case(),
    };
    if name.eq_ignore_ascii_case("end") {
        let at = declaration.name.as_ref().map_or(&item.ident, |(key, _)| key);
        return refuse(at, "`end` stands for the end of a saga: give this step another name");
    }
    let name = args::check_stored_name(&name, item.ident.span())?;
    Ok(Executor { declaration, kind, kind_word, state, name, next, ends })
}

fn state(declaration: &Declaration, kind: Kind, word: &Ident) -> Result<State> {
    if kind.is_chained() {
        forbid(&declaration.state, |_| {
            format!(
                "a `{word}` step has its command's state: write `of = YourCommand`, without `state`"
            )
        })?;
        return match &declaration.of {
            Some((_, of)) => Ok(State::Of(of.clone())),
            None => refuse(
                word,
                format!("a `{word}` step belongs to a command: add `of = YourCommand`"),
            ),
        };
    }
    forbid(&declaration.of, |_| {
        format!(
            "`of` is for `revert_before` and `revert_after` steps: a `{word}` takes `state = YourState`"
        )
    })?;
    match &declaration.state {
        Some((_, state)) => Ok(State::Own(state.clone())),
        None => {
            refuse(word, format!("a `{word}` works on a saga's state: add `state = YourState`"))
        }
    }
}

fn check_undo(declaration: &Declaration, kind: Kind, word: &Ident) -> Result<()> {
    if kind == Kind::Command {
        return Ok(());
    }
    let no_chain = |key: &Ident| {
        format!("#[{key}] goes on a `command`: a `{word}` has no `revert` to run it with")
    };
    forbid(&declaration.revert_before, no_chain)?;
    forbid(&declaration.revert_after, no_chain)?;
    forbid(&declaration.revert_resume, |_| {
        format!("a `{word}` has no `revert`: write `resume` for its own callbacks")
    })
}

fn check_doubt(declaration: &Declaration, kind: Kind, word: &Ident) -> Result<()> {
    let policies = ["revert", "confirm", "manual"];
    match (&declaration.in_doubt, kind) {
        (None, Kind::Command) => refuse(
            word,
            "a `command` must say what happens when it may or may not have taken effect: add `in_doubt = revert` \
             (its `revert` is safe either way), `in_doubt = confirm` (ask the participant) or `in_doubt = manual` (ask a person)",
        ),
        (None, _) => Ok(()),
        (Some((_, policy)), _) if !policies.iter().any(|known| policy == known) => {
            Err(args::unknown(policy, "`in_doubt` policy", policies.into_iter()))
        }
        (Some((_, policy)), Kind::Pivot) if policy == "revert" => refuse(
            policy,
            "a `pivot` has no `revert`: write `in_doubt = confirm` or `in_doubt = manual`",
        ),
        (Some(_), Kind::Command | Kind::Pivot) => Ok(()),
        (Some((key, _)), _) => refuse(
            key,
            format!(
                "only a `command` or a `pivot` can be in doubt: remove `in_doubt` from this `{word}`"
            ),
        ),
    }
}

fn check_fork(declaration: &Declaration, kind: Kind) -> Result<()> {
    match (&declaration.fork, &declaration.join) {
        (None, None) => Ok(()),
        (Some((key, _)), _) if kind.is_chained() => {
            refuse(key, format!("a compensation cannot start branches: remove `{key}`"))
        }
        (Some((key, _)), None) => {
            refuse(key, "name the step that follows the branches: add `join = NextStep`")
        }
        (None, Some((key, _))) => refuse(
            key,
            "`join` follows branches: add `fork(...)` or `fork_each(...)`, or use `next(...)`",
        ),
        (Some((key, sagas)), _) if key == "fork_each" && sagas.len() > 1 => refuse(
            &sagas[1],
            "`fork_each` runs one saga many times: for different sagas write `fork(...)`",
        ),
        (Some((_, sagas)), _) if sagas.len() > MAX_FORK => refuse(
            &sagas[MAX_FORK],
            format!("`fork` takes at most {MAX_FORK} sagas: nest a fork, or use `fork_each`"),
        ),
        (_, Some((_, join))) if text(join) == "End" => {
            refuse(join, "branches join at a step, not at `End`: name a step that ends the saga")
        }
        (Some(_), Some(_)) => Ok(()),
    }
}

fn edges(declaration: &Declaration) -> Result<(Vec<Type>, bool)> {
    let Some(listed) = &declaration.next else {
        return Ok((Vec::new(), declaration.fork.is_none()));
    };
    for (index, edge) in listed.iter().enumerate() {
        if listed[..index].iter().any(|earlier| text(earlier) == text(edge)) {
            return refuse(edge, format!("`{}` is in `next(...)` twice: keep one", text(edge)));
        }
    }
    let steps: Vec<_> = listed.iter().filter(|edge| text(edge) != "End").cloned().collect();
    let ends = steps.len() < listed.len();
    Ok((steps, ends))
}
