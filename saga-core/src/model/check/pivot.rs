//! The rules of the point of no return: nothing after it may fail, and nothing before it may be final.

use super::{Mistake, mistake, reachable_from};
use crate::model::{
    field_spec::{FieldSpec, str_eq},
    graph::{StepKind, Wait},
};

/// `follows[b][a]` says that `b` may come right after `a`.
pub(super) const fn check_paths<const N: usize>(
    specs: &[FieldSpec],
    follows: &[[bool; N]; N],
) -> Option<Mistake> {
    // A best-effort step may stand on either side, so the paths through those count as edges.
    let mut onward = [[false; N]; N];
    each!(from in N => {
        if matches!(specs[from].kind(), Some(StepKind::BestEffort)) {
            each!(to in N => { onward[from][to] = follows[to][from] });
        }
    });
    each!(from in N => {
        let Some(kind) = specs[from].kind() else { continue };
        if !kind.is_irreversible() {
            continue;
        }
        let mut next = [false; N];
        each!(to in N => { next[to] = follows[to][from] });
        let later = reachable_from(next, &onward);
        each!(to in N => {
            let (true, Some(second)) = (later[to], specs[to].kind()) else { continue };
            let name = specs[to].link.type_name;
            if !second.may_follow_pivot() {
                // One of several fields of its type is easier to find by pointing at it.
                let is_renamed = !str_eq(specs[to].link.name, specs[to].executor.name);
                report! {
                    if is_renamed { to } else { from },
                    "the ", second.as_str(), " `", name, "` follows the ", kind.as_str(), " `",
                    specs[from].link.type_name, "`, past which nothing may fail or be undone: make `",
                    name, "` a `retriable`, or move it earlier",
                }
            }
        });
    });
    None
}

/// Checks a branch's own steps. Nested forks are skipped, as the child's own check covers them.
pub(super) const fn check_branch(
    field: usize,
    spec: &FieldSpec,
    kind: StepKind,
    branch: &FieldSpec,
    steps: &[FieldSpec],
) -> Option<Mistake> {
    let (from, branch) = (spec.link.type_name, branch.link.type_name);
    // Past the pivot, a branch that may fail alone is never told to go back, so it may be any saga.
    let must_succeed = kind.is_irreversible() && matches!(spec.wait, Wait::All);
    each!(i in steps.len() => {
        let Some(inner) = steps[i].kind() else { continue };
        let step = steps[i].link.type_name;
        if must_succeed && !inner.may_follow_pivot() {
            report! {
                field,
                "the branch `", branch, "` has the ", inner.as_str(), " `", step,
                "`, but starts at the ", kind.as_str(), " `", from,
                "`, past which the saga cannot go back: make `", step,
                "` a `retriable`, fork earlier, or let the branch fail alone with `wait = settled`",
            }
        }
        if !kind.is_irreversible() && inner.is_irreversible() {
            let fate = if matches!(spec.wait, Wait::First) { "lose and " } else { "" };
            report! {
                field,
                "the branch `", branch, "` may ", fate, "be undone, but its ", inner.as_str(), " `",
                step, "` cannot be: make `", step, "` a `command`, or move it after the join",
            }
        }
    });
    None
}
