//! Generates the source file of one executor from the templates.

use std::{collections::BTreeSet, fmt};

use anyhow::ensure;
use heck::ToShoutySnakeCase;
use saga_core::StepKind;

use super::{
    kind::{ExecutorKind, KINDS},
    name::Name,
};

/// The names that an executor's file takes from the preludes, besides the traits of the kinds.
/// A step with one of these names would shadow it.
const RESERVED: [&str; 8] =
    ["End", "Ok", "Revert", "RevertResult", "SendFor", "Step", "StepResult", "SubStep"];

/// A type of the user's crate. Displays as its path from `crate`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TypePath {
    modules: Vec<String>,
    pub name: String,
}

impl TypePath {
    pub fn new(modules: &[&str], name: &str) -> Self {
        let modules = modules.iter().map(ToString::to_string).collect();
        Self { modules, name: name.to_owned() }
    }

    /// How many leading modules the two paths have in common.
    pub fn shared_modules(&self, other: &Self) -> usize {
        self.modules.iter().zip(&other.modules).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

impl fmt::Display for TypePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("crate::")?;
        self.modules.iter().try_for_each(|module| write!(f, "{module}::"))?;
        f.write_str(&self.name)
    }
}

/// The types of the user's crate that a generated executor refers to.
pub struct CrateContext {
    pub state: TypePath,
    /// Without one, events are strings.
    pub event: Option<TypePath>,
    /// The participant's client that `cargo saga new` generates. `add` has none.
    pub participant: Option<TypePath>,
    /// An executor may be no more visible than its state.
    pub visibility: &'static str,
}

#[derive(Clone)]
pub struct Executor {
    pub kind: ExecutorKind,
    pub name: Name,
    /// Without one, a chained step ends its chain, and any other leaves its successor to the saga.
    pub next: Option<TypePath>,
    /// The command of a chained step.
    pub of: Option<TypePath>,
    /// The first step of each chain of a command.
    pub chains: Vec<(StepKind, TypePath)>,
}

impl Executor {
    pub fn new(kind: ExecutorKind, name: Name) -> anyhow::Result<Self> {
        let kinds = KINDS.map(|step| [false, true].map(|blocking| ExecutorKind { step, blocking }));
        let is_trait = kinds.as_flattened().iter().any(|kind| kind.trait_name() == name.camel);
        ensure!(
            !is_trait && !RESERVED.contains(&&*name.camel) && name.snake != "steps",
            "`{}` already means something in a saga's code: choose another name",
            name.snake
        );
        Ok(Self { kind, name, next: None, of: None, chains: Vec::new() })
    }

    /// Whether it has an effect on the way forward.
    pub fn has_effect(&self) -> bool {
        self.kind.step == StepKind::Command || self.kind.step.is_irreversible()
    }

    fn calls(&self, context: &CrateContext) -> bool {
        let is_best_effort = self.kind.step == StepKind::BestEffort;
        context.participant.is_some() && (self.has_effect() || is_best_effort)
    }

    /// The variants that it needs in the enum of events.
    pub fn variants(&self) -> Vec<String> {
        let undone = (self.kind.step == StepKind::Command).then(|| self.variant("Undone"));
        [self.variant("Done")].into_iter().chain(undone).collect()
    }

