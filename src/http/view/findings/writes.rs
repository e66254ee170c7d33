//! The findings about what producers have written: batches that were stored twice, and hot partitions.

use super::{Finding, Severity, Subject, record_link};
use crate::http::view::links;
use crate::http::view::show::{Count, Counted};
use crate::http::view::topics::Logs;
use crate::replica::Topic;

const LEAST_HOT_RECORDS: u64 = 100;

/// Finds the batches that a producer without idempotence sent again after their replies were lost.
pub(super) fn stored_twice(topic: &Topic) -> impl Iterator<Item = Finding> {
    let duplicates = (0..).zip(&topic.partitions).flat_map(|(index, partition)| {
        partition.retries.duplicates().into_iter().map(move |duplicate| (index, duplicate))
    });
    duplicates.map(|(index, duplicate)| {
        let (name, client_id) = (topic.name.as_str(), &duplicate.client_id);
        let (offset, duplicate_offset) = (duplicate.offset.0, duplicate.duplicate_offset.0);
        let mut evidence = format!(
            "Client {client_id:?} got no reply for {} at offset {offset}, and its retry was stored at offset {duplicate_offset}.",
            Counted(duplicate.record_count as usize, "record"),
        );
        if duplicate.batch_count > 1 {
            evidence += &format!(" That has happened {} here.", Counted(duplicate.batch_count, "time"));
        }
        Finding {
            kind: "stored-twice".into(),
            identity: format!("{name} {index} {offset}"),
            severity: Severity::Error,
            subject: Subject {
                client_id: Some(client_id.clone()),
                duplicate_offset: Some(duplicate_offset),
                ..Subject::default().at(name, index, Some(offset))
            },
            title: format!("A batch was stored twice in {name}, partition {index}"),
            evidence,
            advice: "Set enable.idempotence=true in that producer, and the broker will recognise its retries.".into(),
            links: vec![record_link(name, index, offset), record_link(name, index, duplicate_offset)],
        }
    })
}

/// Reports a partition that has received most of its topic's recent records.
pub(super) fn hot_partition(topic: &Topic, logs: &Logs) -> Option<Finding> {
    let counts: Vec<u64> =
        logs.iter().map(|log| Some(log.as_ref()?.recent_records)).collect::<Option<_>>()?;
    let (total, (most, index)) = (counts.iter().sum::<u64>(), counts.iter().zip(0..).max()?);
    let share = *most as f64 / total.max(1) as f64;
    // With two partitions one nearly always has more than half, so the share must also exceed 1.6 times an even one.
    if total < LEAST_HOT_RECORDS || share <= (1.6 / counts.len() as f64).max(0.5) {
        return None;
    }
    let name = topic.name.as_str();
    Some(Finding {
        kind: "hot-partition".into(),
        identity: format!("{name} {index}"),
        severity: Severity::Warning,
        subject: Subject::default().at(name, index, None),
        title: format!("Partition {index} takes most of the traffic of {name}"),
        evidence: format!(
            "It got {} of the last {} records, or {:.0}%. An even share of {} would be {:.0}%.",
            Count(*most as i64),
            Count(total as i64),
            100.0 * share,
            Counted(counts.len(), "partition"),
            100.0 / counts.len() as f64
        ),
        advice: "One consumer has to keep up with all of that. Most often one key is far more common than the others.".into(),
        links: vec![
            ("See its records".into(), links::partition(name, index)),
            ("See the topic".into(), links::topic(name)),
        ],
    })
}
