//! Names the methods and edges of a saga, so that a sweep can report those that it never reached.

use std::{collections::HashMap, fmt, sync::Arc};

use super::pause::Method;
use crate::{
    definition::{attempt::Runner, binding::BoundStep, saga::Blueprint, transition::Exit},
    machine::instance::Task,
    model::{
        field_spec::ExecutorId,
        graph::{Graph, StepKind},
    },
};

/// One method of one step. Displays as `step`, `step:revert` or `branch-saga/step:confirm`.
#[derive(Clone)]
pub(super) struct StepMethod {
    pub saga: String,
    is_root: bool,
    step: &'static str,
    /// The executor of each step of the saga.
    executors: Arc<HashMap<&'static str, ExecutorId>>,
    pub kind: StepKind,
    pub task: Task,
}

impl StepMethod {
    /// The methods of one saga's own steps, each with its runner.
    pub fn all<'a>(
        graph: &Graph,
        steps: &'a mut [BoundStep],
        is_root: bool,
    ) -> Vec<(Self, &'a mut Runner)> {
        let mut methods = Vec::new();
        let executors = steps.iter().map(|step| (step.placement.name, step.executor));
        let executors = Arc::new(HashMap::from_iter(executors));
        for BoundStep { placement, process, confirm, revert, .. } in steps {
            let name = placement.name;
            let Some(declared) = graph.step(name) else { continue };
            let slots =
                [(Task::Process, process), (Task::Confirm, confirm), (Task::Revert, revert)];
            for (task, slot) in slots {
                let step_method = Self {
                    saga: graph.name.clone(),
                    is_root,
                    step: name,
                    executors: executors.clone(),
                    kind: declared.kind,
                    task,
                };
                methods.extend(slot.as_mut().map(|runner| (step_method, runner)));
            }
        }
        methods
    }

    pub fn method(&self) -> Method {
        self.method_at(self.step)
    }

    /// The same method of another step of this saga.
    pub fn method_at(&self, step: &str) -> Method {
        (self.executors[step], self.task)
    }

    /// Whether it is a command's `revert` or a `confirm`, which have no edges of their own.
    fn is_secondary(&self) -> bool {
        self.task != Task::Process && !self.kind.is_chained()
    }

    fn edge(&self, to: &str) -> String {
        format!("{self} -> {to}")
    }

    /// The name of the edge, `revert` or `confirm` that a call has covered by ending with `exit`.
    pub fn reached_by(&self, exit: &Exit) -> Option<String> {
        match exit {
            Exit::Pause(_) => None,
            _ if self.is_secondary() => Some(self.to_string()),
            Exit::Next(to) | Exit::PauseThen(to, _) | Exit::Sleep(to, _) => Some(self.edge(to)),
            Exit::Complete => Some(self.edge("end")),
            Exit::Fork(_) => Some(self.edge("its branches")),
            Exit::PauseThenComplete(_) | Exit::Applied | Exit::NotApplied => None,
        }
    }
}

impl fmt::Display for StepMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_root {
            write!(f, "{}/", self.saga)?;
        }
        f.write_str(self.step)?;
        match self.task {
            Task::Confirm => f.write_str(":confirm"),
            _ if self.is_secondary() => f.write_str(":revert"),
            _ => Ok(()),
        }
    }
}

/// Every edge, `revert` and `confirm` of a saga and its branches, in the order of their fields.
pub(super) fn reachable(blueprint: &mut Blueprint, is_root: bool, all: &mut Vec<String>) {
    for (step_method, _) in StepMethod::all(&blueprint.graph, &mut blueprint.steps, is_root) {
        let names = match blueprint.graph.step(step_method.step) {
            Some(step) if !step_method.is_secondary() => {
                let fork = step.fork.as_ref().map(|_| "its branches");
                let next = step.next.iter().map(String::as_str);
                next.chain(fork)
                    .chain(step.ends.then_some("end"))
                    .map(|to| step_method.edge(to))
                    .collect()
            }
            _ => vec![step_method.to_string()],
        };
        for name in names {
            if !all.contains(&name) {
                all.push(name);
            }
        }
    }
    blueprint.children.iter_mut().for_each(|child| reachable(child, false, all));
}
