//! The rules of `#[step]` on a field, which need to know that field's executor.

use super::{Mistake, mistake};
use crate::model::field_spec::{FieldSpec, Successor, str_eq};

pub(super) const fn check(specs: &[FieldSpec], field: usize) -> Option<Mistake> {
    let spec = &specs[field];
    let name = spec.link.type_name;
    let has_then = !matches!(spec.then, Successor::Following);
    if spec.kind().is_none() && (has_then || !str_eq(spec.link.name, spec.executor.name)) {
        report! {
            field,
            "`", name, "` is a saga, and #[step] is for executors: a `then` goes on the step that \
            forks it, and its name in its own #[saga]",
        }
    }
    if has_then && !spec.needs_successor() {
        report! {
            field,
            "`", name, "` chooses its own way on, so `then` would do nothing: write `next(_)` in \
            its #[saga_executor], or remove `then`",
        }
    }
    if let Successor::Field(chosen) = spec.then
        && !specs[chosen].is_forward()
    {
        let what = match specs[chosen].kind() {
            Some(_) => "runs only while a command is undone",
            None => "is a saga that a step must fork",
        };
        report! {
            field,
            "`then` names `", specs[chosen].link.type_name, "`, which ", what,
            ": name a step that goes forward, or `End`",
        }
    }
    None
}
