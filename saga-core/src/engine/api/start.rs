//! Starting a saga, once for each business key.

use std::{fmt, marker::PhantomData, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::timeout;

use super::{engine::Engine, run::Run};
use crate::{
    definition::{saga::Saga, state},
    engine::{
        admission::{RunPermit, SMALL},
        append::PendingWrite,
        catalog::Definition,
        error::Error,
        journal::{FirstState, Journal},
        node::Node,
        telemetry::{metrics, trace},
    },
    model::{ids::SagaId, revision},
    store::{EncryptionError, StoredState, Write, filter::Filter},
};

/// How long a start waits for a slot before its saga joins the backlog.
const BACK_PRESSURE: Duration = Duration::from_secs(1);

/// Room for a typical state, so that serializing it needs one allocation.
const STATE_SIZE_HINT: usize = 448;
/// How often a start is tried when the saga that has its key keeps being purged under it.
const TRIES: usize = 3;

/// A start whose input has been checked.
struct StartRequest<'a> {
    node: &'a Arc<Node>,
    definition: &'a Definition,
    id: SagaId,
    business_key: &'a str,
    input: FirstState,
}

impl<'a> StartRequest<'a> {
    /// Also returns the input as it loads back.
    fn new<S: Saga>(
        node: &'a Arc<Node>,
        business_key: &'a str,
        input: &S::State,
    ) -> Result<(Self, S::State), Error> {
        let definition = node.catalog.current::<S>()?;
        let limits = node.settings.limits;
        Error::check_text("business key", business_key, limits.key_bytes)?;
        let (input, loaded) =
            state::store::<S::State>(input, STATE_SIZE_HINT).map_err(Error::BadState)?;
        Error::check_size("state", input.len(), limits.state_bytes)?;
        let indexed = definition.state.index(&input, Some(&loaded)).map_err(Error::BadIndex)?;
        let input = FirstState { state: input, indexed };
        let id = match definition.options.id {
            Some(format) => format(business_key).parse().map_err(Error::InvalidId)?,
            None => SagaId::generate(),
        };
        Ok((Self { node, definition, id, business_key, input }, loaded))
    }

    /// Waits a while for a slot. Without one the saga is queued, and without a permit it is left for any node.
    async fn admit(&self) -> Option<RunPermit> {
        let admission = &self.node.admission;
        if !self.definition.runs || self.node.tasks.draining.is_set() {
            return None;
        }
        let memory = admission.running_bytes.try_reserve(self.input.state.len())?;
        let slots = &admission.room(&self.definition.graph.name).slots;
        let slot = match slots.try_take() {
            Some(free) => Some(free),
            None => Box::pin(timeout(BACK_PRESSURE, slots.take())).await.ok(),
        };
        Some(RunPermit::new(admission.active.insert(&self.id)?, slot, memory))
    }

    fn first_write(&self, permit: Option<RunPermit>) -> Result<PendingWrite, Error> {
        let node = self.node;
        let now = node.clock.now();
        let mut start = self.definition.start(self.business_key.into(), now);
        start.traceparent = trace::begin(&self.definition.graph, &self.id);
        let mut owner = node.lease.current().zip(permit);
        let custody =
            |saga: &_| owner.as_mut().map(|(me, permit)| node.custody(*me, permit, saga, 0));
        let graphs = &node.catalog.graphs;
        let mut write = Write::default();
        let journal = Journal::begin(
            self.id.clone(),
            start,
            self.input.clone(),
            &mut write,
            now,
            graphs,
            custody,
        )?;
        let permit = owner.map(|(_, permit)| permit);
        Ok(PendingWrite { permit, ..PendingWrite::new(Arc::new(journal), write) })
    }
}

/// Compares after conversion to `S`'s state, which fills in the fields that were added since.
fn check_same_input<S: Saga>(
    existing: &SagaId,
    stored: &Bytes,
    input: &Bytes,
) -> Result<(), Error> {
    let digest =
        |bytes: &[u8]| Some((revision::split(bytes).0, revision::json_of(bytes)?.digest()));
    let converted = |bytes: &[u8]| {
        let (converted, _) = state::store(&state::load::<S::State>(bytes)?, bytes.len())?;
        Ok(digest(&converted))
    };
    if stored == input
        || digest(stored) == digest(input)
        || converted(stored).map_err(Error::BadState)?
            == converted(input).map_err(Error::BadState)?
    {
        Ok(())
    } else {
        Err(Error::KeyConflict { existing: existing.clone() })
    }
}

