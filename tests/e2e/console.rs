//! The web console, in Chromium. Each test gives a program in `tests/clients/console` a server of its own.

use std::io::Write;
use std::process::Command;

use freshet_log::{KafkaLog, KafkaSettings, Log as _, Receipts, Record, TopicPartition, Writer};
use freshet_types::PartitionId;

use crate::authentication::{PASSWORD, guarded_server};
use crate::clients::script;
use crate::harness::issuer::{Issuer, SigningKey, now};
use crate::harness::service::Service;
use crate::harness::{Log, Process, ROOT, Server, executable, kafka_tools, wait_until};

#[track_caller]
pub fn browse(program: &str, server: &Server, arguments: &[&str]) {
    let program = format!("build/console/{program}.js");
    print!("{}", script("node.sh", &[&["node", &program, &server.url], arguments].concat()));
}

/// A program that stops at times, and asks for what only the test can do.
struct Dialogue(Process);

impl Dialogue {
    fn start(program: &str, server: &Server, arguments: &[&str]) -> Dialogue {
        let mut command = Command::new(format!("{ROOT}/scripts/node.sh"));
        command.args(["node", &format!("build/console/{program}.js"), &server.url]).args(arguments);
        Dialogue(Process::start(&mut command))
    }

    #[track_caller]
    fn answer(&mut self, question: &str, answer: impl FnOnce() -> String) {
        assert_eq!(self.0.next_line(), question, "{}", self.0.stderr());
        writeln!(self.0.stdin(), "{}", answer()).unwrap();
    }

    #[track_caller]
    fn finish(mut self) {
        self.0.finish().success();
    }
}

#[test]
fn a_pipeline_is_created_watched_and_managed() {
    browse("pipeline", &Server::start(Log::Embedded), &[]);
}

#[test]
fn both_views_of_the_boat_example_show_types_and_rates() {
    browse("boat", &Server::start(Log::Embedded), &[]);
}

#[test]
fn names_and_values_stay_text_in_the_page_and_in_rendered_exports() {
    browse("markup", &Server::start(Log::Embedded), &[]);
}

#[test]
fn fifty_thousand_rows_a_second_take_bounded_memory() {
    browse("flood", &Server::start(Log::Embedded), &[]);
}

#[test]
fn a_graph_of_a_hundred_queries_is_readable() {
    browse("large_graph", &Server::start(Log::Embedded), &[]);
}

#[test]
fn a_password_or_a_token_logs_in_and_a_reader_is_told_of_roles() {
    let (issuer, key) = (Issuer::start(), SigningKey::new("key", "ES256"));
    issuer.publish(&[&key]);
    let [url, audience] = issuer.settings();
    let (server, _passwords) = guarded_server(&[&url, &audience]);
    browse("login", &server, &[PASSWORD, &key.sign(&issuer.claims("admin"))]);
}

#[test]
fn typing_completes_on_tab_and_a_script_says_what_ran() {
    browse("typing", &Server::start(Log::Embedded), &[]);
}

#[test]
fn results_are_exported_opened_and_charted_on_any_screen() {
    browse("results", &Server::start(Log::Embedded), &[executable().to_str().unwrap()]);
}

#[test]
fn samples_losses_rates_and_failures_are_shown_as_they_are() {
    browse("truth", &Server::start(Log::Embedded), &[]);
}

#[test]
fn a_watermark_names_who_holds_it_back_and_a_stopping_record_is_skipped() {
    browse("progress", &Server::start(Log::Embedded), &[]);
}

#[test]
fn a_backfill_shows_its_progress_and_can_be_cancelled() {
    browse("backfill", &Server::start(Log::Embedded), &[]);
}

#[test]
fn a_token_expires_and_the_next_person_sees_nothing_of_the_last() {
    /// How long the server takes a token after its `exp`.
    const LEEWAY: u64 = 30;
    let (issuer, key) = (Issuer::start(), SigningKey::new("key", "ES256"));
    issuer.publish(&[&key]);
    let [url, audience] = issuer.settings();
    let (server, _passwords) = guarded_server(&[&url, &audience]);
    let token = |subject: Option<&str>, seconds: u64| {
        let mut claims = issuer.claims("admin");
        claims["exp"] = (now() + seconds - LEEWAY).into();
        match subject {
            Some(subject) => claims["sub"] = subject.into(),
            None => _ = claims.as_object_mut().unwrap().remove("sub"),
        }
        key.sign(&claims)
    };
    let lasting = [Some("ana"), Some("ben"), None].map(|subject| token(subject, 3600));
    let mut browser = Dialogue::start("expiry", &server, &lasting.each_ref().map(String::as_str));
    browser.answer("a brief token of ana", || token(Some("ana"), 6));
    browser.answer("a brief token of ana", || token(Some("ana"), 4));
    browser.finish();
}

/// A restore waits for an open transaction in its changelog. Without one it may end before any report shows it.
fn hold_restores(server: &Server) -> Box<dyn Writer> {
    let changelog = format!("{}-0-changelog", server.query("TOTALS")["consumerGroupId"].as_str().unwrap());
    let mut settings = KafkaSettings::new(&kafka_tools::broker());
    settings.set("transaction.timeout.ms", "300000").unwrap();
    let log = KafkaLog::connect(&settings).unwrap();
    let mut writer = log.writer("console-holds-restores").unwrap();
    let output = writer.open_output(&changelog, Receipts::None).unwrap();
    for partition in (0..4).map(PartitionId) {
        writer.send(output, partition, &Record { key: Some(b"never committed"), ..Record::default() }).unwrap();
        wait_until("the transaction is open", || {
            let bounds = log.bounds(&TopicPartition::new(&changelog, partition)).unwrap();
            bounds.stable_end < bounds.end
        });
    }
    writer
}

#[test]
fn kafka_counts_are_those_sent_and_servers_restore_stand_by_and_go() {
    let service = Service::new("console", &["num.standby.replicas=1", "session.timeout.ms=8000"]);
    let first = service.start_server();
    let mut second = None;
    let mut browser = Dialogue::start("cluster", &first, &[]);
    browser.answer("a second server, held while it restores", || {
        let mut open = hold_restores(&first);
        let server = second.insert(service.start_server());
        wait_until("it restores", || {
            let query = first.query("TOTALS");
            let mut tasks = query["hosts"][1]["tasks"].as_array().into_iter().flatten();
            tasks.any(|task| task["role"] == "RESTORING" && task["changelog"]["lag"].as_u64() > Some(0))
        });
        server.process.signal("STOP");
        open.abort().unwrap();
        server.host().to_owned()
    });
    let mut second = second.unwrap();
    browser.answer("let it go on", || {
        second.process.signal("CONT");
        first.wait_for_spread("TOTALS", 4, 2);
        String::new()
    });
    browser.answer("kill it", || {
        assert!(second.counter("records-read") > 0);
        second.kill();
        String::new()
    });
    browser.finish();
}
