//! Faults at the HTTP level, so that a sweep tests an executor's own handling of errors.
//!
//! With this feature on, they hit every request that a step sends with `send_for`. Serve your mock
//! with a [`MockServer`], and they also hit requests from any other client.

use std::{cell::RefCell, io};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER},
    middleware::{Next, from_fn},
    response::IntoResponse,
};
use futures_util::stream;
use saga_core::{
    Cause,
    testing::{Fault, fault_for_request},
};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::client::{HttpError, IDEMPOTENCY_KEY, Response};

// A request to one of these gets its fault there, and not also in the client.
thread_local!(static SERVED: RefCell<Vec<String>> = RefCell::default());

/// Serves a participant's router on a free loopback port, until it is dropped.
#[derive(Debug)]
pub struct MockServer {
    url: String,
    task: JoinHandle<io::Result<()>>,
}

impl MockServer {
    /// Call it in the test, where the sweep makes its participants.
    ///
    /// # Panics
    ///
    /// If no port is free.
    pub async fn start(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}", listener.local_addr().expect("a bound port"));
        SERVED.with_borrow_mut(|served| served.push(url.clone()));
        let serve = axum::serve(listener, router.layer(from_fn(serve_with_fault)));
        Self { url, task: tokio::spawn(serve.into_future()) }
    }

    /// Its address, such as `http://127.0.0.1:49152`.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.task.abort();
        SERVED.with_borrow_mut(|served| served.retain(|url| *url != self.url));
    }
}

fn fault_for(headers: &HeaderMap) -> Option<Fault> {
    fault_for_request(headers.get(IDEMPOTENCY_KEY).and_then(|key| key.to_str().ok()))
}

fn throttled() -> (StatusCode, HeaderMap) {
    let wait = (RETRY_AFTER, HeaderValue::from_static("30"));
    (StatusCode::TOO_MANY_REQUESTS, HeaderMap::from_iter([wait]))
}

async fn serve_with_fault(request: Request, next: Next) -> axum::response::Response {
    let fault = fault_for(request.headers());
    if fault == Some(Fault::Throttled) {
        return throttled().into_response();
    }
    let answer = next.run(request).await;
    match fault {
        Some(Fault::BadGateway) => StatusCode::BAD_GATEWAY.into_response(),
        Some(Fault::CutReply) => {
            let cut = Err::<&[u8], _>(io::Error::from(io::ErrorKind::ConnectionReset));
            answer.map(|_| Body::from_stream(stream::iter([cut])))
        }
        _ => answer,
    }
}

pub(crate) async fn with_fault<F: Future<Output = Result<Response, HttpError>>>(
    request: reqwest::Request,
    exchange: impl FnOnce(reqwest::Request) -> F,
) -> Result<Response, HttpError> {
    let origin = request.url().origin().ascii_serialization();
    let is_served = SERVED.with_borrow(|served| served.contains(&origin));
    let fault = if is_served { None } else { fault_for(request.headers()) };
    if fault == Some(Fault::Throttled) {
        let (status, headers) = throttled();
        return Ok(Response::new(status, headers));
    }
    let answer = exchange(request).await?;
    match fault {
        Some(Fault::BadGateway) => Ok(Response::new(StatusCode::BAD_GATEWAY, HeaderMap::new())),
        Some(Fault::CutReply) => {
            Err(HttpError::new(Cause::Unknown, "the answer broke off".to_owned()))
        }
        _ => Ok(answer),
    }
}
