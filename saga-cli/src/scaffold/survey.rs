//! The states, events and executors of a crate, read from its module tree.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use heck::ToKebabCase;
use saga_core::StepKind;
use syn::{
    Attribute, Expr, ExprLit, Ident, Item, ItemMod, Lit, Token, Visibility, ext::IdentExt,
    punctuated::Punctuated,
};

use super::{executor::TypePath, kind::KINDS};

/// The module that new executors go in.
const STEPS: &str = "steps";

/// A struct or an enum.
pub struct Found {
    /// As a file in `steps` can name it.
    pub path: TypePath,
    pub file: PathBuf,
    pub is_public: bool,
    attributes: Vec<Attribute>,
}

impl Found {
    pub fn derives(&self, name: &str) -> bool {
        self.flags("derive").any(|derived| derived == name)
    }

    /// The first step of a command's chain of this kind.
    pub fn chain_start(&self, kind: StepKind) -> Option<String> {
        self.value(kind.as_str(), "start_from")
    }

    /// Its kind, if it is an executor.
    pub fn kind(&self) -> Option<StepKind> {
        KINDS.into_iter().find(|kind| self.flags("saga_executor").any(|flag| flag == kind.as_str()))
    }

    /// The name that it is stored under, if it is an executor.
    pub fn stored(&self) -> Option<String> {
        let renamed = self.value("saga_executor", "name");
        self.kind().map(|_| renamed.unwrap_or_else(|| self.path.name.to_kebab_case()))
    }

    /// The text, or the last word of the path, in `#[attribute(key = ...)]`.
    pub fn value(&self, attribute: &str, key: &str) -> Option<String> {
        arguments(&self.attributes, attribute).find_map(|argument| match argument {
            Expr::Assign(given) if word(&given.left)? == key => word(&given.right),
            _ => None,
        })
    }

    fn flags(&self, attribute: &str) -> impl Iterator<Item = String> {
        arguments(&self.attributes, attribute).filter_map(|argument| word(&argument))
    }
}

fn arguments(attributes: &[Attribute], name: &str) -> impl Iterator<Item = Expr> {
    let is_named =
        move |one: &&Attribute| one.path().segments.last().is_some_and(|last| last.ident == name);
    let parse =
        |one: &Attribute| one.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated);
    attributes.iter().filter(is_named).flat_map(parse).flatten()
}

fn word(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Path(named) => Some(named.path.segments.last()?.ident.to_string()),
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

/// One library or program.
pub struct Survey {
    pub root: PathBuf,
    pub types: Vec<Found>,
    /// Where the files of `steps` are, or would be.
    pub steps_folder: PathBuf,
    /// The file with the body of `steps`, if there is such a module.
    pub steps_file: Option<PathBuf>,
    read: Vec<PathBuf>,
}

#[derive(Clone)]
struct Module {
    file: PathBuf,
    /// Where the files of its modules are.
    folder: PathBuf,
    /// What `#[path]` starts from.
    base: PathBuf,
    names: Vec<String>,
    /// Whether `steps` cannot see into it. Its types are then taken to be re-exported at `names`.
    is_hidden: bool,
}

impl Survey {
    pub fn of(root: &Path) -> anyhow::Result<Self> {
        let (file, folder) = (root.to_owned(), folder_of(root));
        let (types, steps_file, read, names, is_hidden) = Default::default();
        let steps_folder = folder.join(STEPS);
        let mut survey = Self { root: file.clone(), types, steps_folder, steps_file, read };
        survey.read_file(&Module { file, base: folder.clone(), folder, names, is_hidden })?;
        Ok(survey)
    }

    fn read_file(&mut self, module: &Module) -> anyhow::Result<()> {
        let unreadable = || format!("cannot read {}", module.file.display());
        let real = module.file.canonicalize().with_context(unreadable)?;
        if self.read.contains(&real) {
            return Ok(());
        }
        self.read.push(real);
        let text = fs::read_to_string(&module.file).with_context(unreadable)?;
        let parsed = syn::parse_file(&text).with_context(|| {
            format!("{} is not valid Rust (`cargo check` shows where)", module.file.display())
        })?;
        self.read_items(parsed.items, module)
    }

    fn read_items(&mut self, items: Vec<Item>, module: &Module) -> anyhow::Result<()> {
        for item in items {
            match item {
                Item::Struct(one) => self.note(one.attrs, &one.vis, &one.ident, module),
                Item::Enum(one) => self.note(one.attrs, &one.vis, &one.ident, module),
                Item::Mod(inner) => self.read_module(inner, module)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn note(&mut self, attributes: Vec<Attribute>, seen: &Visibility, name: &Ident, at: &Module) {
        let modules: Vec<_> = at.names.iter().map(String::as_str).collect();
        let path = TypePath::new(&modules, &name.to_string());
        let is_public = matches!(seen, Visibility::Public(_));
        self.types.push(Found { path, file: at.file.clone(), is_public, attributes });
    }

    fn read_module(&mut self, declared: ItemMod, parent: &Module) -> anyhow::Result<()> {
        if arguments(&declared.attrs, "cfg").any(|one| word(&one).is_some_and(|on| on == "test")) {
            return Ok(());
        }
        // A module with no file may be for another platform, or be the one that is being added.
        let Some(module) = parent.child(&declared) else { return Ok(()) };
        if parent.names.is_empty() && declared.ident == STEPS {
            self.steps_folder = module.folder.clone();
            self.steps_file = Some(module.file.clone());
        }
        match declared.content {
            Some((_, items)) => self.read_items(items, &module),
            None => self.read_file(&module),
        }
    }
}

impl Module {
    fn child(&self, declared: &ItemMod) -> Option<Self> {
        let name = declared.ident.unraw().to_string();
        let moved = declared.attrs.iter().find(|one| one.path().is_ident("path"));
        let moved = moved.and_then(|one| word(&one.meta.require_name_value().ok()?.value));
        let mut child = self.clone();
        child.folder = moved.as_ref().map_or(self.folder.join(&name), |to| self.base.join(to));
        child.base = child.folder.clone();
        if declared.content.is_none() {
            if moved.is_some() {
                child.file = Some(child.folder).filter(|file| file.is_file())?;
                child.folder = folder_of(&child.file);
            } else {
                let files = [child.folder.with_extension("rs"), child.folder.join("mod.rs")];
                child.file = files.into_iter().find(|file| file.is_file())?;
            }
            child.base = folder_of(&child.file);
        }
        let is_in_sight = self.names.is_empty() || self.names == [STEPS];
        child.is_hidden |= !is_in_sight && matches!(declared.vis, Visibility::Inherited);
        if !child.is_hidden {
            child.names.push(declared.ident.to_string());
        }
        Some(child)
    }
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}
