//! Steps that call participants over HTTP, and participants of one's own behind a barrier.

use std::time::Duration;

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    response::Redirect,
    routing::{any, post},
};
use saga_core::{Cause, prelude::*, testing::Handles};
use saga_http::{Envelope, HttpError, Rejection, Response, SendFor, testing::MockServer};
use saga_store_seaorm::{Barrier, Reply};
use saga_tests::{TestDb, on_every_database};
use serde::{Deserialize, Serialize};
use tokio::{io::AsyncWriteExt, net::TcpListener};

use crate::service::{ledger, open, write};

on_every_database!(
    own_participant_applies_refuses_and_undoes_behind_its_barrier,
    second_use_of_a_key_in_one_handler_is_refused,
);

#[derive(Serialize, Deserialize, SagaState)]
struct Order {
    path: String,
    items: u32,
}

#[saga(name = "order", version = 1)]
struct PlaceOrder {
    #[start]
    reserve: Reserve,
    approve: Approve,
}

#[saga_executor(command, state = Order, next(Approve), in_doubt = revert)]
struct Reserve(String);

fn client() -> reqwest::Client {
    saga_http::client().no_proxy().build().unwrap()
}

impl Command for Reserve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let request = client().post(format!("{}/{}", self.0, order.path)).json(&order.items);
        order.items = request.send_for(&step).envelope(1).await?.json()?;
        Ok(step.next::<Approve>("RESERVED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        client().post(format!("{}/release", self.0)).send_for(&step).envelope(1).await?;
        Ok(step.done("RELEASED"))
    }
}

#[saga_executor(query, state = Order)]
struct Approve;

impl Query for Approve {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        if order.items == 7 {
            Err(StepError::fatal("UNLUCKY"))
        } else {
            Ok(step.complete("APPROVED"))
        }
    }
}

async fn take(barrier: &Barrier, key: &saga_core::StepKey, items: u32) -> Result<u32, StepError> {
    let work = async |transaction: &_| {
        write(transaction, &format!("+{items}")).await?;
        Ok(if items > 10 { Reply::refused("OUT_OF_STOCK") } else { Reply::Done(items) })
    };
    Ok(barrier.run(key, &items, work).await?)
}

async fn reserve(
    State(barrier): State<Barrier>,
    Path(times): Path<u32>,
    Envelope(call): Envelope,
    Json(items): Json<u32>,
) -> Result<Json<u32>, Rejection> {
    for _ in 0..times {
        take(&barrier, &call.key, items).await?;
    }
    Ok(Json(items))
}

async fn release(
    State(barrier): State<Barrier>,
    Envelope(call): Envelope,
) -> Result<(), Rejection> {
    barrier
        .undo(&call, async |transaction, items: u32| write(transaction, &format!("-{items}")).await)
        .await?;
    Ok(())
}

async fn warehouse(db: &TestDb) -> (MockServer, Engine) {
    let router =
        Router::new().route("/reserve/{times}", post(reserve)).route("/release", post(release));
    let server = MockServer::start(router.with_state(open(db).await.barrier("stock"))).await;
    let saga = PlaceOrder { reserve: Reserve(server.url().to_owned()), approve: Approve };
    (
        server,
        db.engine()
            .await
            .saga(saga)
            .saga(Twice { take: TakeTwice(open(db).await.barrier("local")) })
            .build()
            .await
            .unwrap(),
    )
}

async fn run<S: Saga<State = Order>>(engine: &Engine, path: &str, items: u32) -> (Status, String) {
    let run = engine.start::<S>(format!("ordre n°{items}"), Order { path: path.into(), items });
    let outcome = run.await.unwrap().wait().await.unwrap();
    (outcome.status(), outcome.failure().map(|why| why.message().to_owned()).unwrap_or_default())
}

async fn own_participant_applies_refuses_and_undoes_behind_its_barrier(db: TestDb) {
    let (_server, engine) = warehouse(&db).await;
    let order = async |items| run::<PlaceOrder>(&engine, "reserve/1", items).await;

    assert_eq!(order(2).await.0, Status::Succeeded);
    assert_eq!(order(7).await, (Status::Compensated, "UNLUCKY".into()));
    assert_eq!(order(11).await, (Status::Compensated, "OUT_OF_STOCK".into()));

    assert_eq!(ledger(&open(&db).await).await, ["+2", "+7", "-7"]);
}

#[saga(name = "twice", version = 1)]
struct Twice {
    #[start]
    take: TakeTwice,
}

#[saga_executor(pivot, state = Order)]
struct TakeTwice(Barrier);

impl Pivot for TakeTwice {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let failed =
            self.0.run::<u32>(step.key(), &order.items, async |_| Err("busy".into())).await;
        assert!(failed.is_err());
        take(&self.0, step.key(), order.items).await?;
        take(&self.0, step.key(), order.items).await?;
        Ok(step.complete("TAKEN"))
    }
}

async fn second_use_of_a_key_in_one_handler_is_refused(db: TestDb) {
    let (_server, engine) = warehouse(&db).await;

    let stopped =
        [run::<PlaceOrder>(&engine, "reserve/2", 1).await, run::<Twice>(&engine, "", 2).await];

    for (status, why) in stopped {
        assert!(status == Status::FailedManual && why.contains("already used its key"), "{why}");
    }
    assert_eq!(ledger(&open(&db).await).await, ["+1", "+2"]);
}

