//! Fetches one partition in the background, and hands its records over many at a time.

use std::ffi::{CStr, CString};
use std::ptr;

use freshet_types::{Offset, Timestamp};
use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;

use super::queue::Queue;
use super::{
    Code, Failure, Outcome, Topic, c_string, check, entries, items, last_failure, partition_list, real_offset,
};
use crate::{Batch, HeaderBuf, Record, TopicPartition, Waker};

/// Records taken from the queue in one call. Small, so that a batch of large records ends near its size limit.
const STEP: usize = 50;
const _: () = assert!(Batch::MAX_RECORDS.is_multiple_of(STEP));

pub(in crate::kafka) enum Notice {
    /// Nothing readable follows this offset.
    End(Offset),
    Failed(Failure),
}

pub(in crate::kafka) struct Fetcher {
    name: CString,
    partition: i32,
    /// This partition alone, as the question for `position`.
    list: TopicPartitionList,
    headers: HeaderBuf,
    queue: Queue,
    topic: Topic,
}

impl Fetcher {
    pub fn start(topic: Topic, at: &TopicPartition, from: Offset, waker: Waker) -> Outcome<Fetcher> {
        let (name, partition, list) = (c_string(&at.topic)?, at.partition.0 as i32, partition_list([(at, 0)])?);
        let queue = Queue::new(&topic.client).waking(waker);
        // SAFETY: the topic and the queue are kept until `drop` has stopped the fetching.
        if unsafe { sys::rd_kafka_consume_start_queue(topic.native.pointer, partition, from.0, queue.pointer()) } != 0 {
            return Err(last_failure());
        }
        Ok(Fetcher { name, partition, list, headers: HeaderBuf::default(), queue, topic })
    }

    /// Moves records into `batch` until it is full or the queue is empty. Nothing after a failure is taken.
    pub fn drain_into(&mut self, batch: &mut Batch) -> Vec<Notice> {
        let (mut messages, mut notices, mut failed) = ([ptr::null_mut(); STEP], Vec::new(), false);
        while !batch.is_full() && !failed {
            // SAFETY: the queue is alive, and there is room for `STEP` messages.
            let count =
                unsafe { sys::rd_kafka_consume_batch_queue(self.queue.pointer(), 0, messages.as_mut_ptr(), STEP) };
            let messages = &messages[..count.max(0) as usize];
            for &message in messages {
                // SAFETY: each message is ours, and is freed after its last use.
                unsafe {
                    if !failed && let Some(notice) = self.take(&*message, batch) {
                        failed = matches!(notice, Notice::Failed(_));
                        notices.push(notice);
                    }
                    sys::rd_kafka_message_destroy(message);
                }
            }
            if messages.len() < STEP {
                break;
            }
        }
        notices.extend(self.topic.client.take_lost_topic().map(Notice::Failed));
        notices
    }

    /// # Safety
    /// `message` came from a consumer's queue.
    #[inline]
    unsafe fn take(&mut self, message: &sys::rd_kafka_message_t, batch: &mut Batch) -> Option<Notice> {
        // SAFETY: the key, value and headers live as long as the message, and are copied before this returns.
        unsafe {
            let value = items(message.payload.cast::<u8>(), message.len);
            if message.err != sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
                return Some(match message.err.into() {
                    Code::PartitionEOF => Notice::End(Offset(message.offset)),
                    code => Notice::Failed(Failure {
                        code,
                        text: String::from_utf8_lossy(value.unwrap_or_default()).into(),
                    }),
                });
            }
            self.headers.clear();
            let mut headers = ptr::null_mut();
            sys::rd_kafka_message_headers(message, &mut headers);
            if !headers.is_null() {
                let (mut index, mut name, mut value, mut size) = (0, ptr::null(), ptr::null(), 0);
                while check(sys::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size)).is_ok() {
                    self.headers.push(&CStr::from_ptr(name).to_string_lossy(), items(value.cast(), size));
                    index += 1;
                }
            }
            let timestamp = Some(Timestamp(sys::rd_kafka_message_timestamp(message, ptr::null_mut())));
            let key = items(message.key.cast::<u8>(), message.key_len);
            batch.push(Offset(message.offset), &Record { key, value, timestamp, headers: self.headers.as_headers() });
        }
        None
    }

    /// Past everything taken from the queue, transaction markers too.
    pub fn position(&mut self) -> Option<Offset> {
        // SAFETY: the client is alive, and fills in our list.
        unsafe {
            check(sys::rd_kafka_position(self.topic.client.pointer(), self.list.ptr())).ok()?;
            real_offset(entries(self.list.ptr()).first()?.offset)
        }
    }

    /// The high watermark of the last fetch. Asks no broker.
    pub fn last_known_end(&self) -> Option<Offset> {
        let (client, mut start, mut end) = (self.topic.client.pointer(), 0, -1);
        // SAFETY: the client is alive, and writes the two numbers.
        unsafe {
            sys::rd_kafka_get_watermark_offsets(client, self.name.as_ptr(), self.partition, &mut start, &mut end)
        };
        real_offset(end)
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        // SAFETY: `start` began fetching this partition.
        unsafe { sys::rd_kafka_consume_stop(self.topic.native.pointer, self.partition) };
    }
}
