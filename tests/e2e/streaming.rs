//! `/query-stream`, `/inserts-stream`, `/close-query`, `/ws/query` and `PRINT`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::blocking::{Client, Response};
use reqwest::{Method, Url, Version};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::harness::{Log, PATIENCE, Server, assert_contains, wait_until};

const DELIMITED: &str = "application/vnd.ksqlapi.delimited.v1";

on_both_logs!(rows_are_inserted_and_read_on_both_http_versions, a_topic_is_printed);

fn with_scores(log: Log, kind: &str, topic: &str) -> Server {
    let (server, key) = (Server::start(log), if kind == "TABLE" { "PRIMARY KEY" } else { "KEY" });
    server.ksql(&format!(
        "CREATE {kind} scores (id STRING {key}, `points` INT) WITH (KAFKA_TOPIC='{topic}', VALUE_FORMAT='JSON', PARTITIONS=1);"
    ));
    server
}

fn post(server: &Server, path: &str, accept: &str, body: impl ToString) -> Response {
    server.request(Method::POST, path).header("Accept", accept).body(body.to_string()).send().unwrap()
}

fn lines(response: Response) -> impl Iterator<Item = Value> {
    BufReader::new(response).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

fn rows_are_inserted_and_read_on_both_http_versions(log: Log) {
    let server = with_scores(log, "STREAM", "streamed_scores");
    let builder = || Client::builder().no_proxy().timeout(PATIENCE);
    for (client, version) in [(builder(), Version::HTTP_11), (builder().http2_prior_knowledge(), Version::HTTP_2)] {
        let client = client.build().unwrap();
        let post = |path: &str, body: String| {
            let response = client.post(format!("{}{path}", server.url)).body(body).send().unwrap();
            assert_eq!((response.status().as_u16(), response.version()), (200, version), "{path}");
            response
        };
        let mut rows = lines(post("/query-stream", json!({"sql": "SELECT * FROM scores EMIT CHANGES"}).to_string()));
        let header = rows.next().unwrap();
        assert_eq!(
            (&header["columnNames"], &header["columnTypes"]),
            (&json!(["ID", "points"]), &json!(["STRING", "INTEGER"]))
        );
        let acks = post(
            "/inserts-stream",
            "{\"target\":\"Scores\"}\n{\"id\":\"a\",\"`points`\":1}\r\n\n{\"ID\":\"b\"}".into(),
        );
        assert_eq!(lines(acks).collect::<Vec<_>>(), [0, 1].map(|seq| json!({"status": "ok", "seq": seq})));
        assert_eq!([rows.next().unwrap(), rows.next().unwrap()], [json!(["a", 1]), json!(["b", null])]);
        post("/close-query", json!({"queryId": header["queryId"]}).to_string());
        assert_eq!(rows.next(), None);
        let pulled: Value =
            post("/query", json!({"ksql": "SELECT id FROM scores LIMIT 1;"}).to_string()).json().unwrap();
        assert_eq!(pulled[1], json!({"row": {"columns": ["a"]}}));
    }
}

#[test]
fn accept_chooses_the_form_of_the_rows() {
    let server = with_scores(Log::Embedded, "STREAM", "scores");
    server.ksql("INSERT INTO scores VALUES ('a', 1);");
    let ask = |accept| post(&server, "/query-stream", accept, json!({"sql": "SELECT * FROM scores;"}));
    let json = |accept| ask(accept).json::<Value>().unwrap();
    let header = json!({"queryId": null, "columnNames": ["ID", "points"], "columnTypes": ["STRING", "INTEGER"]});
    assert_eq!(json("application/json"), json!([header, ["a", 1]]));
    assert_eq!(json("application/vnd.ksql.v1+json")[1], json!({"row": {"columns": ["a", 1]}}));
    let protobuf = json("application/vnd.ksql.v1+protobuf");
    assert_contains(protobuf[0]["header"]["protoSchema"].as_str().unwrap(), "int32 points = 2;");
    // 0A 01 61 10 01
    assert_eq!(protobuf[1], json!({"row": {"protobufBytes": "CgFhEAE="}}));
    assert_eq!(ask("text/html").status(), 406);
}

#[test]
fn a_tables_deletes_are_hidden_unless_the_request_asks() {
    let server = with_scores(Log::Embedded, "TABLE", "scores");
    server.produce("scores", "a|{\"points\":1}\na|null\nb|{\"points\":2}\n");
    let second_row = |properties| {
        let body = json!({"sql": "SELECT * FROM scores EMIT CHANGES LIMIT 2;", "properties": properties});
        lines(post(&server, "/query-stream", DELIMITED, body)).nth(2).unwrap()
    };
    assert_eq!(second_row(json!({})), json!(["b", 2]));
    let deleted = json!({"row": {"columns": ["a", null], "tombstone": true}});
    assert_eq!(second_row(json!({"freshet.query.stream.deletes": true})), deleted);
}

#[test]
fn inserts_end_at_the_first_wrong_row() {
    let server = with_scores(Log::Embedded, "TABLE", "scores");
    let insert = |target: &str, rows: &str| {
        let response =
            post(&server, "/inserts-stream", "application/json", format!("{}\n{rows}", json!({"target": target})));
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    for (wrong, cause) in
        [(r#"{"id":"x","points":"many"}"#, "points"), ("{}", "ID needs a value"), ("null", "object"), ("{", "")]
    {
        let (_, acks) = insert("scores", &format!("{{\"id\":\"a\"}}\n{wrong}\n{{\"id\":\"never\"}}\n"));
        assert_eq!((acks.as_array().unwrap().len(), &acks[0]["status"]), (2, &json!("ok")), "{acks}");
        assert_eq!(
            [&acks[1]["status"], &acks[1]["seq"], &acks[1]["error_code"]],
            [&json!("error"), &json!(1), &json!(40000)]
        );
        assert_contains(acks[1]["message"].as_str().unwrap(), cause);
    }
    assert_eq!(server.consume("scores"), "a|{\"points\":null}\n".repeat(4));
    assert_eq!(insert("`SCORES`", ""), (200, json!([])));
    let (status, refusal) = insert("scoers", "");
    assert_eq!(status, 400);
    assert_contains(refusal["message"].as_str().unwrap(), "did you mean SCORES?");
}

#[test]
fn each_insert_is_acknowledged_while_its_request_is_open() {
    let server = with_scores(Log::Embedded, "STREAM", "scores");
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut reply = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
    write!(socket, "POST /inserts-stream HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
    let mut send = |text: &str| write!(socket, "{:x}\r\n{text}\r\n", text.len()).unwrap();
    send("{\"target\":\"scores\"}\n");
    for seq in 0..3 {
        send("{\"id\":");
        send("\"a\"}\n");
        assert_eq!(reply.find(|line| line.starts_with('{')).unwrap(), json!({"status": "ok", "seq": seq}).to_string());
    }
}

#[test]
fn a_client_may_send_all_its_rows_before_it_reads_an_acknowledgement() {
    // Their acknowledgements are more than the sockets between us can hold.
    const ROWS: usize = 400_000;
    let server = with_scores(Log::Embedded, "STREAM", "scores");
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let body = "{\"target\":\"scores\"}\n".to_owned() + &format!("{{}}{:100}\n", "").repeat(ROWS);
    write!(socket, "POST /inserts-stream HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    assert_eq!(BufReader::new(socket).lines().filter(|line| line.as_ref().unwrap().contains("\"ok\"")).count(), ROWS);
}

#[test]
fn a_websocket_carries_a_query_or_its_refusal() {
    let server = with_scores(Log::Embedded, "STREAM", "scores");
    let connect = |sql: &str| {
        let base = format!("{}/ws/query", server.url.replace("http", "ws"));
        let url = Url::parse_with_params(&base, [("request", json!({"ksql": sql}).to_string())]).unwrap();
        let mut socket = tungstenite::connect(url.as_str()).unwrap().0;
        std::iter::from_fn(move || socket.read().ok()).filter_map(|message| match message {
            Message::Text(text) => Some(serde_json::from_str::<Value>(&text).unwrap()),
            Message::Close(frame) => Some(u16::from(frame.unwrap().code).into()),
            _ => None,
        })
    };
    let mut limited = connect("SELECT * FROM scores EMIT CHANGES LIMIT 1;");
    assert_eq!(limited.next().unwrap()[1]["name"], "points");
    server.ksql("INSERT INTO scores VALUES ('a', 1);");
    let expected = [json!({"row": {"columns": ["a", 1]}}), json!({"finalMessage": "Limit Reached"}), json!(1000)];
    assert_eq!(limited.collect::<Vec<_>>(), expected);

    let refused: Vec<_> = connect("SELECT nothing FROM scores;").collect();
    assert_eq!((&refused[0]["errorMessage"]["error_code"], &refused[1]), (&json!(40001), &json!(1003)));

    let mut abandoned = connect("SELECT * FROM scores EMIT CHANGES;");
    abandoned.next().unwrap();
    assert_eq!(server.open_queries(), 1);
    drop(abandoned);
    wait_until("the query is gone", || server.open_queries() == 0);
}

fn a_topic_is_printed(log: Log) {
    let server = with_scores(log, "STREAM", "printed_scores");
    server.ksql("INSERT INTO scores (ROWTIME, id, `points`) VALUES (1500, 'ana', 1);");
    server.produce("printed_scores", "skipped|{}\nbell\x07|null\n");
    let print = json!({"ksql": "PRINT 'printed_scores' FROM BEGINNING INTERVAL 2 LIMIT 2;"});
    let text = post(&server, "/query", "*/*", &print).text().unwrap();
    let first = "rowtime: 1970/01/01 00:00:01.500 Z, key: ana, value: {\"points\":1}, partition: 0\n";
    assert!(
        text.starts_with(&format!("Key format: KAFKA_STRING\nValue format: JSON or KAFKA_STRING\n{first}")),
        "{text}"
    );
    assert!(text.ends_with("key: bell\\u0007, value: <null>, partition: 0\n"), "{text}");

    let text = post(&server, "/query-stream", DELIMITED, &print).text().unwrap();
    assert!(text.starts_with(first) && text.lines().count() == 2, "{text}");
    assert_eq!(post(&server, "/query-stream", "application/json", &print).status(), 406);

    let following = post(&server, "/query", "*/*", json!({"ksql": "PRINT printed_scores LIMIT 1;"}));
    server.produce("printed_scores", "new|7\n");
    assert_contains(&following.text().unwrap(), "key: new, value: 7,");
}
