//! The routes under `/api`, by which tests inject faults, stop brokers and force rebalances. They need `--faults`.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{delete, get, post};

use super::{HttpContext, HttpError, HttpState, brokers, faults, groups};

pub(super) fn routes(state: &Arc<HttpState>) -> Router<Arc<HttpState>> {
    Router::new()
        .route("/brokers/{id}/start", post(brokers::start))
        .route("/brokers/{id}/stop", post(brokers::stop))
        .route("/faults", get(faults::list).post(faults::add).delete(faults::clear))
        .route("/faults/{id}", delete(faults::delete))
        .route("/groups/{group}/members/{member}/expire", post(groups::expire))
        .route("/groups/{group}/rebalance", post(groups::rebalance))
        .fallback(async || HttpError::from(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(async || HttpError::from(StatusCode::METHOD_NOT_ALLOWED))
        .layer(from_fn_with_state(state.clone(), require_faults))
}

async fn require_faults(cx: HttpContext, request: Request, next: Next) -> Result<Response, HttpError> {
    cx.authorize_faults()?;
    Ok(next.run(request).await)
}
