//! The whole-graph rules, evaluated by the compiler. The first broken rule is the one error.

use super::{
    graph::StepKind,
    node::{Link, Node, Role},
};

/// A broken rule: the field to point at, and what to say.
pub struct Mistake {
    /// The index of the field.
    pub field: usize,
    text: [u8; 1024],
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

/// `for` over a range, which a const fn cannot use.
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

macro_rules! report {
    ($field:expr, $($part:expr),+ $(,)?) => {
        return Some(mistake($field, &[$($part),+]))
    };
}

macro_rules! rule {
    ($check:expr) => {
        if let Some(mistake) = $check {
            return Some(mistake);
        }
    };
}

const fn mistake(field: usize, parts: &[&str]) -> Mistake {
    let mut mistake = Mistake { field, text: [0; 1024], len: 0 };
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
pub const fn check<const N: usize>(nodes: &[Node], start: usize) -> Option<Mistake> {
    each!(i in N => {
        if matches!(nodes[i].role, Role::Broken) {
            return None;
        }
    });
    each!(i in N => { rule!(unique_name(nodes, i)) });
    match nodes[start].kind() {
        Some(kind) if !kind.is_chained() => {}
        _ => report! {
            start,
            "a saga cannot start at `", nodes[start].link.type_name,
            "`: put #[start] on a query, command, pivot or retriable",
        },
    }
    let (mut leads_to, mut follows) = ([[false; N]; N], [[false; N]; N]);
    let (mut starts, mut ends) = ([false; N], [false; N]);
    each!(i in N => {
        (starts[i], ends[i]) = (i == start, nodes[i].ends || nodes[i].kind().is_none());
        each!(e in edge_count(&nodes[i]) => {
            let (edge, Some(link)) = edge(&nodes[i], e) else { continue };
            let Some(target) = find(nodes, link) else {
                let (from, to) = (nodes[i].link.type_name, link.type_name);
                report! {
                    i,
                    "`", from, "` leads to `", to,
                    "`, which is not a field of this saga: add a field of type `", to, "`",
                }
            };
            rule!(legal_edge(i, &nodes[i], edge, link, &nodes[target]));
            leads_to[i][target] = true;
            follows[target][i] |= matches!(edge, Edge::Next);
        });
    });
    rule!(all_reachable(nodes, spread(starts, &leads_to)));
    all_can_end(nodes, spread(ends, &follows))
}

#[derive(Clone, Copy)]
enum Edge {
    Next,
    Fork,
    Chain(StepKind),
}

const fn edge_count(node: &Node) -> usize {
    node.next.len() + node.fork.len() + 3
}

const fn edge(node: &Node, index: usize) -> (Edge, Option<Link>) {
    match index {
        0 => (Edge::Next, node.join),
        1 => (Edge::Chain(StepKind::RevertBefore), node.revert_before),
        2 => (Edge::Chain(StepKind::RevertAfter), node.revert_after),
        _ if index - 3 < node.next.len() => (Edge::Next, Some(node.next[index - 3])),
        _ => (Edge::Fork, Some(node.fork[index - 3 - node.next.len()])),
    }
}

const fn same(a: &str, b: &str) -> bool {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    if a.len() != b.len() {
        return false;
    }
    // From the end, where numbered names differ.
    each!(i in a.len() => {
        if a[a.len() - 1 - i] != b[a.len() - 1 - i] {
            return false;
        }
    });
    true
}

const fn find(nodes: &[Node], link: Link) -> Option<usize> {
    each!(i in nodes.len() => {
        if same(nodes[i].link.name, link.name) {
            return Some(i);
        }
    });
    None
}

const fn unique_name(nodes: &[Node], field: usize) -> Option<Mistake> {
    let link = nodes[field].link;
    match find(nodes, link) {
        Some(first) if first != field && same(nodes[first].link.type_name, link.type_name) => {
            report! {
                field,
                "`", link.type_name,
                "` is a field twice: keep one, or make it two types with different stored names",
            }
        }
        Some(first) if first != field => report! {
            field,
            "`", nodes[first].link.type_name, "` and `", link.type_name, "` are both stored as \"",
            link.name, "\": keep one field, or give one type another `name = \"...\"`",
        },
        _ => None,
    }
}

const fn legal_edge(
    field: usize,
    node: &Node,
    edge: Edge,
    link: Link,
    target: &Node,
) -> Option<Mistake> {
    let Some(kind) = node.kind() else { return None };
    let (from, to) = (node.link.type_name, link.type_name);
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
        (Edge::Fork, Role::Branch(steps)) => legal_branch(field, node, kind, target, steps),
        (Edge::Fork, _) => report! {
            field,
            "`", from, "` forks `", to, "`, which is a step: a branch is a struct with #[saga]",
        },
        (_, Role::Branch(_) | Role::Broken) => report! {
            field,
            "`", from, "` leads to `", to, "`, which is a saga: start it with `fork(", to,
            "), join = ...`",
        },
        (Edge::Chain(chain), _) => legal_chain(field, node, chain, node.link, target),
        (Edge::Next, Role::Step(next)) => match node.of {
            Some(command) => legal_chain(field, node, kind, command, target),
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
    node: &Node,
    chain: StepKind,
    command: Link,
    target: &Node,
) -> Option<Mistake> {
    if let (Some(kind), Some(of)) = (target.kind(), target.of)
        && kind as u8 == chain as u8
        && same(of.name, command.name)
    {
        return None;
    }
    report! {
        field,
        "`", node.link.type_name, "` leads to `", target.link.type_name, "`, which is not in the ",
        chain.as_str(), " chain of `", command.type_name, "`: declare it #[saga_executor(",
        chain.as_str(), ", of = ", command.type_name, ")], or take it out of the chain",
    }
}

/// A nested fork needs no look: the child's own check holds its branches to the same rule.
const fn legal_branch(
    field: usize,
    node: &Node,
    kind: StepKind,
    branch: &Node,
    steps: &[Node],
) -> Option<Mistake> {
    let (from, branch) = (node.link.type_name, branch.link.type_name);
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
const fn spread<const N: usize>(seeds: [bool; N], edges: &[[bool; N]; N]) -> [bool; N] {
    let (mut reached, mut queue, mut queued) = ([false; N], [0; N], 0);
    // Turn 0 takes the seeds, and each later one the edges of a field in the queue.
    each!(turn in queued + 1 => {
        let targets = if turn == 0 { &seeds } else { &edges[queue[turn - 1]] };
        each!(i in N => {
            if targets[i] && !reached[i] {
                (reached[i], queue[queued]) = (true, i);
                queued += 1;
            }
        });
    });
    reached
}

const fn all_reachable<const N: usize>(nodes: &[Node], reached: [bool; N]) -> Option<Mistake> {
    each!(i in N => {
        if !reached[i] {
            let name = nodes[i].link.type_name;
            let (open, close) = match nodes[i].kind() {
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

const fn all_can_end<const N: usize>(nodes: &[Node], can_end: [bool; N]) -> Option<Mistake> {
    // Last field first: that is where a loop usually closes.
    each!(back in N => {
        if !can_end[N - 1 - back] {
            report! {
                N - 1 - back,
                "no path from `", nodes[N - 1 - back].link.type_name,
                "` ends: add `End`, or a step outside the loop, to its `next(...)`",
            }
        }
    });
    None
}
