//! Writes rows to a query's input, and times each until it is in the query's topic.

use std::time::{Duration, Instant};

use freshet_bench::Result;
use freshet_bench::server::PATIENCE;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

pub const BETWEEN_STEADY_ROWS: Duration = Duration::from_millis(7);

pub struct Probe {
    producer: BaseProducer,
    consumer: BaseConsumer,
    input: String,
}

pub struct Latency {
    pub partition: i32,
    pub millis: f64,
}

impl Probe {
    /// Returns once rows come through.
    pub fn new(broker: &str, input: &str, output: &str, partitions: i32, linger_ms: u32) -> Result<Probe> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", broker);
        let producer = config.clone().set("linger.ms", linger_ms.to_string()).set("partitioner", "murmur2").create()?;
        let consumer: BaseConsumer = config.set("group.id", "unused").set("enable.auto.commit", "false").create()?;
        let mut assignment = TopicPartitionList::new();
        assignment.add_partition_range(output, 0, partitions - 1);
        assignment.set_all_offsets(Offset::Beginning)?;
        consumer.assign(&assignment)?;
        let probe = Probe { producer, consumer, input: input.to_owned() };
        probe.latencies(BETWEEN_STEADY_ROWS, Duration::from_secs(2)).map(|_| probe)
    }

    pub fn send(&self, topic: &str, key: u64, value: &[u8]) -> Result<()> {
        let (key, began) = (key.to_string(), Instant::now());
        while let Err((error, _)) = self.producer.send(BaseRecord::to(topic).key(&key).payload(value)) {
            self.producer.poll(Duration::from_millis(1));
            if began.elapsed() > PATIENCE {
                return Err(error.into());
            }
        }
        Ok(())
    }

    pub fn flush(&self) -> Result<()> {
        Ok(self.producer.flush(PATIENCE)?)
    }

    /// Of rows that are sent `gap` apart for `duration`.
    pub fn latencies(&self, gap: Duration, duration: Duration) -> Result<Vec<Latency>> {
        let (began, rows) = (Instant::now(), duration.div_duration_f64(gap) as usize);
        let (mut sent, mut latencies) = (Vec::new(), Vec::new());
        while latencies.len() < rows {
            let due = began + gap * sent.len() as u32;
            if sent.len() < rows && due <= Instant::now() {
                self.send(&self.input, sent.len() as u64, br#"{"seq":1}"#)?;
                sent.push(Some(Instant::now()));
            } else if let Some(row) = self.consumer.poll(due.saturating_duration_since(Instant::now()).max(gap / 10)) {
                let row = row?;
                let number: usize = str::from_utf8(row.key().unwrap_or_default())?.parse()?;
                let sent_at = sent.get_mut(number).and_then(Option::take).ok_or("a row came twice")?;
                latencies
                    .push(Latency { partition: row.partition(), millis: sent_at.elapsed().as_secs_f64() * 1000.0 });
            } else if began.elapsed() > duration + PATIENCE {
                return Err("rows are missing".into());
            }
            self.producer.poll(Duration::ZERO);
        }
        Ok(latencies)
    }

    /// Of [`Probe::latencies`], in milliseconds.
    pub fn percentile(&self, percent: usize, gap: Duration, duration: Duration) -> Result<f64> {
        let mut latencies = self.latencies(gap, duration)?;
        latencies.sort_by(|one, other| one.millis.total_cmp(&other.millis));
        Ok(latencies[latencies.len() * percent / 100].millis)
    }
}
