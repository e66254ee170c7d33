//! Orders the printed messages so that they keep their message indexes, by which payloads name them. A map or a group
//! declares a message at the field's position, so a message that came before such a field has to be printed before it.

use std::collections::{HashMap, HashSet, VecDeque};

use prost_reflect::prost_types::FieldDescriptorProto;
use prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use prost_reflect::{FieldDescriptor, MessageDescriptor, OneofDescriptor};

/// The messages of one scope that are yet to be printed.
pub(super) struct Layout {
    /// The messages in index order, with `None` for each that a map or group field declares.
    pending: VecDeque<Option<MessageDescriptor>>,
    /// For each message that a field declares, the type of that field. The key is the message's full name with a
    /// leading dot, as fields refer to it.
    implied: HashMap<String, Type>,
}

impl Layout {
    pub fn new<'a>(
        messages: impl Iterator<Item = MessageDescriptor>,
        fields: impl Iterator<Item = &'a FieldDescriptorProto>,
    ) -> Self {
        let (mut groups, mut lists) = (HashSet::new(), HashSet::new());
        for field in fields {
            if field.r#type() == Type::Group {
                groups.insert(field.type_name());
            } else if field.label() == Label::Repeated && field.extendee.is_none() {
                lists.insert(field.type_name());
            }
        }
        let mut layout = Self { pending: VecDeque::new(), implied: HashMap::new() };
        for message in messages {
            let name = format!(".{}", message.full_name());
            if groups.contains(&*name) || (message.is_map_entry() && lists.contains(&*name)) {
                let field_type = if groups.contains(&*name) { Type::Group } else { Type::Message };
                layout.implied.insert(name, field_type);
                layout.pending.push_back(None);
            } else {
                layout.pending.push_back(Some(message));
            }
        }
        layout
    }

    /// Removes and returns the messages that must be printed before this block of fields.
    pub fn due_before<'a>(
        &mut self,
        fields: impl Iterator<Item = &'a FieldDescriptorProto>,
    ) -> Vec<MessageDescriptor> {
        let mut due = Vec::new();
        for _ in fields.filter(|field| declares(&self.implied, field)) {
            while let Some(Some(message)) = self.pending.pop_front() {
                due.push(message);
            }
        }
        due
    }

    /// Returns whether the field is to be printed as a map or a group. Only one field can claim each message.
    pub fn claim(&mut self, field: &FieldDescriptorProto) -> bool {
        declares(&self.implied, field) && self.implied.remove(field.type_name()).is_some()
    }

    pub fn take_rest(&mut self) -> Vec<MessageDescriptor> {
        self.pending.drain(..).flatten().collect()
    }
}

fn declares(implied: &HashMap<String, Type>, field: &FieldDescriptorProto) -> bool {
    implied.get(field.type_name()) == Some(&field.r#type())
}

/// The oneof that a field is declared in. A proto3 `optional` has one that only the descriptor shows.
pub(super) fn declared_oneof(field: &FieldDescriptor) -> Option<OneofDescriptor> {
    field.containing_oneof().filter(|_| !field.field_descriptor_proto().proto3_optional())
}

/// Whether every message that a payload could name has the same message indexes in both lists.
pub(super) fn same_indexes(before: Vec<MessageDescriptor>, after: Vec<MessageDescriptor>) -> bool {
    before.len() == after.len()
        && before.iter().zip(&after).all(|(before, after)| {
            (before.is_map_entry() && after.is_map_entry())
                || (before.name() == after.name()
                    && same_indexes(before.child_messages().collect(), after.child_messages().collect()))
        })
}
