//! HTTP for saga steps. Misjudging an HTTP error is the commonest way to lose money, so
//! [`send_for`](SendFor::send_for) returns errors that are already classified.
//!
//! ```
//! use saga_core::prelude::*;
//! use saga_http::SendFor;
//! # #[derive(serde::Serialize, serde::Deserialize, SagaState)]
//! # struct Order { cents: u64, receipt: String }
//!
//! #[saga_executor(pivot, state = Order, service = "psp")]
//! struct Charge(reqwest::Client);
//!
//! impl Pivot for Charge {
//!     async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
//!         let request = self.0.post("https://psp.example/charges").json(&order.cents);
//!         order.receipt = request.send_for(&step).await?.json()?;
//!         Ok(step.complete("CHARGED"))
//!     }
//! }
//!
//! let charge = Charge(saga_http::client().build()?);
//! # Ok::<(), reqwest::Error>(())
//! ```
//!
//! A participant of your own takes the [`Envelope`] extractor, and returns a [`Rejection`] as its
//! error. With the `testing` feature, a sweep also injects faults into the requests themselves.

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "client")]
pub use self::client::{Call, HttpError, Response, SendFor, client};
#[cfg(feature = "server")]
pub use self::server::{Envelope, Rejection};

/// In a participant's answer, it gives the class of the error that the body describes.
#[cfg(any(feature = "client", feature = "server"))]
const ERROR_CLASS: &str = "saga-error";
