use super::*;
use crate::protocol::ResponseError::*;
use crate::protocol::{LeaderEpoch, Producer};
use crate::record::Outcome;

const MINUTE_MS: i32 = 60_000;

impl Sim {
    fn commit_in(
        &mut self,
        transaction: Option<i64>,
        member: (&StrBytes, i32),
        topic: &'static str,
        offset: i64,
    ) -> Result<(), ResponseError> {
        let committed = Committed {
            offset: Offset(offset),
            leader_epoch: LeaderEpoch(3),
            metadata: "note".into(),
            committed_at: self.now.wall,
            expires_at: None,
            topic_id: uuid::Uuid::max(),
        };
        let offsets = vec![NewOffset { topic: topic.into(), partition: 0, committed }];
        let caller = Caller { member_id: member.0, instance_id: None, generation: member.1 };
        self.write_in(transaction, |groups, now| groups.commit(&GROUP, caller, true, offsets, now))
    }

    fn commit_unassigned(&mut self, transaction: Option<i64>, offset: i64) {
        self.commit_in(transaction, (&StrBytes::new(), -1), "orders", offset).unwrap();
    }

    fn end(&mut self, id: i64, outcome: Outcome) {
        self.groups.apply_marker(Marker {
            producer: Producer { id, epoch: 0 },
            outcome,
            coordinator_epoch: 0,
        });
    }

    fn committed(&self, topic: &'static str) -> Option<i64> {
        Some(self.groups.offsets(&GROUP)?.get(&topic.into(), 0)?.offset.0)
    }

    fn expire_offsets(&mut self) {
        self.write(|groups, now| {
            Ok((groups.expire_offsets(&Vec::from_iter(groups.ids().cloned()), now.wall), ()))
        })
        .unwrap();
    }
}

#[test]
fn commits_are_taken_while_joins_are_collected_and_refused_until_the_assignment() {
    let (mut sim, [first, second]) = Sim::with_two_members([None; 2]);
    sim.join(&first);
    assert_eq!(sim.commit_in(None, (&second, 2), "orders", 5), Ok(()));

    sim.join(&second);
    assert_eq!(sim.commit_in(None, (&second, 2), "orders", 6), Err(IllegalGeneration));
    assert_eq!(sim.commit_in(None, (&second, 3), "orders", 6), Err(RebalanceInProgress));
    sim.restart();
    assert_eq!(sim.committed("orders"), Some(5));
}

#[test]
fn an_offset_in_use_never_expires_and_an_empty_group_goes_with_its_last() {
    let (mut sim, [first, _]) = Sim::with_two_members([None; 2]);
    sim.groups.config.offsets_retention_ms = 5_000;
    sim.commit_in(None, (&first, 2), "orders", 1).unwrap();
    sim.commit_in(None, (&first, 2), "no-longer-read", 1).unwrap();
    sim.wait(5_000);
    sim.expire_offsets();
    assert_eq!((sim.committed("orders"), sim.committed("no-longer-read")), (Some(1), None));

    // The sessions end at 10 s, and retention counts from there.
    sim.wait(9_999);
    sim.expire_offsets();
    assert_eq!(sim.state(), ("Empty".into(), 0));
    sim.wait(1);
    sim.expire_offsets();
    sim.restart();
    assert_eq!(sim.state(), ("Dead".into(), 0));
}

#[test]
fn a_pending_offset_counts_only_if_its_transaction_commits_and_no_later_record_has_come() {
    let mut sim = Sim::new(&[]);
    sim.commit_unassigned(Some(1), 10);
    sim.commit_unassigned(Some(2), 20);
    sim.commit_unassigned(Some(3), 30);
    assert_eq!(sim.committed("orders"), None);

    sim.end(3, Outcome::Abort);
    sim.end(2, Outcome::Commit);
    sim.end(1, Outcome::Commit);
    assert_eq!(sim.committed("orders"), Some(20));
    assert!(!sim.groups.offsets(&GROUP).unwrap().is_pending(&"orders".into(), 0));
}

#[test]
fn a_group_with_a_pending_offset_does_not_expire() {
    let mut sim = Sim::new(&[("offsets.retention.minutes", "1")]);
    sim.commit_unassigned(Some(1), 10);
    sim.wait(2 * MINUTE_MS);
    sim.expire_offsets();

    sim.end(1, Outcome::Commit);
    assert_eq!(sim.committed("orders"), Some(10));
}
