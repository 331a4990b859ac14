//! Snapshots: sample runs that earlier code stored in files, and that today's code must finish.

mod compatibility;
mod file;
pub(super) mod sample;

use std::{
    any::{TypeId, type_name},
    env,
    path::Path,
};

use uuid::Uuid;

use self::{
    file::SnapshotFile,
    sample::{RecordedCall, Sample, Script, State},
};
use super::{
    fault::Fault,
    report::{Case, SweepReport},
    saga_test::{BUSINESS_KEY, SagaTest, StoredStart, expect},
    sweep::{MAX_ROUNDS, Sweep},
};
use crate::{
    Error, Outcome,
    definition::{saga::Saga, state},
    engine::catalog::{Catalog, Definition},
    model::{graph::Graph, ids::GraphId, keys::Seed},
};

/// Every sample has the same, so that participants answer today as they did then.
const SEED: Seed = Seed(Uuid::from_u128(1));
const SAMPLE_ID: &str = "sample";

/// A sweep with the invariant that judges its runs.
pub(super) struct Snapshots<'a, P, S: Saga, I> {
    pub sweep: &'a Sweep<P, S>,
    pub invariant: &'a I,
}

impl<P: 'static, S: Saga, I: AsyncFn(&P, &Outcome<S>)> Snapshots<'_, P, S, I> {
    /// Checks the files in `folder`. If all is well, and none has today's shape, it records `cases`.
    pub async fn check(&self, folder: &Path, cases: &[Case], report: &mut SweepReport) {
        let mut files = match SnapshotFile::read_all(folder) {
            Ok(files) => files,
            Err(unreadable) => return report.breaking_changes.push(unreadable),
        };
        files.retain(|(_, file)| match file.graph.name == S::NAME {
            true => file.graph.version <= S::VERSION,
            false => file.rust_type == type_name::<S>(),
        });
        let (_, mut idle) = self.sweep.new_test(0).await;
        let engine = idle.engine().await;
        let catalog = &engine.node.catalog;
        for (path, file) in &files {
            let mut changes = compatibility::breaking_changes(file, catalog);
            // A fault in today's code would fail the samples too, and look like their doing.
            if changes.is_empty() && report.findings.is_empty() {
                changes.extend(self.resume_all(file, catalog, report).await.err());
            }
            report.breaking_changes.extend(changes.iter().map(|change| {
                format!("{}:\n{change}\nIf no saga of that release can be unfinished, delete the file instead.", path.display())
            }));
        }
        if !report.is_clean() {
            return;
        }
        let today = self.record(cases, catalog).await;
        if files.iter().any(|(_, file)| file.shape() == today.shape()) {
            return;
        }
        let written = match self.resume_all(&today, catalog, report).await {
            Ok(()) => today
                .write(folder)
                .map_err(|why| format!("{} cannot be written: {why}", folder.display())),
            Err(wrong) => Err(format!(
                "No snapshot was written, since the samples do not repeat. Participants must give the \
                same answers to the same calls, so derive their ids from the key or a counter.\n{wrong}"
            )),
        };
        match written {
            Ok(path) if should_be_committed(&path) => report.breaking_changes.push(format!(
                "{} was missing, so today's data is not guarded.\nRun this test without `CI` set, and commit that file.",
                path.display()
            )),
            Ok(path) => report.new_snapshot = Some(path),
            Err(why) => report.breaking_changes.push(why),
        }
    }

    async fn record(&self, cases: &[Case], catalog: &Catalog) -> SnapshotFile {
        let root = expect(catalog.exactly::<S>());
        let id = root.options.id.map_or(SAMPLE_ID.to_owned(), |format| format(BUSINESS_KEY));
        let id: crate::SagaId = expect(id.parse().map_err(Error::InvalidId));
        let mut samples = Vec::new();
        for case in cases {
            let input =
                expect(state::store(&self.sweep.inputs[case.input], 0).map_err(Error::BadState));
            let input = State::of(&input.0).expect("a state that loads back is JSON");
            let mut sample =
                Sample { case: case.to_string(), id: id.clone(), input, calls: Vec::new() };
            let test = self.run(root.id, &sample, 0, case, &mut SweepReport::default()).await;
            sample.calls =
                test.harness.injector.log.lock().script.take().unwrap_or_default().recorded;
            samples.push(sample);
        }
        let mut branch_graphs = Vec::new();
        add_branch_graphs(root, catalog, &mut branch_graphs);
        SnapshotFile::new(type_name::<S>(), without_branches(&root.graph), branch_graphs, samples)
    }

