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
    action::{Action, Done},
    bulk::{Order, Progress},
    censor::Censor,
    flows::{Capped, Flow, FlowSearch},
    guard::Visit,
    overview::Overview,
    problem::{Given, Posted, Problem},
    search::{Found, Search},
};

/// How many entries of a history one answer has.
const HISTORY_PAGE: usize = 1000;

type Answer<T> = Result<Json<T>, Problem>;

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
            any(async || Problem::new(StatusCode::NOT_FOUND, "no such route")),
        )
}

async fn overview(Extension(visit): Extension<Visit>) -> Answer<Overview> {
    Ok(Json(Overview::read(&visit).await?))
}

async fn graphs(Extension(visit): Extension<Visit>) -> Answer<Vec<Graph>> {
    Ok(Json(visit.inspector.graphs().await?))
}

async fn search(Extension(visit): Extension<Visit>, search: Given<Query<Search>>) -> Answer<Found> {
    Ok(Json(search?.run(&visit.inspector).await?))
}

#[derive(Deserialize)]
struct Window {
    before: Option<u32>,
}

async fn saga(
    Extension(visit): Extension<Visit>,
    id: Given<Path<SagaId>>,
    window: Given<Query<Window>>,
) -> Result<Response, Problem> {
    #[derive(Serialize)]
    struct Paged {
        #[serde(flatten)]
        report: Report,
        /// The `before` that gives the entries before these.
        earlier: Option<u32>,
    }
    let (before, mut report) = (window?.before, visit.inspector.report(&id?.0).await?);
    let censor = Censor::new(&visit, &mut report);
    let entries = &mut report.history.entries;
    let window = crate::history::window(entries, before, HISTORY_PAGE);
    let earlier = entries.get(window.start).filter(|_| window.start > 0).map(|first| first.seq);
    *entries = entries.drain(window).collect();
    censored(&censor, &Paged { report, earlier })
}

async fn state(
    Extension(visit): Extension<Visit>,
    path: Given<Path<(SagaId, u32)>>,
) -> Result<Response, Problem> {
    let Path((id, seq)) = path?;
    let mut report = visit.inspector.report(&id).await?;
    let state = visit.inspector.states(&report.summary, &[seq]).await?.pop().flatten();
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("entry {seq} stored no state"));
    censored(&Censor::new(&visit, &mut report), &state.ok_or_else(missing)?)
}

fn censored(censor: &Censor, value: &impl Serialize) -> Result<Response, Problem> {
    let text = serde_json::to_string(value)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "application/json")], censor.apply(text)).into_response())
}

async fn act(
    Extension(visit): Extension<Visit>,
    id: Given<Path<SagaId>>,
    action: Posted<Json<Action>>,
) -> Answer<Done> {
    Ok(Json(action?.perform(&visit, &id?.0).await?))
}

async fn flows(
    Extension(visit): Extension<Visit>,
    search: Given<Query<FlowSearch>>,
) -> Answer<Capped<FlowSummary>> {
    Ok(Json(search?.run(&visit).await?))
}

async fn flow(Extension(visit): Extension<Visit>, id: Given<Path<SagaId>>) -> Answer<Flow> {
    Ok(Json(Flow::read(&visit, &id?.0).await?))
}

async fn bulk_progress(Extension(visit): Extension<Visit>) -> Json<Option<Progress>> {
    Json(visit.bulk.progress())
}

async fn bulk_begin(
    Extension(visit): Extension<Visit>,
    search: Given<Query<Search>>,
    order: Posted<Json<Order>>,
) -> Result<impl IntoResponse, Problem> {
    visit.bulk.begin(&visit, search?.0, order?.0).await?;
    Ok((StatusCode::ACCEPTED, Json(visit.bulk.progress())))
}

async fn bulk_stop(Extension(visit): Extension<Visit>) -> Json<Option<Progress>> {
    visit.bulk.stop(visit.name());
    Json(visit.bulk.progress())
}
