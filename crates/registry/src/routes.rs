//! Each route, and its JSON.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Path, Query, Request, State};
use axum::http::{Uri, header};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use freshet_formats::registry::{BuiltInRegistry, Registry, Schema, SchemaId};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::refusal::{Code, Refusal};

type Store = State<Arc<BuiltInRegistry>>;
type Reply = Result<Json<Value>, Refusal>;

pub(crate) fn router(registry: BuiltInRegistry) -> Router {
    Router::new()
        .route("/schemas/types", get(async || Json(["JSON", "PROTOBUF", "AVRO"])))
        .route("/schemas/ids/{id}", get(schema_by_id))
        .route("/subjects", get(async |State(registry): Store| Json(registry.subjects())))
        .route("/subjects/{subject}", post(look_up).delete(delete_subject))
        .route("/subjects/{subject}/versions", get(list_versions).post(register))
        .route("/subjects/{subject}/versions/{version}", get(schema_by_version))
        .fallback(async |uri: Uri| Code::NoRoute.because(format!("this registry does not serve {}", uri.path())))
        .layer(middleware::map_request(refuse_web_pages))
        .with_state(Arc::new(registry))
}

/// There is no password, so any page in the user's browser could otherwise change schemas.
async fn refuse_web_pages(request: Request) -> Result<Request, Refusal> {
    match request.headers().contains_key(header::ORIGIN) {
        true => Err(Code::Forbidden.because("web pages may not call this registry")),
        false => Ok(request),
    }
}

#[derive(Default, Deserialize)]
struct Spelling {
    format: Option<String>,
}

impl Spelling {
    fn of(&self, schema: Schema, registry: &BuiltInRegistry) -> Result<Value, Refusal> {
        Ok(json!(if self.format.as_deref() == Some("serialized") { schema.serialized(registry)? } else { schema }))
    }
}

async fn schema_by_id(State(registry): Store, Path(id): Path<String>, Query(spelling): Query<Spelling>) -> Reply {
    let missing = || Code::NoSchema.because(format!("there is no schema with id {id}"));
    let schema = registry.schema(SchemaId(id.parse().map_err(|_| missing())?))?.ok_or_else(missing)?;
    spelling.of(schema, &registry).map(Json)
}

async fn list_versions(State(registry): Store, Path(subject): Path<String>) -> Reply {
    Ok(Json((1..=versions(&registry, &subject)?.len()).collect()))
}

async fn schema_by_version(
    State(registry): Store,
    Path((subject, version)): Path<(String, String)>,
    Query(spelling): Query<Spelling>,
) -> Reply {
    let invalid = || Code::InvalidVersion.because(format!("'{version}' is not a version: give 1 or more, or latest"));
    let number = match version.as_str() {
        "latest" | "-1" => versions(&registry, &subject)?.len(),
        _ => version.parse().ok().filter(|&number| number > 0).ok_or_else(invalid)?,
    };
    describe(&registry, &subject, number, &spelling)
}

async fn register(State(registry): Store, Path(subject): Path<String>, body: Bytes) -> Reply {
    let schema = parse(&body)?;
    schema.check_syntax(&*registry)?;
    registry.register(&subject, &schema, None)?;
    find(&registry, &subject, &schema, &Spelling::default())
}

async fn look_up(
    State(registry): Store,
    Path(subject): Path<String>,
    Query(spelling): Query<Spelling>,
    body: Bytes,
) -> Reply {
    find(&registry, &subject, &parse(&body)?, &spelling)
}

async fn delete_subject(State(registry): Store, Path(subject): Path<String>) -> Reply {
    let count = versions(&registry, &subject)?.len();
    registry.delete_subject(&subject).map_err(|error| Code::StillReferenced.unless_store_failed(error))?;
    Ok(Json((1..=count).collect()))
}

fn parse(body: &[u8]) -> Result<Schema, Refusal> {
    serde_json::from_slice(body).map_err(|error| Code::InvalidSchema.because(format!("the body is no schema: {error}")))
}

fn versions(registry: &BuiltInRegistry, subject: &str) -> Result<Vec<SchemaId>, Refusal> {
    let ids = Some(registry.versions(subject)).filter(|ids| !ids.is_empty());
    ids.ok_or_else(|| Code::NoSubject.because(format!("there is no subject {subject}")))
}

fn find(registry: &BuiltInRegistry, subject: &str, schema: &Schema, spelling: &Spelling) -> Reply {
    for (number, id) in (1..).zip(versions(registry, subject)?) {
        if registry.schema(id)?.as_ref() == Some(schema) {
            return describe(registry, subject, number, spelling);
        }
    }
    Err(Code::NoSchema.because(format!("no version of {subject} has this schema")))
}

/// `number` counts from 1.
fn describe(registry: &BuiltInRegistry, subject: &str, number: usize, spelling: &Spelling) -> Reply {
    let missing = || Code::NoVersion.because(format!("{subject} has no version {number}"));
    let id = *versions(registry, subject)?.get(number - 1).ok_or_else(missing)?;
    let mut reply = spelling.of(registry.schema(id)?.ok_or_else(missing)?, registry)?;
    (reply["subject"], reply["version"], reply["id"]) = (json!(subject), json!(number), json!(id));
    Ok(Json(reply))
}
