//! Export and import.

use axum::http::StatusCode;
use axum::response::Response;
use leveret_model::AuditEvent;
use schemars::SchemaGenerator;

use super::policies;
use crate::Error;
use crate::definitions::{self, Document, Importer, NodeFiles};
use crate::query::{Parameter, Query};
use crate::reply::{Done, Outcome, Reply, Whole};
use crate::request::Request;

const REMARKS: Parameter = Parameter::flag("remarks", "Answers 200 also if there are only remarks.");

pub(crate) const DRY_RUN: Parameter =
    Parameter::flag("dry_run", "Only check the definitions, and change nothing.");

pub(crate) async fn export(request: Request) -> Result<Whole<Document>, Error> {
    let vhost = request.visible_vhost()?;
    let document = definitions::export(&request.api, vhost).await?;
    let event = AuditEvent::new("definitions.exported", "definitions", vhost.unwrap_or_default().as_bytes());
    request.audit(AuditEvent { vhost: vhost.map(Into::into), ..event }).await.map(|()| Whole(document))
}

pub(crate) async fn import(request: Request, document: Document) -> Result<definitions::Outcome, Error> {
    let vhost = request.visible_vhost()?.map(String::from);
    let importer = Importer {
        user: request.caller.account().map(String::from),
        origin: request.origin(),
        is_forcing: request.query.flag(policies::FORCE)?,
        is_dry_run: request.query.flag(DRY_RUN)?,
        may_set_operator_policies: !policies::is_locked_out(&request),
        max_messages: request.preconditions.max_messages,
    };
    definitions::import(request.api.handle(), document, vhost, importer).await
}

pub(crate) async fn import_files(request: Request, files: NodeFiles) -> Result<Done, Error> {
    files.import(request.api.handle()).await.map(|()| Done)
}

impl Reply for definitions::Outcome {
    const PARAMETERS: &[Parameter] = &[REMARKS];

    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![
            (StatusCode::NO_CONTENT, "Imported.", None),
            (StatusCode::OK, "Imported, but for what Leveret lacks.", Some(schemas.subschema_for::<Self>())),
        ]
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        let has_news = !self.skipped.is_empty() || (!self.remarks.is_empty() && query.flag(REMARKS)?);
        if has_news { Whole(self).render(query) } else { Done.render(query) }
    }
}
