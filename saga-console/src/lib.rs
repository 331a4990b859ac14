//! Operator pages, a JSON API and a webhook for sagas, as axum routers.
