//! The OpenAPI document, made from the route table and the handlers' types.

use axum::http::{Method, StatusCode};
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use crate::error::Problem;
use crate::preconditions::MAX_MESSAGES;
use crate::route::Route;

/// Requests and responses have their own, as a field with a default is optional only in a request.
struct Schemas {
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

pub(crate) fn document(routes: &[Route]) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|all| all.definitions_path = "/components/schemas".into());
    let requests = settings.clone().with(|requests| requests.inline_subschemas = true).into_generator();
    let mut schemas = Schemas { requests, responses: settings.for_serialize().into_generator() };
    let mut paths = json!({});
    for route in routes {
        paths[format!("/api{}", route.path)][route.method.as_str().to_lowercase()] =
            operation(route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Leveret's management API", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"basic": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"basic": {"type": "http", "scheme": "basic"}},
            "schemas": schemas.responses.take_definitions(true),
        },
    })
}

fn checks_version(route: &Route) -> bool {
    route.versioned.is_some() && !route.method.is_safe()
}

fn operation(route: &Route, schemas: &mut Schemas) -> Value {
    let segments = route.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
    let segments = segments
        .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
    let query = route.handler.parameters.iter().map(|each| {
        json!({"name": each.name, "in": "query", "description": each.description, "schema": {"type": each.kind}})
    });
    let conditions = [
        ("If-Match", "Only if the object has the `ETag` that a `GET` gave. `*` is any."),
        ("If-None-Match", "`*`: only if the object does not exist."),
    ];
    let headers = conditions.into_iter().filter(|_| checks_version(route)).map(|(name, description)| {
        json!({"name": name, "in": "header", "description": description, "schema": {"type": "string"}})
    });
    let mut operation = json!({
        "summary": route.summary,
        "tags": [route.path.split('/').nth(1)],
        "parameters": segments.chain(query).chain(headers).collect::<Vec<_>>(),
        "responses": responses(route, &mut schemas.responses),
    });
    match route.role {
        Some(role) => {
            operation["description"] = format!("Needs the tag `{}`, or a wider one.", role.tag()).into()
        }
        None => operation["security"] = json!([]),
    }
    if let Some((payload, describe)) = route.handler.body {
        let mut content = json!({payload.media_type(): {"schema": describe(&mut schemas.requests)}});
        if payload.is_file() {
            let file = json!({"type": "string", "contentMediaType": payload.media_type()});
            content["multipart/form-data"] =
                json!({"schema": {"type": "object", "properties": {"file": file}}});
        }
        operation["requestBody"] = json!({"content": content});
    }
    operation
}

fn responses(route: &Route, schemas: &mut SchemaGenerator) -> Map<String, Value> {
    let (has_login, has_body) = (route.role.is_some(), route.handler.body.is_some());
    let is_limited = route.handler.parameters.iter().any(|it| it.name == MAX_MESSAGES.name);
    let usual = [
        (has_login, StatusCode::BAD_REQUEST, "The request is wrong; `reason` says how."),
        (has_login, StatusCode::UNAUTHORIZED, "The login failed, or the user may not do this."),
        (route.method != Method::GET, StatusCode::FORBIDDEN, "A page of another site made the request."),
        (route.path.contains('{'), StatusCode::NOT_FOUND, "Something that the path names does not exist."),
        (has_body, StatusCode::REQUEST_TIMEOUT, "The body was too slow to arrive."),
        (
            checks_version(route) || is_limited,
            StatusCode::PRECONDITION_FAILED,
            "A precondition does not hold.",
        ),
        (has_body, StatusCode::PAYLOAD_TOO_LARGE, "The body is too large."),
        (has_login, StatusCode::TOO_MANY_REQUESTS, "Too many logins have failed."),
        (route.needs_running_broker, StatusCode::SERVICE_UNAVAILABLE, "The broker is stopped."),
    ];
    let usual =
        usual.into_iter().filter_map(|(applies, status, meaning)| applies.then_some((status, meaning)));
    let problem = schemas.subschema_for::<Problem>();
    let refusals = usual.chain(route.refusals.iter().copied());
    let refusals = refusals.map(|(status, meaning)| (status, meaning, Some(problem.clone())));
    let describe = |(status, meaning, body): (StatusCode, &str, Option<Schema>)| {
        let mut response = json!({"description": meaning});
        if let Some(schema) = body {
            response["content"] = json_content(&schema);
        }
        (status.as_str().to_owned(), response)
    };
    refusals.chain((route.handler.outcomes)(schemas)).map(describe).collect()
}

fn json_content(schema: &Schema) -> Value {
    json!({"application/json": {"schema": schema}})
}
