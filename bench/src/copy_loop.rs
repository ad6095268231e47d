//! The ceiling: copies records in transactions and never looks inside them.
//!
//! The calls for each record go to librdkafka directly. The `rdkafka` crate would take one record at a time, look its topic
//! up by name, and ask for a report of its delivery.

use std::ffi::CString;
use std::ptr;
use std::time::{Duration, Instant};

use rdkafka::bindings::{self as sys, rd_kafka_resp_err_t as Code};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::Result;
use crate::input::PARTITIONS;

const RECORDS_AT_ONCE: usize = 1000;
const FETCH_PATIENCE_MILLIS: i32 = 10;
const NAP: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(30);

const BOTH: &[(&str, &str)] =
    &[("enable.metrics.push", "false"), ("retry.backoff.ms", "10"), ("reconnect.backoff.ms", "20")];
const PRODUCER: &[(&str, &str)] = &[
    ("linger.ms", "250"),
    ("batch.size", "262144"),
    ("queue.buffering.max.kbytes", "4096"),
    ("transaction.timeout.ms", "10000"),
    // The commit fails if a record was not written.
    ("delivery.report.only.error", "true"),
];
const CONSUMER: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("isolation.level", "read_committed"),
    ("queued.min.messages", "20000"),
    ("queued.max.messages.kbytes", "4096"),
    ("max.partition.fetch.bytes", "524288"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
];

#[derive(clap::Args)]
pub struct CopyLoop {
    broker: String,
    input: String,
    output: String,
    commit_interval_ms: u64,
    threads: usize,
}

/// A thread's clients. Their handles last as long as the process, so none is freed.
struct Clients {
    consumer: BaseConsumer,
    fetched: *mut sys::rd_kafka_queue_t,
    producer: BaseProducer,
    output: *mut sys::rd_kafka_topic_t,
}

impl CopyLoop {
    /// Runs until it is killed, as a server does.
    pub fn run(&self) {
        std::thread::scope(|scope| {
            for thread in 0..self.threads {
                scope.spawn(move || {
                    let Err(error) = self.copy(thread);
                    eprintln!("error: {error}");
                    std::process::exit(1)
                });
            }
        });
    }

    fn copy(&self, thread: usize) -> Result<std::convert::Infallible> {
        let (clients, mut positions) = (self.connect(thread)?, [0; PARTITIONS as usize]);
        let own = |positions: &[i64]| -> Result<TopicPartitionList> {
            let mut list = TopicPartitionList::new();
            for (partition, &at) in (0..).zip(positions).skip(thread).step_by(self.threads) {
                list.add_partition_offset(&self.input, partition, Offset::Offset(at))?;
            }
            Ok(list)
        };
        clients.consumer.assign(&own(&positions)?)?;
        let group = clients.consumer.group_metadata().ok_or("the consumer has no group")?;
        let (mut open_since, mut messages) = (None, [ptr::null_mut(); RECORDS_AT_ONCE]);
        loop {
            // SAFETY: the queue is alive, and there is room for so many messages.
            let count = unsafe {
                sys::rd_kafka_consume_batch_queue(
                    clients.fetched,
                    FETCH_PATIENCE_MILLIS,
                    messages.as_mut_ptr(),
                    RECORDS_AT_ONCE,
                )
            };
            if count > 0 && open_since.is_none() {
                clients.producer.begin_transaction()?;
                open_since = Some(Instant::now());
            }
            for &message in &messages[..count.max(0) as usize] {
                // SAFETY: the message came from the queue, and is freed after its last use.
                unsafe {
                    clients.send(&*message)?;
                    positions[(*message).partition as usize] = (*message).offset + 1;
                    sys::rd_kafka_message_destroy(message);
                }
            }
            if open_since.take_if(|since| since.elapsed() >= Duration::from_millis(self.commit_interval_ms)).is_some() {
                clients.producer.send_offsets_to_transaction(&own(&positions)?, &group, PATIENCE)?;
                clients.flush()?;
                clients.producer.commit_transaction(PATIENCE)?;
            }
        }
    }

    fn connect(&self, thread: usize) -> Result<Clients> {
        let name = format!("{}-{thread}", self.output);
        let config = |own: &[(&str, &str)], id: &str| -> ClientConfig {
            let named = [("bootstrap.servers", &*self.broker), (id, &name)];
            BOTH.iter().chain(own).chain(&named).map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
        };
        let consumer: BaseConsumer = config(CONSUMER, "group.id").create()?;
        let producer: BaseProducer = config(PRODUCER, "transactional.id").create()?;
        producer.init_transactions(PATIENCE)?;
        let topic = CString::new(&*self.output)?;
        // SAFETY: both clients are alive, and the name is copied.
        let (fetched, output) = unsafe {
            let output = sys::rd_kafka_topic_new(producer.client().native_ptr(), topic.as_ptr(), ptr::null_mut());
            (sys::rd_kafka_queue_get_consumer(consumer.client().native_ptr()), output)
        };
        if fetched.is_null() || output.is_null() {
            return Err("librdkafka gave no handle for the consumer's queue, or for the output".into());
        }
        Ok(Clients { consumer, fetched, producer, output })
    }
}

impl Clients {
    /// Waits while the queue is full.
    ///
    /// # Safety
    /// `message` came from the consumer's queue.
    unsafe fn send(&self, message: &sys::rd_kafka_message_t) -> Result<()> {
        use sys::rd_kafka_vtype_t::*;
        check(message.err)?;
        loop {
            // SAFETY: each tag is followed by arguments of the types that it calls for, and the key and value are copied.
            let code = unsafe {
                #[rustfmt::skip]
                let code = sys::rd_kafka_producev(
                    self.producer.client().native_ptr(),
                    RD_KAFKA_VTYPE_RKT, self.output,
                    RD_KAFKA_VTYPE_PARTITION, message.partition,
                    RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY,
                    RD_KAFKA_VTYPE_KEY, message.key, message.key_len,
                    RD_KAFKA_VTYPE_VALUE, message.payload, message.len,
                    RD_KAFKA_VTYPE_TIMESTAMP, sys::rd_kafka_message_timestamp(message, ptr::null_mut()),
                    RD_KAFKA_VTYPE_END,
                );
                code
            };
            match code {
                Code::RD_KAFKA_RESP_ERR__QUEUE_FULL => std::thread::sleep(NAP),
                code => return check(code),
            }
        }
    }

    /// librdkafka spins during a flush while records wait behind an unanswered request, so full batches leave before it.
    fn flush(&self) -> Result<()> {
        let mut before = i32::MAX;
        while self.producer.in_flight_count() < std::mem::replace(&mut before, self.producer.in_flight_count()) {
            std::thread::sleep(2 * NAP);
        }
        // SAFETY: the client is alive.
        check(unsafe { sys::rd_kafka_flush(self.producer.client().native_ptr(), PATIENCE.as_millis() as i32) })
    }
}

fn check(code: Code) -> Result<()> {
    if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR { Ok(()) } else { Err(RDKafkaErrorCode::from(code).into()) }
}
