//! A [`Message`] as NATS carries it.

use async_nats::{HeaderMap, HeaderName, HeaderValue, header::NATS_MESSAGE_ID, jetstream};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use saga_core::{Headers, Message, Subject, transport::TransportError};

use crate::error::rejected;

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const ORDERING_KEY: &str = "saga-ordering-key";

pub(crate) fn headers(message: &Message) -> Result<HeaderMap, TransportError> {
    let mut headers = HeaderMap::new();
    for (name, value) in &message.headers {
        // The server acts on such headers: `Nats-Rollup`, for one, deletes earlier messages.
        if name.to_ascii_lowercase().starts_with("nats-") {
            return Err(rejected("a header's name cannot begin with `nats-`"));
        }
        let name = name.parse::<HeaderName>().map_err(rejected)?;
        headers.insert(name, value.parse::<HeaderValue>().map_err(rejected)?);
    }
    let encode = |text| utf8_percent_encode(text, ESCAPED).to_string();
    headers.insert(NATS_MESSAGE_ID, encode(&message.id));
    headers.insert(ORDERING_KEY, encode(&message.ordering_key));
    Ok(headers)
}

/// The message in `delivery`, and how often it has been delivered.
pub(crate) fn read(delivery: &jetstream::Message, subject: Subject) -> (Message, u32) {
    let headers = delivery.headers.iter().flat_map(HeaderMap::iter);
    let first = |(name, values): (&HeaderName, &Vec<HeaderValue>)| {
        Some((name.to_string().to_ascii_lowercase(), values.first()?.to_string()))
    };
    let mut headers: Headers = headers.filter_map(first).collect();
    let mut take = |name| {
        let value = headers.remove(name).filter(|value| !value.is_empty())?;
        Some(percent_decode_str(&value).decode_utf8_lossy().into_owned())
    };
    let (sequence, deliveries) =
        delivery.info().map_or((0, 1), |info| (info.stream_sequence, info.delivered));
    // A client other than this crate may have set no id and no ordering key.
    let id = take("nats-msg-id").unwrap_or_else(|| sequence.to_string());
    let ordering_key = take(ORDERING_KEY).unwrap_or_else(|| id.clone());
    headers.retain(|name, _| !name.starts_with("nats-"));
    let mut message = Message::with_subject(subject, &ordering_key, delivery.payload.clone());
    message.id = id;
    message.headers = headers;
    (message, deliveries.try_into().unwrap_or(u32::MAX))
}
