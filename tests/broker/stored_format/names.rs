//! Topics whose names a file system may fold, trim or refuse.

use testkit::Ottla;

use super::{FOREVER, check_story};
use crate::harness::{files, start, write};

/// Names that some file system folds, trims or takes for a device, and the longest that there can be.
fn awkward_names() -> Vec<String> {
    let names = ["Orders", "orders", "orders.", "con", "NUL", "aux.events", "Com1.a.b"];
    Vec::from_iter(names.map(String::from).into_iter().chain([format!("prn.{}", "x".repeat(245))]))
}

fn fill_names(ottla: &Ottla, names: &[String]) {
    let mut client = ottla.client();
    for name in names {
        client.create_topic(name, 1, &[FOREVER]).unwrap();
        write(&mut client, name, &[name]);
    }
}

fn assert_names_whole(ottla: &Ottla, names: &[String]) {
    let mut client = ottla.client();
    for name in names {
        assert_eq!(client.read_values(name, 0).unwrap(), [name.as_str()]);
    }
}

/// The sample lacks the longest name, which Git cannot check out on Windows.
#[test]
fn format_1_with_names_that_file_systems_fold_or_reserve_opens_whole() {
    check_story(
        "format-1-names",
        |ottla| fill_names(ottla, &awkward_names()[..7]),
        |ottla| assert_names_whole(ottla, &awkward_names()[..7]),
    );
}

#[test]
fn every_awkward_name_is_stored_in_a_folder_that_all_systems_allow() {
    let mut ottla = start("");
    fill_names(&ottla, &awkward_names());
    ottla.kill();

    ottla.restart();

    assert_names_whole(&ottla, &awkward_names());
    for folder in ["orders.-0", "con-0", "aux+events-0", "Com1+a.b-0"] {
        assert_eq!(files::base_offsets(&ottla, folder), [0]);
    }
}

// Windows 10 cannot make the folder.
#[cfg(unix)]
#[test]
fn a_partition_that_is_stored_under_a_devices_name_opens_whole_and_is_renamed() {
    let (mut ottla, names) = (start(""), ["aux.events".to_owned()]);
    fill_names(&ottla, &names);
    ottla.kill();
    let escaped = files::partition_folder(&ottla, "aux+events-0");
    std::fs::rename(&escaped, escaped.with_file_name("aux.events-0")).unwrap();

    ottla.restart();

    assert_names_whole(&ottla, &names);
    assert_eq!(files::entries(escaped.parent().unwrap()), [escaped]);
    assert!(!ottla.has_warned(), "{}", ottla.log());
}
