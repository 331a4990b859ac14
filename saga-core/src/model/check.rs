//! The rules that a saga's whole graph must obey, such as "every step is reachable".
//!
//! `#[saga]` calls [`check`] in a constant, so a broken rule is a compile error; only the first one
//! is reported. Everything here is a `const fn`, which rules out `for`, `?` and allocation.

use super::{
    field_spec::{FieldSpec, Link, Role},
    graph::StepKind,
};

/// A longer message is cut off.
const MAX_MESSAGE_BYTES: usize = 1024;

/// A broken rule: the field to point at, and what to say.
pub struct Mistake {
    /// The index of the field.
    pub field: usize,
    text: [u8; MAX_MESSAGE_BYTES],
    len: usize,
}

impl Mistake {
    /// What is wrong, and what to change.
    pub const fn message(&self) -> &str {
        match str::from_utf8(self.text.split_at(self.len).0) {
            Ok(message) => message,
            Err(_) => "the saga's graph is invalid",
        }
    }
}

/// `for` over a range, which a const fn cannot use. The length is read again on every pass.
macro_rules! each {
    ($index:ident in $len:expr => $body:block) => {{
        let mut upcoming = 0;
        while upcoming < $len {
            let $index = upcoming;
            upcoming += 1;
            $body
        }
    }};
}

/// Returns a mistake at a field. Its message is the parts, concatenated.
macro_rules! report {
    ($field:expr, $($part:expr),+ $(,)?) => {
        return Some(mistake($field, &[$($part),+]))
    };
}

/// Returns the mistake, if the check found one.
macro_rules! rule {
    ($check:expr) => {
        if let Some(mistake) = $check {
            return Some(mistake);
        }
    };
}

const fn mistake(field: usize, parts: &[&str]) -> Mistake {
    let mut mistake = Mistake { field, text: [0; MAX_MESSAGE_BYTES], len: 0 };
    each!(part in parts.len() => {
        each!(byte in parts[part].len() => {
            if mistake.len < mistake.text.len() {
                mistake.text[mistake.len] = parts[part].as_bytes()[byte];
                mistake.len += 1;
            }
        });
    });
    mistake
}

/// Checks the `N` fields of a saga that starts at field `start`.
pub const fn check<const N: usize>(specs: &[FieldSpec], start: usize) -> Option<Mistake> {
    each!(i in N => {
        if matches!(specs[i].role, Role::Broken) {
            return None;
        }
    });
    each!(i in N => { rule!(unique_name(specs, i)) });
    match specs[start].kind() {
        Some(kind) if !kind.is_chained() => {}
        _ => report! {
            start,
            "a saga cannot start at `", specs[start].link.type_name,
            "`: put #[start] on a query, command, pivot or retriable",
        },
    }
    // `leads_to[a][b]`: an edge of any kind goes from `a` to `b`.
    let mut leads_to = [[false; N]; N];
    // `follows[b][a]`: `b` is in the `next` of `a`, or is its `join`.
    let mut follows = [[false; N]; N];
    let mut starts = [false; N];
    let mut ends = [false; N];
    each!(i in N => {
        starts[i] = i == start;
        // A child saga has been checked by itself, so it is known to end.
        ends[i] = specs[i].ends || specs[i].kind().is_none();
        each!(e in edge_count(&specs[i]) => {
            let (edge, Some(link)) = edge(&specs[i], e) else { continue };
            let Some(target) = find(specs, link) else {
                let (from, to) = (specs[i].link.type_name, link.type_name);
                report! {
                    i,
                    "`", from, "` leads to `", to,
                    "`, which is not a field of this saga: add a field of type `", to, "`",
                }
            };
            rule!(legal_edge(i, &specs[i], edge, link, &specs[target]));
            leads_to[i][target] = true;
            follows[target][i] |= matches!(edge, Edge::Next);
        });
    });
    rule!(all_reachable(specs, reachable_from(starts, &leads_to)));
    all_can_end(specs, reachable_from(ends, &follows))
}

