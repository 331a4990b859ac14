//! How long `cargo check` takes after an edit to a saga.

use std::{fmt::Write, fs, path::Path, time::Instant};

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::verdict::{Target::AtMost, Verdicts};

pub(super) async fn check_time(table: &Verdicts) -> Result<()> {
    let (workspace, folder) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), tempfile::tempdir()?);
    let manifest = format!(
        "[package]\nname = \"timed\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[dependencies]\n\
        saga-core = {{ path = {:?} }}\nserde = {{ version = \"1\", features = [\"derive\"] }}\n",
        workspace.join("saga-core"),
    );
    fs::write(folder.path().join("Cargo.toml"), manifest)?;
    fs::copy(workspace.join("Cargo.lock"), folder.path().join("Cargo.lock"))?;
    let mut medians = Vec::new();
    for steps in [5, 50] {
        let mut times = Vec::new();
        for edit in 0..7 {
            fs::write(folder.path().join("lib.rs"), source(steps, edit)?)?;
            let began = Instant::now();
            let mut check = Command::new(env!("CARGO"));
            let status =
                check.args(["check", "--quiet"]).current_dir(folder.path()).status().await?;
            ensure!(status.success(), "the generated saga does not compile");
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        times.sort_by(f64::total_cmp);
        table.row(&format!("`cargo check` of {steps} steps after an edit, ms"), "", times[3], None);
        medians.push(times[3]);
    }
    table.row("50 steps over 5", "", medians[1] / medians[0], AtMost(2.0));
    Ok(())
}

/// A chain of commands, whose last step's body depends on `edit`.
fn source(steps: u32, edit: u32) -> Result<String> {
    let mut text = "#![allow(dead_code)]\nuse saga_core::prelude::*;\n\
        #[derive(serde::Serialize, serde::Deserialize, SagaState)]\nstruct State { count: u32 }\n\
        #[saga(name = \"timed\", version = 1)]\nstruct Timed { #[start] "
        .to_owned();
    (0..steps).try_for_each(|step| writeln!(text, "step{step}: Step{step},"))?;
    text += "}\n";
    for step in 0..steps {
        let (edge, way_out, added) = match step + 1 {
            next if next < steps => {
                (format!("next(Step{next}),"), format!("next::<Step{next}>"), 1)
            }
            _ => (String::new(), "complete".to_owned(), edit),
        };
        writeln!(
            text,
            "#[saga_executor(command, state = State, {edge} in_doubt = revert)]
            struct Step{step};
            impl Command for Step{step} {{
                async fn process(&self, state: &mut State, step: Step<Self>) -> StepResult<Self> {{
                    state.count += {added};
                    Ok(step.{way_out}(\"DONE\"))
                }}
                async fn revert(&self, _: &State, step: Revert<Self>) -> RevertResult<Self> {{
                    Ok(step.done(\"UNDONE\"))
                }}
            }}"
        )?;
    }
    Ok(text)
}
