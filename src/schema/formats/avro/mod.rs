//! Avro, as Confluent's registry has it. That follows Apache Avro's Java library, and so do we.

#[cfg(test)]
mod against_java;
mod compatibility;
mod defaults;
mod json;
mod model;
mod name;
mod parse;
mod payload;
mod print;
#[cfg(test)]
mod tests;
mod text;

use self::model::{Id, Kind, Type, Types};
use self::parse::Parser;
use self::print::Style;
use super::{Import, Incompatibility, InvalidPayload, InvalidSchema, Roles};

pub(crate) struct Schema {
    types: Types,
    root: Id,
    /// The types before this one come from imports.
    first_own: Id,
}

impl Schema {
    pub fn compile(text: &str, imports: &[Import<'_>]) -> Result<Self, InvalidSchema> {
        let mut parser = Parser::default();
        for import in imports {
            let in_import = |cause| InvalidSchema(format!("in the reference {:?}: {cause}", import.name));
            parser.document(import.text).map_err(in_import)?;
        }
        let first_own = parser.types.next_id();
        let root = parser.document(text).map_err(InvalidSchema)?;
        let schema = Self { types: parser.types, root, first_own };
        print::print(&schema, Style::Canonical).map_err(InvalidSchema)?;
        Ok(schema)
    }

    /// Every name and alias has its own copy of the namespace.
    pub fn weight(&self) -> usize {
        let weigh = |of: &Type| {
            let aliases = of.identity.iter().flat_map(|identity| &identity.aliases);
            size_of::<Type>() + of.full_name().len() + aliases.map(String::len).sum::<usize>()
        };
        self.types.before(self.types.next_id()).iter().map(weigh).sum()
    }

    /// Confluent's registry asks this only of a schema that it is to normalize.
    pub fn check_defaults(&self) -> Result<(), InvalidSchema> {
        defaults::check(&self.types, self.first_own).map_err(InvalidSchema)
    }

    pub fn canonical(&self) -> String {
        print::print(self, Style::Canonical).expect("it was printed when it was compiled")
    }

    pub fn normalized(&self) -> String {
        print::print(self, Style::Normalized).expect("it has the names and depth of the canonical text")
    }

    pub fn written_out(&self) -> Option<String> {
        print::print(self, Style::Whole).ok()
    }

    pub fn faults_reading(&self, writer: &Self, roles: Roles) -> Vec<Incompatibility> {
        compatibility::faults(self, writer, roles)
    }

    pub fn check_payload(&self, payload: &[u8]) -> Result<(), InvalidPayload> {
        // Confluent's serializers write these raw, with no length.
        if matches!(self.types[self.root].kind, Kind::Bytes) {
            return Ok(());
        }
        payload::check(&self.types, self.root, payload).map_err(InvalidPayload)
    }

    pub fn to_json(&self, payload: &[u8]) -> Result<serde_json::Value, InvalidPayload> {
        if matches!(self.types[self.root].kind, Kind::Bytes) {
            return Ok(hex::encode(payload).into());
        }
        json::decode(&self.types, self.root, payload)
            .ok_or(InvalidPayload("it is too deep or too large to show".into()))
    }

    pub fn record_name(&self) -> Option<String> {
        let root = &self.types[self.root];
        matches!(root.kind, Kind::Record(_)).then(|| root.full_name().into())
    }
}
