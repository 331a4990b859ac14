//! Parses the user's crate and lists its structs and enums with their attributes, so that
//! `cargo saga add` can find its states, events and executors.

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
pub struct TypeDef {
    /// The path by which a file in `steps` can refer to it.
    pub path: TypePath,
    pub file: PathBuf,
    pub is_public: bool,
    attributes: Vec<Attribute>,
}

impl TypeDef {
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
            Expr::Assign(given) if text_of(&given.left)? == key => text_of(&given.right),
            _ => None,
        })
    }

    fn flags(&self, attribute: &str) -> impl Iterator<Item = String> {
        arguments(&self.attributes, attribute).filter_map(|argument| text_of(&argument))
    }
}

fn arguments(attributes: &[Attribute], name: &str) -> impl Iterator<Item = Expr> {
    let is_named =
        move |one: &&Attribute| one.path().segments.last().is_some_and(|last| last.ident == name);
    let parse =
        |one: &Attribute| one.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated);
    attributes.iter().filter(is_named).flat_map(parse).flatten()
}

/// The last segment of a path, or the value of a string literal.
fn text_of(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Path(named) => Some(named.path.segments.last()?.ident.to_string()),
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
        _ => None,
    }
}

/// The types of one library or program.
pub struct CrateIndex {
    pub root: PathBuf,
    pub types: Vec<TypeDef>,
    /// Where the files of `steps` are, or would be.
    pub steps_folder: PathBuf,
    /// The file with the body of `steps`, if there is such a module.
    pub steps_file: Option<PathBuf>,
    /// Each file is read once, so that a cycle of `#[path]` attributes ends.
    files_read: Vec<PathBuf>,
}

#[derive(Clone)]
struct Module {
    file: PathBuf,
    /// Where the files of its modules are.
    folder: PathBuf,
    /// What `#[path]` starts from.
    base: PathBuf,
    names: Vec<String>,
    /// Whether it is private, and so out of reach from `steps`. Its types are then assumed to be
    /// re-exported by the nearest visible ancestor, whose path is in `names`.
    is_hidden: bool,
}

impl CrateIndex {
    pub fn of(root: &Path) -> anyhow::Result<Self> {
        let folder = folder_of(root);
        let mut index = Self {
            root: root.to_owned(),
            types: Vec::new(),
            steps_folder: folder.join(STEPS),
            steps_file: None,
            files_read: Vec::new(),
        };
        let module = Module {
            file: root.to_owned(),
            base: folder.clone(),
            folder,
            names: Vec::new(),
            is_hidden: false,
        };
        index.read_file(&module)?;
        Ok(index)
    }

    fn read_file(&mut self, module: &Module) -> anyhow::Result<()> {
        let unreadable = || format!("cannot read {}", module.file.display());
        let real = module.file.canonicalize().with_context(unreadable)?;
        if self.files_read.contains(&real) {
            return Ok(());
        }
        self.files_read.push(real);
        let text = fs::read_to_string(&module.file).with_context(unreadable)?;
        let parsed = syn::parse_file(&text).with_context(|| {
            format!("{} is not valid Rust (`cargo check` shows where)", module.file.display())
        })?;
        self.read_items(parsed.items, module)
    }

    fn read_items(&mut self, items: Vec<Item>, module: &Module) -> anyhow::Result<()> {
        for item in items {
            match item {
                Item::Struct(one) => self.add_type(one.attrs, &one.vis, &one.ident, module),
                Item::Enum(one) => self.add_type(one.attrs, &one.vis, &one.ident, module),
                Item::Mod(inner) => self.read_module(inner, module)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn add_type(
        &mut self,
        attributes: Vec<Attribute>,
        visibility: &Visibility,
        name: &Ident,
        module: &Module,
    ) {
        let modules: Vec<_> = module.names.iter().map(String::as_str).collect();
        let path = TypePath::new(&modules, &name.to_string());
        let is_public = matches!(visibility, Visibility::Public(_));
        self.types.push(TypeDef { path, file: module.file.clone(), is_public, attributes });
    }

    fn read_module(&mut self, declared: ItemMod, parent: &Module) -> anyhow::Result<()> {
        if arguments(&declared.attrs, "cfg").any(|one| text_of(&one).is_some_and(|on| on == "test"))
        {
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
        let path_attribute = declared.attrs.iter().find(|one| one.path().is_ident("path"));
        let path_attribute =
            path_attribute.and_then(|one| text_of(&one.meta.require_name_value().ok()?.value));
        let mut child = self.clone();
        child.folder =
            path_attribute.as_ref().map_or(self.folder.join(&name), |to| self.base.join(to));
        child.base = child.folder.clone();
        if declared.content.is_none() {
            if path_attribute.is_some() {
                child.file = Some(child.folder).filter(|file| file.is_file())?;
                child.folder = folder_of(&child.file);
            } else {
                let files = [child.folder.with_extension("rs"), child.folder.join("mod.rs")];
                child.file = files.into_iter().find(|file| file.is_file())?;
            }
            child.base = folder_of(&child.file);
        }
        let is_visible_from_steps = self.names.is_empty() || self.names == [STEPS];
        child.is_hidden |= !is_visible_from_steps && matches!(declared.vis, Visibility::Inherited);
        if !child.is_hidden {
            child.names.push(declared.ident.to_string());
        }
        Some(child)
    }
}

fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}
