use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::acl::AclRecord;
use super::denials::DenialLog;
use super::rules::AclCache;
use super::*;
use crate::storage::StoredRecord;

fn acl(line: &str) -> Acl {
    let creation = testkit::acls::parse(line);
    Acl {
        resource_type: ResourceType::from_code(creation.resource_type).unwrap(),
        pattern_type: PatternType::from_code(creation.resource_pattern_type).unwrap(),
        name: creation.resource_name.to_string(),
        principal: creation.principal.to_string(),
        host: Host::new(&creation.host),
        operation: Operation::from_code(creation.operation).unwrap(),
        permission: Permission::from_code(creation.permission_type).unwrap(),
    }
}

fn rules(lines: &[&str]) -> AclCache {
    let mut rules = AclCache::default();
    lines.iter().for_each(|line| rules.apply(AclRecord { acl: acl(line), exists: true }));
    rules
}

fn ann_at(address: &str) -> Caller {
    Caller { principal: Principal::user("ann"), address: address.parse().unwrap() }
}

fn decide(lines: &[&str], operation: Operation, topic: &str) -> Option<bool> {
    rules(lines).decide(&ann_at("10.1.2.3"), operation, Resource::Topic(topic))
}

#[test]
fn a_denial_beats_any_permission_however_exact() {
    let lines = ["allow User:ann 10.1.2.3 Read Topic:orders", "deny User:* * All Topic:*"];
    assert_eq!(decide(&lines[..1], Operation::Read, "orders"), Some(true));
    assert_eq!(decide(&lines, Operation::Read, "orders"), Some(false));
}

#[test]
fn only_a_permission_implies_describing() {
    let lines = ["allow User:ann * Read Topic:a", "deny User:ann * Read Topic:a"];
    assert_eq!(decide(&lines, Operation::Describe, "a"), Some(true));
    assert_eq!(decide(&lines, Operation::DescribeConfigs, "a"), Some(false));
    assert_eq!(decide(&["allow User:ann * Create Topic:a"], Operation::Describe, "a"), Some(false));
    assert_eq!(
        decide(&["allow User:ann * AlterConfigs Topic:a"], Operation::DescribeConfigs, "a"),
        Some(true)
    );
}

#[test]
fn anyones_acl_ends_the_default_for_its_resources_alone() {
    let lines = ["deny User:bob * Write Topic:or*", "allow User:ann * All Group:*"];
    assert_eq!(decide(&lines, Operation::Read, "orders"), Some(false));
    assert_eq!(decide(&lines, Operation::Read, "o"), None);

    let mut rules = rules(&lines);
    rules.apply(AclRecord { acl: acl(lines[0]), exists: false });
    assert_eq!(rules.decide(&ann_at("::1"), Operation::Read, Resource::Topic("orders")), None);
    assert_eq!(rules.len(), 1);
}

#[test]
fn a_host_is_an_address_or_a_range_in_any_spelling() {
    for (host, address, is_covered) in [
        ("10.1.2.3", "10.1.2.3", true),
        ("10.1.2.3", "::ffff:10.1.2.3", true),
        ("10.1.2.3", "10.1.2.30", false),
        ("10.1.9.9/16", "10.1.255.255", true),
        ("10.1.0.0/16", "10.2.0.0", false),
        ("0:0:0:0:0:0:0:1", "::1", true),
        ("::1", "::1", true),
        ("2001:db8::/32", "2001:db8:1::1", true),
        ("::/0", "10.1.2.3", false),
        ("localhost", "127.0.0.1", false),
    ] {
        assert_eq!(Host::new(host).covers(address.parse().unwrap()), is_covered, "{host} {address}");
    }
}

