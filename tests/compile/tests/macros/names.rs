//! Stored names are in users' databases, so no release may change how they derive.

#![allow(non_camel_case_types, clippy::upper_case_acronyms)]

use saga_compile_tests::{Deserialize, Order, Serialize, stubs};
use saga_core::{Json, StoredEvent, prelude::*};

macro_rules! stored_name {
    ($step:ident $($arguments:tt)*) => {{
        #[saga(name = "one-step", version = 1)]
        struct OneStep(#[start] $step);

        #[saga_executor(query, state = Order $($arguments)*)]
        struct $step;

        stubs!(Query for $step);
        OneStep::graph().start
    }};
}

#[test]
fn a_step_is_stored_in_kebab_case_unless_it_has_a_name() {
    assert_eq!(stored_name!(ReserveStock), "reserve-stock");
    assert_eq!(stored_name!(CallHTTPApi), "call-http-api");
    assert_eq!(stored_name!(Verify3DSecure), "verify3-d-secure");
    assert_eq!(stored_name!(PayV2), "pay-v2");
    assert_eq!(stored_name!(Send_mail), "send-mail");
    assert_eq!(stored_name!(r#match), "match");
    assert_eq!(stored_name!(ÜberWeisen), "über-weisen");
    assert_eq!(stored_name!(Pay, name = "Billing.pay_v2"), "Billing.pay_v2");
}

#[derive(Debug, PartialEq, SagaEvent)]
enum Event {
    ReservedStock,
    SentHTTPRequest,
    Passed3DSecure,
    r#loop,
    #[saga_event(rename = "payment.made")]
    Paid,
    Shipped {
        r#type: String,
        note: Option<String>,
    },
    Counted(u8, Vec<u8>),
}

#[test]
fn an_event_is_stored_in_screaming_snake_case_with_its_fields_by_name() {
    let shipped = Event::Shipped { r#type: "air".to_owned(), note: None };
    for (event, name, payload) in [
        (Event::ReservedStock, "RESERVED_STOCK", None),
        (Event::SentHTTPRequest, "SENT_HTTP_REQUEST", None),
        (Event::Passed3DSecure, "PASSED3_D_SECURE", None),
        (Event::r#loop, "LOOP", None),
        (Event::Paid, "payment.made", None),
        (shipped, "SHIPPED", Some(r#"{"note":null,"type":"air"}"#)),
        (Event::Counted(1, vec![2]), "COUNTED", Some(r#"{"0":1,"1":[2]}"#)),
    ] {
        let stored = event.to_stored().unwrap();
        assert_eq!((stored.name(), stored.payload().map(Json::as_str)), (name, payload));
        assert_eq!(Event::from_stored(&stored), Some(event));
    }
}

#[test]
fn an_old_event_reads_if_its_variant_still_fits() {
    let read = |name, json: &str| {
        Event::from_stored(&StoredEvent::new(
            name,
            Some(Json::from_slice(json.as_bytes()).unwrap()),
        ))
    };
    let shipped = Event::Shipped { r#type: "air".to_owned(), note: None };
    assert_eq!(read("SHIPPED", r#"{"type":"air","dropped":1}"#), Some(shipped));
    assert_eq!(read("SHIPPED", r#"{"type":1}"#), None);
    assert_eq!(read("REMOVED", "{}"), None);
}

#[test]
fn a_secret_is_listed_under_every_name_that_serde_gives_it() {
    #[derive(Serialize, Deserialize, SagaState)]
    struct Card {
        #[saga_state(secret)]
        #[serde(rename(serialize = "pan"), alias = "no")]
        number: String,
        #[saga_state(secret)]
        r#ref: String,
        holder: String,
    }

    #[saga(name = "charge", version = 1)]
    struct Charging(#[start] Charge);

    #[saga_executor(query, state = Card)]
    struct Charge;

    stubs!(Query for Charge);
    assert_eq!(Charging::graph().secrets, ["number", "pan", "no", "ref"]);
}
