//! Sending a step's request.

mod error;
mod response;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use reqwest::{
    Body, Client, ClientBuilder, Method, Request, RequestBuilder,
    header::{HeaderName, HeaderValue},
    redirect,
};
use saga_core::{Cause, ErrorClass, Json, StepContext};

pub use self::{error::HttpError, response::Response};

pub(crate) const IDEMPOTENCY_KEY: &str = "idempotency-key";
/// The request ends this long before its attempt, so that the step sees the error.
const MARGIN: Duration = Duration::from_millis(100);

/// Begins a client that follows no redirect. Build your steps' client from it.
///
/// A client that follows one hides the first answer, and passes the step's keys on to another host.
pub fn client() -> ClientBuilder {
    Client::builder().redirect(redirect::Policy::none())
}

/// Sends a request on behalf of a step.
pub trait SendFor {
    /// Sends it with the step's key as its `Idempotency-Key`, within the time that the attempt has
    /// left, and reads the whole answer. Anything but a 2xx is an [`HttpError`], which `?` classifies:
    ///
    /// | what happened | class |
    /// |---|---|
    /// | no connection; 429; 401, 403 and 407, which are not the customer's fault; 421, 423, 425 | retryable |
    /// | a time-out; a reply that breaks off; a redirect; 408, 409, 499; any 5xx | unknown |
    /// | any other 4xx | fatal or, where a step cannot fail for good, manual |
    ///
    /// The next attempt waits for a `Retry-After`, up to a day. A request that has an
    /// `Idempotency-Key` or a shorter time-out keeps it. One key stands for one effect, so a second,
    /// different `POST` or `PATCH` with it to the same host is not sent, and asks for a person.
    fn send_for(self, step: &StepContext) -> Call<'_>;
}

impl SendFor for RequestBuilder {
    fn send_for(self, step: &StepContext) -> Call<'_> {
        Call { request: self, step, envelope: None, overrides: Vec::new() }
    }
}

/// A request that is sent when it is awaited.
#[must_use = "a request is sent when it is awaited"]
pub struct Call<'a> {
    request: RequestBuilder,
    step: &'a StepContext,
    /// The version of the request's format.
    envelope: Option<u32>,
    /// A status with no class is accepted.
    overrides: Vec<(u16, Option<ErrorClass>)>,
}

impl Call<'_> {
    /// Gives an answer with this status another class, as the participant's documentation says.
    pub fn status(mut self, status: u16, class: ErrorClass) -> Self {
        self.overrides.push((status, Some(class)));
        self
    }

    /// Returns an answer with this status as a [`Response`], such as a 404 for an undo.
    pub fn accept(mut self, status: u16) -> Self {
        self.overrides.push((status, None));
        self
    }

    /// Adds the step's whole [envelope](saga_core::Envelope), for a request whose format has this
    /// `version`. The body must be JSON, or absent.
    ///
    /// The envelope has the business key and the resume token, so it is only for a participant of
    /// your own.
    pub fn envelope(mut self, version: u32) -> Self {
        self.envelope = Some(version);
        self
    }

    async fn send(self) -> Result<Response, HttpError> {
        let Self { request, step, envelope, overrides } = self;
        let (client, request) = request.build_split();
        let mut request = request.map_err(HttpError::of_transport)?;
        add_headers(&mut request, step, envelope)?;
        let left = step.remaining() - MARGIN.min(step.remaining() / 10);
        *request.timeout_mut() = Some(request.timeout().map_or(left, |own| left.min(*own)));

        #[cfg(feature = "testing")]
        let response = crate::testing::with_fault(request, |it| exchange(&client, it)).await?;
        #[cfg(not(feature = "testing"))]
        let response = exchange(&client, request).await?;

        match overrides.iter().rfind(|(status, _)| response.status() == *status) {
            Some((_, None)) => Ok(response),
            None if response.status().is_success() => Ok(response),
            chosen => Err(HttpError::of_answer(response, chosen.and_then(|(_, class)| *class))),
        }
    }
}

fn add_headers(
    request: &mut Request,
    step: &StepContext,
    envelope: Option<u32>,
) -> Result<(), HttpError> {
    let unsendable = |why: &dyn fmt::Display| {
        HttpError::new(Cause::Manual, format!("the request cannot be sent: {why}"))
    };
    if request.headers().contains_key(IDEMPOTENCY_KEY) {
        // The undo names the step's key, and would find no effect under it.
        let why =
            "an envelope has the step's key, so it cannot go with an `Idempotency-Key` of its own";
        return if envelope.is_some() { Err(unsendable(&why)) } else { Ok(()) };
    }
    if !request.method().is_idempotent() {
        let (url, body) = (request.url(), request.body().and_then(Body::as_bytes));
        let participant = url.origin().ascii_serialization();
        let noted = step.note_key_use(&participant, (request.method(), url, body));
        noted.map_err(|error| unsendable(&error.message()))?;
    }
    let mut headers = vec![(IDEMPOTENCY_KEY.to_owned(), step.key().to_string())];
    if let Some(version) = envelope {
        let body = request.body().map_or(Some(&b"null"[..]), |body| body.as_bytes());
        let body = Json::from_slice(body.unwrap_or_default());
        let body = body.map_err(|_| unsendable(&"an envelope needs a body that is JSON"))?;
        let envelope = step.envelope(&body, version).map_err(|error| unsendable(&error))?;
        headers = envelope.to_headers().into_iter().collect();
    }
    for (name, value) in headers {
        let name = HeaderName::try_from(name).map_err(|error| unsendable(&error))?;
        let mut value = HeaderValue::try_from(value).map_err(|error| unsendable(&error))?;
        value.set_sensitive(true);
        request.headers_mut().entry(name).or_insert(value);
    }
    Ok(())
}

async fn exchange(client: &Client, mut request: Request) -> Result<Response, HttpError> {
    let may_be_redirected = matches!(*request.method(), Method::GET | Method::HEAD);
    let mut url = request.url().clone();
    let was_sent = Arc::new(AtomicBool::new(false));
    if let Some(body) = request.body_mut().take() {
        let was_sent = was_sent.clone();
        let watched = body.inspect_frame(move |_| was_sent.store(true, Relaxed));
        *request.body_mut() = Some(Body::wrap(watched));
    }
    let redirected = || {
        let why = "the request was redirected: send it to its final address";
        HttpError::new(Cause::Unknown, why.to_owned())
    };
    let answer = match client.execute(request).await {
        // The connection that failed was not the first one.
        Err(error) if error.is_connect() && was_sent.load(Relaxed) => return Err(redirected()),
        answer => answer.map_err(HttpError::of_transport)?,
    };
    url.set_fragment(answer.url().fragment());
    // A redirect turns a POST into a GET, whose answer says nothing about the POST.
    if !may_be_redirected && *answer.url() != url {
        return Err(redirected());
    }
    Response::read(answer).await
}

impl<'a> IntoFuture for Call<'a> {
    type Output = Result<Response, HttpError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.send())
    }
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("step", self.step).finish_non_exhaustive()
    }
}
