//! `cargo saga add`: writes one executor into an existing crate, and prints the lines that the user
//! must add to wire it in.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use heck::ToSnakeCase;
use saga_core::StepKind;

use super::{
    crate_index::{CrateIndex, TypeDef},
    executor::{CrateContext, Executor, chain_attribute},
    files,
    kind::{ExecutorKind, check_edge},
    name::Name,
    package::Package,
};

#[derive(Args)]
pub struct Add {
    /// query, command, pivot, retriable, best_effort, revert_before or revert_after
    kind: ExecutorKind,
    /// The step's name, in any case style
    name: Name,
    /// Write plain `fn`s, which run on tokio's blocking pool
    #[arg(long)]
    blocking: bool,
    /// The command of a revert_before or revert_after step
    #[arg(long, value_name = "COMMAND")]
    of: Option<String>,
    /// The step that it leads to [default: the saga's next field, or the end of its chain]
    #[arg(long, value_name = "STEP")]
    next: Option<String>,
    /// Its state, where the crate has several
    #[arg(long, value_name = "TYPE")]
    state: Option<String>,
    /// A folder of the crate
    #[arg(long, default_value = ".")]
    dir: PathBuf,
}

/// A type, and the library or program that has it.
type Located<'a> = (&'a CrateIndex, &'a TypeDef);

impl Add {
    pub fn run(self) -> anyhow::Result<String> {
        let kind = ExecutorKind { blocking: self.blocking || self.kind.blocking, ..self.kind };
        let mut executor = Executor::new(kind, self.name.clone())?;
        let package = Package::containing(&self.dir)?;
        let indexes = package.roots().map(CrateIndex::of).collect::<Result<Vec<_>, _>>()?;
        let (command, next) = self.neighbours(&indexes)?;
        let (index, state) = self
            .find_state(&indexes, command.or(next))
            .with_context(|| format!("cannot tell which state of `{}` to use", package.name))?;
        self.check_unique(index)?;
        let event = find_event(index, state)?;

        executor.of = command.map(|(_, command)| command.path.clone());
        executor.next = next.map(|(_, next)| next.path.clone());
        let context = CrateContext {
            state: state.path.clone(),
            event: event.map(|event| event.path.clone()),
            participant: None,
            visibility: if state.is_public { "pub" } else { "pub(crate)" },
        };
        let file = index.steps_folder.join(format!("{}.rs", self.name.snake));
        files::create(&[(file.clone(), executor.source(&context)?)], &package.edition)?;

        let mut output = format!("Wrote {}. These lines wire it in.\n", display_path(&file));
        let command = command.map(|(_, command)| command);
        for (place, lines) in wiring(&executor, context.visibility, index, event, command) {
            output += &format!("\n{place}:\n    {}\n", lines.join("\n    "));
        }
        Ok(output)
    }

    /// The command that `--of` names and the step that `--next` names. Fails if the compiler would
    /// refuse the new step between them.
    fn neighbours<'a>(
        &self,
        indexes: &'a [CrateIndex],
    ) -> anyhow::Result<(Option<Located<'a>>, Option<Located<'a>>)> {
        let kind = self.kind.step;
        let name = &self.name.snake;
        match (kind.is_chained(), &self.of) {
            (true, None) => bail!("a {kind} step belongs to a command: name it with --of"),
            (false, Some(_)) => bail!("--of is for revert_before and revert_after steps"),
            _ => {}
        }
        let find = |typed: Option<&str>, what, fits: fn(&TypeDef) -> bool| {
            typed.map(|typed| choose(types_where(indexes, fits), what, Some(typed))).transpose()
        };
        let command =
            find(self.of.as_deref(), "command", |one| one.kind() == Some(StepKind::Command))?;
        let next = find(self.next.as_deref(), "step", |one| one.kind().is_some())?;
        match (command, next.and_then(|(_, next)| Some((next.kind()?, next)))) {
            (Some((_, command)), Some((next_kind, next))) => ensure!(
                next_kind == kind
                    && next.value("saga_executor", "of").as_ref() == Some(&command.path.name),
                "`{}` is not in the {kind} chain of `{}`",
                next.path.name,
                command.path.name
            ),
            (None, Some((next_kind, next))) => {
                check_edge((kind, name), (next_kind, &next.path.name))?
            }
            (_, None) => {}
        }
        Ok((command, next))
    }

    fn find_state<'a>(
        &self,
        indexes: &'a [CrateIndex],
        neighbour: Option<Located<'a>>,
    ) -> anyhow::Result<Located<'a>> {
        let mut states = types_where(indexes, |one| one.derives("SagaState"));
        ensure!(!states.is_empty(), "none of its types has #[derive(SagaState)]");
        if let Some((index, step)) = neighbour {
            let neighbour_state = step.value("saga_executor", "state");
            states.retain(|(other, _)| other.root == index.root);
            // The neighbour may name its state by an alias. Then none matches, and `--state` decides.
            if states.iter().any(|(_, state)| Some(&state.path.name) == neighbour_state.as_ref()) {
                states.retain(|(_, state)| Some(&state.path.name) == neighbour_state.as_ref());
            }
        }
        choose(states, "--state", self.state.as_deref())
    }

    fn check_unique(&self, index: &CrateIndex) -> anyhow::Result<()> {
        let stored = Some(self.name.stored());
        let has_same_name = |one: &&TypeDef| {
            one.stored() == stored || (one.kind().is_some() && one.path.name == self.name.camel)
        };
        match index.types.iter().find(has_same_name) {
            Some(other) => bail!(
                "the step `{}` in {} already has that name: choose another",
                other.path.name,
                display_path(&other.file)
            ),
            None => Ok(()),
        }
    }
}

