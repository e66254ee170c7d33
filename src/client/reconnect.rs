//! Retries for the tools that run for long, which have to outlast lost connections and leaders that move.

use super::connection::RETRY_BACKOFF;
use super::{ApiError, Client, Connection, ToolError, ToolResult, TopicPartition};
use crate::protocol::ResponseError;

impl Client {
    /// Like [`Self::retry`], but it also connects again, and repeats `step` after any error that Kafka calls retriable.
    /// A request may thus be carried out twice, so it must be one for which that does no harm. It gives up once the
    /// request timeout has passed since the first failure.
    pub fn retry_reconnecting<T>(
        &mut self,
        mut step: impl FnMut(&mut Self) -> ToolResult<T>,
    ) -> ToolResult<T> {
        let (mut deadline, mut is_cut_off) = (None, false);
        loop {
            let connected = if is_cut_off { self.reconnect() } else { Ok(()) };
            let error = match connected.and_then(|()| step(self)) {
                Err(error @ (ToolError::NoAnswer(_) | ToolError::Unreachable(_))) => error,
                Err(ToolError::Refused(refusal)) if refusal.error.is_retriable() => refusal.into(),
                outcome => return outcome,
            };
            let now = self.settings.clock.real_instant();
            if now >= *deadline.get_or_insert(now + self.settings.request_timeout) {
                return Err(error);
            }
            is_cut_off = matches!(error, ToolError::NoAnswer(_));
            self.back_off();
        }
    }

    /// Pauses, and forgets the metadata, so that the next attempt asks for it again.
    pub(super) fn back_off(&mut self) {
        std::thread::sleep(RETRY_BACKOFF);
        self.brokers.clear();
        self.known_leaders.clear();
    }

    /// Drops every connection, since a late response may still arrive on the one that failed.
    fn reconnect(&mut self) -> ToolResult {
        self.connections.clear();
        let addresses = [&self.seeds[..], &self.advertised].concat();
        self.bootstrap = Connection::to_any(&addresses, &self.settings)?;
        Ok(())
    }

    /// Returns the partition's leader, which is remembered until a step of [`Self::retry_reconnecting`] fails.
    pub(super) fn leader_of(&mut self, partition: &TopicPartition) -> ToolResult<i32> {
        if !self.known_leaders.contains_key(partition) {
            for topic in self.metadata(Some(&[partition.topic.as_str()]))?.topics {
                ApiError::check(topic.error_code, None)?;
                for found in topic.partitions.iter().filter(|found| found.leader_id.0 >= 0) {
                    let led = TopicPartition::new(&partition.topic, found.partition_index);
                    self.known_leaders.insert(led, found.leader_id.0);
                }
            }
        }
        let leader = self.known_leaders.get(partition).copied();
        Ok(leader.ok_or(ApiError::from(ResponseError::LeaderNotAvailable))?)
    }
}
