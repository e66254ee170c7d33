//! Makes up a Protobuf message.

use std::collections::HashSet;

use super::pool::{Field, Kind, Message, Pool};
use super::source::Scalar;
use super::well_known::{self, ANY, DECIMAL};
use crate::schema::formats::Json;
use crate::schema::formats::sample::{BYTES, DATE, INSTANT, Path, TEXT, TIME};

pub(super) fn sample<'p>(pool: &'p Pool, message: &'p Message, path: &mut Path<&'p str>) -> Option<Json> {
    path.enter(&message.full_name, |path| {
        Some(match message.full_name.as_str() {
            "google.protobuf.Timestamp" => INSTANT.into(),
            "google.protobuf.Duration" => "1.5s".into(),
            "google.type.Date" => DATE.into(),
            "google.type.TimeOfDay" => TIME.into(),
            "google.type.Decimal" | DECIMAL => "0".into(),
            ANY => return None,
            name => {
                // Of a oneof, only the first field is set.
                let mut oneofs = HashSet::new();
                let fields =
                    message.fields.iter().filter(|it| it.oneof.is_none_or(|oneof| oneofs.insert(oneof)));
                let members =
                    fields.filter_map(|field| Some((field.name.clone(), of_field(pool, field, path)?)));
                well_known::shorten(name, members.collect())
            }
        })
    })
}

fn of_field<'p>(pool: &'p Pool, field: &'p Field, path: &mut Path<&'p str>) -> Option<Json> {
    if let Some((_, key, value)) = pool.map_entry(field) {
        let key = of_field(pool, key, path)?;
        let key = key.as_str().map_or_else(|| key.to_string(), String::from);
        return Some(Json::object(of_field(pool, value, path).map(|value| (key, value))));
    }
    let value = match field.kind {
        Kind::Message(at) => sample(pool, &pool.messages[at], path),
        // Entering the path counts the value towards the sample's size. No message has the empty name, so it is never
        // taken for a cycle.
        Kind::Enum(at) => path.enter("", |_| Some(pool.enums[at].names.iter().min()?.1.as_str().into())),
        Kind::Scalar(scalar) => path.enter("", |_| {
            Some(match scalar {
                Scalar::Bool => Json::Bool(false),
                Scalar::String => TEXT.into(),
                Scalar::Bytes => BYTES.into(),
                _ => Json::integer(0),
            })
        }),
    };
    if field.is_list { Some(Json::Array(Vec::from_iter(value))) } else { value }
}
