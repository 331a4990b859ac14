//! Stands in for the payment gateway: an HTTP server that keeps its charges in memory.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use parking_lot::Mutex;
use saga_core::StepKey;
use serde::Serialize;
use tokio::net::TcpListener;

use crate::gateway::{
    ChargeRequest, ChargeResult, Event, Refund, SIGNATURE_HEADER, Session, SigningKey, Subject,
};

pub const GOOD_CARD: &str = "card-4242";
pub const DECLINED_CARD: &str = "card-0002";
/// Its owner never visits the payment page, which expires at once to keep the example short.
pub const SILENT_CARD: &str = "card-3220";

#[derive(Clone)]
pub struct MockGateway {
    url: String,
    books: Arc<Mutex<Books>>,
}

#[derive(Default)]
struct Books {
    charges: HashMap<StepKey, Charge>,
    unsent: Vec<Event>,
}

#[derive(Default)]
struct Charge {
    request: Option<ChargeRequest>,
    /// Names the charge, its payment page and its refund.
    number: u64,
    result: Option<ChargeResult>,
    refund: Option<Refund>,
}

impl MockGateway {
    /// Serves the API on a free port. Nothing is refunded or sent until [`work`](Self::work) runs.
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mock =
            Self { url: format!("http://{}", listener.local_addr()?), books: Arc::default() };
        let router = Router::new()
            .route("/charges/{key}", post(open_charge))
            .route("/closures/{key}", post(close_charge))
            .route("/refunds/{key}", post(request_refund))
            .route("/pay/{page}", post(visit_payment_page))
            .with_state(mock.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(mock)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Pays out refunds, and sends each webhook until the shop acknowledges it.
    pub async fn work(self, http: reqwest::Client, webhook_url: String, signing_key: SigningKey) {
        loop {
            tokio::time::sleep(Duration::from_millis(50)).await;

            for key in &self.charges() {
                self.pay_out_refund(key);
            }
            let unsent = std::mem::take(&mut self.books.lock().unsent);
            for event in unsent {
                let body = serde_json::to_vec(&event).expect("an event is JSON");
                let signature = signing_key.sign(&body).to_string();
                let request = http.post(&webhook_url).header(SIGNATURE_HEADER, signature);
                if !request.body(body).send().await.is_ok_and(|reply| reply.status().is_success()) {
                    self.books.lock().unsent.push(event);
                }
            }
        }
    }

    /// The customer authorizes the charge, and their bank decides.
    pub fn authorize(&self, key: &StepKey) -> Option<ChargeResult> {
        let Books { charges, unsent } = &mut *self.books.lock();
        let Charge { request, number, result, .. } = charges.get_mut(key)?;
        let request = request.as_ref()?;
        Some(*result.get_or_insert_with(|| {
            let is_good = request.card == GOOD_CARD;
            let result = if is_good { ChargeResult::Approved } else { ChargeResult::Declined };
            unsent.push(event(Subject::Charge(format!("ch-{number}")), &result));
            result
        }))
    }

    /// Finishes the charge's refund, if one was requested.
    pub fn pay_out_refund(&self, key: &StepKey) -> Option<Refund> {
        let Books { charges, unsent } = &mut *self.books.lock();
        let refund = charges.get_mut(key)?.refund.as_mut()?;
        if !std::mem::replace(&mut refund.is_paid_out, true) {
            unsent.push(event(Subject::Refund(refund.reference.clone()), refund));
        }
        Some(refund.clone())
    }

    /// What was charged for an order and not refunded.
    pub fn cents_kept(&self, order_id: &str) -> u32 {
        let books = self.books.lock();
        let is_refunded = |charge: &Charge| charge.refund.as_ref().is_some_and(|it| it.is_paid_out);
        let kept = books.charges.values().filter(|charge| charge.is_paid() && !is_refunded(charge));
        let requests = kept.filter_map(|charge| charge.request.as_ref());
        requests.filter(|request| request.order_id == order_id).map(|request| request.cents).sum()
    }

    /// The keys of all charges.
    pub fn charges(&self) -> Vec<StepKey> {
        self.books.lock().charges.keys().cloned().collect()
    }
}

impl Charge {
    fn is_paid(&self) -> bool {
        self.result == Some(ChargeResult::Approved)
    }
}

fn event(subject: Subject, data: &impl Serialize) -> Event {
    let data = saga_core::Json::new(data).expect("a result is JSON");
    Event { id: format!("evt-{}", rand::random::<u64>()), subject, data }
}

async fn open_charge(
    State(mock): State<MockGateway>,
    Path(key): Path<StepKey>,
    Json(request): Json<ChargeRequest>,
) -> Json<Session> {
    let expires_in = Duration::from_millis(if request.card == SILENT_CARD { 300 } else { 900_000 });
    let new = Charge { request: Some(request), number: rand::random(), ..Charge::default() };
    let number = mock.books.lock().charges.entry(key).or_insert(new).number;
    let (charge_id, page) = (format!("ch-{number}"), format!("{}/pay/{number}", mock.url));
    Json(Session { charge_id, page, expires_in })
}

/// An unknown key is closed too, so that a request that is still on its way opens nothing.
async fn close_charge(
    State(mock): State<MockGateway>,
    Path(key): Path<StepKey>,
) -> Json<ChargeResult> {
    let mut books = mock.books.lock();
    Json(*books.charges.entry(key).or_default().result.get_or_insert(ChargeResult::Abandoned))
}

async fn request_refund(
    State(mock): State<MockGateway>,
    Path(key): Path<StepKey>,
) -> Result<Json<Refund>, StatusCode> {
    let mut books = mock.books.lock();
    let charge = books.charges.get_mut(&key).filter(|charge| charge.is_paid());
    let charge = charge.ok_or(StatusCode::NOT_FOUND)?;
    let new = Refund { reference: format!("re-{}", charge.number), is_paid_out: false };
    Ok(Json(charge.refund.get_or_insert(new).clone()))
}

async fn visit_payment_page(
    State(mock): State<MockGateway>,
    Path(page): Path<u64>,
) -> Result<Json<ChargeResult>, StatusCode> {
    let key = {
        let books = mock.books.lock();
        books.charges.iter().find(|(_, charge)| charge.number == page).map(|(key, _)| key.clone())
    };
    key.and_then(|key| mock.authorize(&key)).map(Json).ok_or(StatusCode::NOT_FOUND)
}
