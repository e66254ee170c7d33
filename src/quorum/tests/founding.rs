use super::*;
use crate::quorum::entries::{Entry, Membership, Vote};
use crate::quorum::files::{Frame, LogFile};

fn with_data(settings: QuorumSettings, text: &str) -> QuorumSettings {
    QuorumSettings { own_data: Some(vec![(JOURNAL, records(text))]), ..settings }
}

fn wanting(settings: QuorumSettings, cluster_id: &str) -> QuorumSettings {
    QuorumSettings { wanted_cluster_id: Some(cluster_id.into()), ..settings }
}

#[test]
fn controllers_agree_on_the_id_that_one_asks_for_and_are_all_voters_when_any_has_joined() {
    let mut machines = Machines::default();
    machines.launch(1, controller(1, &[1, 2, 3]));
    machines.launch(2, controller(2, &[1, 2, 3]));
    machines.launch(3, wanting(controller(3, &[1, 2, 3]), "ours"));

    assert_eq!(machines.joined(1).unwrap(), "ours");

    assert_eq!(machines.node(1).voters(), [1, 2, 3]);
    assert_eq!([machines.joined(2).unwrap(), machines.joined(3).unwrap()], ["ours", "ours"]);
}

#[test]
fn controllers_that_are_listed_without_ids_found_a_cluster() {
    let mut machines = Machines::default();
    for id in 1..=3 {
        let mut settings = controller(id, &[1, 2, 3]);
        settings.config.controllers.iter_mut().for_each(|entry| entry.id = None);
        machines.launch(id as u16, settings);
    }
    machines.joined(2).unwrap();
    assert_eq!(machines.node(2).voters(), [1, 2, 3]);
}

#[test]
fn no_cluster_is_founded_while_a_controller_is_missing() {
    let mut machines = Machines::default();
    machines.launch(2, controller(2, &[1, 2, 3]));
    let mut settings = controller(1, &[1, 2, 3]);
    settings.config.registration_timeout = Duration::from_millis(500);

    assert_names(machines.start(1, settings), &["controller 3 at machine:3", "connection refused"]);
    assert!(!machines.has_written(1) && !machines.has_written(2));
}

#[test]
fn the_node_with_data_of_its_own_founds_the_cluster_with_it_and_only_once() {
    let mut machines = Machines::default();
    let founder = || wanting(with_data(controller(3, &[1, 2, 3]), "a=1 b=2 c=3 a=4 b"), "alone");
    machines.launch(3, founder());
    machines.start_controllers(&[1, 2]);
    assert_eq!(machines.joined(3).unwrap(), "alone");
    assert_eq!(machines.node(1).take(), records("c=3 a=4"));

    machines.node(1).commit(records("c"));
    machines.kill(3);
    machines.start(3, founder()).unwrap();
    assert_eq!(machines.node(3).take(), records("a=4"));
}

#[test]
fn nodes_that_cannot_found_a_cluster_together_say_why_and_write_nothing() {
    let pair = |id| controller(id, &[1, 2]);
    let cases = [
        (
            with_data(pair(1), "a=1"),
            with_data(pair(2), "a=2"),
            &["Node 1 at machine:1 and node 2", "run alone"][..],
        ),
        (wanting(pair(1), "ours"), wanting(pair(2), "theirs"), &["different cluster ids, ours and theirs"]),
        (pair(1), controller(2, &[1, 2, 3]), &["disagree", "[1, 2]", "[1, 2, 3]"]),
        (pair(1), pair(1), &["machine:2 has the node id 1, but is listed as 2"]),
    ];
    std::thread::scope(|scope| {
        for (first, second, parts) in cases {
            scope.spawn(move || {
                let mut machines = Machines::default();
                machines.launch(1, first);
                assert_names(machines.start(2, second), parts);
                assert_names(machines.joined(1), parts);
                assert!(!machines.has_written(1) && !machines.has_written(2));
            });
        }
    });
}

