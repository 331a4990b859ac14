//! The saga that the nodes run.

use std::time::Duration;

use saga_core::{Attention, EngineBuilder, StepContext, StepKey, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Action, Answer, Call, Heard, Participants, Request, Stage};

/// The state of an order, and of each of its parcels.
#[derive(Debug, Serialize, Deserialize, SagaState)]
pub struct Order {
    number: u64,
    parcel: Option<u8>,
}

impl Order {
    /// The order with this number.
    pub fn new(number: u64) -> Self {
        Self { number, parcel: None }
    }
}

/// An order, through each [`Stage`].
#[saga(name = "place-order", version = 1)]
pub struct PlaceOrder {
    #[start]
    reserve: Reserve,
    charge: Charge,
    pack: Pack,
    parcel: SendParcel,
    ship: Ship,
    notify: Notify,
}

#[saga(name = "send-parcel", version = 1)]
struct SendParcel {
    #[start]
    label: Label,
    load: Load,
}

/// Registers [`PlaceOrder`] and its listeners, with short waits between retries.
pub fn with_orders(engine: EngineBuilder, participants: Participants) -> EngineBuilder {
    let line = || Line(participants.clone());
    let saga = PlaceOrder {
        reserve: Reserve(line()),
        charge: Charge(line()),
        pack: Pack(line()),
        parcel: SendParcel { label: Label(line()), load: Load(line()) },
        ship: Ship(line()),
        notify: Notify(line()),
    };
    let retry = RetryPolicy::default().first_delay(Duration::from_millis(20));
    let engine = engine.saga(saga).retry(retry).listener_retry(retry);
    engine.listener::<PlaceOrder>(line()).listener::<SendParcel>(line())
}

struct Line(Participants);

impl Line {
    async fn call(
        &self,
        order: &Order,
        (stage, action): (Stage, Action),
        step: &StepContext,
        key: &StepKey,
    ) -> Result<Answer, NonFatalError> {
        let call = Call {
            order: order.number,
            stage,
            action,
            attempt: step.attempt(),
            after_unknown: step.last_attempt_unknown(),
            key: key.clone(),
            token: (stage == Stage::Charge).then(|| step.resume_token()),
        };
        match self.0(Request::Call(call)).await {
            Answer::Retry => Err(NonFatalError::retryable("BUSY")),
            Answer::Unknown => Err(NonFatalError::unknown("NO_REPLY")),
            // Like an abort it runs no destructor, but it leaves no core file.
            Answer::Crash => std::process::exit(134),
            answer => Ok(answer),
        }
    }

    async fn forward(
        &self,
        order: &Order,
        what: (Stage, Action),
        step: &StepContext,
    ) -> Result<Answer, StepError> {
        match self.call(order, what, step, step.key()).await? {
            Answer::Fatal => Err(StepError::fatal("REFUSED")),
            answer => Ok(answer),
        }
    }

    async fn was_applied(
        &self,
        order: &Order,
        stage: Stage,
        step: &StepContext,
    ) -> Result<bool, NonFatalError> {
        Ok(self.call(order, (stage, Action::Confirm), step, step.key()).await? == Answer::Done)
    }

    async fn hear(&self, notice: &Notice<Order>, ended: Option<Status>) -> ListenerResult {
        let spare_callback = matches!(
            notice.attention(),
            Some(Attention::StaleCallback { .. } | Attention::UnconsumedCallback { .. })
        );
        let heard = Heard {
            order: notice.state().number,
            parcel: notice.state().parcel,
            saga_id: notice.saga_id().clone(),
            sequence: notice.sequence(),
            ended,
            spare_callback,
            alarm: notice.attention().filter(|_| !spare_callback).map(|why| format!("{why:?}")),
        };
        match self.0(Request::Notice(heard)).await {
            Answer::Retry => Err("BUSY".into()),
            _ => Ok(()),
        }
    }
}

impl Listener<Order> for Line {
    async fn on_step_processed(&self, notice: &Notice<Order>) -> ListenerResult {
        self.hear(notice, None).await
    }
    async fn on_process_failed(&self, notice: &Notice<Order>) -> ListenerResult {
        self.hear(notice, None).await
    }
    async fn on_step_reverted(&self, notice: &Notice<Order>) -> ListenerResult {
        self.hear(notice, None).await
    }
    async fn on_needs_attention(&self, notice: &Notice<Order>) -> ListenerResult {
        self.hear(notice, None).await
    }
    async fn on_finished(&self, notice: &Notice<Order>) -> ListenerResult {
        self.hear(notice, Some(notice.status())).await
    }
}

