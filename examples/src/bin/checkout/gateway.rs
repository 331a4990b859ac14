//! The payment gateway's API, and the shop's client for it.

use std::time::Duration;

use saga_core::{Json, StepKey};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub const SIGNATURE_HEADER: &str = "gateway-signature";

#[derive(Serialize, Deserialize)]
pub struct ChargeRequest {
    pub order_id: String,
    pub card: String,
    pub cents: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    /// The gateway's own id, which is all that its webhooks say of whose charge it is.
    pub charge_id: String,
    pub page: String,
    pub expires_in: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChargeResult {
    Approved,
    Declined,
    Abandoned,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refund {
    pub reference: String,
    /// If not, a webhook with the same reference is yet to come.
    pub is_paid_out: bool,
}

/// The body of a webhook.
#[derive(Serialize, Deserialize)]
pub struct Event {
    pub id: String,
    pub subject: Subject,
    /// A [`ChargeResult`] or a [`Refund`].
    pub data: Json,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Charge(String),
    Refund(String),
}

/// The secret that the gateway signs its webhooks with.
#[derive(Clone, Copy)]
pub struct SigningKey([u8; 32]);

impl SigningKey {
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// Signatures compare in constant time.
    pub fn sign(&self, body: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(&self.0, body)
    }
}

#[derive(Clone)]
pub struct Gateway {
    http: reqwest::Client,
    url: String,
}

impl Gateway {
    pub fn new(url: &str) -> reqwest::Result<Self> {
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, url: url.to_owned() })
    }

    /// Opens a charge, once for each key. The result comes by webhook.
    pub async fn charge(&self, key: &StepKey, request: &ChargeRequest) -> reqwest::Result<Session> {
        self.post("charges", key, request).await
    }

    /// Abandons the charge unless it has a result. Either way, the answer is final.
    pub async fn close(&self, charge: &StepKey) -> reqwest::Result<ChargeResult> {
        self.post("closures", charge, &()).await
    }

    /// Refunds a charge once.
    pub async fn refund(&self, charge: &StepKey) -> reqwest::Result<Refund> {
        self.post("refunds", charge, &()).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        collection: &str,
        key: &StepKey,
        body: &impl Serialize,
    ) -> reqwest::Result<T> {
        let request = self.http.post(format!("{}/{collection}/{key}", self.url)).json(body);
        let reply = async { request.send().await?.error_for_status()?.json().await };
        // The error goes into the saga's history, and the URL holds the key.
        reply.await.map_err(reqwest::Error::without_url)
    }
}