/// Answers `/status/429` with that status, and with the request's `wait` header as `Retry-After`.
async fn provider() -> MockServer {
    let status = async |Path(status): Path<u16>, mut headers: HeaderMap| {
        let wait = headers.remove("wait").map(|wait| [("retry-after", wait)]);
        let date = [("date", "Sun, 06 Nov 1994 08:49:37 GMT")];
        (StatusCode::from_u16(status).unwrap(), date, wait, "card 4242")
    };
    let names =
        async |headers: HeaderMap| Json(Vec::from_iter(headers.keys().map(ToString::to_string)));
    let away = async |Path(port): Path<u16>| Redirect::to(&format!("http://127.0.0.1:{port}"));
    let router = Router::new()
        .route("/status/{status}", any(status))
        .route("/headers", any(names))
        .route(
            "/key",
            any(async |headers: HeaderMap| headers["idempotency-key"].as_bytes().to_vec()),
        )
        .route("/moved", any(async || Redirect::to("/status/200")))
        .route("/away/{port}", any(away))
        .route("/silent", any(std::future::pending::<()>));
    MockServer::start(router).await
}

async fn send(request: reqwest::RequestBuilder) -> Result<Response, HttpError> {
    request.send_for(&Handles::new().step::<Approve>()).await
}

#[tokio::test]
async fn each_status_has_its_class_unless_the_caller_says_otherwise() {
    let server = provider().await;
    let request = |status| client().post(format!("{}/status/{status}?secret", server.url()));
    let classes = [
        (Cause::Retryable, &[401, 403, 429][..]),
        (Cause::Unknown, &[302, 408, 409, 500, 502, 503, 504]),
        (Cause::Fatal, &[400, 402, 404, 422]),
    ];
    for (cause, statuses) in classes {
        for status in statuses {
            let error = send(request(*status)).await.unwrap_err();
            assert!(
                !format!("{error} {error:?}").contains("secret")
                    && !error.to_string().contains("4242")
            );
            assert_eq!(StepError::from(error).cause(), cause, "{status}");
        }
    }
    assert_eq!(NonFatalError::from(send(request(402)).await.unwrap_err()).cause(), Cause::Manual);
    let step = Handles::new().step::<Approve>();
    let overridden = request(409).send_for(&step).status(409, ErrorClass::Fatal).await;
    assert_eq!(overridden.unwrap_err().cause(), Cause::Fatal);
    let step = Handles::new().step::<Approve>();
    let accepted = request(404).send_for(&step).accept(404).await.unwrap();
    assert_eq!(accepted.json::<u32>().unwrap_err().cause(), Cause::Unknown);
}

#[tokio::test]
async fn retry_after_is_read_as_servers_write_it() {
    let server = provider().await;
    let waits = [
        ("30", 30.0),
        (" 1.5 ", 1.5),
        ("Sun, 06 Nov 1994 08:51:37 GMT", 120.0),
        ("Sunday, 06-Nov-94 08:50:37 GMT", 60.0),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0.0),
        ("1800000000", 86_400.0),
        ("-5", 0.0),
        ("NaN", 0.0),
        ("soon", 0.0),
    ];
    for (status, (header, seconds)) in [429, 503].into_iter().cycle().zip(waits) {
        let request =
            client().post(format!("{}/status/{status}", server.url())).header("wait", header);

        let error = StepError::from(send(request).await.unwrap_err());

        assert_eq!(error.wait().as_secs_f64(), seconds, "{header}");
    }
}

#[tokio::test]
async fn only_a_request_that_never_left_is_retryable() {
    let server = provider().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let cut = format!("http://{address}/secret");
    let serving = tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        socket.readable().await.unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").await.unwrap();
    });
    let cause = async |request| {
        let error = send(request).await.unwrap_err();
        assert!(!error.to_string().contains("secret"), "{error}");
        error.cause()
    };
    let following = reqwest::Client::builder().no_proxy().build().unwrap();
    let silent =
        client().post(format!("{}/silent", server.url())).timeout(Duration::from_millis(500));

    assert_eq!(cause(client().post(&cut)).await, Cause::Unknown);
    serving.await.unwrap();
    assert_eq!(cause(client().post(&cut)).await, Cause::Retryable);
    assert_eq!(cause(silent).await, Cause::Unknown);
    assert_eq!(cause(following.post(format!("{}/moved", server.url()))).await, Cause::Unknown);
    let away = following.post(format!("{}/away/{}", server.url(), address.port())).json(&1);
    assert_eq!(cause(away).await, Cause::Unknown);
    assert_eq!(cause(client().post("secret")).await, Cause::Manual);
}

#[tokio::test]
async fn third_party_gets_the_key_and_nothing_else() {
    let server = provider().await;
    let step = Handles::new().step::<Approve>();
    let request = |path| client().post(format!("{}/{path}", server.url()));

    let names: Vec<String> = send(request("headers").json(&1)).await.unwrap().json().unwrap();
    let key = request("key").send_for(&step).await.unwrap();
    let own = request("key").header("Idempotency-Key", "mine").send_for(&step).await.unwrap();

    assert!(names.contains(&"content-length".to_owned()), "{names:?}");
    assert!(names.iter().all(|name| !name.starts_with("saga")), "{names:?}");
    assert_eq!((key.bytes(), own.bytes()), (step.key().as_bytes(), &b"mine"[..]));
}

#[tokio::test]
async fn one_key_stands_for_one_request() {
    let server = provider().await;
    let step = Handles::new().step::<Approve>();
    let url = format!("{}/key", server.url());
    let charge = |cents: u32| client().post(&url).json(&cents);
    let with_own_key = || charge(3).header("Idempotency-Key", "mine").send_for(&step);

    for allowed in [charge(1), charge(1), client().get(&url)] {
        allowed.send_for(&step).await.unwrap();
    }
    with_own_key().await.unwrap();

    assert_eq!(charge(2).send_for(&step).await.unwrap_err().cause(), Cause::Manual);
    assert_eq!(with_own_key().envelope(1).await.unwrap_err().cause(), Cause::Manual);
}
