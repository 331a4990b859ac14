//! Drives the engine of one test, from the test's own task.
//!
//! It builds and restarts the engine, waits until no saga can move, answers pauses, and then moves
//! the clock on to the next timer.

use std::{fmt::Write, rc::Rc, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::time::{Instant, sleep, timeout};

use super::{
    calls,
    clock::working,
    fault::Fault,
    injector::{Injector, Request, Requests},
    pause::{Answer, Method, RawPause},
};
use crate::{
    Address, Engine, EngineBuilder, Error,
    engine::background::queue_survey,
    machine::schedule::Waiting,
    model::{
        callback::Receiver,
        ids::SagaId,
        json::Json,
        queue::{Lack, Queue},
        time::Timestamp,
    },
    operate::Report,
    operate::secrets::Secrets,
    store::{Projection, Query, QueueSummary, Row, Store, filter::Filter},
};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A wait longer than this counts as forever.
const FOREVER: Duration = DAY.saturating_mul(3650);
/// After this many waits and callbacks, a saga counts as one that never ends.
pub(super) const MAX_WAITS: u32 = 10_000;
/// The wait between two checks for idleness is the time waited so far, divided by this.
const POLL_DIVISOR: u32 = 16;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const QUEUE_POLL: Duration = Duration::from_millis(250);
/// How many lines of one saga's timeline are shown.
const MAX_LINES: usize = 60;

/// How far to let time pass.
#[derive(Clone, Copy)]
pub(super) enum Until {
    /// Through backoff, but not through a sleep or a pause.
    Idle,
    Time(Timestamp),
    End,
}

pub(super) type Build = Box<dyn Fn(EngineBuilder) -> EngineBuilder>;

/// Stores a signal for a saga under a delivery id, without waiting for the answer.
pub(super) type SendSignal =
    Rc<dyn Fn(Engine, SagaId, String) -> LocalBoxFuture<'static, Result<(), Error>>>;

pub(super) struct Harness {
    pub injector: Arc<Injector>,
    pub builds: Vec<Build>,
    pub answers: Vec<(Method, Answer)>,
    /// Each with its stored name.
    pub signals: Vec<(&'static str, SendSignal)>,
    pub root: Option<SagaId>,
    pub waits: u32,
    requests: Requests,
    engine: Option<Engine>,
    deliveries: u32,
    late_callbacks: Vec<(RawPause, Json)>,
}

impl Harness {
    pub fn new(build: Build) -> Self {
        let (injector, requests) = Injector::new();
        Self {
            injector,
            builds: vec![build],
            answers: Vec::new(),
            signals: Vec::new(),
            late_callbacks: Vec::new(),
            root: None,
            waits: 0,
            requests,
            engine: None,
            deliveries: 0,
        }
    }

    pub async fn engine(&mut self) -> Result<Engine, Error> {
        if let Some(engine) = &self.engine {
            return Ok(engine.clone());
        }
        // The only node needs no polls or heartbeats, and they would make long waits slow to skip.
        let builder =
            Engine::builder(self.injector.store.clone()).poll_interval(DAY).lease(DAY * 30);
        let mut builder = self.builds.iter().fold(builder, |builder, build| build(builder));
        self.injector.intercept(&mut builder);
        Ok(self.engine.insert(builder.build().await?).clone())
    }

    pub async fn restart(&mut self) -> Result<(), Error> {
        if let Some(engine) = self.engine.take() {
            engine.crash().await;
        }
        let store = &self.injector.store;
        for lease in store.leases().await.map_err(Error::Unavailable)? {
            store.end_lease(lease.node).await.map_err(Error::Unavailable)?;
        }
        self.engine().await.map(drop)
    }

    pub async fn run(&mut self, until: Until) -> Result<(), Error> {
        self.waits = 0;
        while self.waits < MAX_WAITS {
            self.waits += 1;
            self.wait_until_idle().await?;
            if self.answer_pauses().await? {
                continue;
            }
            let now = self.now().await?;
            let next = self.next_due(until).await?.filter(|due| due.since(now) < FOREVER);
            match (next, until) {
                (_, Until::Time(end)) if now < end => {
                    sleep(next.unwrap_or(end).min(end).since(now)).await;
                }
                (Some(due), Until::Idle | Until::End) => sleep(due.since(now)).await,
                _ if self.deliver_late_calls().await? => {}
                _ => break,
            }
        }
        Ok(())
    }

    /// Waits until no saga can go on without time passing or a callback.
    async fn wait_until_idle(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            // On a paused clock, a sleep ends only once every task is idle.
            let next_poll = sleep((began.elapsed() / POLL_DIVISOR).max(MIN_POLL_INTERVAL));
            tokio::select! {
                biased;
                Some((request, _done)) = self.requests.recv() => self.serve(request).await?,
                () = next_poll => if self.is_idle().await? {
                    return Ok(());
                },
            }
        }
    }

    async fn is_idle(&self) -> Result<bool, Error> {
        let now = self.now().await?;
        let is_waiting = |Row { projection, .. }: &Row| {
            projection.owner.is_none() && due_at(projection).is_none_or(|due| due > now)
        };
        let queued = self.injector.store.branch_messages(0, 1).await.map_err(Error::Unavailable)?;
        Ok(queued.is_empty() && self.rows().await?.iter().all(is_waiting))
    }

    async fn next_due(&mut self, until: Until) -> Result<Option<Timestamp>, Error> {
        let retry = |report: &Report| match report.waiting {
            Some(Waiting::Retry { at }) => Some(at),
            _ => None,
        };
        let due = match until {
            Until::Idle => self.reports().await?.iter().filter_map(retry).min(),
            _ => self.rows().await?.iter().filter_map(|row| due_at(&row.projection)).min(),
        };
        let turn = self.now().await? + QUEUE_POLL;
        Ok(due.into_iter().chain(self.awaits_turn().await?.then_some(turn)).min())
    }

    /// Whether a saga is in a queue that moves by itself, as a lock's or a paused service's does not.
    async fn awaits_turn(&mut self) -> Result<bool, Error> {
        let node = self.engine().await?.node;
        let moves = |summary: &QueueSummary| match Queue::parse(&summary.queue) {
            Some(Queue::Attempt { lack: Lack::Service(name), .. }) => {
                node.catalog.service(&name).is_none_or(|service| !service.is_paused())
            }
            queue => !matches!(queue, Some(Queue::Lock(_))),
        };
        Ok(queue_survey::awaited_queues(&node).await?.iter().any(moves))
    }

    async fn serve(&mut self, request: Request) -> Result<(), Error> {
        match (request, self.root.clone()) {
            (Request::Restart, _) => self.restart().await,
            (Request::Answer(pause), _) => self.answer(pause, Some(Fault::EarlyCallback)).await,
            (Request::Cancel, Some(root)) => {
                match self.engine().await?.cancel(&root, "the test asked for it").await {
                    Err(Error::Refused(_)) => Ok(()),
                    other => other,
                }
            }
            (Request::Signal(index), Some(root)) => {
                let missing = || {
                    Error::Misconfigured(format!(
                        "the test has no signal {}: give it one with `signal`",
                        index + 1
                    ))
                };
                let (_, send) = self.signals.get(index).cloned().ok_or_else(missing)?;
                self.deliveries += 1;
                for _ in 0..2 {
                    match send(self.engine().await?, root.clone(), self.deliveries.to_string())
                        .await
                    {
                        Ok(()) | Err(Error::Refused(_)) => {}
                        Err(error) => return Err(error),
                    }
                }
                Ok(())
            }
            (Request::Cancel | Request::Signal(_), None) => Ok(()),
        }
    }

    /// Answers the pauses that are still open. Returns whether any pause was recorded since the
    /// last call.
    async fn answer_pauses(&mut self) -> Result<bool, Error> {
        let pauses = std::mem::take(&mut self.injector.log.lock().pauses);
        let any = !pauses.is_empty();
        let inspector = self.engine().await?.inspector();
        for (pause, fault) in pauses {
            let awaited = inspector.report(pause.context.saga_id()).await?.resume_token;
            if awaited == Some(pause.context.resume_token()) {
                self.answer(pause, fault).await?;
            }
        }
        Ok(any)
    }

    async fn answer(&mut self, pause: RawPause, fault: Option<Fault>) -> Result<(), Error> {
        let callbacks = match fault {
            Some(Fault::MissingCallback) => return Ok(()),
            Some(Fault::LostCallback | Fault::LateCallback) => 0,
            Some(Fault::DoubledCallback) => 2,
            _ => 1,
        };
        let Some((_, answer)) = self.answers.iter().rfind(|(method, _)| *method == pause.receiver)
        else {
            if let Some(fault) = fault
                && fault.needs_pause()
            {
                let (step, _) = pause.receiver;
                return Err(Error::Misconfigured(format!(
                    "`{fault}` needs an `answer` for `{step}`"
                )));
            }
            return Ok(());
        };
        let payload = working(answer(pause.clone())).await.map_err(Error::BadPayload)?;
        for _ in 0..callbacks {
            self.call_back(&pause, &payload).await?;
        }
        if fault == Some(Fault::LateCallback) {
            self.late_callbacks.push((pause, payload));
        }
        Ok(())
    }

    /// Sends it twice with one delivery id, as providers do.
    async fn call_back(&mut self, pause: &RawPause, payload: &Json) -> Result<(), Error> {
        let engine = self.engine().await?;
        let receiver =
            Receiver { step: pause.receiving_step.into(), direction: pause.context.direction };
        let mut versions = engine.node.catalog.definitions().iter();
        let runs = versions
            .find(|it| (&it.graph.name, it.graph.version) == (&pause.saga, pause.context.version));
        let address = match pause
            .correlation_id
            .clone()
            .zip(runs.and_then(|it| it.payload_type(&receiver)))
        {
            Some((id, takes)) => {
                Address::erased_correlation(id, pause.receiver.0, receiver.direction, takes)
            }
            None => pause.context.resume_token().into(),
        };
        self.deliveries += 1;
        for _ in 0..2 {
            let callback = engine.resume_at(address.clone(), payload.clone());
            callback.delivery_id(self.deliveries.to_string()).await?;
        }
        Ok(())
    }

    /// Once every saga has ended, runs the calls and sends the callbacks that were held back. Returns
    /// whether there were any.
    async fn deliver_late_calls(&mut self) -> Result<bool, Error> {
        if !self.rows().await?.iter().all(|row| row.projection.status.is_finished()) {
            return Ok(false);
        }
        let late = std::mem::take(&mut self.injector.log.lock().late_calls);
        let any = !late.is_empty() || !self.late_callbacks.is_empty();
        for (pause, payload) in std::mem::take(&mut self.late_callbacks) {
            self.call_back(&pause, &payload).await?;
        }
        for (runner, attempt, allowed) in late {
            // The saga no longer waits for this call, so its outcome or panic is ignored.
            drop(tokio::spawn(timeout(allowed, calls::run(runner, attempt))).await);
        }
        Ok(any)
    }

    pub async fn now(&self) -> Result<Timestamp, Error> {
        self.injector.store.now().await.map_err(Error::Unavailable)
    }

    async fn rows(&self) -> Result<Vec<Row>, Error> {
        let all = Filter { oldest_first: true, limit: usize::MAX, ..Filter::default() };
        self.injector.store.list(&Query::from(&all)).await.map_err(Error::Unavailable)
    }

    /// The saga under test, then its branches.
    pub async fn reports(&mut self) -> Result<Vec<Report>, Error> {
        let inspector = self.engine().await?.inspector();
        let mut reports = Vec::new();
        let mut pending = Vec::from_iter(self.root.clone());
        while let Some(id) = pending.pop() {
            let report = inspector.report_with(&id, Secrets::Shown).await?;
            pending.extend(report.forks.iter().flat_map(|fork| &fork.branches).rev().cloned());
            reports.push(report);
        }
        Ok(reports)
    }

    /// The histories, with an arrow at each fault.
    pub fn timeline(&self, reports: &[Report]) -> String {
        let log = self.injector.log.lock();
        let mut text = String::new();
        for Report { summary, history, parent, .. } in reports {
            if parent.is_some() {
                let _ = writeln!(text, "branch {}:", summary.saga);
            }
            let mut injected = log.injected.iter().filter(|one| one.saga == summary.id).peekable();
            let shown = history.to_string();
            for (line, entry) in shown.lines().zip(&history.entries).take(MAX_LINES) {
                text += line;
                while let Some(one) = injected.next_if(|one| one.seq < entry.seq) {
                    let _ = write!(text, "   <-- {}", one.fault);
                }
                text.push('\n');
            }
            if history.entries.len() > MAX_LINES {
                let _ = writeln!(text, "and {} more", history.entries.len() - MAX_LINES);
            }
        }
        text
    }
}

/// No other node will come for a saga that this one has declined.
fn due_at(saga: &Projection) -> Option<Timestamp> {
    saga.due_at.filter(|_| saga.needs.is_none())
}

impl Drop for Harness {
    fn drop(&mut self) {
        if let Some(engine) = &self.engine {
            // `drop` cannot await, but `crash` stops the engine on its first poll.
            engine.crash().now_or_never();
        }
    }
}
