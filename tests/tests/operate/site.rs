//! The console, mounted under a path of an application.

use axum::Router;
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect::Policy};
use saga_console::{Caller, Console};
use saga_tests::{PATIENCE, TestDb, kiosk::Kiosk};
use serde_json::Value;
use tokio::net::TcpListener;

pub const OPERATOR: &str = "the-token-of-an-operator";
pub const VIEWER: &str = "the-token-of-a-viewer";

pub struct Site {
    pub url: String,
    client: Client,
}

impl Site {
    pub async fn serve(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/ops/sagas", listener.local_addr().unwrap());
        let app = Router::new().nest_service("/ops/sagas", router);
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, client: Client::builder().no_proxy().redirect(Policy::none()).build().unwrap() }
    }

    pub async fn with_console(db: &TestDb) -> (Self, Kiosk) {
        let kiosk = Kiosk::open(db.engine().await).await;
        (Self::on(db).await, kiosk)
    }

    /// Like `cargo saga serve`, it has none of the sagas' code.
    pub async fn on(db: &TestDb) -> Self {
        let console = Console::new(&db.engine().await.lease(PATIENCE).build().await.unwrap())
            .flows(db.sql_store().await.flows())
            .token(Caller::operator("ada"), OPERATOR)
            .token(Caller::viewer("bo"), VIEWER);
        Self::serve(console.router().unwrap()).await
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    pub async fn text(&self, token: &str, path: &str) -> String {
        let (status, text) = send(self.request(Method::GET, path).bearer_auth(token)).await;
        assert_eq!(status, StatusCode::OK, "{path}: {text}");
        text
    }

    pub async fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(OPERATOR, path).await).unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> (StatusCode, Value) {
        let request = self.request(Method::POST, path).bearer_auth(OPERATOR).json(&body);
        let (status, text) = send(request).await;
        (status, serde_json::from_str(&text).unwrap())
    }
}

pub async fn send(request: RequestBuilder) -> (StatusCode, String) {
    let response = request.send().await.unwrap();
    (response.status(), response.text().await.unwrap())
}
