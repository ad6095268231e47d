//! `PRINT`: a topic's records as lines of text, whatever their format.

mod guess;
mod protobuf;

use std::fmt::Write;
use std::time::Instant;

use freshet_log::{Batch, InputId, Log, Reader, Record, TopicPartition, Waker, offsets_at};
use freshet_plan::WindowType;
use freshet_sql::{Print, PrintFrom, StartAt};
use freshet_types::{Offset, PartitionId, Timestamp, Value};

use self::guess::Guess;
use crate::client::Page;
use crate::error::isolated;
use crate::pool::{Job, NextTurn};
use crate::transient::{Ending, IDLE_CHECK};
use crate::{ClientRow, Demand, Result, RowSink, Runtime, TransientQuery};

struct Printing {
    /// `None` once it has ended.
    reader: Option<Box<dyn Reader>>,
    inputs: Vec<(PartitionId, InputId)>,
    batch: Batch,
    printer: Printer,
}

struct Printer {
    sink: Box<dyn RowSink>,
    page: Page,
    interval: u64,
    seen: u64,
    window: Option<WindowType>,
    key: Guess,
    value: Guess,
    line: String,
}

pub(crate) fn start(
    runtime: &Runtime,
    print: &Print,
    partitions: u32,
    window: Option<WindowType>,
    mut sink: Box<dyn RowSink>,
) -> Result<TransientQuery> {
    let services = &runtime.services;
    let make = |waker: Waker| {
        sink.on_demand(waker.clone());
        let (mut reader, mut inputs) = (services.log.reader(waker)?, Vec::new());
        for (partition, from) in starts(&*services.log, print, partitions)? {
            inputs.push((partition.partition, reader.open_input(&partition, from)?));
        }
        let [key, value] = [(); 2].map(|()| Guess::new(services.formats.clone()));
        let (page, interval) = (Page::new(0, print.limit), print.interval.unwrap_or(1).max(1));
        let printer = Printer { sink, page, interval, seen: 0, window, key, value, line: String::new() };
        Ok(Printing { reader: Some(reader), inputs, batch: Batch::default(), printer })
    };
    runtime.pool.spawn(make).map(TransientQuery::new)
}

/// The partitions to print, and where each begins.
fn starts(log: &dyn Log, print: &Print, partitions: u32) -> freshet_log::Result<Vec<(TopicPartition, Offset)>> {
    let all = (0..partitions).map(|number| TopicPartition::new(&print.topic, PartitionId(number)));
    let (wanted, only) = match print.from {
        PrintFrom::Start(at) => match at.time(Timestamp::now()) {
            Some(time) => return Ok(all.zip(offsets_at(log, &print.topic, partitions, time)?).collect()),
            None => (if at == StartAt::Earliest { 0 } else { i64::MAX }, None),
        },
        PrintFrom::Offset { offset, partition } => (offset.try_into().unwrap_or(i64::MAX), partition),
    };
    let chosen = all.filter(|at| only.is_none_or(|only| only == u64::from(at.partition.0)));
    chosen.map(|at| log.bounds(&at).map(|kept| (at, Offset(wanted).min(kept.stable_end).max(kept.start)))).collect()
}

impl Printing {
    fn work(&mut self) -> Result<NextTurn> {
        let Some(reader) = &mut self.reader else { return Ok(NextTurn::Never) };
        self.printer.page.check_limit()?;
        let mut next = NextTurn::At(Instant::now() + IDLE_CHECK);
        match self.printer.sink.flush() {
            Demand::More => {}
            Demand::Later => return Ok(next),
            Demand::Never => return Ok(NextTurn::Never),
        }
        for &(partition, input) in &self.inputs {
            reader.fetch(input, &mut self.batch)?;
            for (_, record) in self.batch.iter() {
                self.printer.print(&record, partition)?;
                next = NextTurn::Now;
            }
        }
        Ok(next)
    }
}

impl Job for Printing {
    fn turn(&mut self) -> NextTurn {
        let outcome = isolated(|| self.work());
        self.go_on_or_end(outcome)
    }
}

impl Ending for Printing {
    fn end(&mut self, outcome: Result<()>) {
        if self.reader.take().is_some() {
            self.printer.sink.finish(self.printer.page.end(outcome));
        }
    }
}

impl Printer {
    fn print(&mut self, record: &Record, partition: PartitionId) -> Result<()> {
        self.seen += 1;
        if !(self.seen - 1).is_multiple_of(self.interval) {
            return Ok(());
        }
        let line = &mut self.line;
        line.clear();
        // Writing to a string cannot fail.
        let _ = match record.timestamp.and_then(|time| jiff::Timestamp::from_millisecond(time.0).ok()) {
            Some(time) => write!(line, "rowtime: {}, key: ", time.strftime("%Y/%m/%d %H:%M:%S%.3f Z")),
            None => write!(line, "rowtime: N/A, key: "),
        };
        match record.key.zip(self.window).and_then(|(key, window)| window.split_key(key)) {
            Some((key, window)) => {
                line.push('[');
                self.key.show(Some(key), line);
                // Only a session's key holds its end.
                let end =
                    if self.window == Some(WindowType::Session) { window.end.0.to_string() } else { "-".to_owned() };
                let _ = write!(line, "@{}/{end}]", window.start.0);
            }
            None => self.key.show(record.key, line),
        }
        line.push_str(", value: ");
        self.value.show(record.value, line);
        let _ = write!(line, ", partition: {partition}");

        if let Some(names) = self.key.news(self.window.map(WindowType::name)) {
            self.sink.remark(&format!("Key format: {names}"));
        }
        if let Some(names) = self.value.news(None) {
            self.sink.remark(&format!("Value format: {names}"));
        }
        Ok(self.page.admit(|| self.sink.push(ClientRow { values: &[Value::String(line)], deleted: false }))?)
    }
}
