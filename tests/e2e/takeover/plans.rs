//! Builds the plans that ksqlDB would store, as far as a takeover reads them.

use serde_json::{Value, json};

/// A stream or table with one `STRING` key in the `KAFKA` format.
#[derive(Clone)]
pub struct Source {
    pub name: &'static str,
    pub is_table: bool,
    pub key: &'static str,
    /// Such as `A STRING, B BIGINT`.
    pub values: &'static str,
    pub topic: String,
    pub format: &'static str,
    pub window: Value,
}

fn step(kind: &str, context: &str, mut fields: Value) -> Value {
    fields["@type"] = kind.into();
    fields["properties"] = json!({"queryContext": context});
    fields
}

fn select(context: &str, input: Value, key: &str, items: Vec<String>) -> Value {
    step("streamSelectV1", context, json!({"source": input, "keyColumnNames": [key], "selectExpressions": items}))
}

impl Source {
    fn kind(&self) -> &'static str {
        if self.is_table { "TABLE" } else { "STREAM" }
    }

    fn formats(&self) -> Value {
        json!({"keyFormat": {"format": "KAFKA", "properties": {}}, "valueFormat": {"format": self.format}})
    }

    fn schema(&self) -> String {
        format!("{} STRING KEY, {}", self.key, self.values)
    }

    fn ddl(&self) -> Value {
        json!({
            "@type": if self.is_table { "createTableV1" } else { "createStreamV1" },
            "sourceName": self.name,
            "schema": self.schema(),
            "topicName": self.topic,
            "formats": self.formats(),
            "windowInfo": self.window,
        })
    }

    pub fn declaration(&self) -> Value {
        let Source { name, key, values, topic, format, .. } = self;
        let (kind, primary) = (self.kind(), if self.is_table { "PRIMARY " } else { "" });
        let with = format!("KAFKA_TOPIC='{topic}', KEY_FORMAT='KAFKA', VALUE_FORMAT='{format}'");
        let text = format!("CREATE {kind} {name} ({key} STRING {primary}KEY, {values}) WITH ({with});");
        json!({"@type": "ksqlPlanV1", "statementText": text, "ddlCommand": self.ddl(), "queryPlan": null})
    }

    /// The plan of `CREATE ... AS select`. `steps` are those before the projection.
    pub fn created_as(&self, number: usize, select: &str, steps: Value) -> Value {
        let id = format!("C{}AS_{}_{number}", &self.kind()[..1], self.name);
        let text = format!("CREATE {} {} WITH (KAFKA_TOPIC='{}') AS {select}", self.kind(), self.name, self.topic);
        let sink = step(
            "streamSinkV1",
            self.name,
            json!({"source": step("streamSelectV1", "Project", json!({"source": steps}))}),
        );
        let query = json!({"sink": self.name, "physicalPlan": sink, "queryId": id, "runtimeId": null});
        json!({"@type": "ksqlPlanV1", "statementText": text, "ddlCommand": self.ddl(), "queryPlan": query})
    }

    pub fn read(&self, context: &str) -> Value {
        let mut fields = json!({"topicName": self.topic, "sourceSchema": self.schema(), "pseudoColumnVersion": 1});
        (fields["formats"], fields["stateStoreFormats"]) = (self.formats(), self.formats());
        step(if self.is_table { "tableSourceV2" } else { "streamSourceV1" }, &format!("{context}/Source"), fields)
    }

    /// The `Left` or `Right` of a join.
    pub fn side(&self, side: &str, alias: &str, new_key: Option<&str>) -> Value {
        let mut input = self.read(&format!("KafkaTopic_{side}"));
        if let Some(key) = new_key {
            input = step(
                "streamSelectKeyV2",
                &format!("{side}SourceKeyed"),
                json!({"source": input, "keyExpression": [key]}),
            );
        }
        let names = self.values.split(", ").filter_map(|column| column.split(' ').next());
        let names = names.chain(["ROWTIME", "ROWPARTITION", "ROWOFFSET", self.key]);
        let key = format!("{alias}_{}", new_key.unwrap_or(self.key));
        select(
            &format!("PrependAlias{side}"),
            input,
            &key,
            names.map(|name| format!("{name} AS {alias}_{name}")).collect(),
        )
    }

    /// `kind` is such as `streamTable`.
    pub fn join(&self, kind: &str, left: Value, right: Value) -> Value {
        let mut fields = json!({"leftSource": left, "rightSource": right});
        for name in ["internalFormats", "leftInternalFormats", "rightInternalFormats"] {
            fields[name] = self.formats();
        }
        step(&format!("{kind}JoinV1"), "Join", fields)
    }

    /// `columns` begin with the one to group by.
    pub fn aggregate(&self, columns: &[&str], functions: &[&str]) -> Value {
        let items = columns.iter().map(|name| format!("{name} AS {name}")).collect();
        let input = select("Aggregate/Prepare", self.read("KsqlTopic"), self.key, items);
        let mut grouping = json!({"source": input, "internalFormats": self.formats()});
        let kind = match (self.is_table, columns[0] == self.key) {
            (false, true) => "streamGroupByKeyV1",
            (is_table, _) => {
                grouping["groupByExpressions"] = json!([columns[0]]);
                if is_table { "tableGroupByV2" } else { "streamGroupByV2" }
            }
        };
        let fields = json!({
            "source": step(kind, "Aggregate/GroupBy", grouping),
            "internalFormats": self.formats(),
            "nonAggregateColumns": columns,
            "aggregationFunctions": functions,
        });
        step(if self.is_table { "tableAggregateV1" } else { "streamAggregateV1" }, "Aggregate/Aggregate", fields)
    }
}