    /// Stops each sample after each of its calls, and has today's code go on from there.
    async fn resume_all(
        &self,
        file: &SnapshotFile,
        catalog: &Catalog,
        report: &mut SweepReport,
    ) -> Result<(), String> {
        let graph = file.graph.id();
        // The invariant cannot judge a version that has another state type.
        if catalog.definition(graph).is_none_or(|it| it.state.id != TypeId::of::<S::State>()) {
            return Ok(());
        }
        for sample in &file.samples {
            let case: Case = sample.case.parse()?;
            for stop in 0..=sample.calls.len() {
                let played = &sample.calls[..stop];
                let is_same_method = |call: &&RecordedCall| {
                    played
                        .last()
                        .is_some_and(|last| (&last.step, last.method) == (&call.step, call.method))
                };
                if played.iter().filter(is_same_method).count() <= MAX_ROUNDS as usize {
                    self.resume(graph, sample, stop, &case, report).await?;
                }
            }
        }
        Ok(())
    }

    /// The saga goes on once as it would, and then turns back, so that its undos see the old data.
    async fn resume(
        &self,
        graph: GraphId,
        sample: &Sample,
        stop: usize,
        case: &Case,
        report: &mut SweepReport,
    ) -> Result<(), String> {
        let mut cases = vec![case.clone()];
        let mut is_first = true;
        while let Some(case) = cases.pop() {
            let mut found = SweepReport::default();
            let test = self.run(graph, sample, stop, &case, &mut found).await;
            report.resumed += 1;
            let mut log = test.harness.injector.log.lock();
            let script = log.script.take().unwrap_or_default();
            if let Some((step, old, new)) = script.changed_key {
                return Err(format!(
                    "The key of `{step}` was {old}, and is now {new}, so a participant would take a retry \
                    or an undo for another call.\nKeep the `key` format of this version, and give the new \
                    format a new version."
                ));
            } else if let Some(finding) = found.findings.first() {
                let place = sample.calls[..stop]
                    .last()
                    .map_or("its start".to_owned(), |it| format!("`{}`", it.step));
                return Err(format!(
                    "A saga that was stored after {place} ends wrongly with this code. It is {}, and:\n\n\
                    {}\n\n{}\nMake each step, and each `From` conversion, work on what the earlier code stored.",
                    finding.status, finding.message, finding.timeline
                ));
            }
            let next = script.first_live.and_then(|index| log.calls.get(index));
            if let Some(call) = next.filter(|_| std::mem::take(&mut is_first)) {
                let faults = self.sweep.faults_at(call, false);
                let turning = faults.filter(|fault| matches!(fault, Fault::Fatal | Fault::Cancel));
                cases.extend(turning.map(|fault| case.and(fault, call.site())));
            }
        }
        Ok(())
    }

    /// Runs `case` from the sample's start, with the sample's results for the first `stop` calls.
    async fn run(
        &self,
        graph: GraphId,
        sample: &Sample,
        stop: usize,
        case: &Case,
        report: &mut SweepReport,
    ) -> SagaTest<S> {
        let (participants, mut test) = self.sweep.new_test(0).await;
        let input = sample.input.to_stored();
        test.start_stored(StoredStart { graph, id: sample.id.clone(), seed: SEED, input });
        let script = Script { to_play: sample.calls[..stop].to_vec(), ..Script::default() };
        test.harness.injector.log.lock().script = Some(script);
        self.sweep.run_case(case, &participants, &mut test, self.invariant, report).await;
        test
    }
}

/// What a CI job writes is thrown away, so there a snapshot that nobody has committed would never fail.
fn should_be_committed(path: &Path) -> bool {
    let is_ci =
        env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&&*value.to_lowercase()));
    is_ci && !std::path::absolute(path).is_ok_and(|path| path.starts_with(env::temp_dir()))
}

fn add_branch_graphs(parent: &Definition, catalog: &Catalog, graphs: &mut Vec<Graph>) {
    for child in parent.children.values().filter_map(|id| catalog.definition(*id)) {
        if let Err(place) = graphs.binary_search_by_key(&&child.graph.name, |graph| &graph.name) {
            graphs.insert(place, without_branches(&child.graph));
            add_branch_graphs(child, catalog, graphs);
        }
    }
}

/// A file lists each branch's graph once, beside the saga's.
fn without_branches(graph: &Graph) -> Graph {
    Graph { branches: Vec::new(), ..graph.clone() }
}
