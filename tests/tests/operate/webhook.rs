//! A provider's callback becomes a resume.

use reqwest::Method;
use saga_console::{Callback, WebhookRequest, webhook};
use saga_core::{Address, Json, Status};
use saga_tests::{
    TestDb,
    delivery::{Authorize, Deliver, Depot, Parcel, Review},
    kiosk::{Fate, Kiosk},
    on_stores,
};

use crate::site::{Site, send};

on_stores!([sqlite]:
    only_a_verified_and_well_typed_callback_resumes_and_each_caller_is_told_so,
    callback_is_addressed_by_a_providers_id_or_a_business_key,
);

async fn only_a_verified_and_well_typed_callback_resumes_and_each_caller_is_told_so(db: TestDb) {
    let kiosk = Kiosk::open(db.engine().await).await;
    let verify = async |request: WebhookRequest| {
        request.headers.get("signature").ok_or("it is not signed")?;
        if request.body == "ping" {
            return Ok(None);
        }
        Ok(Some(Callback::new(request.path_token?, Json::from_slice(&request.body)?)))
    };
    let site = Site::serve(webhook(&kiosk.engine, verify)).await;
    let id = kiosk.buy("order", Fate::Paused).await;
    let token = kiosk.engine.inspector().report(&id).await.unwrap().resume_token.unwrap();
    let (path, guessed) = (format!("/{token}"), format!("/{id}.{}", "7".repeat(32)));
    let calls = [
        (&*path, "other", "true", 401, "not verified"),
        (&path, "signature", "\"yes\"", 422, "expected a boolean"),
        (&guessed, "signature", "true", 404, "unknown"),
        (&path, "signature", "{oops", 400, "JSON"),
        ("/nonsense", "signature", "true", 404, "resume token"),
        ("", "signature", "ping", 200, "ignored"),
        (&path, "signature", "true", 200, "accepted"),
        (&path, "signature", " true\r\n", 200, "duplicate"),
    ];

    for (path, header, body, code, word) in calls {
        let (status, text) =
            send(site.request(Method::POST, path).header(header, "1").body(body)).await;
        assert!(status == code && text.contains(word), "{word}: {status} {text}");
    }

    assert_eq!(kiosk.outcome("order").await, Status::Succeeded);
}

async fn callback_is_addressed_by_a_providers_id_or_a_business_key(db: TestDb) {
    let engine = Depot::default().register(db.engine().await).build().await.unwrap();
    let verify = async |request: WebhookRequest| {
        let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let by_id = header("payment").map(Address::correlation::<Authorize>);
        let by_key = header("order").map(Address::business_key::<Deliver, Review>);
        let address = by_id.or(by_key).ok_or("it has no address")?;
        Ok(Some(Callback::new(address, Json::from_slice(&request.body)?)))
    };
    let site = Site::serve(webhook(&engine, verify)).await;
    let run = engine.start::<Deliver>("order-1", Parcel::new("pi-1")).await.unwrap();
    run.wait_idle().await.unwrap();
    let (verdict, long) = (r#"{"approved": true, "note": "ok"}"#, "x".repeat(256));
    let calls = [
        ("order", "order-2", verdict, 404, "unknown"),
        ("order", "order-1", "true", 422, "does not fit"),
        ("payment", "pi-2", "true", 422, "does not fit"),
        ("payment", &long, verdict, 413, "correlation id"),
        ("payment", "pi-2", verdict, 200, "kept"),
        ("order", "order-1", verdict, 200, "kept"),
        ("payment", "pi-1", verdict, 200, "accepted"),
        ("payment", "pi-1", verdict, 200, "duplicate"),
    ];

    for (header, value, body, code, word) in calls {
        let request = site.request(Method::POST, "").header(header, value).body(body);
        let (status, text) = send(request).await;
        assert!(status == code && text.contains(word), "{word}: {status} {text}");
    }

    assert_eq!(run.wait().await.unwrap().status(), Status::Succeeded);
}