#[test]
fn the_index_finds_what_a_scan_of_every_acl_does() {
    let rng = &mut fastrand::Rng::with_seed(11);
    // Two of the letters share their first byte.
    let word = |rng: &mut fastrand::Rng| -> String {
        (0..rng.usize(1..5)).map(|_| ['a', 'b', 'é', 'è', '*'][rng.usize(..5)]).collect()
    };
    let (mut rules, mut all) = (AclCache::default(), BTreeSet::new());
    for _ in 0..3000 {
        let (acl, exists) = (acl(&format!("allow User:ann * Read Topic:{}", word(rng))), rng.bool());
        let acl = Acl { pattern_type: [PatternType::Literal, PatternType::Prefixed][rng.usize(..2)], ..acl };
        _ = if exists { all.insert(acl.clone()) } else { all.remove(&acl) };
        rules.apply(AclRecord { acl, exists });

        let name = word(rng);
        let expected = BTreeSet::from_iter(all.iter().filter(|acl| match acl.pattern_type {
            PatternType::Literal => acl.name == name || acl.name == "*",
            PatternType::Prefixed => name.starts_with(&acl.name),
        }));
        let (resource_type, pattern) = (Some(ResourceType::Topic), PatternFilter::Match);
        let found =
            rules.find(&AclFilter { resource_type, pattern, name: Some(&name), ..AclFilter::default() });
        assert_eq!((found.len(), BTreeSet::from_iter(&found)), (expected.len(), expected), "{name}");
        let decided = rules.decide(&ann_at("::1"), Operation::Read, Resource::Topic(&name));
        assert_eq!((decided, rules.len()), ((!found.is_empty()).then_some(true), all.len()));
    }
}

#[test]
fn some_topic_is_writable_unless_a_denial_covers_all_that_is_allowed() {
    for (allowed, denied, expected) in [
        ("ab", "ab", false),
        ("ab", "a*", false),
        ("ab*", "ab", true),
        ("a*", "ab*", true),
        ("ab", "*", false),
    ] {
        let lines = [("allow", allowed), ("deny", denied)]
            .map(|(it, name)| format!("{it} User:ann * Write Topic:{name}"));
        let found =
            rules(&[&lines[0], &lines[1]]).allows_some(&ann_at("::1"), Operation::Write, ResourceType::Topic);
        assert_eq!(found, expected, "{lines:?}");
    }
}

#[test]
fn some_topic_is_writable_only_through_the_callers_own_acls_or_everyones() {
    let others =
        ["allow User:an * Write Topic:a", "allow User:anna * Write Topic:a", "allow User:ann * All Group:a"];
    let may_write =
        |rules: &AclCache| rules.allows_some(&ann_at("::1"), Operation::Write, ResourceType::Topic);
    let without = rules(&others);
    for line in
        ["allow User:ann * Write Topic:b", "allow User:ann * All Topic:b*", "allow User:* * Write Topic:a"]
    {
        let mut with = without.clone();
        with.apply(AclRecord { acl: acl(line), exists: true });
        assert_eq!([&without, &with].map(may_write), [false, true], "{line}");

        with.apply(AclRecord { acl: acl(line), exists: false });
        assert!(!may_write(&with), "{line}");
    }
}

#[test]
fn a_record_reads_back_and_a_cut_one_is_refused() {
    let record =
        AclRecord { acl: acl("deny User:é 10.0.0.0/8 TwoPhaseCommit TransactionalId:a*"), exists: true };
    let (key, value) = record.encode().unwrap();
    let read = AclRecord::decode(&key, value.as_deref()).unwrap();
    assert_eq!((read.acl, read.exists), (record.acl, true));
    assert!((0..key.len()).all(|length| AclRecord::decode(&key[..length], None).is_err()));
}

#[test]
fn a_denial_is_logged_once_a_minute_and_nobody_can_crowd_out_another() {
    let (denials, start) = (DenialLog::default(), Instant::now());
    let [ann, bob] = ["ann", "bob"].map(Principal::user);
    assert_eq!([0, 0].map(|hash| denials.admit(&ann, hash, start)), [Some(false), None]);
    let rest = Vec::from_iter((1..1000).filter_map(|hash| denials.admit(&ann, hash, start)));
    assert_eq!((rest.len(), rest.last()), (99, Some(&true)));
    assert_eq!(denials.admit(&bob, 0, start), Some(false));
    let crowd = (0..1000).filter_map(|number| denials.admit(&Principal::user(&number.to_string()), 0, start));
    assert_eq!(crowd.count(), 98);
    assert_eq!(denials.admit(&ann, 0, start + Duration::from_secs(60)), Some(false));
}
