//! Administrative requests, each as one blocking call.
//!
//! They share a reason to be sound: librdkafka copies a request, and the parts of an answer live as long as its event.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use freshet_types::{Offset, Timestamp};
use rdkafka::bindings::rd_kafka_admin_op_t::*;
use rdkafka::bindings::{self as sys, rd_kafka_AdminOptions_t, rd_kafka_admin_op_t, rd_kafka_queue_t, rd_kafka_t};

use super::queue::{Event, Queue};
use super::{
    Client, Code, Failure, Outcome, Owned, c_string, check, check_borrowed_error, check_error, check_with, entries,
    items, millis, partition_list, partition_of, real_offset, text,
};
use crate::kafka::REQUEST_TIMEOUT;
use crate::kafka::failure::{is_passing, is_unknown_topic};
use crate::{Committed, Edge, MemberInfo, NewTopic, TopicId, TopicIdentity, TopicPartition};

/// These must never time out inside librdkafka: see `Admin::ask_coordinator`.
const TO_COORDINATORS: [rd_kafka_admin_op_t; 4] = [
    RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS,
    RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS,
    RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS,
    RD_KAFKA_ADMIN_OP_DELETEGROUPS,
];
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
/// The leader or controller that a client remembers may be down, and another broker have taken its place.
const REMEMBERED_BROKER_PATIENCE: Duration = Duration::from_secs(1);

/// One of librdkafka's functions that list the results in an answer.
type Lister<T> = unsafe extern "C" fn(*const sys::rd_kafka_event_t, *mut usize) -> *mut *const T;

/// # Safety
/// `list` is for this kind of event.
unsafe fn results<T>(event: &Event, list: Lister<T>) -> &[*const T] {
    let mut count = 0;
    // SAFETY: promised by the caller.
    unsafe { items(list(event.pointer(), &mut count), count).unwrap_or_default() }
}

/// # Safety
/// `list` is for this kind of event.
unsafe fn only_result<T>(event: &Event, list: Lister<T>) -> Outcome<*const T> {
    // SAFETY: promised by the caller.
    Ok(*unsafe { results(event, list) }.first().ok_or(Code::BadMessage)?)
}

/// The offsets of `partitions`, in their order, each with its metadata.
///
/// # Safety
/// The entries were filled in by librdkafka.
unsafe fn offsets_of<'a>(
    partitions: &[TopicPartition],
    answers: impl IntoIterator<Item = &'a sys::rd_kafka_topic_partition_t>,
) -> Outcome<Vec<Option<Committed>>> {
    let read = |entry: &sys::rd_kafka_topic_partition_t| {
        // SAFETY: promised by the caller.
        let (at, metadata) = unsafe { (partition_of(entry), items(entry.metadata.cast::<u8>(), entry.metadata_size)) };
        let metadata = String::from_utf8_lossy(metadata.unwrap_or_default()).into_owned();
        check(entry.err).map(|()| (at, real_offset(entry.offset).map(|offset| Committed { offset, metadata })))
    };
    let answers = answers.into_iter().map(read).collect::<Outcome<BTreeMap<_, _>>>()?;
    partitions.iter().map(|at| Ok(answers.get(at).ok_or(Code::BadMessage)?.clone())).collect()
}

/// # Safety
/// `group` is a part of an answer that is alive.
unsafe fn members(group: *const sys::rd_kafka_ConsumerGroupDescription_t) -> Vec<MemberInfo> {
    // SAFETY: its members live as long as it does.
    unsafe {
        let member = |index| {
            let member = sys::rd_kafka_ConsumerGroupDescription_member(group, index);
            let assignment =
                sys::rd_kafka_MemberAssignment_partitions(sys::rd_kafka_MemberDescription_assignment(member));
            MemberInfo {
                group: text(sys::rd_kafka_ConsumerGroupDescription_group_id(group)),
                member_id: text(sys::rd_kafka_MemberDescription_group_instance_id(member)),
                partitions: entries(assignment).iter().map(|entry| partition_of(entry)).collect(),
            }
        };
        (0..sys::rd_kafka_ConsumerGroupDescription_member_count(group)).map(member).collect()
    }
}