impl Engine {
    /// Starts a saga, which is durable when this returns.
    ///
    /// A second start with the same business key and input returns the first one's run; with another
    /// input it is [`Error::KeyConflict`], and if the first has been erased it is [`Error::Erased`].
    /// Dropping the future never strands or cancels the saga.
    pub async fn start<S: Saga>(
        &self,
        business_key: impl AsRef<str>,
        input: S::State,
    ) -> Result<Run<S>, Error> {
        let node = &self.node;
        let business_key = business_key.as_ref();
        let (request, loaded) = StartRequest::new::<S>(node, business_key, &input)?;
        drop(input);
        // A large start may have to wait, and should hold its state only once meanwhile.
        let mut loaded = (request.input.state.len() <= SMALL).then(move || Box::new(loaded) as _);
        for _ in 0..TRIES {
            let run = Run::new(node, &request.id);
            run.subscription.forget();
            let mut pending = request.first_write(request.admit().await)?;
            pending.typed_state = loaded.take();
            let lacks_key = match pending.commit(node).await {
                Ok(true) => return Ok(run),
                Ok(false) => Ok(()),
                // A repeat stores nothing, and so needs no key to write with.
                Err(error @ Error::Encryption { .. }) => Err(error),
                Err(error) => return Err(error),
            };
            let Some(existing) = self.find::<S>(business_key).await? else {
                lacks_key?;
                continue;
            };
            let stored = node
                .with_store_timeout(node.journals.stored_state(existing.id().clone(), 0))
                .await?;
            if !stored.is_empty() {
                metrics::count_duplicate("start");
                return check_same_input::<S>(existing.id(), &stored, &request.input.state)
                    .map(|()| existing);
            } else if let Err(erased @ Error::Erased(_)) =
                node.with_store_timeout(node.journals.load(existing.id())).await
            {
                return Err(erased);
            }
        }
        Err(Error::IdTaken(request.id))
    }

    /// The saga of `S`'s name, on any version, that has this business key.
    pub async fn find<S: Saga>(
        &self,
        business_key: impl AsRef<str>,
    ) -> Result<Option<Run<S>>, Error> {
        self.find_by(Filter::default().business_key(business_key.as_ref())).await
    }

    /// The saga of `S`'s name, on any version, that has this id.
    pub async fn find_by_id<S: Saga>(&self, id: &SagaId) -> Result<Option<Run<S>>, Error> {
        self.find_by(Filter::default().id(id.clone())).await
    }

    async fn find_by<S: Saga>(&self, filter: Filter) -> Result<Option<Run<S>>, Error> {
        let rows = self.node.list(&filter.saga(S::NAME)).await?;
        Ok(rows.first().map(|row| Run::found(&self.node, &row.id)))
    }

    /// For implementations of a store: checks a start, for the store to commit in its caller's
    /// transaction. Applications call [`start`](Self::start), or their store's `start_in`.
    pub fn prepare_start<S: Saga>(
        &self,
        business_key: &str,
        input: &S::State,
    ) -> Result<PreparedStart<S>, Error> {
        let (request, _) = StartRequest::new::<S>(&self.node, business_key, input)?;
        let PendingWrite { write, .. } = request.first_write(None)?;
        let node = self.node.clone();
        let id = request.id;
        let input = request.input.state;
        Ok(PreparedStart { write, node, id, input, saga: PhantomData })
    }
}

#[cfg(feature = "testing")]
impl Engine {
    /// Starts a saga as another release did: on its graph, with its keys and its bytes.
    pub(crate) async fn start_stored(
        &self,
        graph: crate::GraphId,
        id: SagaId,
        business_key: &str,
        seed: crate::model::keys::Seed,
        input: Bytes,
    ) -> Result<(), Error> {
        let node = &self.node;
        let definition =
            node.catalog.definition(graph).ok_or(crate::Refusal::UnknownGraph(graph))?;
        let now = node.clock.now();
        let mut start = definition.start(business_key.into(), now);
        start.seed = seed;
        let (input, mut write) = (FirstState { state: input, indexed: None }, Write::default());
        let journal =
            Journal::begin(id, start, input, &mut write, now, &node.catalog.graphs, |_| None)?;
        PendingWrite::new(Arc::new(journal), write).commit(node).await.map(drop)
    }
}

/// A start that has been checked and not stored. See [`Engine::prepare_start`].
#[must_use]
pub struct PreparedStart<S> {
    write: Write,
    node: Arc<Node>,
    id: SagaId,
    input: Bytes,
    saga: PhantomData<fn() -> S>,
}

impl<S> fmt::Debug for PreparedStart<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PreparedStart").field(&self.id).finish()
    }
}

impl<S: Saga> PreparedStart<S> {
    /// What to store.
    pub fn write(&self) -> &Write {
        &self.write
    }

    /// Call it once the write is in the caller's transaction.
    pub fn written(self) -> Run<S> {
        self.node.wakeups.expect_start();
        Run::found(&self.node, &self.id)
    }

    /// Call it if the write conflicted. `existing` is the saga that has the business key, and the
    /// state of its first record, which only an erased saga lacks.
    pub fn conflicted(self, existing: Option<(SagaId, StoredState)>) -> Result<Run<S>, Error> {
        let (id, stored) = existing.ok_or(Error::IdTaken(self.id))?;
        match stored {
            Ok(Some(stored)) => check_same_input::<S>(&id, &stored, &self.input)?,
            Ok(None) => return Err(Error::Erased(id)),
            Err(cause) => return Err(Error::Encryption { id, cause }),
        }
        Ok(Run::found(&self.node, &id))
    }

    /// The error to return if the store cannot encrypt the write.
    pub fn unencrypted(&self, cause: EncryptionError) -> Error {
        Error::Encryption { id: self.id.clone(), cause }
    }
}
