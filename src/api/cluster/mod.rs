//! The APIs by which clients discover the cluster: its versions, brokers, topics, coordinators and log directory.

pub(super) mod api_versions;
pub(super) mod describe_cluster;
pub(super) mod describe_log_dirs;
pub(super) mod find_coordinator;
pub(super) mod metadata;
