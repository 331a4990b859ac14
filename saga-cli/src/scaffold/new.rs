//! `cargo saga new`: writes a whole crate with one saga, from the templates.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Write,
    path::{self, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;

use super::{
    database::Database,
    executor::{CrateContext, Executor, TypePath},
    files,
    name::Name,
    package::Package,
    plan::Plan,
    sdk::Sdk,
};

const EDITION: &str = "2024";

/// Names that the new crate cannot have: those of its dependencies, those that Cargo reserves, and
/// those of other types in the generated code.
const RESERVED: &str = "alloc axum core proc_macro reqwest saga_core saga_http saga_macros \
    saga_store_seaorm serde std test tokio build deps examples incremental box duration engine \
    error event mock_server participant result sea_orm_store stand_in state status sweep tcp_listener";

/// Without it, Cargo refuses to build a crate below a workspace that does not list it.
const OWN_WORKSPACE: &str = "\n# To join the workspace above, delete this table and add the crate to its `members`.\n[workspace]\n";

#[derive(Args)]
pub struct New {
    /// The crate's folder
    dir: PathBuf,
    /// The steps in order, as KIND:NAME,KIND:NAME
    ///
    /// A kind is query, command, pivot, retriable or best_effort or, right after a command,
    /// revert_before or revert_after. With `blocking-` in front, the step has plain `fn`s.
    #[arg(
        long,
        default_value = "query:check_user,command:reserve_stock,pivot:charge,retriable:ship,best_effort:notify"
    )]
    steps: Plan,
    /// The name of the crate and its saga [default: the folder's]
    #[arg(long)]
    name: Option<String>,
    /// Where the sagas are stored
    #[arg(long, default_value = "sqlite", ignore_case = true)]
    database: Database,
    #[command(flatten)]
    sdk: Sdk,
}

impl New {
    pub fn run(self) -> anyhow::Result<String> {
        let name = self.name().context("cannot name the crate (--name gives it another name)")?;
        let mut files = self.files(&name)?;
        let readme = format!(
            include_str!("templates/readme.md.tmpl"),
            package = name.stored(),
            saga = name.camel,
            database = self.database.title(),
            setup = self.database.setup(),
        );
        // The folder may be a fresh clone that already has these. Keep them.
        let gitignore = include_str!("templates/gitignore.tmpl").to_owned();
        for (file, text) in [(".gitignore", gitignore), ("README.md", readme)] {
            if self.dir.join(file).symlink_metadata().is_err() {
                files.push((file.into(), text));
            }
        }
        let files = Vec::from_iter(files.into_iter().map(|(to, text)| (self.dir.join(to), text)));
        files::create(&files, EDITION)?;
        if Package::containing(&self.dir).is_err() {
            let mut manifest = File::options().append(true).open(self.dir.join("Cargo.toml"))?;
            manifest.write_all(OWN_WORKSPACE.as_bytes())?;
        }
        Ok(format!(
            include_str!("templates/welcome.txt.tmpl"),
            saga = name.camel,
            dir = self.dir.display(),
            database = self.database.title(),
        ))
    }

    fn name(&self) -> anyhow::Result<Name> {
        let folder = path::absolute(&self.dir)?;
        let folder = folder.file_name().unwrap_or_default().to_string_lossy();
        let name: Name = self.name.as_deref().unwrap_or(&folder).parse()?;
        ensure!(
            !RESERVED.split(' ').any(|taken| taken == name.snake),
            "`{}` already means something to Cargo or in the crate's code",
            name.snake
        );
        Ok(name)
    }

    fn files(&self, name: &Name) -> anyhow::Result<Vec<(PathBuf, String)>> {
        let Plan(steps) = &self.steps;
        let [core, http, store] = self.sdk.sources()?;
        let package = name.snake.replace('_', "-");
        let library = &name.snake;
        let saga = &name.camel;
        let each = |line: fn(&str, &str) -> String| -> String {
            steps.iter().map(|step| line(&step.name.snake, &step.name.camel)).collect()
        };
        let manifest = format!(
            include_str!("templates/manifest.toml.tmpl"),
            package = package,
            edition = EDITION,
            core = core,
            http = http,
            store = store,
            database = self.database.feature(),
        );
        let lib = format!(
            include_str!("templates/lib.rs.tmpl"),
            package = package,
            saga = saga,
            fields = each(|field, step| format!("    {field}: steps::{step},\n")),
            values = each(|field, step| {
                format!(
                    "            {field}: steps::{step} {{ participant: participant.clone() }},\n"
                )
            }),
        );
        let variants = steps.iter().flat_map(Executor::variants);
        let state = format!(
            include_str!("templates/state.rs.tmpl"),
            variants = String::from_iter(variants.map(|variant| format!("    {variant},\n"))),
        );
        let modules = format!(
            include_str!("templates/steps.rs.tmpl"),
            modules = each(|module, _| format!("mod {module};\n")),
            exports = each(|module, step| format!("pub use self::{module}::{step};\n")),
        );
        let main = format!(
            include_str!("templates/main.rs.tmpl"),
            url = self.database.url(&package),
            library = library,
            saga = saga
        );
        let effects = steps.iter().filter(|step| step.has_effect()).map(|step| step.name.stored());
        let sweep = format!(
            include_str!("templates/sweep.rs.tmpl"),
            library = library,
            saga = saga,
            effects = Vec::from_iter(BTreeSet::from_iter(effects)),
        );
        let mut files = vec![
            ("Cargo.toml".into(), manifest),
            ("src/lib.rs".into(), lib),
            ("src/main.rs".into(), main),
            ("src/participant.rs".into(), include_str!("templates/participant.rs.tmpl").to_owned()),
            ("src/stand_in.rs".into(), include_str!("templates/stand_in.rs.tmpl").to_owned()),
            ("src/state.rs".into(), state),
            ("src/steps/mod.rs".into(), modules),
            ("tests/sweep.rs".into(), sweep),
        ];
        let context = CrateContext {
            state: TypePath::new(&["state"], "State"),
            event: Some(TypePath::new(&["state"], "Event")),
            participant: Some(TypePath::new(&["participant"], "Participant")),
            visibility: "pub",
        };
        for step in steps {
            files
                .push((format!("src/steps/{}.rs", step.name.snake).into(), step.source(&context)?));
        }
        Ok(files)
    }
}