impl Client {
    /// Runs `send` with the client, the options and the queue for the answer, and waits for that answer.
    fn request(
        &self,
        kind: rd_kafka_admin_op_t,
        send: impl FnOnce(*mut rd_kafka_t, *mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t) -> Outcome<()>,
    ) -> Outcome<Event> {
        // SAFETY: the client is alive, and the options are ours to free. Error texts may be declined with a size of 0.
        let options = unsafe {
            let options = sys::rd_kafka_AdminOptions_new(self.pointer(), kind);
            let options = Owned::new(options, sys::rd_kafka_AdminOptions_destroy).ok_or(Code::InvalidArgument)?;
            check(sys::rd_kafka_AdminOptions_set_request_timeout(
                options.pointer,
                millis(if TO_COORDINATORS.contains(&kind) { LONGEST_TIMEOUT } else { REQUEST_TIMEOUT }),
                null_mut(),
                0,
            ))?;
            options
        };
        let queue = Queue::new(self);
        send(self.pointer(), options.pointer, queue.pointer())?;
        let deadline = Instant::now() + REQUEST_TIMEOUT + Duration::from_secs(2);
        loop {
            match queue.next_event(REMEMBERED_BROKER_PATIENCE) {
                Some(event) => return event.check().map(|()| event),
                None if Instant::now() >= deadline => return Err(Code::OperationTimedOut.into()),
                // Any broker answers this and names a controller, to which a waiting request then goes.
                None => drop(self.ping(REMEMBERED_BROKER_PATIENCE)),
            }
        }
    }

