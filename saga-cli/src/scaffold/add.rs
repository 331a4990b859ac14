//! `cargo saga add`.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use clap::Args;
use heck::ToSnakeCase;
use saga_core::StepKind;

use super::{
    executor::{Executor, Surroundings, chain_attribute},
    files,
    kind::{Form, check_edge},
    name::Name,
    package::Package,
    survey::{Found, Survey},
};

#[derive(Args)]
pub struct Add {
    /// query, command, pivot, retriable, revert_before or revert_after
    kind: Form,
    /// The step's name, in any case style
    name: Name,
    /// Write plain `fn`s, which run on tokio's blocking pool
    #[arg(long)]
    blocking: bool,
    /// The command of a revert_before or revert_after step
    #[arg(long, value_name = "COMMAND")]
    of: Option<String>,
    /// The step that it leads to [default: it ends the saga, or its chain]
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
type Located<'a> = (&'a Survey, &'a Found);

impl Add {
    pub fn run(self) -> anyhow::Result<String> {
        let form = Form { blocking: self.blocking || self.kind.blocking, ..self.kind };
        let mut executor = Executor::new(form, self.name.clone())?;
        let package = Package::around(&self.dir)?;
        let surveys = package.roots().map(Survey::of).collect::<Result<Vec<_>, _>>()?;
        let (command, next) = self.neighbours(&surveys)?;
        let (survey, state) = self
            .find_state(&surveys, command.or(next))
            .with_context(|| format!("cannot tell which state of `{}` to use", package.name))?;
        self.check_unique(survey)?;
        let event = find_event(survey, state)?;

        executor.of = command.map(|(_, command)| command.path.clone());
        executor.next = next.map(|(_, next)| next.path.clone());
        let around = Surroundings {
            state: state.path.clone(),
            event: event.map(|event| event.path.clone()),
            participant: None,
            visibility: if state.is_public { "pub" } else { "pub(crate)" },
        };
        let file = survey.steps_folder.join(format!("{}.rs", self.name.snake));
        files::create(&[(file.clone(), executor.source(&around)?)], &package.edition)?;

        let mut told = format!("Wrote {}. These lines wire it in.\n", shown(&file));
        let command = command.map(|(_, command)| command);
        for (place, lines) in wiring(&executor, around.visibility, survey, event, command) {
            told += &format!("\n{place}:\n    {}\n", lines.join("\n    "));
        }
        Ok(told)
    }

    /// What `--of` and `--next` name, if the compiler would accept them.
    fn neighbours<'a>(
        &self,
        surveys: &'a [Survey],
    ) -> anyhow::Result<(Option<Located<'a>>, Option<Located<'a>>)> {
        let (kind, name) = (self.kind.kind, &self.name.snake);
        match (kind.is_chained(), &self.of) {
            (true, None) => bail!("a {kind} step belongs to a command: name it with --of"),
            (false, Some(_)) => bail!("--of is for revert_before and revert_after steps"),
            _ => {}
        }
        let find = |typed: Option<&str>, what, fits: fn(&Found) -> bool| {
            typed.map(|typed| choose(all(surveys, fits), what, Some(typed))).transpose()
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
        surveys: &'a [Survey],
        neighbour: Option<Located<'a>>,
    ) -> anyhow::Result<Located<'a>> {
        let mut states = all(surveys, |one| one.derives("SagaState"));
        ensure!(!states.is_empty(), "none of its types has #[derive(SagaState)]");
        if let Some((survey, step)) = neighbour {
            let theirs = step.value("saga_executor", "state");
            states.retain(|(at, _)| at.root == survey.root);
            // It may go by an alias there, which only `--state` can see through.
            if states.iter().any(|(_, state)| Some(&state.path.name) == theirs.as_ref()) {
                states.retain(|(_, state)| Some(&state.path.name) == theirs.as_ref());
            }
        }
        choose(states, "--state", self.state.as_deref())
    }

