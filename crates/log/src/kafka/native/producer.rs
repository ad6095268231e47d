//! Queues records for sending, and ends transactions.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use freshet_types::{Offset, PartitionId};
use rdkafka::bindings as sys;

use super::{Client, Code, Failure, Outcome, Topic, check, check_error, millis, real_offset};
use crate::kafka::settings::Config;
use crate::{Headers, OutputId, Receipts, Record, Result};

const NOTHING_WRITTEN: i64 = i64::MIN;

const FULL_BATCH_PATIENCE: Duration = Duration::from_secs(1);
const ROOM_PATIENCE: Duration = Duration::from_millis(50);

/// Records are freed when their reports are served, so that is done after this many.
const SERVE_EVERY: u32 = 1024;

pub(in crate::kafka) struct Producer {
    outputs: Vec<Output>,
    sent: Cell<u32>,
    buffer_bytes: usize,
    /// Sent since the buffer was last measured.
    unmeasured_bytes: Cell<usize>,
    /// librdkafka sends a partition's records without lingering once they have this many bytes.
    batch_bytes: usize,
    client: Client,
}

struct Output {
    /// For each partition. A record carries the address of its slot, and its delivery report updates it.
    slots: Vec<Slot>,
    receipts: Receipts,
    topic: Topic,
}

/// Only the thread that sends and serves reports changes it, so a load and a store do for an addition.
pub(super) struct Slot {
    last_offset: AtomicI64,
    unreported_bytes: AtomicUsize,
}

impl Slot {
    #[inline]
    fn note_sent(&self, bytes: usize) {
        self.unreported_bytes
            .store(self.unreported_bytes.load(Ordering::Relaxed).wrapping_add(bytes), Ordering::Relaxed);
    }

    /// `offset` is `None` for a record that was not written.
    #[inline]
    pub fn note_reported(&self, bytes: usize, offset: Option<i64>) {
        self.note_sent(bytes.wrapping_neg());
        offset.into_iter().for_each(|offset| self.last_offset.store(offset, Ordering::Relaxed));
    }
}

/// Null stays null, and empty stays empty.
#[inline]
fn raw(bytes: Option<&[u8]>) -> (*const c_void, usize) {
    bytes.map_or((ptr::null(), 0), |bytes| (bytes.as_ptr().cast(), bytes.len()))
}

/// The caller frees the list, unless librdkafka accepts a record with it.
fn native_headers(headers: Headers) -> *mut sys::rd_kafka_headers_t {
    // SAFETY: the list copies each name and value, whose lengths are given.
    unsafe {
        let list = sys::rd_kafka_headers_new(4);
        for (name, value) in headers.iter() {
            let (value, size) = raw(value);
            sys::rd_kafka_header_add(list, name.as_ptr().cast(), name.len() as isize, value, size as isize);
        }
        list
    }
}

impl Producer {
    pub fn new(config: &Config) -> Result<Producer> {
        let batch_bytes =
            config.native.get("batch.size").and_then(|text| text.trim().parse().ok()).unwrap_or(usize::MAX);
        Ok(Producer {
            outputs: Vec::new(),
            sent: 0.into(),
            buffer_bytes: config.buffer_bytes,
            unmeasured_bytes: 0.into(),
            batch_bytes,
            client: Client::producer(config)?,
        })
    }

    pub fn batch_bytes(&self) -> usize {
        self.batch_bytes
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn add_output(&mut self, topic: Topic, partitions: u32, receipts: Receipts) -> OutputId {
        assert_eq!(topic.client.pointer(), self.client.pointer(), "the topic is this producer's");
        let slot = |_| Slot { last_offset: NOTHING_WRITTEN.into(), unreported_bytes: 0.into() };
        self.outputs.push(Output { slots: (0..partitions).map(slot).collect(), receipts, topic });
        OutputId(self.outputs.len() - 1)
    }

    /// Waits while the queue is full, which the timeout of the records in it bounds.
    #[inline]
    pub fn send(&self, output: OutputId, partition: PartitionId, record: &Record) -> Outcome<()> {
        self.sent.set(self.sent.get().wrapping_add(1));
        if self.sent.get().is_multiple_of(SERVE_EVERY) {
            self.client.serve(Duration::ZERO);
        }
        if self.unmeasured_bytes.get() > self.buffer_bytes / 8 {
            self.wait_for_buffer();
        }
        self.unmeasured_bytes.set(self.unmeasured_bytes.get() + record.size());
        loop {
            match self.enqueue(&self.outputs[output.0], partition, record) {
                sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR => return Ok(()),
                // The record is larger than the whole queue.
                sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__QUEUE_FULL if self.is_idle() => {
                    return Err(Code::MessageSizeTooLarge.into());
                }
                sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR__QUEUE_FULL => self.make_room(),
                code => return check(code),
            }
        }
    }

    #[cold]
    fn wait_for_buffer(&self) {
        self.unmeasured_bytes.set(0);
        self.client.serve(Duration::ZERO);
        let held = || self.slots().map(|slot| slot.unreported_bytes.load(Ordering::Relaxed)).sum::<usize>();
        while held() > self.buffer_bytes && !self.is_idle() {
            self.make_room();
        }
    }

    /// Many partitions, or small records, fill the queue before any batch, and then all would sit out their linger.
    #[cold]
    fn make_room(&self) {
        if self.has_full_batch() {
            self.client.serve(ROOM_PATIENCE);
        } else {
            // SAFETY: the client is alive. A flush that times out is followed by another try.
            unsafe { sys::rd_kafka_flush(self.client.pointer(), millis(ROOM_PATIENCE)) };
        }
    }

    fn has_full_batch(&self) -> bool {
        self.slots().any(|slot| slot.unreported_bytes.load(Ordering::Relaxed) > self.batch_bytes)
    }

    fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.outputs.iter().flat_map(|output| &output.slots)
    }

