//! The JSON API under `/api`. It offers programs what the pages offer people.

use axum::{
    Extension, Json, Router,
    extract::{Path, Query},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::{any, get, post},
};
use saga_core::{
    Graph, SagaId,
    operate::{Capped, FlowSummary, LockReport, Report, Search, SearchPage, ServiceReport},
};
use serde::{Deserialize, Serialize};

use crate::{
    context::RequestContext,
    error::{Extracted, ExtractedBody, HttpError},
    operations::{
        action::{ActionRequest, ActionResponse},
        flows::{Flow, FlowSearch},
        history,
        overview::Overview,
        redact::Redactor,
        service::ServiceRequest,
    },
    shared::bulk_retry::{BulkRetryRequest, Progress},
};

/// How many entries of a history one response has.
const HISTORY_PAGE: usize = 1000;

type JsonResult<T> = Result<Json<T>, HttpError>;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/api/overview", get(overview))
        .route("/api/graphs", get(graphs))
        .route("/api/sagas", get(search))
        .route("/api/sagas/{id}", get(saga).post(act))
        .route("/api/sagas/{id}/states/{seq}", get(state))
        .route("/api/services", get(services))
        .route("/api/services/{name}", post(act_on_service))
        .route("/api/locks", get(locks))
        .route("/api/flows", get(flows))
        .route("/api/flows/{id}", get(flow))
        .route("/api/retry", get(bulk_progress).post(bulk_start))
        .route("/api/retry/stop", post(bulk_stop))
        .route("/api/retry/{id}", get(one_bulk_retry))
        .route("/api/retry/{id}/stop", post(stop_one_bulk_retry))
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
) -> JsonResult<SearchPage> {
    Ok(Json(ctx.inspector.search(&search?.0).await?))
}

#[derive(Deserialize)]
struct HistoryQuery {
    /// The page ends before this journal position.
    before: Option<u32>,
}

async fn saga(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<SagaId>>,
    query: Extracted<Query<HistoryQuery>>,
) -> Result<Response, HttpError> {
    #[derive(Serialize)]
    struct Paged {
        #[serde(flatten)]
        report: Report,
        /// The `before` that gives the entries before these.
        earlier: Option<u32>,
    }
    let before = query?.before;
    let mut report = ctx.inspector.report(&id?.0).await?;
    let redactor = Redactor::new(&ctx, &mut report);
    let entries = &mut report.history.entries;
    let window = history::window(entries, before, HISTORY_PAGE);
    let earlier =
        if window.start > 0 { entries.get(window.start).map(|first| first.seq) } else { None };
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

async fn services(Extension(ctx): Extension<RequestContext>) -> JsonResult<Vec<ServiceReport>> {
    Ok(Json(ctx.inspector.services().await?))
}

async fn act_on_service(
    Extension(ctx): Extension<RequestContext>,
    name: Extracted<Path<String>>,
    request: ExtractedBody<Json<ServiceRequest>>,
) -> JsonResult<Vec<ServiceReport>> {
    request?.perform(&ctx, &name?.0).await?;
    services(Extension(ctx)).await
}

async fn locks(Extension(ctx): Extension<RequestContext>) -> JsonResult<Vec<LockReport>> {
    Ok(Json(ctx.inspector.locks(usize::MAX).await?))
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
    Json(ctx.bulk_retry.latest_for(ctx.caller_name()))
}

async fn bulk_start(
    Extension(ctx): Extension<RequestContext>,
    search: Extracted<Query<Search>>,
    request: ExtractedBody<Json<BulkRetryRequest>>,
) -> Result<impl IntoResponse, HttpError> {
    let job = ctx.bulk_retry.start(&ctx.engine, ctx.caller_name(), search?.0, request?.0).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}

async fn bulk_stop(Extension(ctx): Extension<RequestContext>) -> Json<Option<Progress>> {
    let latest = ctx.bulk_retry.running().or_else(|| ctx.bulk_retry.latest_for(ctx.caller_name()));
    Json(latest.and_then(|job| {
        ctx.bulk_retry.stop(&job.id, ctx.caller_name());
        ctx.bulk_retry.progress(&job.id).ok()
    }))
}

async fn one_bulk_retry(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<String>>,
) -> JsonResult<Progress> {
    Ok(Json(ctx.bulk_retry.progress(&id?.0)?))
}

async fn stop_one_bulk_retry(
    Extension(ctx): Extension<RequestContext>,
    id: Extracted<Path<String>>,
) -> JsonResult<Progress> {
    let Path(id) = id?;
    ctx.bulk_retry.stop(&id, ctx.caller_name());
    Ok(Json(ctx.bulk_retry.progress(&id)?))
}
