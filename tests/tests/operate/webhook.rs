//! A provider's callback becomes a resume.

use reqwest::Method;
use saga_console::{Callback, WebhookRequest, webhook};
use saga_core::{Json, Status};
use saga_tests::{
    TestDb,
    kiosk::{Fate, Kiosk},
    on_stores,
};

use crate::site::{Site, send};

on_stores!([sqlite]: only_a_verified_and_well_typed_callback_resumes_and_each_caller_is_told_so);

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
