//! A sweep hits the HTTP requests themselves, and so tests how an executor maps their errors.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Router,
    extract::{Path, State},
    routing::post,
};
use parking_lot::Mutex;
use saga_core::{
    Outcome,
    prelude::*,
    testing::{Fault, Finding, SagaTest, Sweep, SweepReport},
};
use saga_http::{SendFor, testing::MockServer};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq)]
enum Mapping {
    SendFor,
    /// The planted bug, with a plain client.
    EveryBadStatusIsFatal,
    /// The same bug, as an override.
    BadGatewayIsFatal,
}

/// Whether each key's authorization stands.
type Cards = Arc<Mutex<BTreeMap<String, bool>>>;

struct Provider {
    cards: Cards,
    client: Client,
    _server: Option<MockServer>,
}

#[derive(Clone)]
struct Client {
    http: reqwest::Client,
    url: String,
    mapping: Mapping,
}

impl Provider {
    async fn start(mapping: Mapping) -> Self {
        let authorize = async |State(cards): State<Cards>, Path(key): Path<String>| {
            cards.lock().entry(key).or_insert(true).to_string()
        };
        let void = async |State(cards): State<Cards>, Path(key): Path<String>| {
            cards.lock().insert(key, false);
        };
        let cards = Cards::default();
        let router = Router::new().route("/authorize/{key}", post(authorize));
        let router = router.route("/void/{key}", post(void)).with_state(cards.clone());
        // With `send_for`, any server will do.
        let (url, _server) = if mapping == Mapping::BadGatewayIsFatal {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(axum::serve(listener, router).into_future());
            (url, None)
        } else {
            let server = MockServer::start(router).await;
            (server.url().to_owned(), Some(server))
        };
        let http = saga_http::client().no_proxy().build().unwrap();
        Self { cards, client: Client { http, url, mapping }, _server }
    }

    fn saga(&self) -> Pay {
        Pay { authorize: Authorize(self.client.clone()), approve: Approve }
    }

    async fn balances(&self, outcome: &Outcome<Pay>) {
        let standing = self.cards.lock().values().filter(|stands| **stands).count();
        assert_eq!(standing, usize::from(outcome.status() == Status::Succeeded));
    }
}

#[derive(Serialize, Deserialize, SagaState)]
struct Order;

#[saga(name = "pay", version = 1)]
struct Pay {
    #[start]
    authorize: Authorize,
    approve: Approve,
}

#[saga_executor(command, state = Order, next(Approve), in_doubt = revert)]
struct Authorize(Client);

impl Command for Authorize {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        let request = self.0.http.post(format!("{}/authorize/{}", self.0.url, step.key()));
        match self.0.mapping {
            Mapping::SendFor => drop(request.send_for(&step).await?),
            Mapping::BadGatewayIsFatal => {
                drop(request.send_for(&step).status(502, ErrorClass::Fatal).await?)
            }
            Mapping::EveryBadStatusIsFatal => {
                let answer = request.send().await.unknown()?.error_for_status().fatal()?;
                answer.text().await.unknown()?;
            }
        }
        Ok(step.next::<Approve>("AUTHORIZED"))
    }

    async fn revert(&self, _: &Order, step: Revert<Self>) -> RevertResult<Self> {
        let url = format!("{}/void/{}", self.0.url, step.forward_key());
        self.0.http.post(url).send_for(&step).await?;
        Ok(step.done("VOIDED"))
    }
}

#[saga_executor(query, state = Order)]
struct Approve;

impl Query for Approve {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("APPROVED"))
    }
}

fn sweep(mapping: Mapping) -> Sweep<Provider, Pay> {
    Sweep::new(async move || Provider::start(mapping).await, Provider::saga, Order)
}

fn cases(report: &SweepReport) -> Vec<String> {
    report.findings.iter().map(Finding::case).collect()
}

#[tokio::test]
async fn sweep_finds_that_a_5xx_is_taken_for_fatal() {
    for mapping in [Mapping::EveryBadStatusIsFatal, Mapping::BadGatewayIsFatal] {
        let report = sweep(mapping).run(Provider::balances).await;

        assert_eq!(cases(&report), ["bad-gateway@authorize+1"], "{report}");
        let alone = sweep(mapping).only("bad-gateway@authorize+1").run(Provider::balances).await;
        assert_eq!((alone.runs, cases(&alone)), (1, cases(&report)));
    }
}

#[tokio::test]
async fn sweep_passes_with_send_for() {
    let report = sweep(Mapping::SendFor).check(Provider::balances).await;

    assert!(report.unfinished.is_empty());
}

#[tokio::test]
async fn each_fault_reaches_the_step_with_its_class() {
    let cases = [
        (Fault::BadGateway, "failed (unknown, will retry): the participant answered 502"),
        (Fault::CutReply, "failed (unknown, will retry): the answer broke off"),
        (Fault::Throttled, "failed (retryable, will retry): the participant answered 429"),
    ];
    for (fault, line) in cases {
        let provider = Provider::start(Mapping::SendFor).await;
        let mut test = SagaTest::new(move || provider.saga(), Order);

        let history = test.inject::<Authorize>(fault).finish().await.history().to_string();

        assert!(history.contains(line) && history.contains("APPROVED"), "{history}");
    }
}
