//! Confluent's rules (its `SchemaDiff`) for which changes to a Protobuf schema are compatible. Messages are matched by
//! name, and fields by number.

use std::collections::{HashMap, HashSet, VecDeque};

use prost_reflect::{Cardinality, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, Syntax};

use super::layout::declared_oneof;
use super::{Incompatibility, Roles};

const MAX_INCOMPATIBILITIES: usize = 100;

pub(super) fn incompatibilities(
    reader: &FileDescriptor,
    writer: &FileDescriptor,
    roles: Roles,
) -> Vec<Incompatibility> {
    let mut diff =
        SchemaDiff { roles, incompatibilities: Vec::new(), queue: VecDeque::new(), queued: HashSet::new() };
    if reader.package_name() != writer.package_name() {
        let (read, written) = (reader.package_name(), writer.package_name());
        diff.report_difference(
            "PACKAGE_CHANGED",
            "The package",
            &format!("'{read}'"),
            &format!("'{written}'"),
        );
    }
    diff.match_messages(reader.messages(), writer.messages());
    // This uses a queue and not recursion, because a chain of fields can lead through any number of messages.
    while let Some((reader, writer)) =
        diff.queue.pop_front().filter(|_| diff.incompatibilities.len() < MAX_INCOMPATIBILITIES)
    {
        diff.fields(&reader, &writer);
        diff.oneofs(&reader, &writer);
        diff.match_messages(reader.child_messages(), writer.child_messages());
    }
    diff.incompatibilities
}

struct SchemaDiff {
    roles: Roles,
    incompatibilities: Vec<Incompatibility>,
    /// The pairs of a reader's message and a writer's message that are still to be compared.
    queue: VecDeque<(MessageDescriptor, MessageDescriptor)>,
    queued: HashSet<(String, String)>,
}

impl SchemaDiff {
    fn report(&mut self, kind: &'static str, description: String) {
        if self.incompatibilities.len() < MAX_INCOMPATIBILITIES {
            self.incompatibilities.push(Incompatibility { kind, description });
        }
    }

    fn report_difference(&mut self, kind: &'static str, element: &str, read: &str, written: &str) {
        let Roles { reader, writer } = self.roles;
        self.report(
            kind,
            format!("{element} is {read} in the {reader} schema but {written} in the {writer} schema"),
        );
    }

    fn enqueue(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        if self.queued.insert((reader.full_name().into(), writer.full_name().into())) {
            self.queue.push_back((reader.clone(), writer.clone()));
        }
    }

    fn match_messages(
        &mut self,
        read: impl Iterator<Item = MessageDescriptor>,
        written: impl Iterator<Item = MessageDescriptor>,
    ) {
        let read: HashMap<_, _> = read.map(|message| (message.name().to_owned(), message)).collect();
        for writer in written.filter(|message| !message.is_map_entry()) {
            match read.get(writer.name()) {
                Some(reader) => self.enqueue(reader, &writer),
                None => self.report_difference(
                    "MESSAGE_REMOVED",
                    &format!("The message '{}'", writer.full_name()),
                    "missing",
                    "present",
                ),
            }
        }
    }

    fn fields(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        for written in writer.fields() {
            match reader.get_field(written.number()) {
                Some(read) => self.field(&read, &written),
                None if written.is_required() => self.report_difference(
                    "REQUIRED_FIELD_REMOVED",
                    &field_title(&written),
                    "missing",
                    "required",
                ),
                None => {}
            }
        }
        for read in reader.fields().filter(FieldDescriptor::is_required) {
            let written = match writer.get_field(read.number()) {
                None => "missing",
                Some(written) if declared_oneof(&written).is_some() => "in a oneof",
                Some(_) => continue,
            };
            self.report_difference("REQUIRED_FIELD_ADDED", &field_title(&read), "required", written);
        }
    }

