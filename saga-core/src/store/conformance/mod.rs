//! The checks that every [`Store`](super::Store) must pass, one module for each guarantee.
//!
//! [`store_conformance!`](crate::store_conformance) makes a test of each. A check takes an empty
//! store, and panics if the store breaks its contract.

pub mod atomicity;
pub mod branch_messages;
pub mod claims;
pub mod erasure;
mod fixtures;
pub mod graphs;
pub mod journals;
pub mod labels;
pub mod leases;
pub mod listing;
pub mod purge;
pub mod queues;
pub mod races;
pub mod scale;
pub mod services;

/// Makes a test of each check in [`store::conformance`](crate::store::conformance).
///
/// The argument is evaluated for each test, in an async block. It gives an empty store and a guard
/// that is dropped after it, or `None` to skip the test.
///
/// ```
/// mod memory {
///     saga_core::store_conformance!(Some((saga_core::MemoryStore::new(), ())));
/// }
/// ```
#[macro_export]
macro_rules! store_conformance {
    ($fresh:expr) => {
        $crate::store_conformance! { @checks $fresh;
            journals: [
                records_come_back_in_order_and_unchanged,
                a_taken_position_conflicts,
                a_missing_saga_cannot_be_continued,
                an_append_needs_exactly_its_predecessor,
                reading_can_begin_at_a_checkpoint,
                a_taken_id_or_key_conflicts,
                keys_are_exact_bytes,
                ids_and_names_are_exact_bytes,
                a_projection_lasts_until_it_is_replaced,
            ]
            atomicity: [
                a_batch_gives_each_write_its_own_outcome,
                a_resent_write_is_applied_once,
                one_of_two_rivals_in_a_batch_wins,
                a_write_is_all_or_nothing,
                a_write_that_conflicts_reserves_nothing,
            ]
            races: [
                racing_appends_have_one_winner,
                racing_starts_have_one_winner,
                a_write_that_races_itself_is_applied_once,
                writes_that_cross_are_never_torn,
            ]
            scale: [
                a_write_takes_thousands_of_appends,
                a_batch_takes_1024_writes,
                states_of_4_mib_come_back_whole,
            ]
            listing: [
                each_filter_selects_its_sagas,
                pages_miss_and_repeat_nothing,
                counts_tell_live_sagas_from_ended_ones,
            ]
            claims: [
                due_sagas_are_offered_longest_due_first,
                declined_sagas_are_offered_apart,
                stranded_sagas_are_found,
                sagas_are_orphaned_when_their_owner_has_no_lease,
            ]
            branch_messages: [messages_queue_until_they_are_consumed, only_the_very_message_is_consumed,]
            labels: [labels_find_their_sagas, an_exclusive_label_has_one_holder,]
            queues: [
                places_come_in_the_order_of_their_tickets,
                a_lock_has_one_holder,
                queues_are_summed_up,
                a_thousand_queues_are_read_at_once,
            ]
            services: [one_of_the_rivals_replaces_a_service_record,]
            leases: [
                the_clock_counts_milliseconds_in_utc,
                a_lease_is_renewed_and_ended,
                a_lease_runs_out, a_report_goes_with_its_lease,
            ]
            graphs: [graphs_are_stored_and_replaced, racing_nodes_store_one_graph,]
            erasure: [only_the_last_record_and_the_row_stay,]
            purge: [
                only_old_settled_trees_go,
                only_the_named_sagas_go,
                a_purge_keeps_to_its_limit,
                a_purged_saga_leaves_nothing_behind,
                racing_purges_count_each_root_once,
            ]
        }
    };
    (@checks $fresh:expr; $($guarantee:ident: [$($check:ident,)+])+) => {$($(
        #[test]
        fn $check() {
            $crate::store::conformance::block_on(async {
                if let Some((store, guard)) = $fresh {
                    $crate::store::conformance::$guarantee::$check(&store).await;
                    drop((store, guard));
                }
            });
        }
    )+)+};
}

#[doc(hidden)]
pub fn block_on(check: impl Future<Output = ()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let limit = std::time::Duration::from_secs(300);
    let bounded = async { tokio::time::timeout(limit, Box::pin(check)).await };
    runtime.expect("a runtime").block_on(bounded).expect("the check hangs");
}
