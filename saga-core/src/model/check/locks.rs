//! The rule that keeps sagas from deadlocking: none waits for a lock while it holds one.

use super::{Mistake, find, mistake, reachable_from};
use crate::model::field_spec::{FieldSpec, Role};

pub(super) const fn check<const N: usize>(
    specs: &[FieldSpec],
    leads_to: &[[bool; N]; N],
) -> Option<Mistake> {
    each!(i in N => {
        if specs[i].lock.is_some() {
            rule!(check_step(specs, leads_to, i));
        }
    });
    each!(i in N => {
        if let Role::Branch(fields, _) = specs[i].role {
            rule!(check_branch(i, fields));
        }
    });
    None
}

/// A branch that kept a lock for its parent could wait for a sibling, which ends no sooner.
const fn check_branch(branch: usize, fields: &[FieldSpec]) -> Option<Mistake> {
    each!(i in fields.len() => {
        if fields[i].lock.is_some() && fields[i].until.is_none() {
            report! {
                branch,
                "`", fields[i].link.type_name, "` takes a lock in a branch, which cannot keep it \
                until the whole saga ends or is undone: say where it is released, with \
                `until = ...`, or take the lock before the fork",
            }
        }
    });
    None
}

const fn check_step<const N: usize>(
    specs: &[FieldSpec],
    leads_to: &[[bool; N]; N],
    taker: usize,
) -> Option<Mistake> {
    let from = specs[taker].link.type_name;
    let mut holding = *leads_to;
    if let Some(until) = specs[taker].until {
        let mut start = [false; N];
        start[taker] = true;
        match find(specs, specs[taker].resolve(until)) {
            Some(last) if specs[last].is_forward() && reachable_from(start, leads_to)[last] => {
                holding[last] = [false; N];
            }
            _ => report! {
                taker,
                "`", from, "` keeps its lock until `", until.type_name,
                "`, which is not a later step of this saga: name one, or leave `until` out to keep \
                the lock until the saga ends",
            },
        }
    }
    let under_lock = reachable_from(holding[taker], &holding);
    each!(i in N => {
        let (true, Some(second)) = (under_lock[i], first_taker(&specs[i])) else { continue };
        if i == taker {
            report! {
                i,
                "a loop leads back to `", from, "` while it holds its lock, so two sagas could wait \
                for each other: release the lock inside the loop, with `until = ...`",
            }
        }
        report! {
            i,
            "`", second, "` would take a lock while the saga holds that of `", from,
            "`, so two sagas could wait for each other: take all the names at `", from,
            "`, or release them earlier with `until = ...`",
        }
    });
    None
}

/// The type of the step itself if it takes a lock, or of a step in the branch that does.
const fn first_taker(spec: &FieldSpec) -> Option<&'static str> {
    if let Role::Branch(fields, _) = spec.role {
        each!(i in fields.len() => { rule!(first_taker(&fields[i])) });
    }
    if spec.lock.is_some() { Some(spec.link.type_name) } else { None }
}
