//! The Postgres protocol, with real and unmodified clients. The programs are in `tests/clients`.

mod bad_clients;
mod catalog;
mod drivers;
mod logins;
mod psql;
mod tokio_driver;

use std::process::Command;

use serde_json::json;

use crate::harness::{Finished, Log, Server, run, wait_for_rows};

/// What the drivers' programs expect to find.
const SHOP: &str = "
    CREATE STREAM everything (id INT KEY, b BOOLEAN, i INT, l BIGINT, d DOUBLE, n DECIMAL(30, 4), s STRING, y BYTES,
      day DATE, t TIME, ts TIMESTAMP, a ARRAY<STRING>, m MAP<STRING, INT>, r STRUCT<city STRING, zip INT>)
      WITH (KAFKA_TOPIC='everything', VALUE_FORMAT='JSON', PARTITIONS=1);
    CREATE TABLE prices (item STRING PRIMARY KEY, cents INT)
      WITH (KAFKA_TOPIC='prices', VALUE_FORMAT='JSON', PARTITIONS=1);
    CREATE TABLE latest AS SELECT * FROM prices;
    INSERT INTO prices VALUES ('tea', 250);
    INSERT INTO prices VALUES ('it''s', 1);";

trait Refused {
    /// The message of a `psql` that has failed. Its exit code says at what.
    fn refusal(self) -> String;
}

impl Refused for Finished {
    #[track_caller]
    fn refusal(self) -> String {
        assert!(matches!(self.code, Some(1..=3)), "{}", String::from_utf8_lossy(&self.stdout));
        self.stderr
    }
}

struct Front {
    server: Server,
    port: u16,
}

impl Front {
    fn start(settings: &[&str]) -> Front {
        let server = Server::start_with(Log::Embedded, |command| {
            command
                .args(["--pg-listen", "127.0.0.1:0"])
                .args(settings.iter().map(|setting| format!("--set={setting}")));
        });
        let line = server.process.next_line();
        let port = line.strip_prefix("Freshet is listening on postgresql://127.0.0.1:").unwrap().parse().unwrap();
        Front { server, port }
    }

    fn with_shop(settings: &[&str]) -> Front {
        let front = Front::start(settings);
        front.server.ksql(SHOP);
        wait_for_rows(&front.server, "SELECT COUNT(*) FROM latest;", json!([[2]]));
        front
    }

    fn url(&self) -> String {
        format!("postgresql://ann@127.0.0.1:{}/freshet", self.port)
    }

    /// It prints each row as a line, with `|` between the values, and stops at an error. `more` is as in `user=ann`.
    fn psql_with(&self, more: &str) -> Command {
        let mut psql = Command::new("psql");
        psql.args(["-XwAt", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=verbose"]).env("PGCLIENTENCODING", "UTF8");
        psql.arg(format!("host=127.0.0.1 port={} user=ann dbname=freshet {more}", self.port)).env("LC_ALL", "C");
        psql
    }

    fn psql(&self, script: &str) -> Finished {
        run(&mut self.psql_with(""), script)
    }
}
