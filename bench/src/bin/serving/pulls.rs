//! Pulls by key on a table that is being updated, beside `GET /info` on the same server.
//!
//! The client shares the machine, so it is a bare loop on a socket: a costlier one would bring the two rates together.

use std::convert::Infallible;
use std::io::Write;
use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::Server;
use futures_util::future::try_join_all;
use memchr::memmem;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Options;

const CONNECTIONS: u64 = 32;
const ROUNDS: u64 = 5;
const ROUND: Duration = Duration::from_secs(4);
const UPDATE_INTERVAL: Duration = Duration::from_millis(100);
const UPDATES_AT_ONCE: usize = 1000;
const LOADED_AT_ONCE: u64 = 50_000;

#[derive(Clone, Copy)]
enum Request {
    Info,
    Pull { keys: u64 },
}

pub async fn measure(options: &Options) -> Result<()> {
    let (server, keys) = (options.start_server().await?, options.keys);
    let table =
        "CREATE TABLE users AS SELECT id, COUNT(*) AS visits, LATEST_BY_OFFSET(page) AS page FROM events GROUP BY id;";
    fill_table(&server, table, keys).await?;
    server.query("SELECT * FROM users WHERE id = 'user0';").await?.bytes().await?;

    let began = Instant::now();
    let rounds = async {
        let mut ratios = Vec::new();
        for round in 0..ROUNDS {
            let (info, cpu_before) = (rate(&server, Request::Info, round).await?, server.process.cpu_seconds()?);
            let pulls = rate(&server, Request::Pull { keys }, round).await?;
            let by_cpu = pulls * ROUND.as_secs_f64() / (server.process.cpu_seconds()? - cpu_before);
            println!(
                "  {info:.0} GET /info and {pulls:.0} pulls a second: {:.2}; {by_cpu:.0} pulls a CPU-second",
                pulls / info
            );
            ratios.push(pulls / info);
        }
        Result::Ok(ratios)
    };
    let mut ratios = tokio::select! {
        ratios = rounds => ratios?,
        Err(error) = update(&server, keys) => return Err(error),
    };
    ratios.sort_by(f64::total_cmp);
    let updates = (server.records_written().await? - keys) as f64 / began.elapsed().as_secs_f64();
    println!(
        "Pulls by key reach {:.2} of the rate of GET /info (median), on {keys} keys with {updates:.0} updates a second",
        ratios[ratios.len() / 2]
    );
    Ok(())
}

/// `statement` creates the table `users`, with a row for each key of `events`.
pub async fn fill_table(server: &Server, statement: &str, keys: u64) -> Result<()> {
    server.ksql(statement).await?;
    for first in (0..keys).step_by(LOADED_AT_ONCE as usize) {
        server.produce(first..keys.min(first + LOADED_AT_ONCE)).await?;
    }
    server.wait_until_written(keys).await?;
    // The counter runs ahead of the commit that makes the last rows visible.
    while !server.query("SELECT COUNT(*) FROM users;").await?.text().await?.ends_with(&format!("[{keys}]\n")) {
        tokio::time::sleep(UPDATE_INTERVAL).await;
    }
    Ok(())
}

pub async fn update(server: &Server, keys: u64) -> Result<Infallible> {
    let (mut random, mut ticks) = (SmallRng::seed_from_u64(u64::MAX), tokio::time::interval(UPDATE_INTERVAL));
    loop {
        ticks.tick().await;
        server.produce((0..UPDATES_AT_ONCE).map(|_| random.random_range(0..keys))).await?;
    }
}

/// Requests a second.
async fn rate(server: &Server, request: Request, round: u64) -> Result<f64> {
    let began = Instant::now();
    let clients =
        (0..CONNECTIONS).map(|number| ask_until(server, request, round * CONNECTIONS + number, began + ROUND));
    Ok(try_join_all(clients).await?.into_iter().sum::<u64>() as f64 / began.elapsed().as_secs_f64())
}

/// Asks, and checks the answer, again and again on one connection.
async fn ask_until(server: &Server, request: Request, seed: u64, end: Instant) -> Result<u64> {
    let (mut socket, mut random) = (TcpStream::connect(server.address).await?, SmallRng::seed_from_u64(seed));
    socket.set_nodelay(true)?;
    let (mut sent, mut wanted, mut reply, mut count) = (Vec::new(), Vec::new(), Vec::with_capacity(4096), 0);
    while Instant::now() < end {
        [&mut sent, &mut wanted, &mut reply].into_iter().for_each(Vec::clear);
        let ending: &[u8] = match request {
            Request::Info => {
                sent.extend_from_slice(b"GET /info HTTP/1.1\r\nHost: localhost\r\n\r\n");
                wanted.extend_from_slice(b"RUNNING");
                b"}}"
            }
            Request::Pull { keys } => {
                let key = random.random_range(0..keys);
                let body = format!(r#"{{"ksql":"SELECT * FROM users WHERE id = 'user{key}';"}}"#);
                write!(
                    sent,
                    "POST /query HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                )?;
                write!(wanted, r#"["user{key}","#)?;
                b"]\n"
            }
        };
        socket.write_all(&sent).await?;
        // A reply in chunks has an ending of its own.
        while !reply.ends_with(ending)
            && !reply.ends_with(b"\r\n0\r\n\r\n")
            && !reply.starts_with(b"HTTP/1.1 4")
            && !reply.starts_with(b"HTTP/1.1 5")
        {
            if socket.read_buf(&mut reply).await? == 0 {
                return Err("the server closed a connection".into());
            }
        }
        if !reply.starts_with(b"HTTP/1.1 200") || memmem::find(&reply, &wanted).is_none() {
            return Err(format!("a wrong answer: {}", String::from_utf8_lossy(&reply)).into());
        }
        count += 1;
    }
    Ok(count)
}
