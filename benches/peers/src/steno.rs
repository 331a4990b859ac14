//! Steno with its in-memory store, which keeps nothing.
//!
//! Settings: logging is discarded, and the graph is built once. A coordinator never forgets a
//! finished saga, so a new one takes over every 200 sagas to keep memory flat.
//!
//! Differences: there is no business key. An undo action cannot return a state, so compensations
//! change a copy in the saga's context, and that copy is what a compensating run checks.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use saga_bench_load::{Args, Measurement, Order, Outcome, Step, drive};
use steno::{
    Action, ActionContext, ActionError, ActionFunc, ActionRegistry, Dag, DagBuilder,
    InMemorySecStore, Node, SagaDag, SagaId, SagaName, SagaType, SecClient, new_action_noop_undo,
};

const SAGAS_PER_COORDINATOR: u64 = 200;

/// The state that the failing step saw, and the compensations then change.
type Undone = Arc<Mutex<Option<Order>>>;

#[derive(Debug)]
struct OrderSaga;

impl SagaType for OrderSaga {
    type ExecContextType = Undone;
}

struct Engine {
    dag: Dag,
    registry: Arc<ActionRegistry<OrderSaga>>,
    coordinator: Mutex<Arc<SecClient>>,
}

pub async fn measure(args: &Args) -> Result<Measurement> {
    let mut registry = ActionRegistry::new();
    let mut dag = DagBuilder::new(SagaName::new("order"));
    let mut previous = None;
    for step in Step::ALL {
        let action = action(step, previous.replace(step));
        dag.append(Node::action(step.name(), step.name(), action.as_ref()));
        registry.register(action);
    }
    let engine = Arc::new(Engine {
        dag: dag.build()?,
        registry: Arc::new(registry),
        coordinator: Mutex::new(new_coordinator()),
    });
    let compensating = args.compensating;
    drive(args, move |number| engine.clone().run(number, compensating)).await
}

fn new_coordinator() -> Arc<SecClient> {
    let log = slog::Logger::root(slog::Discard, slog::o!());
    Arc::new(steno::sec(log, Arc::new(InMemorySecStore::new())))
}

impl Engine {
    /// A replaced coordinator shuts down when its last saga lets go of it.
    fn coordinator_for(&self, number: u64) -> Arc<SecClient> {
        let mut current = self.coordinator.lock().expect("no holder panics");
        if number.is_multiple_of(SAGAS_PER_COORDINATOR) {
            *current = new_coordinator();
        }
        current.clone()
    }

    async fn run(self: Arc<Self>, number: u64, compensating: bool) -> Result<()> {
        let coordinator = self.coordinator_for(number);
        let params = serde_json::to_value(Order::new(number, compensating))?;
        let dag = Arc::new(SagaDag::new(self.dag.clone(), params));
        let (id, undone) = (SagaId::new_v4(), Undone::default());
        let result = coordinator
            .saga_create(id, Arc::new(undone.clone()), dag, self.registry.clone())
            .await?;
        coordinator.saga_start(id).await?;
        match result.await.kind {
            Ok(done) => done.saga_output::<Order>()?.check(number, Outcome::Completed),
            Err(failure) => {
                ensure!(failure.undo_failure.is_none(), "a compensation failed: {failure:?}");
                let order = undone.lock().expect("no holder panics").take();
                order.context(failure.error_source)?.check(number, Outcome::Compensated)
            }
        }
    }
}

fn action(step: Step, previous: Option<Step>) -> Arc<dyn Action<OrderSaga>> {
    let apply = move |context: ActionContext<OrderSaga>| async move {
        let mut order: Order = match previous {
            Some(previous) => context.lookup(previous.name())?,
            None => context.saga_params()?,
        };
        match order.apply(step) {
            Ok(()) => Ok(order),
            Err(declined) => {
                *context.user_data().lock().expect("no holder panics") = Some(order);
                Err(ActionError::action_failed(declined))
            }
        }
    };
    let undo = move |context: ActionContext<OrderSaga>| async move {
        let mut undone = context.user_data().lock().expect("no holder panics");
        undone.as_mut().context("undoing before any failure")?.undo(step);
        Ok(())
    };
    match step.compensation() {
        Some(_) => ActionFunc::new_action(step.name(), apply, undo),
        None => new_action_noop_undo(step.name(), apply),
    }
}
