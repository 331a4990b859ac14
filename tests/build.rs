//! Makes a doctest of each page of the manual, so that its code is compiled.

use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../docs");
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    // A package has no manual. In a checkout, the doctests would not build without the file below.
    if !root.join("docs").is_dir() {
        return Ok(());
    }
    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    let mut modules = String::new();
    for page in pages.iter().filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let name = page.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
        writeln!(modules, "#[doc = include_str!({page:?})] mod {} {{}}", name.to_lowercase())?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("manual.rs"), modules)?)
}
