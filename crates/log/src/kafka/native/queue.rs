//! A queue that librdkafka's threads fill, and that can say when it is no longer empty.

use std::ffi::c_void;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as sys;

use super::{Client, Outcome, Owned, check_with, millis};
use crate::Waker;

pub(super) struct Queue {
    native: Owned<sys::rd_kafka_queue_t>,
    /// Boxed, because the callback has its address.
    waker: Option<Box<Waker>>,
    _client: Client,
}

unsafe extern "C" fn on_first_item(_: *mut sys::rd_kafka_t, waker: *mut c_void) {
    // SAFETY: the queue turns this callback off before it drops its waker.
    unsafe { (*waker.cast::<Waker>())() }
}

impl Queue {
    pub fn new(client: &Client) -> Queue {
        Queue::from(client, sys::rd_kafka_queue_new)
    }

    /// Where the events of a client with a `group.id` arrive.
    pub fn of_group(client: &Client) -> Queue {
        Queue::from(client, sys::rd_kafka_queue_get_consumer)
    }

    fn from(client: &Client, get: unsafe extern "C" fn(*mut sys::rd_kafka_t) -> *mut sys::rd_kafka_queue_t) -> Queue {
        // SAFETY: the client is alive, and both functions return a reference that is ours to free.
        let native = unsafe { Owned::new(get(client.pointer()), sys::rd_kafka_queue_destroy) };
        Queue { native: native.expect("the client has such a queue"), waker: None, _client: client.clone() }
    }

    pub fn waking(mut self, waker: Waker) -> Queue {
        let waker = Box::new(waker);
        let address = ptr::from_ref(&*waker).cast_mut().cast();
        // SAFETY: the queue is alive, and keeps the waker.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.pointer(), Some(on_first_item), address) };
        self.waker = Some(waker);
        self
    }

    pub fn pointer(&self) -> *mut sys::rd_kafka_queue_t {
        self.native.pointer
    }

    pub fn next_event(&self, timeout: Duration) -> Option<Event> {
        // SAFETY: the queue is alive, and the event is ours to free.
        let native = unsafe {
            Owned::new(sys::rd_kafka_queue_poll(self.pointer(), millis(timeout)), sys::rd_kafka_event_destroy)
        };
        Some(Event { native: native?, _client: self._client.clone() })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is alive. This takes the lock that the callback runs under, so none is running afterwards.
        unsafe { sys::rd_kafka_queue_cb_event_enable(self.pointer(), None, ptr::null_mut()) }
    }
}

pub(super) struct Event {
    native: Owned<sys::rd_kafka_event_t>,
    _client: Client,
}

impl Event {
    pub fn pointer(&self) -> *mut sys::rd_kafka_event_t {
        self.native.pointer
    }

    pub fn check(&self) -> Outcome<()> {
        // SAFETY: the event is alive, and owns its text.
        unsafe {
            check_with(sys::rd_kafka_event_error(self.pointer()), sys::rd_kafka_event_error_string(self.pointer()))
        }
    }
}