#[derive(Clone, Copy)]
enum Edge {
    Next,
    Fork,
    Chain(StepKind),
}

/// The edges that a step has at most one of: `join`, `revert_before` and `revert_after`.
const SINGLE_EDGES: usize = 3;

const fn edge_count(spec: &FieldSpec) -> usize {
    spec.next.len() + spec.fork.len() + SINGLE_EDGES
}

/// Numbers a step's edges: the single ones, which may be absent, then `next`, then `fork`.
const fn edge(spec: &FieldSpec, index: usize) -> (Edge, Option<Link>) {
    match index {
        0 => (Edge::Next, spec.join),
        1 => (Edge::Chain(StepKind::RevertBefore), spec.revert_before),
        2 => (Edge::Chain(StepKind::RevertAfter), spec.revert_after),
        _ if index - SINGLE_EDGES < spec.next.len() => {
            (Edge::Next, Some(spec.next[index - SINGLE_EDGES]))
        }
        _ => (Edge::Fork, Some(spec.fork[index - SINGLE_EDGES - spec.next.len()])),
    }
}

const fn str_eq(a: &str, b: &str) -> bool {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    if a.len() != b.len() {
        return false;
    }
    // Const evaluation is slow, so start at the end, where `step-1` and `step-2` differ.
    each!(i in a.len() => {
        if a[a.len() - 1 - i] != b[a.len() - 1 - i] {
            return false;
        }
    });
    true
}

const fn find(specs: &[FieldSpec], link: Link) -> Option<usize> {
    each!(i in specs.len() => {
        if str_eq(specs[i].link.name, link.name) {
            return Some(i);
        }
    });
    None
}

const fn unique_name(specs: &[FieldSpec], field: usize) -> Option<Mistake> {
    let link = specs[field].link;
    match find(specs, link) {
        Some(first) if first != field && str_eq(specs[first].link.type_name, link.type_name) => {
            report! {
                field,
                "`", link.type_name,
                "` is a field twice: keep one, or make it two types with different stored names",
            }
        }
        Some(first) if first != field => report! {
            field,
            "`", specs[first].link.type_name, "` and `", link.type_name, "` are both stored as \"",
            link.name, "\": keep one field, or give one type another `name = \"...\"`",
        },
        _ => None,
    }
}

const fn legal_edge(
    field: usize,
    spec: &FieldSpec,
    edge: Edge,
    link: Link,
    target: &FieldSpec,
) -> Option<Mistake> {
    let Some(kind) = spec.kind() else { return None };
    let (from, to) = (spec.link.type_name, link.type_name);
    // An edge reaches whichever field has the stored name, so that a new version can replace a step.
    if link.resumes && !target.link.resumes {
        report! {
            field,
            "`", from, "` may pause into \"", link.name, "\", but this saga's `",
            target.link.type_name, "` takes no callback: give it the `resume` of the `", to,
            "` that it replaces",
        }
    }
    match (edge, target.role) {
        (Edge::Fork, Role::Branch(steps)) => legal_branch(field, spec, kind, target, steps),
        (Edge::Fork, _) => report! {
            field,
            "`", from, "` forks `", to, "`, which is a step: a branch is a struct with #[saga]",
        },
        (_, Role::Branch(_) | Role::Broken) => report! {
            field,
            "`", from, "` leads to `", to, "`, which is a saga: start it with `fork(", to,
            "), join = ...`",
        },
        (Edge::Chain(chain), _) => legal_chain(field, spec, chain, spec.link, target),
        (Edge::Next, Role::Step(next)) => match spec.of {
            Some(command) => legal_chain(field, spec, kind, command, target),
            None if next.is_chained() => report! {
                field,
                "`", from, "` leads to `", to,
                "`, which runs only while a command is undone: name it in #[", next.as_str(),
                "(start_from = ", to, ")] on its command, not in `next`",
            },
            None if kind.is_irreversible() && !matches!(next, StepKind::Retriable) => report! {
                field,
                "the ", next.as_str(), " `", to, "` follows the ", kind.as_str(), " `", from,
                "`, past which nothing may fail or be undone: make `", to,
                "` a `retriable`, or move it earlier",
            },
            None => None,
        },
    }
}

