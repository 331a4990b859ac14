//! The events of a flow, and how one is written to a message and read from it.

use saga_core::{Json, Message, SagaEvent, Subject, operate::FlowEvent, transport::EVENTS};

use crate::{
    messaging::{
        error::{MessagingError, check_name},
        handler::HandlerError,
    },
    schema::tables::{MAX_EVENT_ID, MAX_FLOW_KEY},
};

/// The events of one kind of flow. Implement it on an enum that derives `SagaEvent`.
pub trait Choreography: SagaEvent {
    /// The flow's name, such as `order`. Its events travel on the subject `events.order`.
    const FLOW: &'static str;

    /// Whether the flow is finished with this event. One that goes quiet before that has stalled.
    fn ends_flow(&self) -> bool;
}

pub(super) fn subject<E: Choreography>() -> Result<Subject, MessagingError> {
    check_name("flow", E::FLOW)?;
    Ok(format!("{EVENTS}{}", E::FLOW).parse()?)
}

pub(super) fn check_business_key(key: &str) -> Result<(), MessagingError> {
    if key.is_empty() || key.len() > MAX_FLOW_KEY.into() {
        return Err(MessagingError::BusinessKey);
    }
    Ok(())
}

pub(super) fn to_message<E: Choreography>(
    mut record: FlowEvent,
    event: &E,
) -> Result<Message, MessagingError> {
    record.flow = E::FLOW.to_owned();
    record.ends_flow = event.ends_flow();
    let body = Json::new(&record)?.as_str().to_owned();
    let mut message = Message::with_subject(subject::<E>()?, record.saga_id.as_str(), body)
        .for_business_key(&record.business_key);
    message.id = record.id;
    Ok(message)
}

pub(super) fn read_event(message: &Message) -> Result<FlowEvent, HandlerError> {
    const NO_EVENT: &str = "the message is not an event of a flow";
    let event = Json::from_slice(&message.payload).and_then(|json| json.parse::<FlowEvent>());
    let event = event.map_err(|error| HandlerError::permanent(NO_EVENT, error))?;
    check_business_key(&event.business_key)
        .map_err(|error| HandlerError::permanent(NO_EVENT, error))?;
    if event.id.is_empty() || event.id.len() > MAX_EVENT_ID.into() {
        let rule = format!("an id has 1 to {MAX_EVENT_ID} bytes");
        return Err(HandlerError::permanent(NO_EVENT, rule));
    }
    Ok(event)
}
