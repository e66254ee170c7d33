//! The APIs that administer topics.

pub(super) mod create_partitions;
pub(super) mod create_topics;
pub(super) mod delete_topics;
pub(super) mod describe_topic_partitions;
pub(super) mod list_partition_reassignments;