#[saga_executor(command, state = Order, next(Charge), in_doubt = revert, service = "stock")]
pub struct Reserve(Line);

impl Command for Reserve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.forward(order, (Stage::Reserve, Action::Process), &step).await?;
        Ok(step.next::<Charge>("RESERVED"))
    }
    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.call(order, (Stage::Reserve, Action::Revert), &step, step.forward_key()).await?;
        Ok(step.done("RELEASED"))
    }
}

/// The step that takes callbacks.
#[saga_executor(command, state = Order, next(Pack), resume = u64, in_doubt = confirm)]
pub struct Charge(Line);

impl Command for Charge {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let action = match *step.wake() {
            Wake::First => Action::Process,
            Wake::Resumed(receipt) => Action::Resume(receipt),
            Wake::TimedOut => Action::TimeOut,
        };
        Ok(match self.0.forward(order, (Stage::Charge, action), &step).await? {
            Answer::Pause(timeout) => step.pause("CHARGING", timeout),
            _ => step.next::<Pack>("CHARGED"),
        })
    }
    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.call(order, (Stage::Charge, Action::Revert), &step, step.forward_key()).await?;
        Ok(step.done("REFUNDED"))
    }
}

impl Confirm for Charge {
    async fn confirm(&self, order: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        let applied = self.0.was_applied(order, Stage::Charge, &step).await?;
        Ok(if applied { step.applied("CHARGED") } else { step.not_applied() })
    }
}

#[saga_executor(query, state = Order, next(Ship), fork_each(SendParcel), join = Ship)]
struct Pack(Line);

impl Query for Pack {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let parcel = |parcel| Order { number: order.number, parcel: Some(parcel) };
        Ok(match self.0.forward(order, (Stage::Pack, Action::Process), &step).await? {
            Answer::Fork(parcels) => step.fork_each((0..parcels).map(parcel).collect(), "SPLIT"),
            Answer::Sleep(duration) => step.sleep::<Ship>("PACKED", duration),
            _ => step.next::<Ship>("PACKED"),
        })
    }
}

#[saga_executor(command, state = Order, next(Load), in_doubt = revert)]
struct Label(Line);

impl Command for Label {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let stage = Stage::Label(order.parcel.unwrap());
        self.0.forward(order, (stage, Action::Process), &step).await?;
        Ok(step.next::<Load>("LABELLED"))
    }
    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        let stage = Stage::Label(order.parcel.unwrap());
        self.0.call(order, (stage, Action::Revert), &step, step.forward_key()).await?;
        Ok(step.done("VOIDED"))
    }
}

#[saga_executor(command, state = Order, in_doubt = revert)]
struct Load(Line);

impl Command for Load {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let stage = Stage::Load(order.parcel.unwrap());
        self.0.forward(order, (stage, Action::Process), &step).await?;
        Ok(step.complete("LOADED"))
    }
    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        let stage = Stage::Load(order.parcel.unwrap());
        self.0.call(order, (stage, Action::Revert), &step, step.forward_key()).await?;
        Ok(step.done("UNLOADED"))
    }
}

#[saga_executor(pivot, state = Order, next(Notify), in_doubt = confirm)]
struct Ship(Line);

impl Pivot for Ship {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.forward(order, (Stage::Ship, Action::Process), &step).await?;
        Ok(step.next::<Notify>("SHIPPED"))
    }
}

impl Confirm for Ship {
    async fn confirm(&self, order: &mut Order, step: Check<Self>) -> ConfirmResult<Self> {
        let applied = self.0.was_applied(order, Stage::Ship, &step).await?;
        Ok(if applied { step.applied_then::<Notify>("SHIPPED") } else { step.not_applied() })
    }
}

#[saga_executor(retriable, state = Order)]
struct Notify(Line);

impl Retriable for Notify {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.call(order, (Stage::Notify, Action::Process), &step, step.key()).await?;
        Ok(step.complete("NOTIFIED"))
    }
}
