//! What one client writes, every client reads, whatever happens to the broker in between.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use compat_tests::protocol::{Blob, Record, Request};
use compat_tests::records::{assert_filled, assert_same, assorted, in_sequence};
use compat_tests::{Broker, Client, Driver, Outcome, codecs};
use tempfile::TempDir;

use crate::{CLIENTS, brisk_group};

#[test]
fn each_client_reads_what_each_wrote_in_every_codec_before_and_after_a_crash() -> Outcome {
    let mut broker = Broker::start_unshared();
    let empty_value = Record { key: Some("empty".into()), value: Some(Blob::default()), ..Record::default() };
    let records = in_sequence(assorted().into_iter().chain([empty_value]));

    let mut written = Vec::new();
    for writer in CLIENTS {
        let mut driver = Driver::start(writer, &broker);
        for codec in codecs::ALL {
            let topic = broker.create_topic(1);
            let stored = codecs::produce(&mut driver, &topic, codec, &records)?;
            written.push((format!("{writer:?}'s {codec:?}"), topic.name, stored));
        }
    }

    let read_everything = |broker: &Broker, when: &str| {
        for reader in CLIENTS {
            let mut driver = Driver::start(reader, broker);
            for (source, topic, stored) in &written {
                assert_eq!(
                    broker.topic(topic).end_offset(0),
                    stored.len() as i64,
                    "the end of {source} {when}"
                );
                let read = driver.read(topic, 0, 0, stored.len())?;
                assert_same(&read, stored, &format!("{reader:?} reading {source} {when}"));
            }
        }
        Ok(())
    };
    read_everything(&broker, "before the crash")?;
    broker.crash_and_restart();
    read_everything(&broker, "after the crash")
}

#[test]
fn after_a_crash_another_client_resumes_at_the_committed_offset() -> Outcome {
    let mut broker = Broker::start_unshared();
    let topic = broker.create_topic(1);
    let group = brisk_group(&topic.name).auto_commit(false);
    topic.fill(&[0], 0..10);
    let mut before = Driver::join(Client::Java4, &broker, "before", &group)?;
    assert_filled(&before.consume(10), &[0], 0..10);
    before.run(Request::Commit)?;
    before.leave()?;
    topic.fill(&[0], 10..20);

    broker.crash_and_restart();

    let mut after = Driver::join(Client::Rdkafka, &broker, "after", &group)?;
    assert_filled(&after.consume(10), &[0], 10..20);
    Ok(())
}

#[test]
fn a_file_of_100_mb_passes_through_kcat_unchanged_and_survives_a_crash() {
    let original = fs::read(jdk_module_image()).unwrap();
    assert!(original.len() >= 100_000_000, "the JDK's module image has only {} bytes", original.len());
    let mut broker = Broker::start_unshared();
    let topic = broker.create_topic(1).name;

    // kcat sends each file that it is given as one record.
    let folder = TempDir::new().unwrap();
    let mut producer = kcat(&broker, "-P", &topic);
    for (number, piece) in original.chunks(256 * 1024).enumerate() {
        let path = folder.path().join(number.to_string());
        fs::write(&path, piece).unwrap();
        producer.arg(path);
    }
    output_of(&mut producer);

    let read_back = |broker: &Broker| output_of(kcat(broker, "-C", &topic).args(["-e", "-f", "%s"]));
    assert!(read_back(&broker) == original, "the file came back changed");
    broker.crash_and_restart();
    broker.topic(&topic).wait_for_partitions(1);
    assert!(read_back(&broker) == original, "the file came back changed after the crash");
}

fn kcat(broker: &Broker, mode: &str, topic: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg(testkit::PATIENCE.as_secs().to_string());
    command.args(["kcat", mode, "-q", "-b", broker.address(), "-t", topic]).stdin(Stdio::null());
    command
}

fn output_of(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// A large, real, binary file that is on every machine that can run the Java driver.
fn jdk_module_image() -> PathBuf {
    let output = Command::new("java").args(["-XshowSettings:properties", "-version"]).output().unwrap();
    let properties = String::from_utf8_lossy(&output.stderr);
    let home = properties.lines().find_map(|line| line.trim().strip_prefix("java.home = ")).unwrap();
    Path::new(home).join("lib/modules")
}
