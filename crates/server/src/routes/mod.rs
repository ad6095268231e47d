//! Every route, in one table. `openapi.json` describes each, and a test holds the two together.

mod apply;
mod caller;
mod close_query;
mod cluster_status;
mod console;
mod consume;
mod graph;
mod healthcheck;
mod info;
mod inserts_stream;
mod ksql;
mod metrics;
mod produce;
mod property;
mod query;
mod status;
mod table_rows;
mod terminate;
mod websocket;

use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Router, middleware};
use freshet_session::Role;

use crate::app::App;
use crate::auth;
use crate::error::ApiError;
use crate::origin;
use crate::request::media;

const OPENAPI: &str = include_str!("openapi.json");

pub struct Route {
    pub method: Method,
    /// `{name}` stands for one segment, and `{*name}` for the rest.
    pub path: &'static str,
    /// The least that a caller must have. `None` lets anyone in.
    pub role: Option<Role>,
    handler: fn(MethodFilter) -> MethodRouter<App>,
}

macro_rules! route {
    ($method:ident $path:literal, $role:expr => $handler:expr) => {
        Route { method: Method::$method, path: $path, role: $role, handler: |filter| on(filter, $handler) }
    };
}

const ANYONE: Option<Role> = None;
const READER: Option<Role> = Some(Role::Reader);
const WRITER: Option<Role> = Some(Role::Writer);
const ADMIN: Option<Role> = Some(Role::Admin);

/// All that the server answers. On `/ksql` each statement needs a role of its own too.
pub const ROUTES: &[Route] = &[
    route!(POST "/ksql", READER => ksql::post),
    route!(POST "/query", READER => query::post),
    route!(POST "/query-stream", READER => query::post_stream),
    route!(POST "/close-query", READER => close_query::post),
    route!(POST "/inserts-stream", WRITER => inserts_stream::post),
    route!(GET "/ws/query", READER => websocket::get),
    route!(GET "/status", READER => status::get_all),
    route!(GET "/status/{*commandId}", READER => status::get),
    route!(GET "/", READER => info::get),
    route!(GET "/info", READER => info::get),
    route!(GET "/v1/metadata", READER => info::get_metadata),
    route!(GET "/v1/metadata/id", READER => info::get_metadata_id),
    route!(GET "/healthcheck", ANYONE => healthcheck::get),
    route!(GET "/healthcheck/ready", ANYONE => healthcheck::get_ready),
    route!(GET "/metrics", READER => metrics::get),
    route!(GET "/clusterStatus", READER => cluster_status::get),
    route!(GET "/is_valid_property/{name}", READER => property::get),
    route!(POST "/ksql/terminate", ADMIN => terminate::post),
    route!(GET "/freshet/v1/topics/{topic}/records", READER => consume::get),
    route!(POST "/freshet/v1/topics/{topic}/records", WRITER => produce::post),
    route!(POST "/freshet/v1/table-rows", READER => table_rows::post),
    route!(POST "/freshet/v1/apply", ADMIN => apply::post),
    route!(POST "/freshet/v1/check", ADMIN => apply::check),
    route!(GET "/freshet/v1/graph", READER => graph::get),
    route!(GET "/freshet/v1/caller", READER => caller::get),
    route!(GET "/ui", ANYONE => console::page),
    route!(GET "/ui/", ANYONE => console::without_slash),
    route!(GET "/ui/console.js", ANYONE => console::script),
    route!(GET "/ui/console.css", ANYONE => console::styles),
    route!(GET "/ui/licenses.txt", ANYONE => console::licenses),
    route!(GET "/openapi.json", READER => async || ([(CONTENT_TYPE, media::JSON)], OPENAPI)),
];

pub(crate) fn router(app: &App) -> Router {
    let add = |router: Router<App>, route: &Route| {
        let filter = MethodFilter::try_from(route.method.clone()).expect("routes use HTTP's own methods");
        let mut handler = (route.handler)(filter);
        if let Some(role) = route.role.filter(|_| app.authenticator.is_some()) {
            handler = handler.route_layer(middleware::from_fn_with_state((app.clone(), role), auth::guard));
        }
        router.route(route.path, handler)
    };
    let mut router = ROUTES
        .iter()
        .fold(Router::new(), add)
        .fallback(async |uri: Uri| ApiError::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        });
    if let Some(cors) = origin::cors(&app.engine.settings().cors) {
        router = router.layer(cors);
    }
    router.with_state(app.clone())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_openapi_description_has_exactly_the_routes() {
        let description: Value = serde_json::from_str(OPENAPI).unwrap();
        let described = description["paths"].as_object().unwrap().iter().flat_map(|(path, operations)| {
            operations.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
        });
        let routed = ROUTES.iter().map(|route| format!("{} {}", route.method, route.path.replace('*', "")));
        assert_eq!(described.collect::<BTreeSet<_>>(), routed.collect());
        assert_eq!(description["info"]["version"], env!("CARGO_PKG_VERSION"));
    }
}
