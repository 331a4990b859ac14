//! Who may see and do what, and that stored text stays text.

use reqwest::{Method, StatusCode, header};
use saga_console::{Caller, ConfigError, Console};
use saga_core::Status;
use saga_tests::{
    TestDb,
    kiosk::{CARD, Fate, HOSTILE},
    on_stores,
};

use crate::site::{OPERATOR, Site, VIEWER, send};

on_stores!([sqlite]:
    every_route_refuses_a_caller_with_no_token_and_a_viewer_cannot_act,
    session_acts_only_from_the_consoles_own_pages,
    applications_authorizer_decides_who_comes_in,
    stored_text_stays_text_and_secrets_stay_hidden,
    console_without_sound_access_is_not_built,
);

const FORM: &str = "application/x-www-form-urlencoded";

/// Every path that the console's source gives a router, with the methods that it takes.
fn routes() -> Vec<(Method, String)> {
    let sources = [
        include_str!("../../../saga-console/src/pages/mod.rs"),
        include_str!("../../../saga-console/src/api.rs"),
    ];
    let mut routes = Vec::new();
    for route in sources.iter().flat_map(|source| source.split(".route(\"").skip(1)) {
        let (path, handlers) = route.lines().next().unwrap().split_once('"').unwrap();
        let methods = [("get(", Method::GET), ("post(", Method::POST)].into_iter();
        let taken = methods.filter(|(word, _)| handlers.contains(word));
        routes.extend(taken.map(|(_, method)| (method, path.to_owned())));
    }
    assert!(routes.len() >= 25, "{routes:?}");
    routes
}

fn fill(path: &str, id: &str) -> String {
    path.replace("{id}", id)
        .replace("{saga}", "buy")
        .replace("{version}", "1")
        .replace("{seq}", "0")
}

