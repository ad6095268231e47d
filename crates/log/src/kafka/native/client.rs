//! A connection to a cluster, its reports, and what it knows of topics.

use std::ffi::{c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::bindings as sys;

use super::producer::Slot;
use super::token::renew_token;
use super::{
    Code, Failure, Outcome, Owned, c_string, check, check_error, check_with, items, last_failure, millis, text,
};
use crate::kafka::login::Credentials;
use crate::kafka::settings::{Config, reason_of};
use crate::{Error, Result, TopicInfo};

const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(in crate::kafka) struct Client(Arc<Handle>);

struct Handle {
    native: ManuallyDrop<Owned<sys::rd_kafka_t>>,
    address: String,
    /// The callbacks have its address, until `native` has been destroyed.
    reports: Arc<Reports>,
}

impl Drop for Handle {
    /// Destroying a client waits for its threads, and one never ends if librdkafka has lost count of a reference to its
    /// broker. So another thread does the waiting.
    fn drop(&mut self) {
        // SAFETY: `native` is not used again, and the name is a C string that is copied while the client is alive.
        let (name, native) =
            unsafe { (text(sys::rd_kafka_name(self.native.pointer)), ManuallyDrop::take(&mut self.native)) };
        let (is_closing, closed) = mpsc::channel::<()>();
        let in_order = (native, self.reports.clone(), is_closing);
        // With no thread to be had, the closure is dropped here, which closes the client too.
        drop(std::thread::Builder::new().name("closing".into()).spawn(move || drop(in_order)));
        if closed.recv_timeout(CLOSE_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("the Kafka client {name} has not closed in {CLOSE_PATIENCE:?}, and is left behind");
        }
    }
}

// SAFETY: a client may be called from several threads at once.
unsafe impl Sync for Handle {}

#[derive(Default)]
struct Reports {
    credentials: Option<Arc<Credentials>>,
    connection_problem: Mutex<Option<String>>,
    lost_topic: Mutex<Option<Failure>>,
    undelivered: Mutex<Option<Undelivered>>,
}

/// The first record that was accepted and then could not be written.
#[derive(Clone)]
pub(in crate::kafka) struct Undelivered {
    pub topic: String,
    pub size: usize,
    pub failure: Failure,
}

/// Replaces printing to standard error. What matters comes back as an error of the call that it affects.
unsafe extern "C" fn on_log(_: *const sys::rd_kafka_t, _: c_int, _: *const c_char, line: *const c_char) {
    // SAFETY: librdkafka passes a C string.
    tracing::debug!(target: "librdkafka", "{}", unsafe { text(line) });
}

unsafe extern "C" fn on_error(_: *mut sys::rd_kafka_t, code: c_int, reason: *const c_char, reports: *mut c_void) {
    const OF_TOPICS: [Code; 5] = [
        Code::UnknownPartition,
        Code::UnknownTopic,
        Code::UnknownTopicId,
        Code::UnknownTopicOrPartition,
        Code::TopicAuthorizationFailed,
    ];
    // SAFETY: the opaque pointer is the client's `Reports`, and librdkafka passes a C string.
    let (reports, text) = unsafe { (&*reports.cast::<Reports>(), text(reason)) };
    match OF_TOPICS.into_iter().find(|&known| known as c_int == code) {
        Some(code) => *reports.lost_topic.lock() = Some(Failure { code, text }),
        // It follows the report that says why.
        None if code == Code::AllBrokersDown as c_int => {}
        None => *reports.connection_problem.lock() = Some(text),
    }
}

unsafe extern "C" fn on_token_needed(client: *mut sys::rd_kafka_t, _: *const c_char, reports: *mut c_void) {
    // SAFETY: the client is alive during the call, and the opaque pointer is its `Reports`.
    unsafe { (*reports.cast::<Reports>()).credentials.iter().for_each(|credentials| renew_token(client, credentials)) }
}

unsafe extern "C" fn on_delivery(
    _: *mut sys::rd_kafka_t,
    message: *const sys::rd_kafka_message_t,
    reports: *mut c_void,
) {
    // SAFETY: the message is valid during the call, and the opaque pointer is the client's `Reports`. The message's own
    // is a slot of the `Producer`, which is alive since it is what serves these reports.
    unsafe {
        let message = &*message;
        let is_written = message.err == sys::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
        let size = message.key_len + message.len;
        (*message._private.cast::<Slot>()).note_reported(size, is_written.then_some(message.offset));
        if !is_written && !matches!(message.err.into(), Code::PurgeQueue | Code::PurgeInflight) {
            (*reports.cast::<Reports>()).undelivered.lock().get_or_insert_with(|| Undelivered {
                topic: text(sys::rd_kafka_topic_name(message.rkt)),
                size,
                failure: Code::from(message.err).into(),
            });
        }
    }
}

/// Tells the group nothing, as after a crash.
unsafe extern "C" fn destroy_client(client: *mut sys::rd_kafka_t) {
    // SAFETY: called by `Owned`, after everything that held the `Client` is gone.
    unsafe { sys::rd_kafka_destroy_flags(client, sys::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) }
}

unsafe extern "C" fn destroy_metadata(metadata: *mut sys::rd_kafka_metadata) {
    // SAFETY: called by `Owned`.
    unsafe { sys::rd_kafka_metadata_destroy(metadata) }
}

impl Client {
    pub fn producer(config: &Config) -> Result<Client> {
        Client::new(sys::rd_kafka_type_t::RD_KAFKA_PRODUCER, config)
    }

    pub fn consumer(config: &Config) -> Result<Client> {
        Client::new(sys::rd_kafka_type_t::RD_KAFKA_CONSUMER, config)
    }

    fn new(kind: sys::rd_kafka_type_t, config: &Config) -> Result<Client> {
        let refused = |cause| Error::Kafka { action: "use these Kafka client settings".into(), cause };
        let native_config =
            ManuallyDrop::new(config.native.create_native_config().map_err(reason_of).map_err(refused)?);
        let (reports, mut reason) =
            (Arc::new(Reports { credentials: config.credentials.clone(), ..Reports::default() }), [0; 512]);
        let has_tokens = config.credentials.as_ref().is_some_and(|credentials| credentials.tokens.is_some());
        // SAFETY: `reports` outlives the client, which takes over the configuration if it is created.
        let native = unsafe {
            let conf = native_config.ptr();
            sys::rd_kafka_conf_set_opaque(conf, Arc::as_ptr(&reports).cast_mut().cast());
            sys::rd_kafka_conf_set_log_cb(conf, Some(on_log));
            sys::rd_kafka_conf_set_error_cb(conf, Some(on_error));
            if has_tokens {
                sys::rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, Some(on_token_needed));
                sys::rd_kafka_conf_enable_sasl_queue(conf, 1);
            }
            match kind {
                sys::rd_kafka_type_t::RD_KAFKA_PRODUCER => sys::rd_kafka_conf_set_dr_msg_cb(conf, Some(on_delivery)),
                _ => sys::rd_kafka_conf_set_events(conf, sys::RD_KAFKA_EVENT_REBALANCE | sys::RD_KAFKA_EVENT_ERROR),
            }
            Owned::new(sys::rd_kafka_new(kind, conf, reason.as_mut_ptr(), reason.len()), destroy_client)
        };
        let Some(native) = native else {
            drop(ManuallyDrop::into_inner(native_config));
            // SAFETY: librdkafka wrote a C string there.
            return Err(refused(unsafe { text(reason.as_ptr()) }));
        };
        let address = config.native.get("bootstrap.servers").unwrap_or_default().into();
        let client = Client(Arc::new(Handle { native: ManuallyDrop::new(native), address, reports }));
        if has_tokens {
            // On a thread of librdkafka's, since nobody polls an idle client, and a worker must not wait for an issuer.
            // SAFETY: the client is alive, and the error is ours to free.
            let enabled = unsafe { check_error(sys::rd_kafka_sasl_background_callbacks_enable(client.pointer())) };
            enabled.map_err(|failure| refused(failure.text))?;
        }
        Ok(client)
    }

    #[inline]
    pub(super) fn pointer(&self) -> *mut sys::rd_kafka_t {
        self.0.native.pointer
    }

    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// Takes in the reports that have arrived, waiting up to `timeout` for the first.
    pub fn serve(&self, timeout: Duration) {
        // SAFETY: the client is alive.
        unsafe { sys::rd_kafka_poll(self.pointer(), millis(timeout)) };
    }

    /// The last reason why a broker could not be reached. librdkafka does not repeat itself, so it is kept.
    pub fn connection_problem(&self) -> Option<String> {
        self.serve(Duration::ZERO);
        self.0.reports.connection_problem.lock().clone()
    }

    /// That a topic is gone is not returned from its queue, but reported while that queue is being read.
    pub(super) fn take_lost_topic(&self) -> Option<Failure> {
        self.0.reports.lost_topic.lock().take()
    }

    pub fn undelivered(&self) -> Option<Undelivered> {
        self.serve(Duration::ZERO);
        self.0.reports.undelivered.lock().clone()
    }

    /// What has made this client useless, if anything has.
    pub fn fatal_failure(&self) -> Option<Failure> {
        let mut reason = [0; 512];
        // SAFETY: the client is alive, and writes a C string of at most that size.
        unsafe {
            check_with(sys::rd_kafka_fatal_error(self.pointer(), reason.as_mut_ptr(), reason.len()), reason.as_ptr())
                .err()
        }
    }

    pub fn cluster_id(&self, timeout: Duration) -> Outcome<String> {
        // SAFETY: the client is alive, and the string is ours to free.
        let id = unsafe { self.take_text(sys::rd_kafka_clusterid(self.pointer(), millis(timeout))) };
        if id.is_empty() { Err(Code::OperationTimedOut.into()) } else { Ok(id) }
    }

    /// # Safety
    /// `pointer` is null, or a C string that this client allocated for the caller.
    pub(super) unsafe fn take_text(&self, pointer: *mut c_char) -> String {
        // SAFETY: promised by the caller.
        unsafe {
            let taken = text(pointer);
            sys::rd_kafka_mem_free(self.pointer(), pointer.cast());
            taken
        }
    }

    pub fn topic(&self, name: &str) -> Outcome<Topic> {
        let name = c_string(name)?;
        // SAFETY: the client is alive and copies the name. The handle is ours to free.
        let native = unsafe {
            Owned::new(
                sys::rd_kafka_topic_new(self.pointer(), name.as_ptr(), ptr::null_mut()),
                sys::rd_kafka_topic_destroy,
            )
        };
        Ok(Topic { native: native.ok_or_else(last_failure)?, client: self.clone() })
    }

    pub fn ping(&self, timeout: Duration) -> Outcome<()> {
        self.broker_count(timeout).map(drop)
    }

    pub fn broker_count(&self, timeout: Duration) -> Outcome<usize> {
        Ok(self.metadata(Scope::KnownTopics, timeout)?.brokers)
    }

    pub fn list_topics(&self, timeout: Duration) -> Outcome<Vec<TopicInfo>> {
        Ok(self.metadata(Scope::AllTopics, timeout)?.topics.into_iter().flatten().collect())
    }

    fn metadata(&self, scope: Scope, timeout: Duration) -> Outcome<Metadata> {
        let (all, only) = match scope {
            Scope::AllTopics => (1, ptr::null_mut()),
            Scope::KnownTopics => (0, ptr::null_mut()),
            Scope::Topic(topic) => (0, topic.native.pointer),
        };
        let mut answer = ptr::null();
        // SAFETY: the client and the topic are alive. The answer is ours to free, and is copied before that.
        unsafe {
            check(sys::rd_kafka_metadata(self.pointer(), all, only, &mut answer, millis(timeout)))?;
            let answer = Owned::new(answer.cast_mut(), destroy_metadata).ok_or(Code::BadMessage)?;
            let topics = items((*answer.pointer).topics, (*answer.pointer).topic_cnt as usize).unwrap_or_default();
            let describe = |topic: &sys::rd_kafka_metadata_topic| {
                check(topic.err)?;
                let partitions = items(topic.partitions, topic.partition_cnt as usize).unwrap_or_default();
                let replicas = partitions.first().ok_or(Code::LeaderNotAvailable)?.replica_cnt as u16;
                Ok(TopicInfo { name: text(topic.topic), partitions: partitions.len() as u32, replicas })
            };
            Ok(Metadata {
                brokers: (*answer.pointer).broker_cnt as usize,
                topics: topics.iter().map(describe).collect(),
            })
        }
    }
}

