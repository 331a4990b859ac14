//! Creates a set of files: either all of them or none, and never over an existing file.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, bail};

pub fn create(files: &[(PathBuf, String)], edition: &str) -> anyhow::Result<()> {
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!("{} already exists, so nothing was written", path.display());
    }
    let mut created = Vec::new();
    let written = files.iter().try_for_each(|(path, text)| {
        write(path, text, &mut created).with_context(|| format!("cannot write {}", path.display()))
    });
    if written.is_err() {
        // Best effort: the error that matters is the one being returned.
        for path in created.iter().rev() {
            _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
        }
    }
    written.map(|()| format(files, edition))
}

/// Adds each folder and file that it makes to `created`, so that a failure can remove them again.
fn write(path: &Path, text: &str, created: &mut Vec<PathBuf>) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let missing: Vec<_> = path.ancestors().skip(1).take_while(is_missing).collect();
    created.extend(missing.iter().rev().map(PathBuf::from));
    missing.first().map_or(Ok(()), fs::create_dir_all)?;
    let mut file = File::create_new(path)?;
    created.push(path.to_owned());
    file.write_all(text.as_bytes())
}

/// Runs rustfmt. The templates cannot be formatted in advance, because line breaks depend on the
/// length of the names and on the user's `rustfmt.toml`.
fn format(files: &[(PathBuf, String)], edition: &str) {
    let paths = files.iter().map(|(path, _)| path);
    let formatted = Command::new("rustfmt")
        .args(["--edition", edition, "--"])
        .args(paths.filter(|path| path.extension().is_some_and(|end| end == "rs")))
        .stdin(Stdio::null())
        .output();
    if !formatted.is_ok_and(|output| output.status.success()) {
        eprintln!("note: rustfmt is missing or failed, so the new code is not formatted");
    }
}