    fn is_idle(&self) -> bool {
        // SAFETY: the client is alive.
        unsafe { sys::rd_kafka_outq_len(self.client.pointer()) == 0 }
    }

    #[inline]
    fn enqueue(&self, output: &Output, partition: PartitionId, record: &Record) -> sys::rd_kafka_resp_err_t {
        use sys::rd_kafka_vtype_t::*;
        let ((key, key_size), (value, value_size)) = (raw(record.key), raw(record.value));
        // To librdkafka, 0 means the current time.
        let timestamp: i64 = record.timestamp.map_or(0, |time| if time.0 == 0 { 1 } else { time.0 });
        let slot = &output.slots[partition.0 as usize];
        let headers = if record.headers.is_empty() { ptr::null_mut() } else { native_headers(record.headers) };
        // SAFETY: each tag is followed by arguments of the types that it calls for. The key and value are copied. The
        // slot is on the heap, and stays there as long as this producer.
        unsafe {
            #[rustfmt::skip]
            let code = sys::rd_kafka_producev(
                self.client.pointer(),
                RD_KAFKA_VTYPE_RKT, output.topic.native.pointer,
                RD_KAFKA_VTYPE_PARTITION, partition.0 as i32,
                RD_KAFKA_VTYPE_MSGFLAGS, sys::RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY, key, key_size,
                RD_KAFKA_VTYPE_VALUE, value, value_size,
                RD_KAFKA_VTYPE_TIMESTAMP, timestamp,
                RD_KAFKA_VTYPE_OPAQUE, ptr::from_ref(slot),
                RD_KAFKA_VTYPE_HEADERS, headers,
                RD_KAFKA_VTYPE_END,
            );
            if code == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
                slot.note_sent(key_size + value_size);
            } else if !headers.is_null() {
                sys::rd_kafka_headers_destroy(headers);
            }
            code
        }
    }

    /// Sends at once, whatever `linger.ms`, and returns with the last report.
    pub fn flush(&self, timeout: Duration) -> Outcome<()> {
        // A flush spins for as long as records wait behind an unanswered request, so full batches leave before it.
        let until = Instant::now() + FULL_BATCH_PATIENCE;
        while self.has_full_batch()
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            self.client.serve(left.max(Duration::from_millis(1)));
        }
        // SAFETY: the client is alive.
        check(unsafe { sys::rd_kafka_flush(self.client.pointer(), millis(timeout)) })
    }

    /// Takes back the records that have not been sent yet. Their partitions stay in the transaction.
    pub fn purge(&self) -> Outcome<()> {
        // SAFETY: the client is alive.
        check(unsafe { sys::rd_kafka_purge(self.client.pointer(), sys::RD_KAFKA_PURGE_F_QUEUE) })
    }

    /// The offset after the last record delivered to each partition that has receipts, since the last call.
    pub fn take_end_offsets(&self) -> Outcome<Vec<(OutputId, PartitionId, Offset)>> {
        // A broker that recognises a retry as a duplicate may not say where the original went.
        let unknown = || Failure { code: Code::NoOffset, text: "the broker gave no offset".into() };
        let mut ends = Vec::new();
        for (index, output) in
            self.outputs.iter().enumerate().filter(|(_, output)| output.receipts == Receipts::EndOffsets)
        {
            for (partition, slot) in (0..).map(PartitionId).zip(&output.slots) {
                match slot.last_offset.swap(NOTHING_WRITTEN, Ordering::Relaxed) {
                    NOTHING_WRITTEN => {}
                    last => ends.push((OutputId(index), partition, real_offset(last).ok_or_else(unknown)?.next())),
                }
            }
        }
        Ok(ends)
    }

    pub fn init_transactions(&self, timeout: Duration) -> Outcome<()> {
        // SAFETY: the client is alive, and the error is ours to free.
        unsafe { check_error(sys::rd_kafka_init_transactions(self.client.pointer(), millis(timeout))) }
    }

    pub fn begin(&self) -> Outcome<()> {
        // SAFETY: the client is alive, and the error is ours to free.
        unsafe { check_error(sys::rd_kafka_begin_transaction(self.client.pointer())) }
    }

    pub fn commit(&self, timeout: Duration) -> Outcome<()> {
        // SAFETY: the client is alive, and the error is ours to free.
        unsafe { check_error(sys::rd_kafka_commit_transaction(self.client.pointer(), millis(timeout))) }
    }

    pub fn abort(&self, timeout: Duration) -> Outcome<()> {
        // SAFETY: the client is alive, and the error is ours to free.
        unsafe { check_error(sys::rd_kafka_abort_transaction(self.client.pointer(), millis(timeout)))? };
        self.slots().for_each(|slot| slot.last_offset.store(NOTHING_WRITTEN, Ordering::Relaxed));
        Ok(())
    }
}
