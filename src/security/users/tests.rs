//! What SCRAM's challenge shows of a name, over a disk in memory.

use std::path::Path;

use super::*;
use crate::clock::{Clock, Timestamp};
use crate::storage::disk::FakeDisk;
use crate::storage::{Durability, Format, complete_now};

/// The users of a new node, which has the start-up user `ann`.
fn new_node() -> Users {
    let disk = Arc::new(FakeDisk::new(Path::new("/data"), 0));
    let clock = Clock::simulated(Timestamp(1 << 40));
    let store = Arc::new(Store::new("/data".into(), disk, Durability::Fsync, 8, clock));
    store.establish_identity(Format::Lone, None).unwrap();
    let start_up = [("ottla.users".to_string(), "ann:secret".to_string())].into();
    Users::open(&store, store.last_stop().unwrap(), &Layers { start_up, ..Layers::default() }).unwrap()
}

fn salt_shown(users: &Users, name: &str, hash: ScramHash) -> Vec<u8> {
    complete_now(users.credential(name, hash, users.journal.gate())).0.salt
}

#[test]
fn nodes_show_the_same_salts_once_one_of_them_has_stored_its_key() {
    let salts = |users: &Users| ["ann", "nobody"].map(|name| salt_shown(users, name, ScramHash::Sha256));
    let nodes = [new_node(), new_node()];
    let of_first = salts(&nodes[0]);
    assert_ne!(salts(&nodes[1]), of_first);

    for node in &nodes {
        node.stored.write().apply(UserRecord::SaltKey(nodes[0].own_salts.key));
        assert_eq!(salts(node), of_first);
    }
}

#[cfg(feature = "http")]
#[test]
fn a_user_from_the_console_has_a_salt_for_each_mechanism_as_an_unknown_name_does() {
    let users = new_node();
    complete_now(users.set_password("bob", Some("secret"))).unwrap().unwrap();
    assert_eq!(users.describe("bob").len(), 2);

    for name in ["bob", "nobody"] {
        let [sha_256, sha_512] = ScramHash::ALL.map(|hash| salt_shown(&users, name, hash));
        assert_ne!(sha_256, sha_512, "{name}");
    }
}
