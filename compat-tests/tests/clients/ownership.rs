//! Who owned each partition when, by what the consumers' rebalance listeners were told.

use std::collections::BTreeMap;

use compat_tests::protocol::Handover;

/// The partitions that one member was told to give up, sorted.
pub fn revoked(handovers: &[Handover]) -> Vec<i32> {
    let revocations = handovers.iter().filter(|handover| !handover.assigned);
    let mut partitions: Vec<i32> = revocations.flat_map(|handover| handover.partitions.clone()).collect();
    partitions.sort_unstable();
    partitions
}

/// Replays the members' handovers in order of time. Returns each partition's last owner, or the first clash.
pub fn replay(members: &BTreeMap<String, Vec<Handover>>) -> Result<BTreeMap<i32, &str>, String> {
    let mut history: Vec<(&str, &Handover)> =
        members.iter().flat_map(|(name, all)| all.iter().map(move |one| (name.as_str(), one))).collect();
    history.sort_by_key(|(_, handover)| handover.at_micros);
    let mut owners = BTreeMap::new();
    for (name, handover) in history {
        for &partition in &handover.partitions {
            let before =
                if handover.assigned { owners.insert(partition, name) } else { owners.remove(&partition) };
            if let Some(owner) = before.filter(|owner| *owner != name) {
                return Err(format!("{owner} and {name} both owned partition {partition}"));
            }
        }
    }
    Ok(owners)
}

#[test]
fn an_assignment_before_the_revocation_is_a_clash() {
    let handover = |assigned, at_micros| Handover { assigned, partitions: vec![0], at_micros };
    let taken_at = |at_micros| {
        BTreeMap::from([
            ("old".into(), vec![handover(true, 10), handover(false, 20)]),
            ("new".into(), vec![handover(true, at_micros)]),
        ])
    };

    assert_eq!(replay(&taken_at(21)), Ok(BTreeMap::from([(0, "new")])));
    assert_eq!(replay(&taken_at(19)), Err("old and new both owned partition 0".into()));
}