fn types_where(indexes: &[CrateIndex], fits: fn(&TypeDef) -> bool) -> Vec<Located<'_>> {
    let types = indexes.iter().flat_map(|index| index.types.iter().map(move |one| (index, one)));
    types.filter(|(_, one)| fits(one)).collect()
}

/// The type that the user means by `typed`: the end of its path or its stored name, in any case
/// style. If nothing was typed, there must be exactly one to choose from.
fn choose<'a>(
    among: Vec<Located<'a>>,
    what: &str,
    typed: Option<&str>,
) -> anyhow::Result<Located<'a>> {
    let words = |path: &str| path.split("::").map(|word| word.to_snake_case()).collect::<Vec<_>>();
    let is_named = |(index, one): &&Located<'_>| {
        let mut names =
            [full_name(index, one), one.path.to_string()].into_iter().chain(one.stored());
        typed.is_none_or(|typed| names.any(|name| words(&name).ends_with(&words(typed))))
    };
    let list = |types: &[&Located<'_>]| {
        let names: Vec<_> = types.iter().map(|(index, one)| full_name(index, one)).collect();
        if names.is_empty() { "none".to_owned() } else { names.join(", ") }
    };
    match &*Vec::from_iter(among.iter().filter(is_named)) {
        [one] => Ok(**one),
        [] => bail!(
            "the crate's modules have no {what} {:?}. They have: {}",
            typed.unwrap_or_default(),
            list(&Vec::from_iter(&among))
        ),
        several => bail!("say which {what} is meant: {}", list(several)),
    }
}

/// Its path, with `crate` replaced by a word that tells a package's library and programs apart.
fn full_name(index: &CrateIndex, one: &TypeDef) -> String {
    let root = index.root.with_extension("");
    let is_in_own_folder = root.ends_with("main") && !root.ends_with("src/main");
    // `src/bin/tool/main.rs` is named after its folder, and any other root after its file.
    let skip = if is_in_own_folder { 1 } else { 0 };
    let root = root.iter().rev().nth(skip).unwrap_or_default();
    one.path.to_string().replacen("crate", &root.to_string_lossy(), 1)
}

fn find_event<'a>(index: &'a CrateIndex, state: &TypeDef) -> anyhow::Result<Option<&'a TypeDef>> {
    let Some(name) = state.value("saga_state", "event").filter(|name| name != "String") else {
        return Ok(None);
    };
    let events = index.types.iter().filter(|one| one.derives("SagaEvent") && one.path.name == name);
    let nearest = events.max_by_key(|event| event.path.shared_modules(&state.path));
    nearest.map(Some).with_context(|| {
        format!(
            "the crate has no enum `{name}` with #[derive(SagaEvent)] for `{}`",
            state.path.name
        )
    })
}

/// Each place to edit, with the lines that go there.
fn wiring(
    executor: &Executor,
    visibility: &str,
    index: &CrateIndex,
    event: Option<&TypeDef>,
    command: Option<&TypeDef>,
) -> Vec<(String, Vec<String>)> {
    let Name { snake, camel } = &executor.name;
    let kind = executor.kind.step;
    let path = format!("crate::steps::{camel}");
    let declared = [format!("mod {snake};"), format!("{visibility} use self::{snake}::{camel};")];
    let module = match &index.steps_file {
        Some(file) => {
            (format!("In the module `steps`, in {}", display_path(file)), declared.into())
        }
        None => {
            let [module, export] = declared.map(|line| format!("    {line}"));
            let lines = vec![format!("{visibility} mod steps {{"), module, export, "}".to_owned()];
            (format!("In {}", display_path(&index.root)), lines)
        }
    };
    let variants = event.map(|event| {
        let lines = executor.variants().into_iter().map(|variant| variant + ",");
        (format!("In `{}`, in {}", event.path.name, display_path(&event.file)), lines.collect())
    });
    let field = (
        "In the saga's struct, at the place where it should run, and where that is built"
            .to_owned(),
        vec![format!("{snake}: {path},")],
    );
    let edge = vec![format!("next({path})"), format!("Ok(step.next::<{path}>(event))")];
    let first = command.and_then(|command| command.chain_start(kind));
    let incoming_edge = match command {
        Some(command)
            if first.is_none() || first == executor.next.clone().map(|next| next.name) =>
        {
            let instead = if first.is_some() { ", in place of the one it has" } else { "" };
            let place =
                format!("On `{}`, in {}{instead}", command.path.name, display_path(&command.file));
            (place, vec![chain_attribute(kind, path)])
        }
        Some(_) => ("In the step before it, as its edge and its way out".to_owned(), edge),
        None => ("In the step before it, unless that has `next(_)`".to_owned(), edge),
    };
    [Some(module), variants, Some(field), Some(incoming_edge)].into_iter().flatten().collect()
}

fn display_path(path: &Path) -> String {
    let here = env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}
