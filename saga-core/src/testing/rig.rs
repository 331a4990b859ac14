//! One engine under the script, driven from the test's task.

use std::{fmt::Write, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::{
    clock::working,
    fault::Fault,
    pause::{Answer, Method, RawPause},
    script::{self, Request, Requests, Script},
};
use crate::{
    Engine, EngineBuilder, Error,
    machine::schedule::Waiting,
    model::{ids::SagaId, time::Timestamp},
    operate::Report,
    store::{Query, Row, Store, filter::Filter},
};

const DAY: Duration = Duration::from_secs(24 * 3600);
/// A wait longer than this counts as forever.
const HORIZON: Duration = DAY.saturating_mul(3650);
/// After this many waits and callbacks, a saga counts as one that never ends.
pub(super) const MAX_WAITS: u32 = 10_000;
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

pub(super) struct Rig {
    pub script: Arc<Script>,
    pub builds: Vec<Build>,
    pub answers: Vec<(Method, Answer)>,
    pub root: Option<SagaId>,
    pub waits: u32,
    requests: Requests,
    engine: Option<Engine>,
    deliveries: u32,
}

impl Rig {
    pub fn new(build: Build) -> Self {
        let (script, requests) = Script::new();
        let (answers, root, waits, engine, deliveries) = Default::default();
        Self { script, builds: vec![build], answers, root, waits, requests, engine, deliveries }
    }

    pub async fn engine(&mut self) -> Result<Engine, Error> {
        if let Some(engine) = &self.engine {
            return Ok(engine.clone());
        }
        // The only node needs no polls or heartbeats, and they would make long waits slow to skip.
        let builder = Engine::builder(self.script.store.clone()).poll_interval(DAY).lease(DAY * 30);
        let mut builder = self.builds.iter().fold(builder, |builder, build| build(builder));
        self.script.intercept(&mut builder);
        Ok(self.engine.insert(builder.build().await?).clone())
    }

    pub async fn restart(&mut self) -> Result<(), Error> {
        if let Some(engine) = self.engine.take() {
            engine.crash().await;
        }
        let store = &self.script.store;
        for lease in store.leases().await.map_err(Error::Unavailable)? {
            store.end_lease(lease.node).await.map_err(Error::Unavailable)?;
        }
        self.engine().await.map(drop)
    }

    pub async fn run(&mut self, until: Until) -> Result<(), Error> {
        self.waits = 0;
        while self.waits < MAX_WAITS {
            self.waits += 1;
            self.settle().await?;
            if self.answer_pauses().await? {
                continue;
            }
            let now = self.now().await?;
            let next = self.next_due(until).await?.filter(|due| due.since(now) < HORIZON);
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
    async fn settle(&mut self) -> Result<(), Error> {
        let began = Instant::now();
        loop {
            // On a paused clock this returns only once every task is idle.
            let nap = sleep((began.elapsed() / 16).max(Duration::from_millis(1)));
            tokio::select! {
                biased;
                Some((request, _done)) = self.requests.recv() => self.serve(request).await?,
                () = nap => if self.is_at_rest().await? {
                    return Ok(());
                },
            }
        }
    }

    async fn is_at_rest(&self) -> Result<bool, Error> {
        let now = self.now().await?;
        let rests = |Row { projection, .. }: &Row| {
            projection.owner.is_none() && projection.due_at.is_none_or(|due| due > now)
        };
        let signals = self.script.store.branch_messages(0, 1).await.map_err(Error::Unavailable)?;
        Ok(signals.is_empty() && self.rows().await?.iter().all(rests))
    }

    async fn next_due(&mut self, until: Until) -> Result<Option<Timestamp>, Error> {
        let retry = |report: &Report| match report.waiting {
            Some(Waiting::Retry { at }) => Some(at),
            _ => None,
        };
        Ok(match until {
            Until::Idle => self.reports().await?.iter().filter_map(retry).min(),
            _ => self.rows().await?.iter().filter_map(|row| row.projection.due_at).min(),
        })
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
            (Request::Cancel, None) => Ok(()),
        }
    }

    /// Returns whether there were any.
    async fn answer_pauses(&mut self) -> Result<bool, Error> {
        let pauses = std::mem::take(&mut self.script.log.lock().pauses);
        let (any, inspector) = (!pauses.is_empty(), self.engine().await?.inspector());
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
            Some(Fault::LostCallback) => 0,
            Some(Fault::DoubledCallback) => 2,
            _ => 1,
        };
        let Some((_, answer)) = self.answers.iter().rfind(|(method, _)| *method == pause.receiver)
        else {
            return fault.filter(|fault| fault.needs_pause()).map_or(Ok(()), |fault| {
                let step = pause.receiver.0;
                Err(Error::Misconfigured(format!("`{fault}` needs an `answer` for `{step}`")))
            });
        };
        let token = pause.context.resume_token();
        let payload = working(answer(pause)).await.map_err(Error::BadPayload)?;
        for _ in 0..callbacks {
            self.deliveries += 1;
            let callback = self.engine().await?.resume_json(&token, payload.clone());
            callback.delivery_id(self.deliveries.to_string()).await?;
        }
        Ok(())
    }

    /// Once every saga has ended. Returns whether there were any.
    async fn deliver_late_calls(&mut self) -> Result<bool, Error> {
        if !self.rows().await?.iter().all(|row| row.projection.status.is_finished()) {
            return Ok(false);
        }
        let late = std::mem::take(&mut self.script.log.lock().late_calls);
        let any = !late.is_empty();
        for (runner, attempt) in late {
            // Its caller is long gone, so nobody sees how it ends.
            drop(tokio::spawn(script::run(runner, attempt)).await);
        }
        Ok(any)
    }

    pub async fn now(&self) -> Result<Timestamp, Error> {
        self.script.store.now().await.map_err(Error::Unavailable)
    }

    async fn rows(&self) -> Result<Vec<Row>, Error> {
        let all = Filter { oldest_first: true, limit: usize::MAX, ..Filter::default() };
        self.script.store.list(&Query::from(&all)).await.map_err(Error::Unavailable)
    }

    /// The saga under test, then its branches.
    pub async fn reports(&mut self) -> Result<Vec<Report>, Error> {
        let (inspector, mut reports) = (self.engine().await?.inspector(), Vec::new());
        let mut ahead = Vec::from_iter(self.root.clone());
        while let Some(id) = ahead.pop() {
            let report = inspector.report(&id).await?;
            ahead.extend(report.forks.iter().flat_map(|fork| &fork.branches).rev().cloned());
            reports.push(report);
        }
        Ok(reports)
    }

    /// The histories, with an arrow at each fault.
    pub fn timeline(&self, reports: &[Report]) -> String {
        let (log, mut text) = (self.script.log.lock(), String::new());
        for Report { summary, history, parent, .. } in reports {
            if parent.is_some() {
                let _ = writeln!(text, "branch {}:", summary.saga);
            }
            let mut played = log.played.iter().filter(|one| one.saga == summary.id).peekable();
            let shown = history.to_string();
            for (line, entry) in shown.lines().zip(&history.entries).take(MAX_LINES) {
                text += line;
                while let Some(one) = played.next_if(|one| one.seq < entry.seq) {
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

impl Drop for Rig {
    fn drop(&mut self) {
        // The first poll halts it.
        self.engine.as_ref().and_then(|engine| engine.crash().now_or_never());
    }
}
