//! Closed loops of other shapes than the order workload.

use anyhow::Result;

use super::{
    Trial,
    verdict::Target::{AtLeast, AtMost},
};

pub const PLAIN: &str = "order --in-flight 512";
/// The start and five steps.
const PLAIN_COMMITS: f64 = 6.0;

pub(super) async fn overheads(trial: &Trial<'_>) -> Result<()> {
    let runs =
        [PLAIN, "observed --in-flight 512", "blocking --in-flight 512", "pause --in-flight 512"];
    let [plain, observed, blocking, pause] = trial.effort.medians(trial.backend, runs).await?;
    trial.row("order workload, sagas/s", plain.per_second, None);
    trial.row(
        "with a listener, metrics and spans, over that",
        observed.per_second / plain.per_second,
        AtLeast(0.7),
    );
    trial.row("with blocking executors, over that", blocking.per_second / plain.per_second, None);
    trial.row("pause and resume, sagas/s", pause.per_second, None);
    // The start, the pause, the callback and the step that answers it.
    let cost = plain.per_second * PLAIN_COMMITS / (pause.per_second * 4.0);
    trial.row("pause and resume, cost per commit over a step's", cost, AtMost(3.0));
    Ok(())
}

pub(super) async fn encryption(trial: &Trial<'_>) -> Result<()> {
    for (what, load, target) in [
        ("512 in flight", PLAIN, Some(AtLeast(0.85))),
        ("one saga alone", "order --in-flight 1", None),
        (
            "100 KB states changed at both ends",
            "loop --rewrites --bytes 100000 --in-flight 64",
            None,
        ),
    ] {
        let runs = [load, &format!("{load} --encrypted")];
        let [clear, encrypted] = trial.effort.medians(trial.backend, runs).await?;
        let what = format!("{what}: rate with encryption, over that without");
        trial.row(&what, encrypted.per_second / clear.per_second, target);
    }
    Ok(())
}

pub(super) async fn forks(trial: &Trial<'_>) -> Result<()> {
    let runs = [
        PLAIN,
        "fork --size 10 --in-flight 64",
        "fork --size 10 --in-flight 1",
        "fork --size 1000 --in-flight 1",
        "fork --size 10000 --in-flight 1",
    ];
    let [plain, many, ten, thousand, most] = trial.effort.medians(trial.backend, runs).await?;
    // The parent's start, fork, wake-up and join, and each branch's start and step.
    let cost = plain.per_second * PLAIN_COMMITS / (many.per_second * (4.0 + 2.0 * 10.0));
    trial.row("fork and join, cost per commit over a step's", cost, AtMost(3.0));
    for (branches, fork) in [("10", ten), ("1,000", thousand), ("10,000", most)] {
        trial.row(&format!("one fork of {branches}, ms"), fork.p50_ms, None);
    }
    trial.row("10,000 branches over 1,000, time", most.p50_ms / thousand.p50_ms, AtMost(12.0));
    Ok(())
}

pub(super) async fn sizes(trial: &Trial<'_>) -> Result<()> {
    let runs = [
        "loop --size 100 --in-flight 64",
        "loop --size 1000 --in-flight 64",
        "loop --in-flight 512",
        "loop --rewrites --in-flight 512",
        "loop --bytes 100000 --in-flight 64",
        "loop --rewrites --bytes 10000 --in-flight 64",
        "loop --rewrites --bytes 100000 --in-flight 64",
        "loop --wait-ms 20 --in-flight 10000",
    ];
    let [long, longer, edited, rewritten, large_edited, large, larger, slow] =
        trial.effort.medians(trial.backend, runs).await?;
    trial.row("100 steps, sagas/s", long.per_second, None);
    trial.row("1,000 steps over 100, time", long.per_second / longer.per_second, AtMost(12.0));
    let kept = rewritten.per_second / edited.per_second;
    trial.row("500-byte states changed at both ends, rate over one place", kept, None);
    trial.row("100 KB states changed in one place, sagas/s", large_edited.per_second, None);
    trial.row("100 KB states changed at both ends, sagas/s", larger.per_second, None);
    trial.row("100 KB states over 10 KB, time", large.per_second / larger.per_second, AtMost(12.0));
    trial.row("steps of 20 ms, 10,000 in flight, sagas/s", slow.per_second, None);
    Ok(())
}