#[test]
fn a_node_with_other_data_or_another_cluster_id_is_refused_and_harms_nothing() {
    let mut machines = Machines::default();
    machines.start(1, wanting(controller(1, &[1]), "ours")).unwrap();

    assert_names(
        machines.start(2, with_data(controller(2, &[1, 2]), "a=1")),
        &["run alone", "ours at machine:1"],
    );
    assert_names(machines.start(3, wanting(broker(3, &[1]), "theirs")), &["theirs", "machine:1", "ours"]);
    machines.start(4, wanting(controller(4, &[4]), "theirs")).unwrap();
    machines.kill(4);
    // Node 4 is the only voter of its own cluster, so only its settings show that it is meant for another.
    assert_names(machines.start(4, controller(4, &[1, 4])), &["theirs", "machine:1", "ours"]);

    assert!(!machines.has_written(2) && !machines.has_written(3));
    assert_eq!((machines.node(1).voters(), machines.node(1).take()), (vec![1], vec![]));
}

#[test]
fn a_founder_that_has_lost_the_note_of_its_commits_joins_no_other_cluster() {
    let mut machines = Machines::default();
    machines.start(1, wanting(controller(1, &[1]), "ours")).unwrap();
    machines.start(2, wanting(controller(2, &[2]), "theirs")).unwrap();
    machines.kill(2);
    let folder = folder_on(&machines.disks[&2]);
    let (_, mut frames) = LogFile::open(&folder).unwrap().unwrap();
    frames.retain(|frame| !matches!(frame, Frame::Committed(_)));
    LogFile::create(&folder, &frames).unwrap();

    assert_names(machines.start(2, controller(2, &[1, 2])), &["theirs", "machine:1", "ours"]);
}

#[test]
fn a_folder_keeps_its_node_id_and_its_cluster_id() {
    let mut machines = Machines::default();
    machines.start(1, wanting(controller(1, &[1]), "ours")).unwrap();
    machines.node(1).commit(records("a=1"));
    machines.kill(1);

    let mut open =
        |settings| machines.open(1, settings).map(|_| String::new()).map_err(|error| error.to_string());
    assert_names(open(controller(2, &[2])), &["belongs to node 1, not 2"]);
    assert_names(open(wanting(controller(1, &[1]), "theirs")), &["cluster ours, not theirs"]);
}

#[test]
fn a_power_cut_at_any_step_of_founding_is_recovered_from() {
    for calls in 0.. {
        let mut machines = Machines::default();
        let founder = || with_data(controller(1, &[1]), "a=1");
        // The first two calls are those of `open`, which looks for the two files.
        machines.disks.entry(1).or_insert(new_disk(calls as u64)).plan(2 + calls, Fault::PowerCut);
        let is_founded = machines.start(1, founder()).is_ok();
        machines.end(1, Fault::PowerCut);

        machines.start(1, founder()).unwrap();

        assert_eq!(machines.node(1).take(), records("a=1"), "after {calls} calls");
        if is_founded {
            return assert!(calls > 10);
        }
    }
}

#[test]
fn a_founder_that_was_interrupted_finishes_though_it_has_not_the_lowest_id() {
    let mut machines = Machines::default();
    let id = machines.open(2, controller(2, &[1, 2])).unwrap().id;
    let membership = Membership::from(BTreeMap::from([(id, (&address(2)).into())]));
    let log_id = openraft::LogId::new(Vote::new(0, id).leader_id, 0);
    let first = Entry { log_id, payload: openraft::EntryPayload::Membership(membership) };
    let frames = [Frame::Owner(id), Frame::Entry(first), Frame::Vote(Vote::new(1, id))];
    LogFile::create(&folder_on(&machines.disks[&2]), &frames).unwrap();

    machines.launch(1, controller(1, &[1, 2]));
    let cluster_id = machines.start(2, controller(2, &[1, 2])).unwrap();

    assert_eq!(machines.joined(1).unwrap(), cluster_id);
}
