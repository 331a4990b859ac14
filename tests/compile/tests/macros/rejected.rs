//! Each file in `cases` makes one mistake, on the line marked `// here`.
//!
//! After changing a message, run with `TRYBUILD=overwrite` and read the difference.

use std::{fs, path::PathBuf};

fn cases() -> Vec<PathBuf> {
    let list = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = list("cases".into()).flat_map(list);
    files.filter(|file| file.extension().is_some_and(|end| end == "rs")).collect()
}

#[test]
fn cargo_check_rejects_each_mistake_with_the_recorded_words() {
    trybuild::TestCases::new().compile_fail("cases/*/*.rs");
}

#[test]
fn each_mistake_is_one_error_on_its_own_line() {
    let is_exact = |case: &PathBuf| {
        let source = fs::read_to_string(case).unwrap();
        let marked = source.lines().position(|line| line.ends_with("// here")).unwrap() + 1;
        let output = fs::read_to_string(case.with_extension("stderr")).unwrap();
        let is_diagnostic = |line: &&str| line.starts_with("error") || line.starts_with("warning");
        let place = output.lines().find(|line| line.contains("--> ")).unwrap();
        output.lines().filter(is_diagnostic).count() == 1
            && place.contains(&format!("{}:{marked}:", case.file_name().unwrap().display()))
    };
    let cases = cases();
    assert!(cases.len() >= 100, "only {} cases were found", cases.len());
    let inexact: Vec<_> = cases.into_iter().filter(|case| !is_exact(case)).collect();
    assert!(inexact.is_empty(), "{inexact:#?}");
}

#[test]
fn no_message_shows_a_private_path() {
    let shows_one = |case: &PathBuf| {
        let output = fs::read_to_string(case.with_extension("stderr")).unwrap();
        let is_private = |path: &str| {
            let module = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            path[module.len()..].starts_with("::")
                && !["bounds", "prelude"].contains(&module)
                && !module.starts_with(char::is_uppercase)
        };
        output.contains("__private") || output.split("saga_core::").skip(1).any(is_private)
    };
    let offenders: Vec<_> = cases().into_iter().filter(shows_one).collect();
    assert!(offenders.is_empty(), "{offenders:#?}");
}
