//! Moving one saga to another version.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::{engine::Engine, run::Run};
use crate::{
    definition::{saga::Saga, state},
    engine::{
        append::PendingWrite,
        error::Error,
        journal::{Draft, Journal},
    },
    machine::refusal::Refusal,
    model::{entry::Change, ids::SagaId, label::Labels, loss::Reading},
    store::Write,
};

impl Engine {
    /// Moves a waiting or stopped instance of `Old` to `New`. It keeps its keys and callbacks.
    ///
    /// `convert` is called for each stored state that the saga may still read: the current one, and
    /// those of the steps that it may yet undo. `New` must have those steps and the current one,
    /// under the same names and kinds. An instance that is on `New` already is left as it is.
    pub async fn migrate<Old: Saga, New: Saga>(
        &self,
        id: &SagaId,
        convert: impl Fn(Old::State) -> New::State,
    ) -> Result<Run<New>, Error> {
        let node = &self.node;
        let began = Instant::now();
        let definition = node.catalog.exactly::<New>()?;
        let target = definition.id;
        while began.elapsed() < node.settings.store_timeout {
            let mut journal = node.with_store_timeout(node.journals.load(id)).await?;
            let saga = &journal.instance;
            if saga.graph_id == target {
                return Ok(Run::found(node, id));
            } else if (saga.graph.name.as_str(), saga.graph.version) != (Old::NAME, Old::VERSION) {
                let found = format!("it runs `{}` version {}", saga.graph.name, saga.graph.version);
                return Err(Refusal::Incompatible(found).into());
            } else if saga.owner.is_some() && !saga.running {
                // Its owner lets it go once the listener has caught up.
                sleep(node.settings.poll.min(node.settings.store_timeout) / 10).await;
                continue;
            }
            for signal in saga.signals.queued() {
                definition.signal_type(signal).map_err(Refusal::Incompatible)?;
            }
            let mut drafts = Vec::new();
            for of in Arc::make_mut(&mut journal).instance.states_in_use() {
                let old = node.with_store_timeout(node.journals.state(&journal, of)).await?;
                let new = convert(state::read(&old, Reading::Whole).map_err(Error::BadState)?);
                let (state, _) =
                    state::store::<New::State>(&new, old.len()).map_err(Error::BadState)?;
                Error::check_size("state", state.len(), node.settings.limits.state_bytes)?;
                let mut labels = Labels::default();
                if of == journal.instance.state {
                    labels.indexed =
                        definition.state.index(&state, None).map_err(Error::BadIndex)?;
                }
                drafts.push(Draft { change: Change::Restated { of }, state: Some(state), labels });
            }
            drafts.push(Change::Migrated { graph: target }.into());
            let write = self.append_all(Arc::make_mut(&mut journal), drafts)?;
            if PendingWrite::new(journal, write).commit(node).await? {
                return Ok(Run::found(node, id));
            }
        }
        Err(Error::Contended)
    }

    fn append_all(&self, journal: &mut Journal, drafts: Vec<Draft>) -> Result<Write, Refusal> {
        let now = self.node.clock.now();
        let graphs = self.node.journals.graphs();
        let mut all = Write::default();
        let old_places = journal.instance.places();
        for draft in drafts {
            let write = journal.append(draft, now, &graphs, |_| None)?;
            if let Some(earlier) = all.appends.last_mut() {
                earlier.projection = None;
            }
            all.business_key = write.business_key;
            all.appends.extend(write.appends);
            all.labels.extend(write.labels);
            all.old_labels.extend(write.old_labels);
            all.branch_messages.extend(write.branch_messages);
        }
        all.move_places(old_places, journal.instance.places());
        Ok(all)
    }
}
