//! `EXPLAIN`, and the graphs that the console draws.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::service::Service;
use crate::harness::{Log, Server, assert_contains, wait_for_value, wait_until};

fn pipeline(topic: &str) -> String {
    format!(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM clicks (id STRING KEY, page STRING, n INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=4);
         CREATE TABLE views WITH (KAFKA_TOPIC='{topic}_views') AS SELECT page, SUM(n) AS total FROM clicks WHERE n > 3 GROUP BY page;"
    )
}

/// 100 records, of which the filter passes 60.
fn clicks() -> String {
    (0..100).map(|number| format!("{number}|{{\"page\":\"p{}\",\"n\":{}}}\n", number % 7, number % 10)).collect()
}

fn graph(server: &Server, parameters: &str) -> Value {
    let response = server.request(Method::GET, &format!("/freshet/v1/graph?{parameters}")).send().unwrap();
    response.error_for_status().unwrap().json().unwrap()
}

/// Each as `FROM > TO`, with its count or what it does to a store.
fn edges(graph: &Value) -> Vec<String> {
    let name = |id: &Value| graph["nodes"][id.as_u64().unwrap() as usize]["name"].as_str().unwrap();
    let text = |edge: &Value| {
        let label =
            if edge["kind"] == "rows" { edge["rows"].to_string() } else { edge["kind"].as_str().unwrap().into() };
        format!("{} > {} {label}", name(&edge["from"]), name(&edge["to"]))
    };
    graph["edges"].as_array().unwrap().iter().map(text).collect()
}

fn node<'a>(graph: &'a Value, name: &str) -> &'a Value {
    graph["nodes"].as_array().unwrap().iter().find(|node| node["name"] == name).unwrap()
}

const COUNTED: [&str; 5] = [
    "READ > FILTER 100",
    "FILTER > GROUP BY 60",
    "GROUP BY > AGGREGATE 60",
    "AGGREGATE > PROJECT 60",
    "PROJECT > WRITE 60",
];

#[test]
fn each_edge_counts_its_rows_and_a_step_shows_its_drops_and_lag() {
    let server = Server::start(Log::Embedded);
    server.ksql(&pipeline("clicks"));
    server.produce("clicks", &clicks());
    wait_until("every edge has its count", || edges(&graph(&server, "query=CTAS_VIEWS_0")) == COUNTED);

    server.produce("clicks", "a|broken\nb|{\"n\":9}\n");
    wait_until("the drops are shown", || {
        let steps = graph(&server, "query=CTAS_VIEWS_0");
        node(&steps, "READ")["drops"] == json!({"skipped-undecodable": 1})
            && node(&steps, "GROUP BY")["drops"] == json!({"dropped-null-key": 1})
    });
    let stages = graph(&server, "query=CTAS_VIEWS_0&view=stages");
    assert_eq!([&node(&stages, "FILTER")["stage"], &node(&stages, "AGGREGATE")["stage"]], [0, 1]);
    let stages = edges(&stages).join("\n");
    for part in [
        "-repartition > AGGREGATE 60",
        "AGGREGATE > aggregates writes",
        "aggregates > AGGREGATE reads",
        "-changelog writes",
    ] {
        assert_contains(&stages, part);
    }

    server.ksql("PAUSE CTAS_VIEWS_0;");
    server.produce("clicks", &clicks());
    wait_until("the lag is shown", || node(&graph(&server, ""), "CTAS_VIEWS_0")["lag"] == 100);
}

#[test]
fn kafka_counts_are_those_of_all_servers() {
    let service = Service::new("graph_", &[]);
    let servers = [service.start_server(), service.start_server()];
    servers[0].ksql(&pipeline("graph_clicks"));
    servers[0].wait_for_spread("VIEWS", 8, 2);
    servers[0].produce("graph_clicks", &clicks());
    for server in &servers {
        wait_until("every edge has its count", || edges(&graph(server, "query=CTAS_VIEWS_0")) == COUNTED);
        assert!(server.counter("records-read") < 100);
    }
}