const fn legal_chain(
    field: usize,
    spec: &FieldSpec,
    chain: StepKind,
    command: Link,
    target: &FieldSpec,
) -> Option<Mistake> {
    if let (Some(kind), Some(of)) = (target.kind(), target.of)
        && kind as u8 == chain as u8
        && str_eq(of.name, command.name)
    {
        return None;
    }
    report! {
        field,
        "`", spec.link.type_name, "` leads to `", target.link.type_name, "`, which is not in the ",
        chain.as_str(), " chain of `", command.type_name, "`: declare it #[saga_executor(",
        chain.as_str(), ", of = ", command.type_name, ")], or take it out of the chain",
    }
}

/// Checks a branch's own steps. Nested forks are skipped, as the child's own check covers them.
const fn legal_branch(
    field: usize,
    spec: &FieldSpec,
    kind: StepKind,
    branch: &FieldSpec,
    steps: &[FieldSpec],
) -> Option<Mistake> {
    let (from, branch) = (spec.link.type_name, branch.link.type_name);
    each!(i in steps.len() => {
        let Some(inner) = steps[i].kind() else { continue };
        let step = steps[i].link.type_name;
        if kind.is_irreversible() && !matches!(inner, StepKind::Retriable) {
            report! {
                field,
                "the branch `", branch, "` has the ", inner.as_str(), " `", step,
                "`, but starts at the ", kind.as_str(), " `", from,
                "`, past which nothing may fail or be undone: make `", step,
                "` a `retriable`, or fork earlier",
            }
        }
        if !kind.is_irreversible() && inner.is_irreversible() {
            report! {
                field,
                "the branch `", branch, "` may be undone, but its ", inner.as_str(), " `", step,
                "` cannot be: make `", step, "` a `command`, or move it after the join",
            }
        }
    });
    None
}

/// The `seeds`, and every field that a path of `edges` leads to from one.
const fn reachable_from<const N: usize>(seeds: [bool; N], edges: &[[bool; N]; N]) -> [bool; N] {
    let mut reached = [false; N];
    let mut queue = [0; N];
    let mut queued = 0;
    // A breadth-first search: pass 0 queues the seeds, and each later pass visits one queued field.
    each!(pass in queued + 1 => {
        let targets = if pass == 0 { &seeds } else { &edges[queue[pass - 1]] };
        each!(i in N => {
            if targets[i] && !reached[i] {
                reached[i] = true;
                queue[queued] = i;
                queued += 1;
            }
        });
    });
    reached
}

const fn all_reachable<const N: usize>(specs: &[FieldSpec], reached: [bool; N]) -> Option<Mistake> {
    each!(i in N => {
        if !reached[i] {
            let name = specs[i].link.type_name;
            let (open, close) = match specs[i].kind() {
                None => ("a step's `fork(", ")`"),
                Some(StepKind::RevertBefore) => ("its command's #[revert_before(start_from = ", ")]"),
                Some(StepKind::RevertAfter) => ("its command's #[revert_after(start_from = ", ")]"),
                Some(_) => ("an earlier step's `next(", ")`"),
            };
            report!(i, "nothing leads to `", name, "`: name it in ", open, name, close, ", or remove the field")
        }
    });
    None
}

const fn all_can_end<const N: usize>(specs: &[FieldSpec], can_end: [bool; N]) -> Option<Mistake> {
    // Search from the last field, so that the error points at where a loop usually closes.
    each!(back in N => {
        if !can_end[N - 1 - back] {
            report! {
                N - 1 - back,
                "no path from `", specs[N - 1 - back].link.type_name,
                "` ends: add `End`, or a step outside the loop, to its `next(...)`",
            }
        }
    });
    None
}