    fn variant(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.name.camel)
    }

    pub fn source(&self, context: &CrateContext) -> anyhow::Result<String> {
        let kind = self.kind.step;
        let name = &self.name.camel;
        let state = &context.state.name;
        let asyncness = if self.kind.blocking { "" } else { "async " };
        let event = |suffix| match &context.event {
            Some(event) => format!("{}::{}", event.name, self.variant(suffix)),
            None => format!("{:?}", self.variant(suffix).to_shouty_snake_case()),
        };
        let call = |path: String| match self.calls(context) {
            true if self.kind.blocking => format!(
                "        let call = self.participant.post({path}).send_for(&step);\n        \
                tokio::runtime::Handle::current().block_on(call.into_future())?;\n"
            ),
            true => format!("        self.participant.post({path}).send_for(&step).await?;\n"),
            false => String::new(),
        };
        let route = if self.has_effect() { "apply" } else { "tell" };
        let way_out = match &self.next {
            Some(next) => format!("next::<{}>({})", next.name, event("Done")),
            None if kind.is_chained() => format!("complete({})", event("Done")),
            None => format!("proceed({})", event("Done")),
        };
        let mut methods = format!(
            include_str!("templates/method.rs.tmpl"),
            asyncness = asyncness,
            signature = if kind.is_chained() {
                format!("run(&self, _state: &{state}, step: SubStep<Self>) -> RevertResult<Self>")
            } else {
                format!(
                    "process(&self, _state: &mut {state}, step: Step<Self>) -> StepResult<Self>"
                )
            },
            advice = advice(kind),
            call = call(format!("\"{route}/{}\"", self.name.stored())),
            way_out = way_out,
        );
        if kind == StepKind::Command {
            methods += &format!(
                concat!("\n", include_str!("templates/method.rs.tmpl")),
                asyncness = asyncness,
                signature = format_args!(
                    "revert(&self, _state: &{state}, step: Revert<Self>) -> RevertResult<Self>"
                ),
                advice = "Undo by `step.forward_key()`: in doubt, `process` may not have happened.",
                call = call("&format!(\"undo/{}\", step.forward_key())".to_owned()),
                way_out = format_args!("done({})", event("Undone")),
            );
        }
        Ok(format!(
            include_str!("templates/executor.rs.tmpl"),
            http = if self.calls(context) { "use saga_http::SendFor;\n" } else { "" },
            imports = self.imports(context)?,
            attributes = self.attributes(state),
            visibility = context.visibility,
            name = name,
            fields = context.participant.as_ref().map_or(";".to_owned(), |participant| {
                format!(" {{\n    pub participant: {},\n}}", participant.name)
            }),
            trait_name = self.kind.trait_name(),
            methods = methods,
        ))
    }

    fn imports(&self, context: &CrateContext) -> anyhow::Result<String> {
        let optional = [&context.event, &context.participant, &self.next, &self.of];
        let chains = self.chains.iter().map(|(_, first)| first);
        let paths: BTreeSet<_> =
            optional.into_iter().flatten().chain([&context.state]).chain(chains).collect();
        if let Some(taken) = paths.iter().find(|path| path.name == self.name.camel) {
            anyhow::bail!("a step cannot have the name of `{taken}`: choose another");
        }
        Ok(paths.iter().map(|path| format!("use {path};\n")).collect())
    }

    fn attributes(&self, state: &str) -> String {
        let arguments = [
            Some(self.kind.step.to_string()),
            self.kind.blocking.then(|| "blocking".to_owned()),
            Some(
                self.of
                    .as_ref()
                    .map_or(format!("state = {state}"), |of| format!("of = {}", of.name)),
            ),
            match &self.next {
                Some(next) => Some(format!("next({})", next.name)),
                None => (!self.kind.step.is_chained()).then(|| "next(_)".to_owned()),
            },
            match self.kind.step {
                StepKind::Command => Some("in_doubt = revert".to_owned()),
                StepKind::Pivot => Some("in_doubt = manual".to_owned()),
                _ => None,
            },
        ];
        let arguments: Vec<_> = arguments.into_iter().flatten().collect();
        let chains = self.chains.iter().map(|(kind, first)| chain_attribute(*kind, &first.name));
        let executor = format!("#[saga_executor({})]", arguments.join(", "));
        [executor].into_iter().chain(chains).collect::<Vec<_>>().join("\n")
    }
}

pub fn chain_attribute(kind: StepKind, first: impl fmt::Display) -> String {
    format!("#[{kind}(start_from = {first})]")
}

fn advice(kind: StepKind) -> &'static str {
    match kind {
        StepKind::Query => "Read only. Keep what later steps need in the state.",
        StepKind::Command => "This may run twice, so send `step.key()` as the idempotency key.",
        StepKind::Pivot => "Once this succeeds nothing is undone. Send `step.key()` with the call.",
        StepKind::Retriable => {
            "This is retried and cannot fail for good. Send `step.key()` with it."
        }
        StepKind::BestEffort => "If this fails, the saga goes on without it. It is never undone.",
        StepKind::RevertBefore => "Runs before its command's `revert`, and may run twice.",
        _ => "Runs after its command's `revert`, and may run twice.",
    }
}
