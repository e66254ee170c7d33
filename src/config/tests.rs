use super::*;

fn layers(settings: &[(&str, &str)]) -> Layers {
    let start_up = settings.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Layers { start_up, ..Layers::default() }
}

/// From `NAME=VALUE` pairs with blanks between them.
pub(super) fn layers_of(settings: &str) -> Layers {
    layers(&Vec::from_iter(settings.split_whitespace().map(|setting| setting.split_once('=').unwrap())))
}

#[test]
fn the_tables_are_in_name_order_and_their_defaults_are_valid() {
    for table in [TOPIC_SETTINGS, GROUP_SETTINGS, BROKER_SETTINGS] {
        assert!(table.iter().is_sorted_by(|one, next| one.name < next.name));
        for setting in table.iter() {
            assert!(setting.default.is_none_or(|default| setting.parse(default).is_ok()), "{}", setting.name);
        }
    }
}

#[test]
fn a_setting_is_honoured_exactly_if_the_broker_settings_behind_it_are() {
    for setting in TOPIC_SETTINGS.iter().chain(GROUP_SETTINGS.iter()) {
        for inherited in setting.inherits {
            assert_eq!(BROKER_SETTINGS.find(inherited).unwrap().effect, setting.effect, "{inherited}");
        }
    }
}

#[test]
fn the_manual_names_every_setting_that_is_honoured_and_every_topic_setting() {
    let manual = include_str!("../../docs/configuration.md");
    let honoured = BROKER_SETTINGS
        .iter()
        .chain(GROUP_SETTINGS.iter())
        .filter(|setting| setting.effect == Effect::Honoured);
    let missing: Vec<_> = honoured
        .chain(TOPIC_SETTINGS.iter())
        .map(|setting| setting.name)
        .filter(|name| !manual.contains(&format!("`{name}`")))
        .collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn a_topic_inherits_retention_in_whichever_unit_the_broker_has_it() {
    let retention = |settings| TopicConfig::new(TopicValues::defaults(&layers(settings))).retention_ms;
    assert_eq!(retention(&[]), Some(7 * 24 * 3_600_000));
    assert_eq!(retention(&[("log.retention.hours", "2")]), Some(7_200_000));
    assert_eq!(retention(&[("log.retention.hours", "2"), ("log.retention.minutes", "3")]), Some(180_000));
    assert_eq!(retention(&[("log.retention.hours", "-1")]), None);
}

#[test]
fn doubles_print_as_in_java() {
    let ratio = TOPIC_SETTINGS.find("min.cleanable.dirty.ratio").unwrap();
    let printed = ["1", ".5", "0", "0.0001", "0.00025"].map(|text| ratio.parse(text).unwrap().to_string());
    assert_eq!(printed, ["1.0", "0.5", "0.0", "1.0E-4", "2.5E-4"]);
}

#[test]
fn a_secret_never_shows_in_an_error() {
    let error =
        BROKER_SETTINGS.find("delegation.token.secret.key").unwrap().invalid("hunter2", "no").to_string();
    assert!(error.contains("delegation.token.secret.key") && !error.contains("hunter2"), "{error}");
}

#[test]
fn a_group_default_follows_the_bounds_unless_it_was_chosen() {
    let least = ("group.consumer.min.heartbeat.interval.ms", "5000");
    let broker = layers(&[least]);
    broker.check_start_up().unwrap();
    let config = GroupConfig::new(GroupValues { overrides: &Overrides::new(), broker: &broker });
    assert_eq!(config.consumer_timing.heartbeat_interval_ms, 5000);

    let error =
        layers(&[least, ("group.consumer.heartbeat.interval.ms", "300")]).check_start_up().unwrap_err();
    assert!(error.to_string().contains("group.consumer.heartbeat.interval.ms"), "{error}");
}

#[test]
fn a_share_group_starts_at_an_age_as_java_spells_it() {
    let millis = |text: &str| match OffsetReset::parse(&format!("by_duration:{text}"))? {
        OffsetReset::ByDuration(age) => Some(age.as_millis()),
        other => panic!("{other:?}"),
    };
    assert_eq!(["P1DT2H3M4.5S", "pt0s", "P2D"].map(millis), [Some(93_784_500), Some(0), Some(172_800_000)]);
    assert_eq!(
        ["", "P", "P1DT", "P1W", "-PT1S", "PT1S1H", &format!("P{}D", "9".repeat(400))].map(millis),
        [None; 7]
    );
}

#[test]
fn client_users_lock_every_listener_but_one_that_the_map_leaves_plain() {
    let protocols = |settings: &str| {
        let listeners = Listener::all(&layers_of(&format!("listeners=A://:1,B://:2 {settings}"))).unwrap();
        Vec::from_iter(listeners.iter().map(|listener| listener.protocol.name()))
    };
    let (users, map) = ("ottla.client.users=a:b", "listener.security.protocol.map=A:PLAINTEXT,B");

    assert_eq!(protocols(&format!("{users} ottla.plaintext.listeners=a,b")), ["SASL_PLAINTEXT"; 2]);
    assert_eq!(protocols(&format!("{users} {map}:PLAINTEXT")), ["PLAINTEXT"; 2]);
    assert_eq!(protocols(&format!("{users} {map}:SSL")), ["PLAINTEXT", "SASL_SSL"]);
    assert_eq!(protocols(&format!("{users} {map}:SASL_SSL")), ["PLAINTEXT", "SASL_SSL"]);
    assert_eq!(protocols(&format!("{users} {map}:PLAINTEXT ottla.users=c:d")), ["SASL_PLAINTEXT"; 2]);
}

#[test]
fn a_value_in_another_encoding_is_refused_and_a_comment_is_not() {
    let read = |bytes: &[u8]| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read_properties(file.path())
    };

    assert_eq!(read(b"# Z\xfcrich\nbroker.rack=Z\xc3\xbcrich").unwrap()["broker.rack"], "Zürich");
    let message = read(b"broker.rack=Z\xfcrich").unwrap_err().to_string();
    assert!(message.contains("broker.rack") && message.contains("UTF-8"), "{message}");
}

#[test]
fn an_unknown_setting_gets_a_suggestion_only_if_a_name_is_near() {
    let refusal = |name| BROKER_SETTINGS.require(name).err().unwrap().to_string();

    assert_eq!(refusal("retention.ms"), r#"Unknown setting "retention.ms": did you mean log.retention.ms?"#);
    assert_eq!(refusal("colour"), r#"Unknown setting "colour""#);
}
