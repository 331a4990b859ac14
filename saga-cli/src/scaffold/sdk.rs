//! Decides where a new crate's manifest gets the SDK from: a local checkout or a git repository.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;

const CRATES: [&str; 3] = ["saga-core", "saga-http", "saga-store-seaorm"];

#[derive(Args)]
#[group(multiple = false)]
pub struct Sdk {
    /// A checkout of the SDK [default: the one that this program was built from]
    #[arg(long, value_name = "DIR")]
    sdk_path: Option<PathBuf>,
    /// The SDK's git repository
    #[arg(long, value_name = "URL")]
    sdk_git: Option<String>,
}

impl Sdk {
    /// The `path = ...` or `git = ...` of the core, the HTTP crate and the store.
    pub fn sources(&self) -> anyhow::Result<[String; 3]> {
        if let Some(url) = self.sdk_git.as_deref().map(str::trim) {
            ensure!(
                url.contains("://"),
                "--sdk-git takes a URL such as https://HOST/REPOSITORY or ssh://git@HOST/REPOSITORY"
            );
            let source = entry("git", url)?;
            return Ok(CRATES.map(|_| source.clone()));
        }
        let root = match &self.sdk_path {
            Some(root) => checkout(root)?,
            None => checkout(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))
                .ok()
                .context("say where the SDK is, with --sdk-path DIR or --sdk-git URL")?,
        };
        let [core, http, store] = CRATES.map(|name| {
            entry("path", root.join(name).to_str().context("the SDK's path must be UTF-8")?)
        });
        Ok([core?, http?, store?])
    }
}

fn checkout(root: &Path) -> anyhow::Result<PathBuf> {
    for name in CRATES {
        ensure!(
            root.join(name).join("Cargo.toml").is_file(),
            "{} is not a checkout of the SDK: it has no {name}/Cargo.toml",
            root.display()
        );
    }
    Ok(root.canonicalize()?)
}

fn entry(key: &str, value: &str) -> anyhow::Result<String> {
    // A JSON string is also a valid TOML string, as long as it has no control characters.
    ensure!(!value.contains(char::is_control), "the SDK's location has a control character");
    Ok(format!("{key} = {}", serde_json::to_string(value)?))
}
