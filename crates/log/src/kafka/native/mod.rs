//! A safe interface to the parts of librdkafka that the log needs, and no policy.
//!
//! The `rdkafka` crate's own clients look a topic up by name and allocate for every record, flush and close in steps of
//! 100 ms, and lack consuming without a group, stable offsets and the broker's error texts. So this calls its bindings.
//!
//! Two rules make most of it sound. Whatever librdkafka hands over goes into an [`Owned`], which frees it once. Whatever
//! belongs to a client holds a [`Client`] as its last field, so that the client is destroyed after it.

mod client;
mod fetcher;
mod group_consumer;
mod producer;
mod queue;
mod requests;
mod token;

use std::ffi::{CStr, CString, c_char, c_int};
use std::time::Duration;

use freshet_types::{Offset, PartitionId};
use rdkafka::TopicPartitionList;
use rdkafka::bindings as sys;
pub(super) use rdkafka::types::RDKafkaErrorCode as Code;

pub(super) use self::client::{Client, Topic};
pub(super) use self::fetcher::{Fetcher, Notice};
pub(super) use self::group_consumer::{GroupConsumer, GroupEvent};
pub(super) use self::producer::Producer;
use crate::TopicPartition;

pub(super) type Outcome<T> = Result<T, Failure>;

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub code: Code,
    pub text: String,
}

impl From<Code> for Failure {
    fn from(code: Code) -> Failure {
        Failure { code, text: code.to_string() }
    }
}

struct Owned<T> {
    pointer: *mut T,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: no object of librdkafka is tied to the thread that made it.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `pointer` is null, or the caller's to free with `destroy`.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Owned<T>> {
        (!pointer.is_null()).then(|| Owned { pointer, destroy })
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.pointer) }
    }
}

fn check(code: sys::rd_kafka_resp_err_t) -> Outcome<()> {
    match Code::from(code) {
        Code::NoError => Ok(()),
        code => Err(code.into()),
    }
}

/// # Safety
/// `detail` is null or a C string.
unsafe fn check_with(code: sys::rd_kafka_resp_err_t, detail: *const c_char) -> Outcome<()> {
    // SAFETY: promised by the caller.
    check(code).map_err(|failure| match unsafe { text(detail) } {
        text if text.is_empty() => failure,
        text => Failure { text, ..failure },
    })
}

/// # Safety
/// `error` is null or valid.
unsafe fn check_borrowed_error(error: *const sys::rd_kafka_error_t) -> Outcome<()> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: promised by the caller.
    unsafe { check_with(sys::rd_kafka_error_code(error), sys::rd_kafka_error_string(error)) }
}

/// # Safety
/// `error` is null, or the caller's to free.
unsafe fn check_error(error: *mut sys::rd_kafka_error_t) -> Outcome<()> {
    // SAFETY: promised by the caller.
    unsafe {
        Owned::new(error, sys::rd_kafka_error_destroy).map_or(Ok(()), |error| check_borrowed_error(error.pointer))
    }
}

/// Why the last call on this thread returned null or -1.
fn last_failure() -> Failure {
    // SAFETY: reads a thread-local variable.
    Code::from(unsafe { sys::rd_kafka_last_error() }).into()
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: promised by the caller.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}

/// # Safety
/// `pointer` is null, or points to `count` items that outlive `'a`.
#[inline]
unsafe fn items<'a, T>(pointer: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: promised by the caller.
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// `list` is null, or valid for `'a`.
unsafe fn entries<'a>(list: *const sys::rd_kafka_topic_partition_list_t) -> &'a [sys::rd_kafka_topic_partition_t] {
    // SAFETY: promised by the caller.
    unsafe { list.as_ref().and_then(|list| items(list.elems, list.cnt as usize)).unwrap_or_default() }
}

/// # Safety
/// `entry` was filled in by librdkafka.
unsafe fn partition_of(entry: &sys::rd_kafka_topic_partition_t) -> TopicPartition {
    // SAFETY: promised by the caller.
    TopicPartition::new(unsafe { text(entry.topic) }, PartitionId(entry.partition as u32))
}

fn c_string(text: &str) -> Outcome<CString> {
    CString::new(text).map_err(|_| Failure { code: Code::InvalidArgument, text: format!("{text:?} contains NUL") })
}

fn millis(timeout: Duration) -> c_int {
    timeout.as_millis().try_into().unwrap_or(c_int::MAX)
}

fn partition_list<'a>(offsets: impl IntoIterator<Item = (&'a TopicPartition, i64)>) -> Outcome<TopicPartitionList> {
    let list = TopicPartitionList::new();
    for (at, offset) in offsets {
        let topic = c_string(&at.topic)?;
        // SAFETY: the list copies the name, and returns its new entry.
        unsafe {
            (*sys::rd_kafka_topic_partition_list_add(list.ptr(), topic.as_ptr(), at.partition.0 as i32)).offset = offset
        };
    }
    Ok(list)
}

/// Negative offsets stand for "none" and the like.
fn real_offset(offset: i64) -> Option<Offset> {
    (offset >= 0).then_some(Offset(offset))
}
