//! The scripted scenarios. Each is a function that sends requests through a [`Pair`], which compares
//! every answer. Its own assertions are about Kafka's answers, and keep it on the path that it means
//! to take. To add one, write the function and name it below.

mod acls;
mod bad_batches;
mod bearer_logins;
mod broker_settings;
mod cluster;
mod commits;
mod consumer_groups;
mod consumer_offsets;
mod consumer_patterns;
mod coordinator;
mod dead_letters;
mod delegation_tokens;
mod fetch;
mod fetch_sessions;
mod group_settings;
mod group_types;
mod harness;
mod idempotence;
mod leaders;
mod log_offsets;
mod logins;
mod membership;
mod migration;
mod node;
mod produce;
mod quotas;
mod rights_to_groups;
mod rights_to_topics;
mod share_acks;
mod share_members;
mod share_offsets;
mod share_records;
mod share_sessions;
mod static_members;
mod streams_groups;
mod streams_topologies;
mod telemetry;
mod topic_settings;
mod topics;
mod transactional_offsets;
mod transactional_records;
mod wire;

use crate::pair::Pair;
use crate::runner::Turn;

pub struct Scenario {
    pub name: &'static str,
    pub turn: Turn,
    pub script: fn(&mut Pair),
}

macro_rules! scenarios {
    ($($turn:ident: [$($module:ident::$script:ident,)*])*) => {
        &[$($(Scenario {
            name: concat!(stringify!($module), "::", stringify!($script)),
            turn: Turn::$turn,
            script: $module::$script,
        },)*)*]
    };
}

