//! An answer of any length, made no faster than the client takes it.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_lite::{StreamExt, stream};
use leveret_model::{Actor, AuditEvent, Command, TableBuf, Value};
use schemars::SchemaGenerator;

use crate::Error;
use crate::query::Query;
use crate::reply::{Outcome, Reply};
use crate::request::Request;

/// The next piece of an export.
pub(crate) struct Part {
    pub bytes: Vec<u8>,
    /// How many messages or entries it has.
    pub count: u64,
    pub is_last: bool,
}

pub(crate) trait Parts: Send + 'static {
    fn next(&mut self, request: &Request) -> impl Future<Output = Result<Part, Error>> + Send;

    /// What the audit trail says of an export that has given out so many.
    fn describe(&self, request: &Request, count: u64) -> AuditEvent;
}

pub(crate) struct Download {
    media_type: &'static str,
    body: Body,
}

/// Nothing leaves the broker before the audit trail tells of the export.
struct Exporting<P: Parts> {
    request: Request,
    parts: P,
    count: u64,
    has_audited_start: bool,
    has_ended: bool,
}

impl<P: Parts> Exporting<P> {
    async fn next(&mut self) -> Result<Vec<u8>, Error> {
        let Part { bytes, count, is_last } = self.parts.next(&self.request).await?;
        (self.count, self.has_ended) = (self.count + count, is_last);
        let event = self.parts.describe(&self.request, self.count);
        if is_last {
            self.request.audit(event).await?;
        } else if !std::mem::replace(&mut self.has_audited_start, true) {
            self.request
                .audit(AuditEvent { action: "export.started".into(), messages: None, ..event })
                .await?;
        }
        Ok(bytes)
    }
}

impl<P: Parts> Drop for Exporting<P> {
    fn drop(&mut self) {
        if self.has_audited_start && !self.has_ended {
            let event = self.parts.describe(&self.request, self.count);
            let details: TableBuf =
                event.details.table().to_buf().with("stopped", Value::text("it was cut short"));
            let command = Command::Audit(event.with_details(&details).into());
            self.request.api.handle().execute_unawaited(self.request.requester(Actor::Operator), command);
        }
    }
}

impl Download {
    /// A refusal of the first part is the answer's status. A later one breaks the connection, so that no client
    /// takes a part for the whole.
    pub async fn begin(request: Request, parts: impl Parts, media_type: &'static str) -> Result<Self, Error> {
        let mut export = Exporting { request, parts, count: 0, has_audited_start: false, has_ended: false };
        let first = export.next().await?;
        let rest = stream::try_unfold(export, |mut export| async move {
            Ok::<_, Error>(if export.has_ended { None } else { Some((export.next().await?, export)) })
        });
        Ok(Self { media_type, body: Body::from_stream(stream::once(Ok(first)).chain(rest)) })
    }
}

impl Reply for Download {
    fn outcomes(_: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![(StatusCode::OK, "The file. If it cannot be completed, the connection breaks.", None)]
    }

    fn render(self, _: &Query) -> Result<Response, Error> {
        Ok(([(CONTENT_TYPE, self.media_type)], self.body).into_response())
    }
}