    pub fn create_topic(&self, topic: &NewTopic) -> Outcome<()> {
        let (name, replicas, mut reason) = (c_string(&topic.name)?, topic.replicas.map_or(-1, i32::from), [0; 512]);
        // SAFETY: see the top of this file.
        unsafe {
            let new = sys::rd_kafka_NewTopic_new(
                name.as_ptr(),
                topic.partitions as i32,
                replicas,
                reason.as_mut_ptr(),
                reason.len(),
            );
            let mut new = Owned::new(new, sys::rd_kafka_NewTopic_destroy)
                .ok_or_else(|| Failure { code: Code::InvalidConfig, text: text(reason.as_ptr()) })?;
            for (name, value) in &topic.settings {
                check(sys::rd_kafka_NewTopic_set_config(
                    new.pointer,
                    c_string(name)?.as_ptr(),
                    c_string(value)?.as_ptr(),
                ))?;
            }
            let event = self.request(RD_KAFKA_ADMIN_OP_CREATETOPICS, |client, options, queue| {
                sys::rd_kafka_CreateTopics(client, &mut new.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_CreateTopics_result_topics)?;
            check_with(sys::rd_kafka_topic_result_error(result), sys::rd_kafka_topic_result_error_string(result))
        }
    }

    pub fn delete_topic(&self, name: &str) -> Outcome<()> {
        // SAFETY: see the top of this file.
        unsafe {
            let topic = sys::rd_kafka_DeleteTopic_new(c_string(name)?.as_ptr());
            let mut topic = Owned::new(topic, sys::rd_kafka_DeleteTopic_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_DELETETOPICS, |client, options, queue| {
                sys::rd_kafka_DeleteTopics(client, &mut topic.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_DeleteTopics_result_topics)?;
            check_with(sys::rd_kafka_topic_result_error(result), sys::rd_kafka_topic_result_error_string(result))
        }
    }

    /// Those of `names` that the broker knows.
    pub fn identify_topics(&self, names: &[&str]) -> Outcome<BTreeMap<String, TopicIdentity>> {
        let names = names.iter().map(|name| c_string(name)).collect::<Outcome<Vec<_>>>()?;
        let (mut pointers, mut known) = (Vec::from_iter(names.iter().map(|name| name.as_ptr())), BTreeMap::new());
        // SAFETY: see the top of this file.
        unsafe {
            let topics = sys::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
            let topics = Owned::new(topics, sys::rd_kafka_TopicCollection_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, |client, options, queue| {
                sys::rd_kafka_DescribeTopics(client, topics.pointer, options, queue);
                Ok(())
            })?;
            for &topic in results(&event, sys::rd_kafka_DescribeTopics_result_topics) {
                match check_borrowed_error(sys::rd_kafka_TopicDescription_error(topic)) {
                    Err(failure) if is_unknown_topic(failure.code) => continue,
                    checked => checked?,
                }
                let (id, mut partitions) = (sys::rd_kafka_TopicDescription_topic_id(topic), 0);
                sys::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
                let [high, low] =
                    [sys::rd_kafka_Uuid_most_significant_bits(id), sys::rd_kafka_Uuid_least_significant_bits(id)];
                let id = TopicId(u128::from(high.cast_unsigned()) << 64 | u128::from(low.cast_unsigned()));
                let name = text(sys::rd_kafka_TopicDescription_name(topic));
                known.insert(name, TopicIdentity { id, partitions: partitions as u32 });
            }
        }
        Ok(known)
    }

    pub fn topic_settings(&self, name: &str) -> Outcome<BTreeMap<String, String>> {
        // SAFETY: see the top of this file.
        unsafe {
            let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let topic = sys::rd_kafka_ConfigResource_new(kind, c_string(name)?.as_ptr());
            let mut topic = Owned::new(topic, sys::rd_kafka_ConfigResource_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, |client, options, queue| {
                sys::rd_kafka_DescribeConfigs(client, &mut topic.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_DescribeConfigs_result_resources)?;
            check_with(sys::rd_kafka_ConfigResource_error(result), sys::rd_kafka_ConfigResource_error_string(result))?;
            let mut count = 0;
            let settings = items(sys::rd_kafka_ConfigResource_configs(result, &mut count), count).unwrap_or_default();
            let pair =
                |&entry| (text(sys::rd_kafka_ConfigEntry_name(entry)), text(sys::rd_kafka_ConfigEntry_value(entry)));
            Ok(settings.iter().map(pair).collect())
        }
    }

    pub fn change_topic_settings(&self, name: &str, settings: &BTreeMap<String, String>) -> Outcome<()> {
        // SAFETY: see the top of this file.
        unsafe {
            let kind = sys::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
            let topic = sys::rd_kafka_ConfigResource_new(kind, c_string(name)?.as_ptr());
            let mut topic = Owned::new(topic, sys::rd_kafka_ConfigResource_destroy).ok_or(Code::InvalidArgument)?;
            for (name, value) in settings {
                check_error(sys::rd_kafka_ConfigResource_add_incremental_config(
                    topic.pointer,
                    c_string(name)?.as_ptr(),
                    sys::rd_kafka_AlterConfigOpType_t::RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET,
                    c_string(value)?.as_ptr(),
                ))?;
            }
            let event = self.request(RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS, |client, options, queue| {
                sys::rd_kafka_IncrementalAlterConfigs(client, &mut topic.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_IncrementalAlterConfigs_result_resources)?;
            check_with(sys::rd_kafka_ConfigResource_error(result), sys::rd_kafka_ConfigResource_error_string(result))
        }
    }

    /// The end is the stable one if this client's `isolation.level` is `read_committed`.
    pub fn list_offsets(&self, partitions: &[TopicPartition], edge: Edge) -> Outcome<Vec<Option<Offset>>> {
        let spec = if edge == Edge::Start { sys::RD_KAFKA_OFFSET_BEGINNING } else { sys::RD_KAFKA_OFFSET_END };
        self.find_offsets(partitions, spec.into())
    }

    /// The first record or marker with this timestamp or a later one.
    pub fn offsets_since(&self, partitions: &[TopicPartition], time: Timestamp) -> Outcome<Vec<Option<Offset>>> {
        self.find_offsets(partitions, time.0.max(0))
    }

    /// `spec` is a time, or stands for an edge.
    fn find_offsets(&self, partitions: &[TopicPartition], spec: i64) -> Outcome<Vec<Option<Offset>>> {
        let is_unanswered = |code| matches!(code, Code::OperationTimedOut | Code::AllBrokersDown);
        match self.ask_leaders(partitions, spec, REMEMBERED_BROKER_PATIENCE) {
            // What the client remembers of the topics may be out of date, and only a description renews that.
            Err(failure)
                if is_unknown_topic(failure.code) || is_passing(failure.code) || is_unanswered(failure.code) =>
            {
                for name in BTreeSet::from_iter(partitions.iter().map(|at| &at.topic)) {
                    self.topic(name)?.describe(REQUEST_TIMEOUT)?;
                }
                self.ask_leaders(partitions, spec, REQUEST_TIMEOUT)
            }
            outcome => outcome,
        }
    }

    /// Not through `rd_kafka_ListOffsets`. While a leader is unknown, that call shares its request with librdkafka's own
    /// thread, which may free it meanwhile.
    fn ask_leaders(&self, partitions: &[TopicPartition], spec: i64, timeout: Duration) -> Outcome<Vec<Option<Offset>>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let list = partition_list(partitions.iter().map(|at| (at, spec)))?;
        // SAFETY: the client is alive, and fills in our list.
        unsafe {
            match check(sys::rd_kafka_offsets_for_times(self.pointer(), list.ptr(), millis(timeout))) {
                // It stands for "no partition has a leader", and the entries say why.
                Err(failure) if failure.code == Code::UnknownPartition => {
                    entries(list.ptr()).iter().try_for_each(|entry| check(entry.err)).and(Err(failure))
                }
                Err(failure) => Err(failure),
                Ok(()) => {
                    Ok(offsets_of(partitions, entries(list.ptr()))?.into_iter().map(|it| Some(it?.offset)).collect())
                }
            }
        }
    }

    pub fn delete_records(&self, at: &TopicPartition, before: Offset) -> Outcome<()> {
        // This request has the flaw that `ask_leaders` names, so the leader must be known.
        self.list_offsets(std::slice::from_ref(at), Edge::Start)?;
        let list = partition_list([(at, before.0)])?;
        // SAFETY: see the top of this file.
        unsafe {
            let records = sys::rd_kafka_DeleteRecords_new(list.ptr());
            let mut records = Owned::new(records, sys::rd_kafka_DeleteRecords_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_DELETERECORDS, |client, options, queue| {
                sys::rd_kafka_DeleteRecords(client, &mut records.pointer, 1, options, queue);
                Ok(())
            })?;
            entries(sys::rd_kafka_DeleteRecords_result_offsets(event.pointer()))
                .iter()
                .try_for_each(|entry| check(entry.err))
        }
    }

    /// Fails with `UnstableOffsetCommit` while a transaction may still move one of them.
    pub fn group_offsets(&self, group: &str, partitions: &[TopicPartition]) -> Outcome<Vec<Option<Committed>>> {
        let list = partition_list(partitions.iter().map(|at| (at, 0)))?;
        // SAFETY: see the top of this file.
        unsafe {
            let question = sys::rd_kafka_ListConsumerGroupOffsets_new(c_string(group)?.as_ptr(), list.ptr());
            let mut question =
                Owned::new(question, sys::rd_kafka_ListConsumerGroupOffsets_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS, |client, options, queue| {
                check_error(sys::rd_kafka_AdminOptions_set_require_stable_offsets(options, 1))?;
                sys::rd_kafka_ListConsumerGroupOffsets(client, &mut question.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_ListConsumerGroupOffsets_result_groups)?;
            check_borrowed_error(sys::rd_kafka_group_result_error(result))?;
            offsets_of(partitions, entries(sys::rd_kafka_group_result_partitions(result)))
        }
    }

    pub fn set_group_offsets(&self, group: &str, offsets: &[(TopicPartition, Offset)], metadata: &str) -> Outcome<()> {
        let list = partition_list(offsets.iter().map(|(at, offset)| (at, offset.0)))?;
        list.elements().into_iter().for_each(|mut entry| entry.set_metadata(metadata));
        // SAFETY: see the top of this file.
        unsafe {
            let change = sys::rd_kafka_AlterConsumerGroupOffsets_new(c_string(group)?.as_ptr(), list.ptr());
            let mut change =
                Owned::new(change, sys::rd_kafka_AlterConsumerGroupOffsets_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_ALTERCONSUMERGROUPOFFSETS, |client, options, queue| {
                sys::rd_kafka_AlterConsumerGroupOffsets(client, &mut change.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_AlterConsumerGroupOffsets_result_groups)?;
            check_borrowed_error(sys::rd_kafka_group_result_error(result))?;
            entries(sys::rd_kafka_group_result_partitions(result)).iter().try_for_each(|entry| check(entry.err))
        }
    }

    /// A group that cannot be described, as when we may not, has no members in the answer.
    pub fn list_members(&self) -> Outcome<Vec<MemberInfo>> {
        // SAFETY: see the top of this file.
        unsafe {
            let listed = self.request(RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_ListConsumerGroups(client, options, queue);
                Ok(())
            })?;
            let groups = results(&listed, sys::rd_kafka_ListConsumerGroups_result_valid);
            let mut names: Vec<_> =
                groups.iter().map(|&group| sys::rd_kafka_ConsumerGroupListing_group_id(group)).collect();
            // A group that is moving between brokers may be listed by both, and a request may name it only once.
            names.sort_by_cached_key(|&name| text(name));
            names.dedup_by_key(|name| text(*name));
            if names.is_empty() {
                return Ok(Vec::new());
            }
            let described = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_DescribeConsumerGroups(client, names.as_mut_ptr(), names.len(), options, queue);
                Ok(())
            })?;
            let groups = results(&described, sys::rd_kafka_DescribeConsumerGroups_result_groups);
            Ok(groups.iter().flat_map(|&group| members(group)).collect())
        }
    }

    pub fn members_of(&self, group: &str) -> Outcome<Vec<MemberInfo>> {
        let name = c_string(group)?;
        // SAFETY: see the top of the file.
        unsafe {
            let described = self.request(RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, |client, options, queue| {
                sys::rd_kafka_DescribeConsumerGroups(client, &mut name.as_ptr(), 1, options, queue);
                Ok(())
            })?;
            let group = only_result(&described, sys::rd_kafka_DescribeConsumerGroups_result_groups)?;
            match check_borrowed_error(sys::rd_kafka_ConsumerGroupDescription_error(group)) {
                Err(failure) if failure.code != Code::GroupIdNotFound => Err(failure),
                _ => Ok(members(group)),
            }
        }
    }

    pub fn delete_group(&self, group: &str) -> Outcome<()> {
        // SAFETY: see the top of this file.
        unsafe {
            let group = sys::rd_kafka_DeleteGroup_new(c_string(group)?.as_ptr());
            let mut group = Owned::new(group, sys::rd_kafka_DeleteGroup_destroy).ok_or(Code::InvalidArgument)?;
            let event = self.request(RD_KAFKA_ADMIN_OP_DELETEGROUPS, |client, options, queue| {
                sys::rd_kafka_DeleteGroups(client, &mut group.pointer, 1, options, queue);
                Ok(())
            })?;
            let result = only_result(&event, sys::rd_kafka_DeleteGroups_result_groups)?;
            check_borrowed_error(sys::rd_kafka_group_result_error(result))
        }
    }
}
