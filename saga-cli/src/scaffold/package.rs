//! Finds the user's package and its targets.
//!
//! It asks `cargo metadata` and parses no manifest itself, so any manifest that Cargo accepts works.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub edition: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

impl Package {
    /// The package that `folder` is in.
    pub fn containing(folder: &Path) -> anyhow::Result<Self> {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let folder = folder.canonicalize()?;
        let output = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
            .args(["metadata", "--no-deps", "--offline", "--format-version=1", "--color=never"])
            .current_dir(&folder)
            .output()
            .context("cannot run cargo")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", stderr.trim().trim_start_matches("error: "));
        let Metadata { packages } = serde_json::from_slice(&output.stdout)?;
        let depth = |package: &Self| {
            let root = package.manifest_path.parent()?.canonicalize().ok()?;
            folder.starts_with(&root).then(|| root.components().count())
        };
        let enclosing = packages.into_iter().filter_map(|one| Some((depth(&one)?, one)));
        let (_, package) = enclosing.max_by_key(|(depth, _)| *depth).with_context(|| {
            format!(
                "{} is in a workspace, but in no package: name one with --dir",
                folder.display()
            )
        })?;
        Ok(package)
    }

    /// The first file of its library and of each of its programs.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        let is_auxiliary =
            |kind: &String| matches!(&**kind, "test" | "bench" | "example" | "custom-build");
        let targets =
            self.targets.iter().filter(move |target| !target.kind.iter().any(is_auxiliary));
        targets.map(|target| &*target.src_path)
    }
}
