//! Serving the console's files. They hold nothing of the broker's, so they need no login.

use axum::Router;
use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::{Api, Error};

pub(crate) fn router() -> Router<Api> {
    Router::new().route("/", get(async |headers: HeaderMap| serve("index.html", &headers))).route(
        "/console/{*path}",
        get(async |Path(path): Path<String>, headers: HeaderMap| serve(&path, &headers)),
    )
}

/// A browser asks again each time, so that an upgrade shows at once, and gets 304 until then.
fn serve(path: &str, headers: &HeaderMap) -> Result<Response, Error> {
    let file = leveret_console::file(path).ok_or_else(Error::not_found)?;
    let tag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(file.digest));
    let about = [(CACHE_CONTROL, "no-cache"), (ETAG, &tag), (REFERRER_POLICY, "same-origin")];
    // A proxy that compresses puts `W/` before the tag.
    let known = headers.get(IF_NONE_MATCH).and_then(|known| known.to_str().ok());
    Ok(if known.is_some_and(|known| known.contains(&tag)) {
        (StatusCode::NOT_MODIFIED, about).into_response()
    } else {
        (about, [(CONTENT_TYPE, file.media_type)], file.bytes).into_response()
    })
}
