//! The HTML pages and their routes. Each page is a module, and `components` has what they share.
//!
//! Pages are rendered on the server with `maud`, which escapes everything that is spliced in.

mod bulk_retry;
mod components;
mod error;
mod flows;
mod locks;
mod overview;
mod saga;
mod search;
mod services;
mod session;
mod versions;

use axum::{
    Router,
    routing::{get, post},
};

pub(crate) use self::error::error_page;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/", get(overview::show))
        .route("/find", get(search::find))
        .route("/sagas", get(search::show))
        .route("/sagas/{id}", get(saga::show).post(saga::act))
        .route("/flows", get(flows::list))
        .route("/flows/{id}", get(flows::show))
        .route("/services", get(services::show))
        .route("/services/{name}", post(services::act))
        .route("/locks", get(locks::show))
        .route("/versions", get(versions::show))
        .route("/versions/{saga}/{version}", get(versions::show_one))
        .route("/retry", get(bulk_retry::show).post(bulk_retry::start))
        .route("/retry/{id}", get(bulk_retry::show_one))
        .route("/retry/{id}/stop", post(bulk_retry::stop))
}

/// The routes that need no authorization.
pub(crate) fn session_routes() -> Router {
    Router::new()
        .route("/sign-in", get(session::go_home).post(session::sign_in))
        .route("/sign-out", get(session::go_home).post(session::sign_out))
}
