//! Builds the address of each page. A name that clients choose freely goes in the query, because in a path a name such
//! as `..` would lead to another page.

/// Appends `fields` to `path` as an encoded query.
pub(super) fn with(path: &str, fields: &[(&str, &str)]) -> String {
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub(super) fn topic(name: &str) -> String {
    format!("/console/topics/{}", String::from_iter(form_urlencoded::byte_serialize(name.as_bytes())))
}

pub(super) fn records(topic_name: &str) -> String {
    format!("{}/records", topic(topic_name))
}

pub(super) fn partition(topic_name: &str, index: i32) -> String {
    with(&records(topic_name), &[("partition", &index.to_string())])
}

pub(super) fn records_from(topic_name: &str, index: i32, offset: i64) -> String {
    format!("{}&start=offset&at={offset}", partition(topic_name, index))
}

pub(super) fn record(topic_name: &str, index: i32, offset: i64) -> String {
    format!("{}/record?partition={index}&offset={offset}", topic(topic_name))
}

pub(super) fn group(id: &str) -> String {
    with("/console/group", &[("id", id)])
}

/// The group's id goes in the query, because a browser would change the line breaks in a hidden form field.
pub(super) fn reset(id: &str) -> String {
    with("/console/group/reset", &[("id", id)])
}

pub(super) fn schema(subject: &str, version: i32) -> String {
    with("/console/schema", &[("subject", subject), ("version", &version.to_string())])
}
