//! The contract, held against each log. `embedded::` and `simulated::` need nothing; `kafka::` needs a broker:
//! `scripts/kafka.sh run -- cargo test -p freshet-log`.

mod groups;
mod harness;
mod records;
mod starting;
mod topics;
mod transactions;

macro_rules! on_each_log {
    ($($file:ident: [$($case:ident),* $(,)?])*) => {
        mod embedded {
            $($(#[test] fn $case() { crate::$file::$case(&crate::harness::Fixture::embedded()) })*)*
        }
        mod simulated {
            $($(#[test] fn $case() { crate::$file::$case(&crate::harness::Fixture::simulated()) })*)*
        }
        mod kafka {
            $($(#[test] fn $case() { crate::$file::$case(&crate::harness::Fixture::kafka()) })*)*
        }
    };
}

on_each_log! {
    topics: [
        a_created_topic_is_described_and_listed,
        a_missing_topic_is_an_error_and_is_never_created,
        a_deleted_topic_fails_its_readers_and_frees_its_name,
        changed_settings_take_effect_and_leave_the_others,
    ]
    records: [
        records_come_back_as_written,
        batches_are_bounded_and_in_order,
        an_input_starts_where_it_is_told,
        the_waker_follows_an_empty_fetch,
        offsets_out_of_range_are_never_skipped,
        an_oversized_record_is_refused,
        a_record_may_be_as_large_as_its_topic_allows,
        batches_fit_a_small_topic,
        any_timestamp_is_taken,
        each_of_many_idle_inputs_wakes_its_own_waker,
    ]
    transactions: [
        a_transaction_appears_all_at_once,
        aborted_records_are_never_read,
        a_newer_writer_fences_the_older,
    ]
    groups: [
        members_share_partitions_alike_and_take_over,
        a_restarted_member_keeps_its_assignment,
        only_an_empty_group_is_changed_or_deleted,
        members_can_leave_one_after_another,
    ]
}
