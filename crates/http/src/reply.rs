//! The kinds of answer that handlers give. Each can describe itself, which keeps the OpenAPI document true.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::response::{IntoResponse, Response};
use leveret_model::Put;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;

use crate::Error;
use crate::listing::{self, Columns, Listed, Listing, Page};
use crate::query::{Parameter, Query};

/// A status, what it means, and the body that comes with it.
pub(crate) type Outcome = (StatusCode, &'static str, Option<Schema>);

pub(crate) trait Reply: Send + 'static {
    const PARAMETERS: &[Parameter] = &[];

    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome>;

    /// May take long, and so runs on a thread for blocking work.
    fn render(self, query: &Query) -> Result<Response, Error>;
}

pub(crate) fn json_response(body: Vec<u8>) -> Response {
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

/// One object, of which the caller may choose fields.
pub(crate) struct One<T>(pub T);

impl<T: Serialize + JsonSchema + Send + 'static> Reply for One<T> {
    const PARAMETERS: &[Parameter] = &[listing::COLUMNS];

    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        Whole::<T>::outcomes(schemas)
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        Ok(json_response(serde_json::to_vec(&Columns::new(query)?.of(&self.0))?))
    }
}

/// A value that is always shown in full.
pub(crate) struct Whole<T>(pub T);

impl<T: Serialize + JsonSchema + Send + 'static> Reply for Whole<T> {
    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![(StatusCode::OK, "Success.", Some(schemas.subschema_for::<T>()))]
    }

    fn render(self, _: &Query) -> Result<Response, Error> {
        Ok(json_response(serde_json::to_vec(&self.0)?))
    }
}

pub(crate) struct List<T>(pub Vec<T>);

impl<T> List<T> {
    /// For a list that the path has narrowed to one item or none.
    pub fn into_one(mut self) -> Result<One<T>, Error> {
        self.0.pop().map(One).ok_or_else(Error::not_found)
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T: Listed + JsonSchema + Send + 'static> Reply for List<T> {
    const PARAMETERS: &[Parameter] = &listing::PARAMETERS;

    fn outcomes(schemas: &mut SchemaGenerator) -> Vec<Outcome> {
        let forms = [schemas.subschema_for::<Vec<T>>(), schemas.subschema_for::<Page<T>>()];
        vec![(StatusCode::OK, "The list, or with `page` a page of it.", Some(json_schema!({"oneOf": forms})))]
    }

    fn render(self, query: &Query) -> Result<Response, Error> {
        Listing::new(query)?.render(&self.0).map(json_response)
    }
}

pub(crate) struct Done;

impl Reply for Done {
    fn outcomes(_: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![(StatusCode::NO_CONTENT, "Done.", None)]
    }

    fn render(self, _: &Query) -> Result<Response, Error> {
        Ok(StatusCode::NO_CONTENT.into_response())
    }
}

impl Reply for Put {
    fn outcomes(_: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![(StatusCode::CREATED, "Created.", None), (StatusCode::NO_CONTENT, "It existed already.", None)]
    }

    fn render(self, _: &Query) -> Result<Response, Error> {
        Ok(if self == Self::Created { StatusCode::CREATED } else { StatusCode::NO_CONTENT }.into_response())
    }
}

/// Something that now has an address, relative to the request's.
pub(crate) struct Created(pub String);

impl Reply for Created {
    fn outcomes(_: &mut SchemaGenerator) -> Vec<Outcome> {
        vec![(StatusCode::CREATED, "Created, at the address in `Location`.", None)]
    }

    fn render(self, _: &Query) -> Result<Response, Error> {
        Ok((StatusCode::CREATED, [(LOCATION, self.0)]).into_response())
    }
}
