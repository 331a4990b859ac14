//! The shop's HTTP API. A real one would also check whose order it is.

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use saga_console::{Callback, WebhookRequest, webhook};
use saga_core::{Address, BoxError, Engine, Status};
use sea_orm::DbErr;
use serde::{Deserialize, Serialize};

use crate::{
    gateway::{Event, SIGNATURE_HEADER, SigningKey, Subject},
    orders::Orders,
    saga::{ChargeCard, CheckOut, Checkout},
};

#[derive(Clone)]
pub struct Shop {
    pub engine: Engine,
    pub orders: Orders,
}

#[derive(Deserialize)]
struct Total {
    cents: u32,
}

#[derive(Deserialize)]
struct CheckoutForm {
    card: String,
    country: String,
}

#[derive(Serialize, Deserialize)]
pub struct Started {
    pub status: Status,
    /// Where to send the customer.
    pub pay_at: Option<String>,
}

impl Shop {
    pub fn router(self, signing_key: SigningKey) -> Router {
        let verify = move |request| async move { verify(&request, signing_key).map(Some) };
        Router::new()
            .route("/orders/{order_id}", get(show_status).put(set_total))
            .route("/orders/{order_id}/checkouts/{number}", post(check_out))
            .nest("/webhook", webhook(&self.engine, verify))
            .with_state(self)
    }
}

async fn show_status(
    State(shop): State<Shop>,
    Path(order_id): Path<String>,
) -> Result<String, Problem> {
    shop.orders.status(&order_id).await?.ok_or(Problem::NoSuchOrder)
}

async fn set_total(
    State(shop): State<Shop>,
    Path(order_id): Path<String>,
    Json(Total { cents }): Json<Total>,
) -> Result<(), Problem> {
    shop.orders.set_total(&order_id, cents).await?.then_some(()).ok_or(Problem::NotOpen)
}

/// The browser numbers its checkouts, so a double click finds the saga of the first click.
async fn check_out(
    State(shop): State<Shop>,
    Path((order_id, number)): Path<(String, u32)>,
    Json(CheckoutForm { card, country }): Json<CheckoutForm>,
) -> Result<Json<Started>, Problem> {
    let business_key = format!("{order_id}/{number}");
    let checkout = Checkout { order_id, card, country, ..Checkout::default() };
    let idle = shop.engine.start::<CheckOut>(business_key, checkout).await?.wait_idle().await?;
    let status = idle.status();
    let pay_at = idle.into_state().pay_at.filter(|_| status == Status::Running);
    Ok(Json(Started { status, pay_at }))
}

fn verify(request: &WebhookRequest, signing_key: SigningKey) -> Result<Callback, BoxError> {
    let signature = request.headers.get(SIGNATURE_HEADER).ok_or("it has no signature")?;
    if blake3::Hash::from_hex(signature)? != signing_key.sign(&request.body) {
        return Err("its signature is wrong".into());
    }
    let Event { id, subject, data } = serde_json::from_slice(&request.body)?;
    let address = match subject {
        Subject::Charge(id) => Address::correlation::<ChargeCard>(id),
        Subject::Refund(id) => Address::revert_correlation::<ChargeCard>(id),
    };
    // A step that stops waiting asks the gateway, so a late webhook tells nobody anything new.
    Ok(Callback::new(address, data).delivery_id(id).harmless_when_late())
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("there is no such order")]
    NoSuchOrder,
    #[error("the order is being checked out, or has been")]
    NotOpen,
    #[error(transparent)]
    Engine(#[from] saga_core::Error),
    #[error("the database failed")]
    Database(#[from] DbErr),
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        use saga_core::Error::{KeyConflict, TooLarge};
        let status = match self {
            Self::NoSuchOrder => StatusCode::NOT_FOUND,
            Self::NotOpen | Self::Engine(KeyConflict { .. }) => StatusCode::CONFLICT,
            Self::Engine(TooLarge { .. }) => StatusCode::BAD_REQUEST,
            Self::Engine(_) | Self::Database(_) => {
                return (StatusCode::SERVICE_UNAVAILABLE, "try again").into_response();
            }
        };
        (status, self.to_string()).into_response()
    }
}