pub const ALL: &[Scenario] = scenarios! {
    First: [
        cluster::first_contact,
    ]
    Early: [
        cluster::describe_log_dirs_of_everything,
    ]
    Shared: [
        wire::api_versions,
        wire::features_that_start_at_0_need_v4,
        wire::api_versions_from_the_future,
        wire::produce_below_v3_is_advertised_and_closes_the_connection,
        wire::unknown_apis_and_versions_close_the_connection,
        wire::malformed_frames,
        wire::correlation_ids_and_null_client_ids,
        wire::requests_behind_a_waiting_fetch_wait_their_turn,
        logins::on_a_listener_without_sasl,
        logins::storing_users,
        delegation_tokens::without_a_login,
        acls::without_an_authorizer,
        harness::planted_differences_are_noticed,
        cluster::metadata,
        cluster::metadata_by_topic_id,
        cluster::metadata_creates_topics,
        cluster::describe_cluster,
        cluster::describe_topic_partitions,
        cluster::describe_log_dirs,
        cluster::list_partition_reassignments,
        cluster::find_group_coordinator,
        node::a_client_that_expects_another_broker_must_bootstrap_again,
        node::the_quorum_has_one_voter,
        node::replicas_can_move_only_to_where_they_are,
        node::feature_updates_that_change_nothing,
        leaders::elect_leaders,
        leaders::alter_partition_reassignments,
        topics::create_topics,
        topics::create_topics_refusals,
        topics::create_topics_at_the_limits,
        topics::create_partitions,
        topics::delete_topics,
        topics::delete_topics_by_id,
        topics::a_recreated_topic_inherits_nothing,
        produce::every_version_and_codec,
        produce::a_partition_named_twice,
        produce::acks_0_is_silent_or_hangs_up,
        produce::nulls_empties_and_headers,
        produce::the_broker_corrects_the_header,
        produce::log_append_time,
        produce::timestamp_bounds,
        produce::compacted_topics_need_keys,
        produce::size_limits,
        produce::the_topic_chooses_the_codec,
        produce::more_in_sync_replicas_than_brokers,
        bad_batches::broken_framing,
        bad_batches::wrong_headers,
        bad_batches::wrong_record_offsets,
        bad_batches::broken_records,
        bad_batches::broken_compression,
        idempotence::init_producer_ids,
        idempotence::the_last_five_batches_are_remembered,
        idempotence::sequences_and_epochs,
        idempotence::sequences_wrap_around,
        idempotence::an_unknown_producer_starts_anywhere,
        idempotence::describe_producers_of_each_partition,
        fetch::offsets_and_errors,
        fetch::odd_requests,
        fetch::byte_limits,
        fetch::zstd_is_served_at_every_version,
        fetch::leader_epochs,
        fetch::one_segment_at_a_time,
        fetch::waits_until_there_is_enough,
        fetch::does_not_wait_in_vain,
        fetch::deleting_the_topic_ends_the_wait,
        fetch_sessions::only_changes_are_sent,
        fetch_sessions::wrong_ids_and_epochs,
        fetch_sessions::served_partitions_go_to_the_back,
        fetch_sessions::topics_come_and_go,
        log_offsets::list_offsets_by_position_and_time,
        log_offsets::list_offsets_refusals,
        log_offsets::offsets_for_leader_epochs,
        log_offsets::delete_records_moves_the_start,
        log_offsets::delete_records_refusals,
        membership::a_rebalance_in_every_version,
        membership::join_refusals,
        membership::strangers_and_stale_generations,
        membership::who_may_rejoin_without_a_rebalance,
        membership::a_new_member_interrupts_the_sync,
        membership::the_protocol_is_chosen_by_vote,
        membership::a_pending_member_holds_the_rebalance,
        membership::timeouts_remove_members,
        membership::a_stable_group_survives_a_restart,
        membership::describing_listing_and_deleting,
        static_members::a_returning_member_takes_over_without_a_rebalance,
        static_members::instance_ids_must_match,
        static_members::a_takeover_keeps_the_subscriptions_of_the_generation,
        static_members::a_takeover_during_a_rebalance_fences_the_waiting_request,
        static_members::a_takeover_that_changes_the_protocol_rebalances,
        static_members::a_static_member_outlasts_the_rebalance_timeout,
        commits::every_version_reads_what_every_other_wrote,
        commits::odd_fetches,
        commits::each_partition_fails_on_its_own,
        commits::who_may_commit,
        commits::deleting_offsets,
        commits::the_id_of_a_deleted_topic_is_refused,
        consumer_groups::a_partition_is_revoked_before_it_moves,
        consumer_groups::refusals_change_nothing,
        consumer_groups::only_version_0_is_given_a_member_id,
        consumer_groups::only_a_lost_reply_excuses_an_old_epoch,
        consumer_groups::subscriptions_and_their_topics_change,
        consumer_groups::the_assignor_is_chosen_by_vote,
        consumer_groups::uniform_is_balanced_and_sticky,
        consumer_groups::static_members_keep_their_place,
        consumer_groups::timeouts_remove_members,
        consumer_groups::every_state_survives_a_restart,
        consumer_groups::an_assignment_interval_holds_the_target_back,
        consumer_patterns::the_syntax_is_that_of_re2,
        consumer_patterns::topics_come_grow_and_go,
        consumer_offsets::who_may_commit_and_fetch,
        consumer_offsets::who_may_commit_in_a_transaction,
        consumer_offsets::deleting_offsets_and_the_group,
        migration::up_and_down_in_every_version,
        migration::classic_requests_to_a_consumer_group,
        migration::a_static_member_changes_protocol_in_place,
        migration::an_upgrade_interrupts_a_rebalance,
        migration::groups_that_cannot_be_upgraded,
        migration::an_empty_group_changes_type_and_keeps_its_offsets,
        migration::classic_members_must_sync_and_rejoin_in_time,
        migration::an_upgrade_before_the_sync_respects_what_members_own,
        share_members::joining_fencing_and_leaving,
        share_members::refusals_change_nothing,
        share_members::topics_come_grow_and_go,
        share_members::partitions_are_spread_and_then_shared,
        share_members::a_silent_member_is_removed,
        share_members::a_full_group_takes_only_its_own_members,
        group_types::describing_listing_and_deleting,
        group_types::a_request_for_another_type_changes_nothing,
        group_settings::describing_and_changing,
        group_settings::every_setting_takes_the_same_values,
        group_settings::members_are_told_their_heartbeat_interval,
        share_sessions::epochs,
        share_sessions::odd_ids,
        share_sessions::closing_releases_what_is_held,
        share_sessions::partitions_are_added_and_forgotten,
        share_sessions::unknown_topics_and_partitions,
        share_sessions::partitions_without_share_state,
        share_sessions::a_deleted_topic,
        share_sessions::a_waiting_fetch_is_woken,
        share_records::limits_round_up_to_whole_batches,
        share_records::a_record_limit_divides_batches,
        share_records::batch_size_divides_what_is_taken,
        share_records::batches_are_served_as_stored,
        share_records::the_window_waits_for_its_oldest_record,
        share_records::where_a_new_group_starts,
        share_records::a_duration_that_no_record_is_within,
        share_records::isolation_levels,
        share_records::partitions_share_one_limit,
        share_records::records_deleted_under_the_group,
        share_acks::only_released_records_come_back,
        share_acks::acknowledging_in_a_fetch,
        share_acks::malformed_batches_change_nothing,
        share_acks::records_that_are_not_held,
        share_acks::deliveries_run_out,
        share_acks::records_that_keep_failing_come_in_smaller_lots,
        share_acks::locks_expire,
        share_acks::renewing,
        share_acks::seeded_traffic,
        share_acks::outcomes_and_counts_survive_a_restart,
        share_offsets::describing,
        share_offsets::the_start_offset_follows_acknowledgements,
        share_offsets::lag_leaves_out_finished_records,
        share_offsets::altering,
        share_offsets::odd_alterations,
        share_offsets::deleting,
        share_offsets::deleting_the_group,
        coordinator::finding_it,
        coordinator::a_new_producer_fences_the_old,
        coordinator::a_producer_recovers_its_own_epoch,
        coordinator::the_last_epoch_leads_to_a_new_producer_id,
        coordinator::adding_partitions,
        coordinator::adding_offsets,
        coordinator::ending,
        coordinator::every_request_in_every_classic_state,
        coordinator::every_request_in_every_version_2_state,
        coordinator::a_timeout_aborts_and_fences,
        coordinator::describing_and_listing,
        transactional_records::only_version_2_adds_the_partition,
        transactional_records::version_2_starts_each_epoch_at_sequence_0,
        transactional_records::a_late_repeat_does_not_block_the_next_batch,
        transactional_records::writes_that_belong_to_no_transaction,
        transactional_records::a_wrong_transactional_id_in_mid_transaction,
        transactional_records::deleting_half_of_an_open_batch,
        transactional_records::markers_follow_the_topic,
        transactional_records::odd_writes,
        transactional_records::read_committed_stops_at_open_and_lists_aborted,
        transactional_records::the_marker_ends_a_read_committed_wait,
        transactional_records::a_transaction_outlives_its_topic,
        transactional_records::markers_by_hand,
        transactional_records::a_marker_of_version_2_needs_a_new_epoch,
        transactional_offsets::they_are_unstable_until_the_end,
        transactional_offsets::who_may_commit,
        transactional_offsets::the_later_write_wins,
        transactional_offsets::deleting_what_is_pending,
        streams_groups::a_member_joins_and_leaves_in_every_version,
        streams_groups::malformed_heartbeats,
        streams_groups::a_task_moves_only_once_it_is_revoked,
        streams_groups::standby_tasks_change_roles_in_place,
        streams_groups::a_task_returns_to_the_member_with_its_state,
        streams_groups::the_first_assignment_waits_for_the_initial_delay,
        streams_groups::settings_reach_the_members,
        streams_groups::slow_and_silent_members_are_removed,
        streams_groups::a_static_member_keeps_its_tasks,
        streams_groups::a_static_member_that_returns_under_another_members_id_replaces_it,
        streams_groups::endpoints_follow_the_tasks,
        streams_groups::a_shutdown_request_stands_until_the_group_is_empty,
        streams_groups::the_first_topology_stays,
        streams_groups::who_may_commit_and_fetch,
        streams_groups::only_an_empty_classic_group_turns_into_one_and_back,
        streams_topologies::topics_appear_grow_and_vanish,
        streams_topologies::copartitioning_sizes_the_repartition_topics,
        streams_topologies::invalid_topologies_leave_no_group,
        streams_topologies::an_internal_topic_that_cannot_be_created_stays_missing,
        topic_settings::describing,
        topic_settings::replacing,
        topic_settings::changing_incrementally,
        topic_settings::every_setting_takes_the_same_values,
        broker_settings::describing,
        broker_settings::loggers,
        broker_settings::listing_resources,
        quotas::altering,
        quotas::a_produce_is_stored_and_throttled,
        quotas::a_fetch_is_empty_and_throttled,
        quotas::request_time_throttles_for_one_window,
        quotas::mutations_are_refused_or_throttled_by_version,
    ]
    Secured: [
        acls::creating_describing_and_deleting,
        acls::refusals,
        acls::who_may_manage_them,
        acls::what_they_allow,
        delegation_tokens::creating_and_describing,
        delegation_tokens::renewing_and_expiring,
        delegation_tokens::rights,
        rights_to_topics::the_cluster,
        rights_to_topics::metadata,
        rights_to_topics::administering,
        rights_to_topics::settings,
        rights_to_topics::records,
        rights_to_topics::a_fetch_session_follows_the_rights,
        rights_to_groups::coordinators,
        rights_to_groups::classic_groups,
        rights_to_groups::offsets,
        rights_to_groups::consumer_groups,
        rights_to_groups::share_groups,
        rights_to_groups::transactions,
        quotas::rights,
        telemetry::rights,
        streams_topologies::the_rights_that_they_need,
    ]
    Alone: [
        logins::on_a_listener_with_sasl,
        bearer_logins::with_tokens_of_each_kind,
        cluster::describe_topic_partitions_pages_through_all,
        node::a_feature_at_level_0_has_no_apis,
        commits::the_empty_group_id_can_hold_offsets,
        broker_settings::topics_inherit_from_the_broker_and_the_cluster,
        broker_settings::changes_and_refusals,
        quotas::describing,
        telemetry::settings,
        telemetry::a_client_gets_all_that_match_it,
        telemetry::pushes_keep_to_their_subscription,
        dead_letters::settings,
        dead_letters::rejected_records_with_and_without_a_copy,
        dead_letters::records_out_of_deliveries,
        dead_letters::the_source_partition_chooses_the_partition,
        dead_letters::the_topic_is_created_if_the_broker_allows,
        dead_letters::a_topic_that_cannot_take_them,
        dead_letters::a_topic_that_refuses_the_record_or_the_whole_letter,
        topics::resizing_and_deleting_the_offsets_topic,
    ]
};
