//! Gives the planner, which does no I/O, its view of the log's topics.

use std::cell::RefCell;
use std::collections::BTreeMap;

use freshet_log::Log;
use freshet_plan::{Catalog, Planner, TopicSize};

use crate::error::Refusal;
use crate::settings::INTERNAL_PREFIX;
use crate::{Engine, Result, Settings};

impl Engine {
    /// Runs `plan` with a planner. `planned_topics` are taken as created, or deleted, whatever the log says.
    pub(crate) fn with_planner<T>(
        &self,
        catalog: &Catalog,
        settings: &Settings,
        plan: impl FnOnce(&Planner) -> freshet_sql::Result<T>,
    ) -> Result<T, Refusal> {
        plan_on(Some(self.log()), catalog, settings, &BTreeMap::new(), plan)
    }
}

/// As [`Engine::with_planner`]. With no log, the planned topics are all that there are.
pub(crate) fn plan_on<T>(
    log: Option<&dyn Log>,
    catalog: &Catalog,
    settings: &Settings,
    planned_topics: &BTreeMap<String, Option<TopicSize>>,
    plan: impl FnOnce(&Planner) -> freshet_sql::Result<T>,
) -> Result<T, Refusal> {
    let log_failure = RefCell::new(None);
    let topics = |name: &str| {
        freshet_log::check_topic_name(name).map_err(|error| freshet_sql::Error::new(error.to_string()))?;
        // A statement could otherwise write into, or delete, a command topic or a changelog.
        if name.starts_with(INTERNAL_PREFIX) {
            let message = format!("the topic {name} is Freshet's own, so no stream or table can use it");
            return Err(freshet_sql::Error::new(message));
        }
        if let Some(&size) = planned_topics.get(name) {
            return Ok(size);
        }
        let Some(log) = log else { return Ok(None) };
        let topic = log.describe_topic(name).map_err(|error| {
            log_failure.replace(Some(error));
            freshet_sql::Error::new("the log failed")
        })?;
        Ok(topic.map(|topic| TopicSize { partitions: topic.partitions, replicas: topic.replicas }))
    };
    let planned = plan(&Planner { catalog, topics: &topics, defaults: &settings.defaults });
    planned.map_err(|error| log_failure.take().map_or(error.into(), Refusal::from))
}
