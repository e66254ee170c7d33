//! Where the data goes, and which volumes are refused.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use testcontainers::ImageExt;

use crate::container::{engine_text, image, image_name, refusal, start};

fn host_folder(mode: u32) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(mode)).unwrap();
    folder
}

fn tree(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| tree(&path).into_iter().chain([path])).collect()
}

#[test]
fn the_data_goes_to_the_mounted_volume_unless_a_setting_says_otherwise() {
    for (mount, log_dirs, folder) in [
        ("/bitnami", "", "/bitnami/kafka/data"),
        ("/var/lib/kafka", "", "/var/lib/kafka/data"),
        ("/kafka", "", "/kafka/kafka-logs"),
        ("/tmp/kraft-combined-logs", "", "/tmp/kraft-combined-logs"),
        ("/var/lib/kafka/data", "/opt/kafka/logs", "/opt/kafka/logs"),
    ] {
        let script = "ottla-entrypoint >&2 & until nc -z localhost 9092; do kill -0 $!; sleep 0.05; done
            kafka-cluster cluster-id -b localhost:9092 >&2; find /bitnami /kafka /opt /tmp /var -name ottla.properties";
        let variable = format!("KAFKA_LOG_DIRS={log_dirs}");

        let found =
            engine_text(&["run", "--rm", "-v", mount, "-e", &variable, &image_name(), "sh", "-ec", script]);

        assert_eq!(found, format!("{folder}/ottla.properties"));
    }
}

#[test]
fn a_volume_with_apache_kafkas_data_is_refused_and_left_as_it_is() {
    for (mount, within) in [
        ("/var/lib/kafka/data", ""),
        ("/var/lib/kafka/data", "kraft-combined-logs"),
        ("/bitnami/kafka", "data"),
        ("/bitnami", "kafka/data"),
        ("/kafka", "kafka-logs-3f2a"),
        ("/tmp/kafka-logs", ""),
        ("/var/lib/ottla", ""),
    ] {
        let volume = host_folder(0o777);
        let data = volume.path().join(within);
        fs::create_dir_all(data.join("orders-0")).unwrap();
        fs::write(data.join("meta.properties"), "version=1\nnode.id=1\n").unwrap();
        let before = tree(volume.path());

        let message =
            refusal(&["run", "--rm", "-v", &format!("{}:{mount}", volume.path().display()), &image_name()]);

        let folder = format!("{mount}/{within}");
        assert!(
            message.contains(&format!("{} holds Apache Kafka's data", folder.trim_end_matches('/'))),
            "{message}"
        );
        assert_eq!(tree(volume.path()), before);
    }
}

#[test]
fn a_host_folder_of_another_user_is_refused_with_the_remedy() {
    let volume = host_folder(0o755);
    let mount = format!("{}:/bitnami/kafka", volume.path().display());

    let message = refusal(&["run", "--rm", "--user", "1234", "-v", &mount, &image_name()]);

    assert!(message.contains("user 1234 cannot write /bitnami/kafka: change its owner"), "{message}");
}

#[test]
fn only_the_volume_needs_to_be_writable() {
    let container = start(image().with_readonly_rootfs(true).with_env_var("KAFKA_NUM_PARTITIONS", "2"));

    assert_eq!(
        engine_text(&["exec", container.id(), "ls", "ottla-data/ottla.properties"]),
        "ottla-data/ottla.properties"
    );
}

#[test]
fn the_data_is_open_to_group_0_and_to_nobody_else() {
    let container = start(image());

    let modes =
        engine_text(&["exec", container.id(), "stat", "-c", "%a:%g", "ottla-data", "ottla-data/state"]);

    assert_eq!(Vec::from_iter(modes.split_whitespace()), ["2770:0", "660:0"]);
}