async fn every_route_refuses_a_caller_with_no_token_and_a_viewer_cannot_act(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    let id = kiosk.buy("order-1042", Fate::Refunded).await;
    let before = kiosk.engine.inspector().report(&id).await.unwrap().history;

    // Asking for the page to sign in or out leads to the overview.
    let is_redirect =
        |(method, path): &(Method, String)| method == Method::GET && path.starts_with("/sign-");
    for (method, path) in routes().into_iter().filter(|route| !is_redirect(route)) {
        let request = || {
            let request = site.request(method.clone(), &fill(&path, id.as_str()));
            request.header(header::CONTENT_TYPE, FORM).body("action=retry&reason=why+not")
        };
        let forged = format!("saga_session=99999999999999.{}", "0".repeat(64));
        let strangers =
            [request(), request().bearer_auth("a-guess"), request().header(header::COOKIE, forged)];
        for stranger in strangers {
            let (status, text) = send(stranger).await;
            assert_eq!(status, StatusCode::UNAUTHORIZED, "{method} {path}");
            assert!(!text.contains("order-1042"), "{method} {path}");
        }
        if method == Method::POST && !path.starts_with("/sign-") {
            assert_eq!(
                send(request().bearer_auth(VIEWER)).await.0,
                StatusCode::FORBIDDEN,
                "{path}"
            );
        }
    }

    assert_eq!(kiosk.engine.inspector().report(&id).await.unwrap().history, before);
    let (status, text) = send(site.request(Method::GET, "/api/saga").bearer_auth(VIEWER)).await;
    assert_eq!((status, &*text), (StatusCode::NOT_FOUND, r#"{"error":"no such route"}"#));
    assert!(!site.text(VIEWER, &format!("/sagas/{id}")).await.contains("name=\"action\""));
}

async fn session_acts_only_from_the_consoles_own_pages(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    let id = kiosk.buy("order-1042", Fate::Refunded).await;
    kiosk.bank.open();
    let post = |path: &str, body: String| {
        site.request(Method::POST, path).header(header::CONTENT_TYPE, FORM).body(body)
    };
    let sign_in = post("/sign-in", format!("token={OPERATOR}&next=//elsewhere.invalid"));
    let signed_in = sign_in.send().await.unwrap();
    assert_eq!(signed_in.headers()[header::LOCATION], "/ops/sagas");
    let cookie = signed_in.headers()[header::SET_COOKIE].to_str().unwrap();
    assert!(cookie.contains("HttpOnly") && !cookie.contains(OPERATOR), "{cookie}");
    let retry = |name, value| {
        let request = post(&format!("/sagas/{id}"), "action=retry&reason=it+is+back".to_owned());
        send(request.header(header::COOKIE, cookie.split(';').next().unwrap()).header(name, value))
    };

    assert_eq!(retry("sec-fetch-site", "cross-site").await.0, StatusCode::FORBIDDEN);
    assert_eq!(retry("origin", "http://elsewhere.invalid").await.0, StatusCode::FORBIDDEN);
    assert_eq!(kiosk.outcome("order-1042").await, Status::FailedManual);
    assert_eq!(retry("sec-fetch-site", "same-origin").await.0, StatusCode::SEE_OTHER);
    assert_eq!(kiosk.outcome("order-1042").await, Status::Compensated);
}

async fn applications_authorizer_decides_who_comes_in(db: TestDb) {
    let console =
        Console::new(&db.engine().await.build().await.unwrap()).authorizer(async |request| {
            request.headers.contains_key("x-staff").then(|| Caller::viewer("bo"))
        });
    let site = Site::serve(console.router().unwrap()).await;
    let list = || site.request(Method::GET, "/api/sagas");

    assert_eq!(send(list()).await.0, StatusCode::UNAUTHORIZED);
    assert_eq!(send(list().header("x-staff", "yes")).await.0, StatusCode::OK);
}

async fn stored_text_stays_text_and_secrets_stay_hidden(db: TestDb) {
    let (site, kiosk) = Site::with_console(&db).await;
    let stuck = kiosk.buy(HOSTILE, Fate::Refunded).await;
    kiosk.engine.operator(HOSTILE).hold(&stuck, HOSTILE).await.unwrap();
    let paused = kiosk.buy("order-1043", Fate::Paused).await;
    let report = kiosk.engine.inspector().report(&paused).await.unwrap();
    let (token, key) = (report.resume_token.unwrap().to_string(), report.key.unwrap());

    let readable = routes().into_iter().filter(|(method, path)| {
        method == Method::GET
            && !["/find", "/flows/{id}", "/sign-in", "/sign-out"]
                .iter()
                .any(|other| path.ends_with(other))
    });
    let search = format!("/api/retry?q={}", stuck.as_str());
    let job = site.post(&search, serde_json::json!({ "reason": "", "dry_run": true })).await.1;
    for (_, path) in readable {
        let path = path.replace("retry/{id}", &format!("retry/{}", job["id"].as_str().unwrap()));
        for (caller, id) in [(OPERATOR, &stuck), (VIEWER, &stuck), (VIEWER, &paused)] {
            let text = site.text(caller, &fill(&path, id.as_str())).await;
            assert!(!text.contains(CARD) && !text.contains('\u{1b}'), "{path}");
            assert!(!text.contains(&token) && !text.contains(&*key), "{path}");
            assert!(path.starts_with("/api/") || !text.contains("<script>alert"), "{path}");
        }
    }

    let page = site.text(VIEWER, &format!("/sagas/{stuck}")).await;
    let forward = kiosk.engine.inspector().report(&stuck).await.unwrap().forward_key.unwrap();
    for path in [format!("/sagas/{stuck}"), format!("/api/sagas/{stuck}")] {
        assert!(site.text(OPERATOR, &path).await.contains(&*forward), "{path}");
        assert!(!site.text(VIEWER, &path).await.contains(&*forward), "{path}");
    }
    assert!(page.contains("&lt;script&gt;alert(1)&lt;/script&gt;") && page.contains("[secret]"));
    for path in [format!("/sagas/{paused}"), format!("/api/sagas/{paused}")] {
        let text = site.text(OPERATOR, &path).await;
        assert!(text.contains(&token) && text.contains(&u64::MAX.to_string()), "{path}");
    }
}

async fn console_without_sound_access_is_not_built(db: TestDb) {
    let engine = db.engine().await.build().await.unwrap();
    let refusal = |console: Console| console.router::<()>().unwrap_err();
    let with = |token| Console::new(&engine).token(Caller::viewer("bo"), token);

    assert_eq!(refusal(Console::new(&engine)), ConfigError::NoAccess);
    assert_eq!(refusal(with("  ")), ConfigError::WeakToken("bo".into()));
    let shared = with(VIEWER).token(Caller::operator("ada"), VIEWER);
    assert_eq!(refusal(shared), ConfigError::SharedToken("ada".into()));
}