    fn check_unique(&self, survey: &Survey) -> anyhow::Result<()> {
        let stored = Some(self.name.stored());
        let is_twin = |one: &&Found| {
            one.stored() == stored || (one.kind().is_some() && one.path.name == self.name.camel)
        };
        match survey.types.iter().find(is_twin) {
            Some(twin) => bail!(
                "the step `{}` in {} already has that name: choose another",
                twin.path.name,
                shown(&twin.file)
            ),
            None => Ok(()),
        }
    }
}

fn all(surveys: &[Survey], fits: fn(&Found) -> bool) -> Vec<Located<'_>> {
    let types = surveys.iter().flat_map(|survey| survey.types.iter().map(move |one| (survey, one)));
    types.filter(|(_, one)| fits(one)).collect()
}

/// The one that `typed` names, by the end of its path or its stored name, in any case style.
fn choose<'a>(
    among: Vec<Located<'a>>,
    what: &str,
    typed: Option<&str>,
) -> anyhow::Result<Located<'a>> {
    let words = |path: &str| path.split("::").map(|word| word.to_snake_case()).collect::<Vec<_>>();
    let is_named = |(survey, one): &&Located<'_>| {
        let mut names =
            [full_name(survey, one), one.path.to_string()].into_iter().chain(one.stored());
        typed.is_none_or(|typed| names.any(|name| words(&name).ends_with(&words(typed))))
    };
    let list = |types: &[&Located<'_>]| {
        let names: Vec<_> = types.iter().map(|(survey, one)| full_name(survey, one)).collect();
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
fn full_name(survey: &Survey, one: &Found) -> String {
    let root = survey.root.with_extension("");
    let is_in_own_folder = root.ends_with("main") && !root.ends_with("src/main");
    let root = root.iter().rev().nth(is_in_own_folder.into()).unwrap_or_default();
    one.path.to_string().replacen("crate", &root.to_string_lossy(), 1)
}

fn find_event<'a>(survey: &'a Survey, state: &Found) -> anyhow::Result<Option<&'a Found>> {
    let Some(name) = state.value("saga_state", "event").filter(|name| name != "String") else {
        return Ok(None);
    };
    let events =
        survey.types.iter().filter(|one| one.derives("SagaEvent") && one.path.name == name);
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
    survey: &Survey,
    event: Option<&Found>,
    command: Option<&Found>,
) -> Vec<(String, Vec<String>)> {
    let Name { snake, camel } = &executor.name;
    let (kind, path) = (executor.form.kind, format!("crate::steps::{camel}"));
    let declared = [format!("mod {snake};"), format!("{visibility} use self::{snake}::{camel};")];
    let module = match &survey.steps_file {
        Some(file) => (format!("In the module `steps`, in {}", shown(file)), declared.into()),
        None => {
            let [module, export] = declared.map(|line| format!("    {line}"));
            let lines = vec![format!("{visibility} mod steps {{"), module, export, "}".to_owned()];
            (format!("In {}", shown(&survey.root)), lines)
        }
    };
    let variants = event.map(|event| {
        let lines = executor.variants().into_iter().map(|variant| variant + ",");
        (format!("In `{}`, in {}", event.path.name, shown(&event.file)), lines.collect())
    });
    let field = (
        "In the saga's struct, and where it is built".to_owned(),
        vec![format!("{snake}: {path},")],
    );
    let edge = vec![format!("next({path})"), format!("Ok(step.next::<{path}>(event))")];
    let first = command.and_then(|command| command.chain_start(kind));
    let way_in = match command {
        Some(command)
            if first.is_none() || first == executor.next.clone().map(|next| next.name) =>
        {
            let instead = if first.is_some() { ", in place of the one it has" } else { "" };
            let place = format!("On `{}`, in {}{instead}", command.path.name, shown(&command.file));
            (place, vec![chain_attribute(kind, path)])
        }
        _ => ("In the step before it, as its edge and its way out".to_owned(), edge),
    };
    [Some(module), variants, Some(field), Some(way_in)].into_iter().flatten().collect()
}

fn shown(path: &Path) -> String {
    let here = env::current_dir().unwrap_or_default();
    path.strip_prefix(here).unwrap_or(path).display().to_string()
}