#[test]
fn joins_that_are_created_after_their_data_count_each_row_and_those_with_no_partner() {
    let server = Server::start(Log::Embedded);
    let with = |topic| format!("WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=2, TIMESTAMP='at');");
    let declarations = [
        ("STREAM orders (id STRING KEY, at BIGINT)", "orders"),
        ("STREAM payments (id STRING KEY, at BIGINT)", "payments"),
        ("STREAM parcels (id STRING KEY, at BIGINT)", "parcels"),
        ("TABLE paid (id STRING PRIMARY KEY, at BIGINT)", "known"),
        ("GLOBAL TABLE all_paid (id STRING PRIMARY KEY, at BIGINT)", "known"),
    ];
    server.ksql(&declarations.map(|(source, topic)| format!("CREATE {source} {}", with(topic))).concat());
    let send = |topic, keys: std::ops::Range<u32>, at: u32| {
        server.produce(topic, &String::from_iter(keys.map(|key| format!("k{key}|{{\"at\":{at}}}\n"))));
    };
    // 30 of the 100 orders have a partner: a payment before or after, or three parcels. 7 payments have no order.
    send("known", 70..107, 1000);
    send("payments", 70..80, 1000);
    send("orders", 0..100, 2000);
    send("payments", 80..107, 3000);
    (0..3).for_each(|_| send("parcels", 70..100, 3000));

    let joins = [
        ("JOIN payments r WITHIN 1 HOUR", 30, 77),
        ("LEFT JOIN payments r WITHIN 1 HOUR GRACE PERIOD 1 HOUR", 30, 77),
        ("LEFT JOIN parcels r WITHIN 1 HOUR GRACE PERIOD 1 HOUR", 90, 70),
        ("JOIN all_paid r", 30, 70),
        ("LEFT JOIN all_paid r", 100, 70),
        ("LEFT JOIN paid r", 100, 70),
    ];
    for (number, (join, results, unmatched)) in joins.into_iter().enumerate() {
        let reply = server.ksql(&format!(
            "SET 'auto.offset.reset' = 'earliest';
             CREATE STREAM j{number} AS SELECT l.id, r.at FROM orders l {join} ON l.id = r.id;"
        ));
        let id = reply[0]["commandStatus"]["queryId"].as_str().unwrap();
        let counts = || {
            let (service, steps) = (graph(&server, ""), graph(&server, &format!("query={id}")));
            let of_steps =
                Vec::from_iter(steps["nodes"].as_array().unwrap().iter().filter_map(|it| it.get("unmatched")));
            let ends = [format!("ORDERS > {id} "), format!("{id} > J{number} ")]
                .map(|start| edges(&service).iter().find_map(|edge| edge.strip_prefix(&start)?.parse::<u64>().ok()));
            json!([ends, node(&service, id)["unmatched"], of_steps])
        };
        wait_for_value(join, counts, &json!([[100, results], unmatched, [unmatched]]));
    }
}

#[test]
fn branches_are_counted_apart_and_a_loop_closes_through_its_topic() {
    let server = Server::start(Log::Embedded);
    server.ksql(
        "SET 'auto.offset.reset' = 'earliest';
         CREATE STREAM work (n INT) WITH (KAFKA_TOPIC='work', VALUE_FORMAT='JSON', PARTITIONS=1);
         CREATE STREAM again (n INT) WITH (KAFKA_TOPIC='work', VALUE_FORMAT='JSON');
         CREATE STREAM done (n INT) WITH (KAFKA_TOPIC='done', VALUE_FORMAT='JSON', PARTITIONS=1);
         INSERT FIRST WHEN n > 0 THEN INTO again ELSE INTO done SELECT n - 1 AS n FROM work;
         INSERT INTO work VALUES (4);",
    );
    let parts = ["> AGAIN 3", "AGAIN > work 3", "work > WORK 4", "> DONE 1"];
    wait_until("the loop has ended", || {
        let edges = edges(&graph(&server, ""));
        parts.iter().all(|part| edges.iter().any(|edge| edge.ends_with(part)))
    });
}

#[test]
fn explain_prints_a_tree_with_types_and_exports_a_graph() {
    let server = Server::start(Log::Embedded);
    server.ksql(&pipeline("clicks"));
    let printed = |sql| server.cli(&["-e", sql]).success();
    let tree = printed("EXPLAIN CTAS_VIEWS_0;");
    assert_contains(&tree, "WRITE TABLE VIEWS (topic clicks_views)\n└─ PROJECT ");
    assert_contains(&tree, "\n   │  key: PAGE STRING\n   │  value: TOTAL INTEGER\n");
    assert!(printed("EXPLAIN (FORMAT MERMAID) CTAS_VIEWS_0;").starts_with("flowchart TD\n"));
    assert!(printed("EXPLAIN (FORMAT DOT) SELECT * FROM views EMIT CHANGES;").starts_with("digraph {\n"));
    let exported: Value = serde_json::from_str(&printed("EXPLAIN (FORMAT JSON);")).unwrap();
    assert_eq!(node(&exported, "CTAS_VIEWS_0")["kind"], "query");

    for (sql, part) in [
        ("EXPLAIN (FORMAT SVG);", "MERMAID"),
        ("EXPLAIN (FORMAT DOT) CTAS_VIEW_0;", "did you mean CTAS_VIEWS_0?"),
        ("EXPLAIN (FORMAT DOT) DROP TABLE views;", "runs no query"),
    ] {
        assert_contains(server.post("/ksql", sql).1["message"].as_str().unwrap(), part);
    }
    for (parameters, status) in [("query=none", 404), ("view=none", 400)] {
        let response = server.request(Method::GET, &format!("/freshet/v1/graph?{parameters}")).send().unwrap();
        assert_eq!(response.status(), status);
    }
}
