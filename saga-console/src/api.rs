//! The JSON API: what the pages show and do, for programs.

use axum::{
    Extension, Json, Router,
    extract::{Path, Query},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use saga_core::{
    Graph, SagaId,
    operate::{FlowSummary, Report},
};
use serde::{Deserialize, Serialize};

use crate::{
    action::{ActionRequest, ActionResponse},
    bulk_retry::{BulkRetryRequest, Progress},
    error::{Extracted, ExtractedBody, HttpError},
    flows::{Capped, Flow, FlowSearch},
    middleware::RequestContext,
    overview::Overview,
    redact::Redactor,
    search::{Found, Search},
};

/// How many entries of a history one answer has.
const HISTORY_PAGE: usize = 1000;

type JsonResult<T> = Result<Json<T>, HttpError>;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/api/overview", get(overview))
        .route("/api/graphs", get(graphs))
        .route("/api/sagas", get(search))
        .route("/api/sagas/{id}", get(saga).post(act))
        .route("/api/sagas/{id}/states/{seq}", get(state))
        .route("/api/flows", get(flows))
        .route("/api/flows/{id}", get(flow))
        .route("/api/retry", get(bulk_progress).post(bulk_begin))
        .route("/api/retry/stop", post(bulk_stop))
        .route(
            "/api/{*unknown}",
            any(async || HttpError::new(StatusCode::NOT_FOUND, "no such route")),
        )
}

async fn overview(Extension(ctx): Extension<RequestContext>) -> JsonResult<Overview> {
    Ok(Json(Overview::read(&ctx).await?))
}

async fn graphs(Extension(ctx): Extension<RequestContext>) -> JsonResult<Vec<Graph>> {
    Ok(Json(ctx.inspector.graphs().await?))
}

async fn search(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
) -> JsonResult<Found> {
    Ok(Json(search?.run(&ctx.inspector).await?))
}

#[derive(Deserialize)]
struct Window {
    before: Option<u32>,
}

async fn saga(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    window: Extracted<Query<Window>>,
) -> Result<Response, HttpError> {
    #[derive(Serialize)]
    struct Paged {
        #[serde(flatten)]
        report: Report,
        /// The `before` that gives the entries before these.
        earlier: Option<u32>,
    }
    let (before, mut report) = (window?.before, ctx.inspector.report(&id?.0).await?);
    let redactor = Redactor::new(&ctx, &mut report);
    let entries = &mut report.history.entries;
    let window = crate::history::window(entries, before, HISTORY_PAGE);
    let earlier = entries.get(window.start).filter(|_| window.start > 0).map(|first| first.seq);
    *entries = entries.drain(window).collect();
    redacted_json(&redactor, &Paged { report, earlier })
}

async fn state(
    Extension(ctx): Extension<RequestContext>,
    path: Extracted<Path<(SagaId, u32)>>,
) -> Result<Response, HttpError> {
    let Path((id, seq)) = path?;
    let mut report = ctx.inspector.report(&id).await?;
    let state = ctx.inspector.states(&report.summary, &[seq]).await?.pop().flatten();
    let missing = || HttpError::new(StatusCode::NOT_FOUND, format!("entry {seq} stored no state"));
    redacted_json(&Redactor::new(&ctx, &mut report), &state.ok_or_else(missing)?)
}

fn redacted_json(redactor: &Redactor, value: &impl Serialize) -> Result<Response, HttpError> {
    let text = serde_json::to_string(value)
        .map_err(|error| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "application/json")], redactor.apply(text)).into_response())
}

async fn act(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    action: ExtractedBody<Json<ActionRequest>>,
) -> JsonResult<ActionResponse> {
    Ok(Json(action?.perform(&ctx, &id?.0).await?))
}

async fn flows(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<FlowSearch>>,
) -> JsonResult<Capped<FlowSummary>> {
    Ok(Json(search?.run(&ctx).await?))
}

async fn flow(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
) -> JsonResult<Flow> {
    Ok(Json(Flow::read(&ctx, &id?.0).await?))
}

async fn bulk_progress(Extension(ctx): Extension<RequestContext>) -> Json<Option<Progress>> {
    Json(ctx.bulk_retry.progress())
}

async fn bulk_begin(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
    request: ExtractedBody<Json<BulkRetryRequest>>,
) -> Result<impl IntoResponse, HttpError> {
    ctx.bulk_retry.begin(&ctx, search?.0, request?.0).await?;
    Ok((StatusCode::ACCEPTED, Json(ctx.bulk_retry.progress())))
}

async fn bulk_stop(Extension(ctx): Extension<RequestContext>) -> Json<Option<Progress>> {
    ctx.bulk_retry.stop(ctx.name());
    Json(ctx.bulk_retry.progress())
}
