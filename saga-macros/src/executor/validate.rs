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
    /// Its `next(...)` without `End` and `_`.
    pub next: Vec<Type>,
    pub ends: bool,
    pub proceeds: bool,
}

impl Executor {
    /// The step that its `join` names, as opposed to `End` or `_`.
    pub fn join_step(&self) -> Option<&Type> {
        self.declaration.join.as_ref().map(|(_, join)| join).filter(|join| is_step(join))
    }

    pub fn joins_at_end(&self) -> bool {
        self.declaration.join.as_ref().is_some_and(|(_, join)| text(join) == "End")
    }
}

pub enum State {
    Own(Type),
    /// A chained step has the state of this command.
    Of(Type),
}

fn text(named: &Type) -> String {
    named.to_token_stream().to_string()
}

fn is_step(edge: &Type) -> bool {
    !["End", "_"].contains(&text(edge).as_str())
}

fn refuse<T>(at: &impl Spanned, message: impl std::fmt::Display) -> Result<T> {
    Err(Error::new(at.span(), message))
}

fn forbid<T>(given: &Given<T>, message: impl Fn(&Ident) -> String) -> Result<()> {
    given.as_ref().map_or(Ok(()), |(key, _)| refuse(key, message(key)))
}

pub fn validate(declaration: Declaration, item: &ItemStruct) -> Result<Executor> {
    let Some((kind_word, kind)) = declaration.kind.clone() else {
        let kinds = "`query`, `command`, `pivot`, `retriable`, `best_effort`, `revert_before` or `revert_after`";
        return Err(Error::new(
            Span::call_site(),
            format!("say what kind of step this is: add {kinds}"),
        ));
    };
    let state = state(&declaration, kind, &kind_word)?;
    item::check_generics(&item.generics, declaration.state.as_ref().map(|(_, state)| state))?;
    check_undo(&declaration, kind, &kind_word)?;
    check_doubt(&declaration, kind, &kind_word)?;
    check_fork(&declaration, kind)?;
    check_timeout(&declaration, kind)?;
    check_lock(&declaration, kind)?;
    check_wait(&declaration, kind)?;
    let (next, ends, proceeds) = edges(&declaration, kind)?;
    let name = match &declaration.name {
        Some((_, name)) => name.clone(),
        None => item.ident.unraw().to_string().to_kebab_case(),
    };
    let at = declaration.name.as_ref().map_or(&item.ident, |(key, _)| key);
    let name = args::check_step_name(&name, at.span())?;
    Ok(Executor { declaration, kind, kind_word, state, name, next, ends, proceeds })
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

fn check_timeout(declaration: &Declaration, kind: Kind) -> Result<()> {
    match &declaration.on_timeout {
        Some((_, word)) if word != "rewind" => refuse(
            word,
            "write `on_timeout = rewind`, or leave it out to keep the state that the step paused with",
        ),
        Some((key, _)) if kind.is_chained() => {
            refuse(key, "a chained step cannot change the state, so there is nothing to rewind")
        }
        Some((key, _)) if declaration.resume.is_none() => refuse(
            key,
            "`on_timeout` is about a pause: add `resume = YourPayload`. An attempt's limit is `timeout`",
        ),
        _ => Ok(()),
    }
}

fn check_lock(declaration: &Declaration, kind: Kind) -> Result<()> {
    match (&declaration.lock, &declaration.until) {
        (Some((key, _)), _) if kind.is_chained() => refuse(
            key,
            "a compensation cannot wait for a lock: put `lock` on its command, which keeps it while it is undone",
        ),
        (None, Some((key, _))) => {
            refuse(key, "`until` says when a lock is released: add `lock = function_that_names_it`")
        }
        (_, Some((_, until))) if text(until) == "End" => {
            refuse(until, "leave `until` out: a lock is kept until the saga ends by default")
        }
        _ => Ok(()),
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
        (Some((key, _)), _) if kind == Kind::BestEffort => refuse(
            key,
            "a `best_effort` step has one way on, and cannot start branches: fork from another step, with `wait = settled`",
        ),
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
        (Some(_), _) => Ok(()),
    }
}

fn check_wait(declaration: &Declaration, kind: Kind) -> Result<()> {
    let known = ["all", "settled", "first"];
    match &declaration.wait {
        Some((key, _)) if declaration.fork.is_none() => {
            refuse(key, "`wait` is about branches: add `fork(...)` or `fork_each(...)`")
        }
        Some((_, word)) if !known.iter().any(|one| word == one) => {
            // No suggestion, since `any` is closest to `all` and means `first`.
            refuse(
                word,
                "write `wait = all`, `wait = settled` (each may fail alone) or `wait = first` (one wins)",
            )
        }
        Some((_, word)) if word == "first" && matches!(kind, Kind::Pivot | Kind::Retriable) => {
            refuse(
                word,
                "every branch of a race may fail, and from here the saga cannot go back: race before the pivot, or write `wait = settled`",
            )
        }
        _ => Ok(()),
    }
}

/// The steps that it names, whether it may end, and whether it leaves a successor to the saga.
fn edges(declaration: &Declaration, kind: Kind) -> Result<(Vec<Type>, bool, bool)> {
    let Some(listed) = &declaration.next else {
        return Ok((Vec::new(), declaration.fork.is_none(), false));
    };
    for (index, edge) in listed.iter().enumerate() {
        if listed[..index].iter().any(|earlier| text(earlier) == text(edge)) {
            return refuse(edge, format!("`{}` is in `next(...)` twice: keep one", text(edge)));
        } else if index > 0 && kind == Kind::BestEffort {
            return refuse(
                edge,
                "a `best_effort` step has one way on, which it also takes when it fails: keep one",
            );
        } else if text(edge) == "_" && kind.is_chained() {
            return refuse(
                edge,
                "a chain belongs to its command, and not to a saga: name the next step",
            );
        }
    }
    let has = |word| listed.iter().any(|edge| text(edge) == word);
    Ok((listed.iter().filter(|edge| is_step(edge)).cloned().collect(), has("End"), has("_")))
}
