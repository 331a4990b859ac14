//! Runs one attempt of one step: waits for its service, calls it, and commits what came of it.

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    call::{CallResult, call, panicked},
    cancellation,
    inputs::Inputs,
    state::{Driver, Lost},
};
use crate::{
    definition::context::StepContext,
    engine::{
        admission::{Service, ServicePermit},
        catalog::ReadyStep,
        error::Error,
        node::Node,
    },
    machine::instance::Task,
    model::{
        entry::{Change, Declined},
        graph::StepKind,
        ids::NodeId,
    },
};

/// An announced attempt counts as running, so its saga cannot be held or turned back. After this
/// long it goes back to its queue.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

async fn unless_too_long<T>(node: &Node, wait: impl Future<Output = T>) -> Option<T> {
    node.tasks.draining.unless_set(Box::pin(timeout(LONGEST_WAIT, wait))).await?.ok()
}

impl Driver<'_> {
    /// Runs the attempt that the last entry announced, or records that it was not begun.
    pub(super) async fn attempt(&mut self, owner: NodeId) -> Result<(), Lost> {
        let node = self.node;
        let saga = &self.journal.instance;
        let visit = saga.visit().ok_or(Lost)?;
        let ready = self.definition.step(&visit.step).and_then(|step| {
            let runner = match visit.task {
                Task::Process => &step.bound.process,
                Task::Confirm => &step.bound.confirm,
                Task::Revert => &step.bound.revert,
            };
            Some((step, runner.as_ref()?))
        });
        let Some((step, runner)) = ready else {
            return self.stop_for_person("the step has no executor for this".to_owned()).await;
        };
        let max_steps = node.settings.limits.steps;
        if saga.steps_taken > max_steps {
            let reason = format!("the saga has taken its limit of {max_steps} steps");
            return self.stop_for_person(reason).await;
        }
        if let Some(thread) = self.overrun_thread.take() {
            drop(thread.await);
        }
        // Before any wait, since until now the saga may hold a far too large guess of its memory.
        let inputs = match Inputs::read(node, self.definition, &self.journal).await {
            Ok(inputs) => inputs,
            Err(error) => return Box::pin(self.decline_or_drop(error)).await,
        };
        self.permit.memory = node.admission.running_bytes.overdraw(inputs.bytes());
        let loaded = self.typed_state.as_ref().map(|(seq, _)| *seq);
        let is_known = |seq| seq >= self.first_own_entry || Some(seq) == loaded;
        match inputs.check(&node.catalog, self.definition, &self.journal.instance, is_known) {
            Ok(checked) => self.typed_state = checked.or(self.typed_state.take()),
            Err(reason) => return Box::pin(self.decline(reason)).await,
        }
        let mut service_permit = None;
        if let Some(service) = &step.service {
            service_permit = self.await_service(service).await;
            if service_permit.is_none() {
                return self.commit(Change::Yielded { until: None }).await;
            }
        }
        if node.tasks.draining.is_set() {
            return self.commit(Change::Yielded { until: None }).await;
        } else if node.lease.current() != Some(owner) {
            drop(service_permit);
            return self.commit(Change::Custody).await;
        } else if self.key_has_expired(step) {
            return self.commit(Change::KeyExpired).await;
        }

        if let (Some(service), Some(permit)) = (&step.service, &service_permit) {
            service.record_call(permit);
        }
        let began = Instant::now();
        let (attempt, span) =
            self.prepare_attempt(inputs, step.bound.placement, began + step.timeout).ok_or(Lost)?;
        let context = attempt.context.clone();
        let work = call(runner, attempt, span, service_permit);
        let (outcome, overrun_thread) = self.supervise(work, owner, &context).await?;
        self.overrun_thread = overrun_thread;
        self.quarantine = None;
        step.meters.duration.record(began.elapsed());
        self.commit_outcome(outcome, step, &context).await
    }

    /// Leaves the saga to a node that can read it.
    pub(super) async fn decline(&mut self, reason: String) -> Result<(), Lost> {
        self.commit(Change::Declined(Declined::Unreadable(reason))).await
    }

    /// For a state that could not be read. Another node may have its key.
    pub(super) async fn decline_or_drop(&mut self, error: Error) -> Result<(), Lost> {
        match error {
            Error::Encryption { cause, .. } => self.decline(format!("its state: {cause}")).await,
            error => Err(error.into()),
        }
    }

    /// Waits for the turn that a rate gives. `None` if the service has no room after all.
    async fn await_service(&mut self, service: &Service) -> Option<ServicePermit> {
        let node = self.node;
        let mut permit = match self.permit.service.take().or_else(|| service.try_enter()) {
            Some(permit) => permit,
            None if service.is_paused() || service.is_failing() => return None,
            // The permit was given up because the commit was slow. Queueing again would be as slow.
            None => unless_too_long(node, service.enter()).await?,
        };
        if permit.announced.is_some() {
            unless_too_long(node, node.turn_at(service)).await?;
            permit.announced = None;
        }
        (!service.is_paused()).then_some(permit)
    }

    /// Whether an attempt could arrive after the participant has forgotten an earlier one.
    fn key_has_expired(&self, step: &ReadyStep) -> bool {
        let Some(visit) = self.journal.instance.visit() else { return false };
        let Some(sent_at) = visit.key_sent_at else { return false };
        let lifetime = step.bound.key_lifetime;
        let on_its_way = step.timeout.min(lifetime / 10);
        let has_effect = visit.task != Task::Confirm && visit.kind != StepKind::Query;
        has_effect && self.node.clock.now().since(sent_at) >= lifetime - on_its_way
    }

    /// Awaits the attempt. If the lease runs out meanwhile, it takes the saga again under the new
    /// node id, or drops the attempt if another node was first.
    async fn supervise(
        &mut self,
        mut work: BoxFuture<'static, CallResult>,
        mut owner: NodeId,
        context: &StepContext,
    ) -> Result<CallResult, Lost> {
        loop {
            tokio::select! {
                biased;
                ended = &mut work => return Ok(ended),
                _ = self.node.lease.acquire(Some(owner)) => {}
                never = cancellation::watch(self.node, &self.permit, &self.journal, context) => match never {},
            }
            // Keep the attempt running during the commit, which may need a connection that it holds.
            let task = AbortOnDropHandle::new(tokio::spawn(work));
            work = Box::pin(task.map(|joined| joined.unwrap_or_else(|_| (panicked(&()), None))));
            self.commit(Change::Custody).await?;
            owner = self.journal.instance.owner.ok_or(Lost)?;
        }
    }
}
