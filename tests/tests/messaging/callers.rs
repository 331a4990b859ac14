//! Executors that call a barrier: over HTTP with the envelope as headers, and in their own process.

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use parking_lot::Mutex;
use saga_core::{Envelope, EnvelopeError, prelude::*};
use saga_store_seaorm::{Barrier, Reply};
use saga_tests::{TestDb, on_every_database};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

use crate::service::{QUICKLY, another, headers, ledger, open, write};

on_every_database!(
    a_reply_lost_after_the_commit_is_recovered_with_one_execution,
    a_refusal_undoes_the_local_and_the_remote_effect_once,
);

const BUSINESS_KEY: &str = " zoë's 100% order\r\nsaga-id: other ";

#[derive(Serialize, Deserialize, SagaState)]
struct Bill {
    cents: u32,
    receipt: Option<String>,
}

#[saga(name = "bill", version = 3)]
struct PayBill {
    #[start]
    charge: Charge,
    book: Book,
    audit: Audit,
}

#[saga_executor(command, state = Bill, next(Book), in_doubt = revert)]
struct Charge {
    url: String,
}

impl Charge {
    async fn post(&self, envelope: Envelope, cents: u32) -> reqwest::Result<Option<String>> {
        let mut request = reqwest::Client::builder().no_proxy().build()?.post(&self.url);
        for (name, value) in envelope.to_headers() {
            request = request.header(name, value);
        }
        let response = request.json(&cents).send().await?;
        response.error_for_status()?.json().await
    }
}

impl Command for Charge {
    async fn process(&self, bill: &mut Bill, step: Step<Self>) -> StepResult<Self> {
        bill.receipt = self.post(step.envelope(&bill.cents, 2)?, bill.cents).await.unknown()?;
        Ok(step.next::<Book>("CHARGED"))
    }

    async fn revert(&self, bill: &Bill, step: Revert<Self>) -> RevertResult<Self> {
        self.post(step.envelope(&bill.cents, 2)?, bill.cents).await.unknown()?;
        Ok(step.done("REFUNDED"))
    }
}

/// Its first attempt in each direction loses its result after the commit.
#[saga_executor(command, state = Bill, next(Audit), in_doubt = revert)]
struct Book {
    barrier: Barrier,
}

impl Command for Book {
    async fn process(&self, bill: &mut Bill, step: Step<Self>) -> StepResult<Self> {
        self.barrier
            .run(step.key(), &bill.cents, async |transaction| {
                write(transaction, &format!("booked {}", bill.cents)).await?;
                Ok(Reply::Done(bill.cents))
            })
            .await?;
        (step.attempt() > 1).then_some(()).ok_or("lost").unknown()?;
        Ok(step.next::<Audit>("BOOKED"))
    }

    async fn revert(&self, _: &Bill, step: Revert<Self>) -> RevertResult<Self> {
        self.barrier
            .undo(&step, async |transaction, cents: u32| {
                write(transaction, &format!("unbooked {cents}")).await
            })
            .await?;
        (step.attempt() > 1).then_some(()).ok_or("lost").unknown()?;
        Ok(step.done("UNBOOKED"))
    }
}

#[saga_executor(pivot, state = Bill, in_doubt = manual)]
struct Audit {
    barrier: Barrier,
}

impl Pivot for Audit {
    async fn process(&self, bill: &mut Bill, step: Step<Self>) -> StepResult<Self> {
        let outcome =
            if bill.cents > 1000 { Reply::refused("OVER_LIMIT") } else { Reply::Done(()) };
        self.barrier.run(step.key(), &bill.cents, async |_| Ok(outcome)).await?;
        Ok(step.complete("AUDITED"))
    }
}