struct Metadata {
    brokers: usize,
    topics: Vec<Outcome<TopicInfo>>,
}

enum Scope<'a> {
    AllTopics,
    KnownTopics,
    Topic(&'a Topic),
}

/// A topic by handle, which spares a look-up by name for every record.
pub(in crate::kafka) struct Topic {
    pub(super) native: Owned<sys::rd_kafka_topic_t>,
    pub(super) client: Client,
}

impl Topic {
    /// Asks a broker.
    pub fn describe(&self, timeout: Duration) -> Outcome<TopicInfo> {
        self.client.metadata(Scope::Topic(self), timeout)?.topics.pop().ok_or(Code::UnknownTopicOrPartition)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::settings::Role;
    use crate::{KafkaLog, KafkaSettings, Log, NewTopic, Record};

    #[test]
    fn a_client_that_never_closes_holds_nobody_up() {
        let address = std::env::var("FRESHET_TEST_KAFKA").expect("this test needs Kafka: run `make test`");
        let (settings, name) = (KafkaSettings::new(&address), uuid::Uuid::new_v4().simple().to_string());
        let log = KafkaLog::connect(&settings).unwrap();
        log.create_topic(&NewTopic::new(&name, 1)).unwrap();
        let record = Record { value: Some(b"kept"), ..Record::default() };
        log.append(&name, &[(freshet_types::PartitionId(0), record)]).unwrap();

        let client = Client::consumer(&settings.config(Role::Reader).unwrap()).unwrap();
        let topic = client.topic(&name).unwrap();
        // SAFETY: the topic is alive. The record is never freed, and so keeps its reference to its broker.
        unsafe {
            assert_eq!(sys::rd_kafka_consume_start(topic.native.pointer, 0, 0), 0);
            assert_eq!(sys::rd_kafka_consume(topic.native.pointer, 0, 60_000).as_ref().unwrap().len, 4);
            sys::rd_kafka_consume_stop(topic.native.pointer, 0);
        }
        let (reports, (dropped, is_dropped)) = (Arc::downgrade(&client.0.reports), mpsc::channel());
        std::thread::spawn(move || {
            drop((topic, client));
            dropped.send(()).unwrap();
        });
        is_dropped.recv_timeout(Duration::from_secs(60)).unwrap();
        assert_eq!(reports.strong_count(), 1, "the client is still closing, and its callbacks need these");
    }
}
