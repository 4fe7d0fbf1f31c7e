//! Reading a request's body, within limits of size and time.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use futures_lite::{StreamExt, stream};
use leveret_config::Config;

use crate::Error;

pub(crate) const JSON_LINES: &str = "application/x-ndjson";
const ORDINARY_BYTES: usize = 1 << 20;
pub(crate) const DEFINITIONS_BYTES: usize = 64 << 20;
const LOGIN_BYTES: usize = 16 << 10;
const LIST_BYTES: usize = 48 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// What a body holds, which decides how large it may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    Settings,
    Login,
    Message,
    Definitions,
    /// Of message ids, as text or CSV.
    List,
    /// Of messages, of any length. The handler reads it as it comes, and the limit is for one message.
    Lines,
    /// A step of a migration, with up to one large message or many small ones.
    Cbor,
}

impl Payload {
    pub fn limit_bytes(self, config: &Config) -> usize {
        let usual = match self {
            Self::Settings => ORDINARY_BYTES,
            // Base64 and JSON's escapes make a message longer.
            Self::Message | Self::Lines | Self::Cbor => {
                (config.max_message_size as usize).saturating_mul(2).saturating_add(ORDINARY_BYTES)
            }
            Self::Login => LOGIN_BYTES,
            Self::Definitions => DEFINITIONS_BYTES,
            Self::List => LIST_BYTES,
        };
        match config.http_max_body_bytes {
            // The key is mostly raised for the sake of large definitions.
            Some(configured) if self == Self::Definitions => configured,
            configured => usual.min(configured.unwrap_or(usize::MAX)),
        }
    }

    /// Whether it may also come as a form's upload.
    pub fn is_file(self) -> bool {
        matches!(self, Self::Definitions | Self::List)
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::List => "text/csv",
            Self::Lines => JSON_LINES,
            Self::Cbor => "application/cbor",
            _ => "application/json",
        }
    }

    pub async fn read(self, body: Body, headers: &HeaderMap, config: &Config) -> Result<Bytes, Error> {
        let bytes = in_time(collect(body, self.limit_bytes(config))).await??;
        match headers.get(CONTENT_TYPE).and_then(|kind| multer::parse_boundary(kind.to_str().ok()?).ok()) {
            Some(boundary) if self.is_file() => uploaded_file(bytes, boundary).await,
            _ if bytes.is_empty() && self == Self::Settings => Ok(Bytes::from_static(b"{}")),
            _ => Ok(bytes),
        }
    }
}

pub(crate) async fn in_time<T>(reading: impl Future<Output = T>) -> Result<T, Error> {
    tokio::time::timeout(READ_TIMEOUT, reading).await.map_err(|_| {
        let reason = format_args!("the body did not arrive within {} seconds", READ_TIMEOUT.as_secs());
        Error::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", reason)
    })
}

async fn collect(body: Body, limit_bytes: usize) -> Result<Bytes, Error> {
    let too_large = || {
        let reason = format_args!("the body is larger than {limit_bytes} bytes");
        Error::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", reason)
    };
    if body.size_hint().lower() > limit_bytes as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.try_next().await.map_err(Error::bad_request)? {
        if bytes.len() + chunk.len() > limit_bytes {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes.into())
}

async fn uploaded_file(form: Bytes, boundary: String) -> Result<Bytes, Error> {
    let mut form = multer::Multipart::new(stream::once(Ok::<_, Infallible>(form)), boundary);
    while let Some(field) = form.next_field().await.map_err(Error::bad_request)? {
        if field.name() == Some("file") {
            return field.bytes().await.map_err(Error::bad_request);
        }
    }
    Err(Error::bad_request("the form has no field named 'file'"))
}
