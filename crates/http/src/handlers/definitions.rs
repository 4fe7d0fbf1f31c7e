//! Export and import.

use axum::http::StatusCode;
use axum::response::Response;
use schemars::SchemaGenerator;

use crate::Error;
use crate::definitions::{self, Document};
use crate::query::Query;
use crate::reply::{Done, Outcome, Reply, Whole};
use crate::request::Request;

pub(crate) async fn export(request: Request) -> Result<Whole<Document>, Error> {
    definitions::export(&request.api, request.visible_vhost()?).await.map(Whole)
}

pub(crate) async fn import(request: Request, document: Document) -> Result<definitions::Outcome, Error> {
    let vhost = request.visible_vhost()?.map(String::from);
    definitions::import(request.api.handle(), vec![document], vhost).await
}

impl Reply for definitions::Outcome {
    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![
            (StatusCode::NO_CONTENT, "Imported.", None),
            (StatusCode::OK, "Imported, but for what Leveret lacks.", Some(schemas.subschema_for::<Self>())),
        ]
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        if self.skipped.is_empty() { Done.render(query) } else { Whole(self).render(query) }
    }
}
