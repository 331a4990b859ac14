//! Runs one attempt of one step: waits for its service, calls it, and commits what came of it.

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{
    call::{CallResult, call, panicked},
    inputs::Inputs,
    state::{Driver, Lost, POSTPONEMENT},
};
use crate::{
    engine::admission::Service,
    machine::instance::Task,
    model::{entry::Change, ids::NodeId, random},
};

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
        let inputs = Inputs::read(node, &self.journal).await?;
        self.permit.memory = node.admission.running_bytes.overdraw(inputs.bytes());
        let mut service_permit = None;
        if let Some(service) = &step.service {
            service_permit = self.await_service(service).await;
            if service_permit.is_none() && !node.tasks.draining.is_set() {
                let delay = POSTPONEMENT + POSTPONEMENT.mul_f64(random::value());
                return self
                    .commit(Change::Yielded { until: Some(node.clock.now() + delay) })
                    .await;
            }
        }
        if node.tasks.draining.is_set() {
            return self.commit(Change::Yielded { until: None }).await;
        } else if node.lease.current() != Some(owner) {
            return self.commit(Change::Custody).await;
        }

        let began = Instant::now();
        let (attempt, span) = self.prepare_attempt(inputs, began + step.timeout).ok_or(Lost)?;
        let context = attempt.context.clone();
        let work = call(runner, attempt, span, service_permit);
        let (outcome, overrun_thread) = self.supervise(work, owner).await?;
        self.overrun_thread = overrun_thread;
        self.quarantine = None;
        step.meters.duration.record(began.elapsed());
        self.commit_outcome(outcome, step, &context).await
    }

    /// Waits for the service without holding a slot. `None` if its queue is full, or at shutdown.
    async fn await_service(&mut self, service: &Service) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = service.attempts.clone().try_acquire_owned() {
            return Some(permit);
        }
        let _queued = service.join_queue()?;
        self.permit.slot = None;
        // Release the quarantine's slots too, or we deadlock with sagas that hold a service permit.
        if let Some(quarantine) = &mut self.quarantine {
            quarantine.release_slots();
        }
        let permit_and_slot = async {
            let permit = service.attempts.clone().acquire_owned().await.ok()?;
            Some((permit, self.node.admission.slot().await))
        };
        let (permit, slot) = self.node.tasks.draining.unless_set(permit_and_slot).await??;
        self.permit.slot = Some(slot);
        Some(permit)
    }

    /// Awaits the attempt. If the lease runs out meanwhile, it takes the saga again under the new
    /// node id, or drops the attempt if another node was first.
    async fn supervise(
        &mut self,
        mut work: BoxFuture<'static, CallResult>,
        mut owner: NodeId,
    ) -> Result<CallResult, Lost> {
        loop {
            tokio::select! {
                biased;
                ended = &mut work => return Ok(ended),
                _ = self.node.lease.acquire(Some(owner)) => {}
            }
            // Keep the attempt running during the commit, which may need a connection that it holds.
            let task = AbortOnDropHandle::new(tokio::spawn(work));
            work = Box::pin(task.map(|joined| joined.unwrap_or_else(|_| (panicked(&()), None))));
            self.commit(Change::Custody).await?;
            owner = self.journal.instance.owner.ok_or(Lost)?;
        }
    }
}