    fn oneofs(&mut self, reader: &MessageDescriptor, writer: &MessageDescriptor) {
        let written_oneofs: HashMap<_, _> =
            writer.oneofs().map(|oneof| (oneof.name().to_owned(), oneof)).collect();
        for oneof in reader.oneofs().filter(|oneof| !oneof.is_synthetic()) {
            let (moved, stayed): (Vec<_>, Vec<_>) = oneof
                .fields()
                .filter_map(|field| writer.get_field(field.number()))
                .partition(|written| declared_oneof(written).is_none());
            let inside = format!("in the oneof '{}'", oneof.name());
            match &moved[..] {
                [first, second, ..] => {
                    let inside = format!("{inside} with '{}'", second.name());
                    self.report_difference(
                        "MULTIPLE_FIELDS_MOVED_TO_ONEOF",
                        &field_title(first),
                        &inside,
                        "independent of it",
                    );
                }
                [only] if !stayed.is_empty() => {
                    let inside = format!("{inside} with '{}'", stayed[0].name());
                    self.report_difference(
                        "FIELD_MOVED_TO_EXISTING_ONEOF",
                        &field_title(only),
                        &inside,
                        "independent of it",
                    );
                }
                _ => {}
            }
            for written in written_oneofs.get(oneof.name()).into_iter().flat_map(|oneof| oneof.fields()) {
                if reader.get_field(written.number()).and_then(|read| read.containing_oneof()).as_ref()
                    != Some(&oneof)
                {
                    self.report_difference(
                        "ONEOF_FIELD_REMOVED",
                        &field_title(&written),
                        &format!("not {inside}"),
                        "in it",
                    );
                }
            }
        }
    }

    fn field(&mut self, read: &FieldDescriptor, written: &FieldDescriptor) {
        if let Some(kind) = self.compare_types(read, written) {
            self.report_difference(kind, &field_title(read), &describe(read), &describe(written));
        }
    }

    /// Returns the error type if the fields' types are incompatible. Matching message types are queued for later.
    fn compare_types(&mut self, read: &FieldDescriptor, written: &FieldDescriptor) -> Option<&'static str> {
        if (read.is_map(), read.is_group()) != (written.is_map(), written.is_group()) {
            return Some("FIELD_KIND_CHANGED");
        }
        match (read.kind(), written.kind()) {
            (Kind::Message(reader), Kind::Message(writer)) if read.is_map() => {
                self.compare_types(&reader.map_entry_key_field(), &writer.map_entry_key_field()).or_else(
                    || self.compare_types(&reader.map_entry_value_field(), &writer.map_entry_value_field()),
                )
            }
            (Kind::Message(reader), Kind::Message(writer)) => {
                if name_in_package(&reader) != name_in_package(&writer) {
                    return Some("FIELD_NAMED_TYPE_CHANGED");
                }
                self.enqueue(&reader, &writer);
                None
            }
            (Kind::Message(_), _) | (_, Kind::Message(_)) => Some("FIELD_KIND_CHANGED"),
            (reader, writer) if encoding(&reader) != encoding(&writer) => Some("FIELD_SCALAR_KIND_CHANGED"),
            (Kind::String | Kind::Bytes, _) => None,
            _ => (label(read)? != label(written)?).then_some("FIELD_NUMERIC_LABEL_CHANGED"),
        }
    }
}

/// Maps each group of scalar types that can be read as each other to one representative type.
fn encoding(kind: &Kind) -> Kind {
    match kind {
        Kind::Int32 | Kind::Uint32 | Kind::Uint64 | Kind::Bool | Kind::Enum(_) => Kind::Int64,
        Kind::Sint32 => Kind::Sint64,
        Kind::Sfixed32 => Kind::Fixed32,
        Kind::Sfixed64 => Kind::Fixed64,
        Kind::String => Kind::Bytes,
        other => other.clone(),
    }
}

/// Returns the field's label as it is written in source. Confluent compares labels only where both fields have one.
fn label(field: &FieldDescriptor) -> Option<&'static str> {
    let is_proto2 = field.parent_file().syntax() == Syntax::Proto2;
    match field.cardinality() {
        _ if field.is_map() || field.parent_message().is_map_entry() || declared_oneof(field).is_some() => {
            None
        }
        Cardinality::Repeated => Some("repeated"),
        Cardinality::Required => Some("required"),
        Cardinality::Optional => {
            (is_proto2 || field.field_descriptor_proto().proto3_optional()).then_some("optional")
        }
    }
}

fn name_in_package(message: &MessageDescriptor) -> &str {
    message.full_name()[message.package_name().len()..].trim_start_matches('.')
}

fn field_title(field: &FieldDescriptor) -> String {
    format!("The field '{}' (number {})", field.full_name(), field.number())
}

fn describe(field: &FieldDescriptor) -> String {
    let name = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            format!(
                "map<{}, {}>",
                describe(&entry.map_entry_key_field()),
                describe(&entry.map_entry_value_field())
            )
        }
        Kind::Message(group) if field.is_group() => format!("group {}", group.full_name()),
        kind => format!("{kind:?}"),
    };
    label(field).map_or_else(|| name.clone(), |label| format!("{label} {name}"))
}
