//! The rules that a saga's whole graph must obey, such as "every step is reachable".
//!
//! `#[saga]` calls [`check`] in a constant, so a broken rule is a compile error; only the first one
//! is reported. Everything here is a `const fn`, which rules out `for`, `?` and allocation.

use super::{
    field_spec::{FieldSpec, Link, Role, str_eq},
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

/// Returns what the check found, if it found anything.
macro_rules! rule {
    ($check:expr) => {
        if let Some(mistake) = $check {
            return Some(mistake);
        }
    };
}

// After the macros, which they use.
mod locks;
mod pivot;
mod step_attribute;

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
    each!(i in N => { rule!(step_attribute::check(specs, i)) });
    each!(i in N => { rule!(unique_name(specs, i)) });
    match specs[start].kind() {
        Some(kind) if !kind.is_chained() => {}
        _ => report! {
            start,
            "a saga cannot start at `", specs[start].link.type_name,
            "`: put #[start] on a step that goes forward",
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
        ends[i] = specs[i].kind().is_none() || may_end(specs, i);
        each!(e in edge_count(&specs[i]) => {
            let (edge, Some(link)) = edge(specs, i, e) else { continue };
            let Some(target) = find(specs, link) else { return missing_field(specs, i, edge, link) };
            rule!(legal_edge(i, &specs[i], edge, link, &specs[target]));
            leads_to[i][target] = true;
            follows[target][i] |= matches!(edge, Edge::Next);
        });
    });
    rule!(pivot::check_paths(specs, &follows));
    rule!(all_reachable(specs, reachable_from(starts, &leads_to)));
    rule!(all_can_end(specs, reachable_from(ends, &follows)));
    locks::check(specs, &leads_to)
}

#[derive(Clone, Copy)]
enum Edge {
    Next,
    Fork,
    Chain(StepKind),
}

/// The edges that a step has at most one of: `join`, `_`, `revert_before` and `revert_after`.
const SINGLE_EDGES: usize = 4;

const fn edge_count(spec: &FieldSpec) -> usize {
    spec.next.len() + spec.fork.len() + SINGLE_EDGES
}

/// Numbers a step's edges: the single ones, which may be absent, then `next`, then `fork`.
const fn edge(specs: &[FieldSpec], field: usize, index: usize) -> (Edge, Option<Link>) {
    let spec = &specs[field];
    match index {
        0 => (Edge::Next, FieldSpec::join_step(specs, field)),
        1 if spec.proceeds => (Edge::Next, FieldSpec::successor(specs, field)),
        1 => (Edge::Next, None),
        2 => (Edge::Chain(StepKind::RevertBefore), spec.revert_before),
        3 => (Edge::Chain(StepKind::RevertAfter), spec.revert_after),
        _ if index - SINGLE_EDGES < spec.next.len() => {
            (Edge::Next, Some(spec.resolve(spec.next[index - SINGLE_EDGES])))
        }
        _ => (Edge::Fork, Some(spec.fork[index - SINGLE_EDGES - spec.next.len()])),
    }
}

const fn may_end(specs: &[FieldSpec], field: usize) -> bool {
    let spec = &specs[field];
    spec.ends
        || (spec.proceeds && FieldSpec::successor(specs, field).is_none())
        || (spec.join.is_some() && FieldSpec::join_step(specs, field).is_none())
}

const fn missing_field(
    specs: &[FieldSpec],
    field: usize,
    edge: Edge,
    link: Link,
) -> Option<Mistake> {
    let (from, to) = (specs[field].link.type_name, link.type_name);
    each!(i in specs.len() => {
        if str_eq(specs[i].executor.name, link.name) {
            report! {
                i,
                "`", from, "` leads to the `", to, "` that is stored as \"", link.name,
                "\", but this saga has renamed it: remove the `name` here, or let `", from,
                "` say `next(_)`",
            }
        }
    });
    let is_saga =
        if matches!(edge, Edge::Fork) { ", which must be a struct with #[saga]" } else { "" };
    report! {
        field,
        "`", from, "` leads to `", to,
        "`, which is not a field of this saga: add a field of type `", to, "`", is_saga,
    }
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
            let advice = match specs[field].role {
                Role::Branch(..) => "\": keep one field, which any step may fork",
                _ => "\": give each a name of its own, with #[step(name = \"...\")]",
            };
            report!(
                field,
                "two fields of type `",
                link.type_name,
                "` are both stored as \"",
                link.name,
                advice
            )
        }
        Some(first) if first != field => report! {
            field,
            "`", specs[first].link.type_name, "` and `", link.type_name, "` are both stored as \"",
            link.name, "\": keep one field, or give one another `name = \"...\"`",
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
        (Edge::Fork, Role::Branch(steps, _)) => {
            pivot::check_branch(field, spec, kind, target, steps)
        }
        (Edge::Fork, _) => report! {
            field,
            "`", from, "` forks `", to, "`, which is a step: a branch is a struct with #[saga]",
        },
        (_, Role::Branch(..) | Role::Broken) => report! {
            field,
            "`", from, "` leads to `", to, "`, which is a saga: start it with `fork(", to, ")`",
        },
        (Edge::Chain(chain), _) => {
            legal_chain(field, spec, chain, Link { name: spec.executor.name, ..spec.link }, target)
        }
        (Edge::Next, Role::Step(next)) => match spec.of {
            Some(command) => legal_chain(field, spec, kind, command, target),
            None if next.is_chained() => report! {
                field,
                "`", from, "` leads to `", to,
                "`, which runs only while a command is undone: name it in #[", next.as_str(),
                "(start_from = ", to, ")] on its command, not in `next`",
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
            let is_renamed = !str_eq(specs[i].link.name, specs[i].executor.name);
            if is_renamed && specs[i].is_forward() {
                report! {
                    i,
                    "nothing leads to this `", name, "`: put it after a step that has `next(_)`, \
                    or name its field in the #[step(then = ...)] of one",
                }
            }
            let (open, close) = match specs[i].kind() {
                None => ("a step's `fork(", ")`"),
                Some(StepKind::RevertBefore) => ("its command's #[revert_before(start_from = ", ")]"),
                Some(StepKind::RevertAfter) => ("its command's #[revert_after(start_from = ", ")]"),
                Some(_) => ("an earlier step's `next(", ")`, put it after a step that has `next(_)`"),
            };
            report!(i, "nothing leads to `", name, "`: name it in ", open, name, close, ", or remove the field")
        }
    });
    None
}

const fn all_can_end<const N: usize>(specs: &[FieldSpec], can_end: [bool; N]) -> Option<Mistake> {
    // Search from the last field, so that the error points at where a loop usually closes.
    each!(back in N => {
        if !can_end[N - 1 - back] && specs[N - 1 - back].needs_successor() {
            report! {
                N - 1 - back,
                "no path from `", specs[N - 1 - back].link.type_name,
                "` ends: a #[step(then = ...)] closes a loop that no step can leave",
            }
        } else if !can_end[N - 1 - back] {
            report! {
                N - 1 - back,
                "no path from `", specs[N - 1 - back].link.type_name,
                "` ends: add `End`, or a step outside the loop, to its `next(...)`",
            }
        }
    });
    None
}
