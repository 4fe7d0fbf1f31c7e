//! `management.path_prefix`. It is taken off before routing, so handlers and other nodes never see it.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};

use crate::Error;

pub(crate) fn serve_under(prefix: &str, router: Router) -> Router {
    if prefix.is_empty() {
        return router;
    }
    Router::new().fallback_service(router).layer(from_fn_with_state(Arc::from(prefix), strip))
}

async fn strip(State(prefix): State<Arc<str>>, mut request: Request, next: Next) -> Response {
    let uri = request.uri();
    // The console's links are relative, so its address must end in a slash.
    if uri.path() == "/" || uri.path() == &*prefix {
        return Redirect::temporary(&format!("{prefix}/")).into_response();
    }
    let rest = uri.path_and_query().and_then(|path| path.as_str().strip_prefix(&*prefix));
    match rest.filter(|rest| rest.starts_with('/')).and_then(|rest| rest.parse().ok()) {
        Some(stripped) => {
            *request.uri_mut() = stripped;
            next.run(request).await
        }
        None => Error::not_found().into_response(),
    }
}