/// A payment service, behind a gateway that loses the first reply to each key.
async fn serve(barrier: Barrier, seen: Arc<Mutex<Vec<Envelope>>>) -> String {
    let handle = async move |headers: HeaderMap, Json(cents): Json<u32>| {
        let envelope = Envelope::from_headers(&headers).unwrap();
        let receipt = if envelope.forward_key.is_some() {
            let undone = barrier
                .undo(&envelope, async |transaction, receipt: String| {
                    write(transaction, &format!("refunded {receipt}")).await
                })
                .await;
            undone.map(|_| None)
        } else {
            let charged = barrier
                .run(&envelope.key, &cents, async |transaction| {
                    write(transaction, &format!("charged {cents}")).await?;
                    Ok(Reply::Done(format!("in attempt {}", envelope.attempt)))
                })
                .await;
            charged.map(Some)
        };
        let is_first = envelope.attempt == 1;
        seen.lock().push(envelope);
        if is_first { Err(StatusCode::BAD_GATEWAY) } else { Ok(Json(receipt.unwrap())) }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/", post(handle))).into_future());
    url
}

/// Returns the outcome, the envelopes that arrived, and the remote and the local ledger.
async fn pay(db: TestDb, cents: u32) -> (saga_core::Outcome<PayBill>, Vec<Envelope>, Vec<String>) {
    let (remote_db, seen) = (another(&db).await, Arc::default());
    let (local, remote) = (open(&db).await, open(&remote_db).await);
    let saga = PayBill {
        charge: Charge { url: serve(remote.barrier("charge"), Arc::clone(&seen)).await },
        book: Book { barrier: local.barrier("book") },
        audit: Audit { barrier: local.barrier("audit") },
    };
    let engine = Engine::builder(local.clone()).saga(saga).retry(QUICKLY).build().await.unwrap();
    let run = engine.start::<PayBill>(BUSINESS_KEY, Bill { cents, receipt: None }).await.unwrap();
    let done = run.wait().await.unwrap();
    let entries = [ledger(&remote).await, ledger(&local).await].concat();
    (done, seen.lock().clone(), entries)
}

async fn a_reply_lost_after_the_commit_is_recovered_with_one_execution(db: TestDb) {
    let (done, seen, entries) = pay(db, 500).await;
    assert_eq!(done.status(), Status::Succeeded);
    assert_eq!(done.state().receipt.as_deref(), Some("in attempt 1"));
    assert_eq!(entries, ["charged 500", "booked 500"]);

    let [first, second] = &seen[..] else { panic!("{seen:?}") };
    assert_eq!((&first.key, &first.resume_token), (&second.key, &second.resume_token));
    assert_eq!((&first.saga_id, first.business_key.as_str()), (done.id(), BUSINESS_KEY));
    assert_eq!(
        (first.step.as_str(), first.definition_version, first.request_version),
        ("charge", 3, 2)
    );
    assert_eq!((first.last_attempt_unknown, second.last_attempt_unknown), (false, true));
    assert_eq!(first.request_digest, saga_core::Json::new(&500).unwrap().digest());
}

async fn a_refusal_undoes_the_local_and_the_remote_effect_once(db: TestDb) {
    let (done, seen, entries) = pay(db, 5000).await;
    assert_eq!(done.status(), Status::Compensated);
    assert_eq!(done.failure().unwrap().message(), "OVER_LIMIT");
    assert_eq!(entries, ["charged 5000", "refunded in attempt 1", "booked 5000", "unbooked 5000"]);
    assert_eq!(seen[3].forward_key.as_ref(), Some(&seen[0].key));
}

#[test]
fn an_envelope_survives_its_headers_and_a_bad_one_is_named() {
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let mut sent = headers("a");
    sent.push(("Traceparent", trace.to_owned()));
    let envelope = Envelope::from_headers(sent.clone()).unwrap();
    assert_eq!(envelope.to_headers()["traceparent"], trace);
    assert_eq!(Envelope::from_headers(envelope.to_headers()).unwrap(), envelope);

    assert_eq!(
        Envelope::from_headers(sent[1..].to_vec()),
        Err(EnvelopeError::Missing("idempotency-key"))
    );
    sent.insert(0, ("saga-attempt", "first".to_owned()));
    assert_eq!(Envelope::from_headers(sent), Err(EnvelopeError::Malformed("saga-attempt")));
}
