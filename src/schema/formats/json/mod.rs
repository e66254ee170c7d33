//! JSON Schema, drafts 4 to 2020-12. A schema and its imports become one graph of subschemas. `validation` checks a
//! payload against that graph, and `compatibility` compares it with another graph.
//!
//! The `jsonschema` crate checks only single values: types, ranges, formats and patterns. It is never given a `$ref` or
//! a subschema, because it has no limit on steps or depth, and it explains a failed `oneOf` by copying the payload for
//! every branch at every level.

mod assertions;
mod compatibility;
mod entities;
mod graph;
mod meta_schemas;
mod pattern;
mod print;
mod references;
mod sample;
mod shape;
#[cfg(test)]
mod tests;
mod text;
mod validation;

use self::graph::Graph;
use self::print::Order;
use self::references::Documents;
use super::{
    CompatibilityPolicy, Import, Incompatibility, InvalidPayload, InvalidSchema, Json, Roles, SchemaTags,
    TagEdit, tags,
};

pub(crate) struct Schema {
    canonical: String,
    title: Option<String>,
    graph: Graph,
}

impl Schema {
    pub fn compile(text: &str, imports: &[Import<'_>]) -> Result<Self, InvalidSchema> {
        let mut budget = text::ParseBudget::default();
        let document =
            budget.parse(text.as_bytes()).map_err(|why| InvalidSchema(format!("the schema {why}")))?;
        let mut imported = Vec::new();
        for Import { name, text } in imports {
            let parsed = budget.parse(text.as_bytes());
            let refuse =
                |why| InvalidSchema(format!("with the reference {}, the schema {why}", text::quote(name)));
            imported.push((*name, parsed.map_err(refuse)?));
        }
        let graph = Graph::build(&Documents::index(&document, &imported)?)?;
        let title = document["title"].as_str().map(str::to_owned);
        // `Json` keeps each number's digits, but refuses an object that has a name twice. Such a schema is printed from
        // `document`, in which the last of the two counts.
        let exact =
            Json::parse(text.trim_start_matches('\u{feff}')).or_else(|_| Json::parse(&document.to_string()));
        let exact = exact.map_err(|why| InvalidSchema(format!("the schema {why}")))?;
        Ok(Self { canonical: print::print(&exact, Order::AsWritten), title, graph })
    }

    pub fn weight(&self) -> usize {
        size_of_val(&self.graph.nodes[..]) + self.graph.compiled_bytes
    }

    pub fn canonical(&self) -> String {
        self.canonical.clone()
    }

    pub fn normalized(&self) -> String {
        print::print(&Json::parse(&self.canonical).expect("printed from what was parsed"), Order::Sorted)
    }

    pub fn inline_tags(&self) -> Vec<SchemaTags> {
        tags::list(&self.canonical, entities::walk)
    }

    pub fn with_tags(&self, edits: &[TagEdit]) -> Result<String, InvalidSchema> {
        tags::edit(&self.canonical, edits, entities::walk, |path, asked, _| path == asked)
    }

    pub fn top_level_fields(&self) -> Vec<String> {
        self.graph.nodes[graph::ROOT].properties.keys().cloned().collect()
    }

    pub fn incompatibilities_reading(
        &self,
        writer: &Self,
        roles: Roles,
        policy: CompatibilityPolicy,
    ) -> Vec<Incompatibility> {
        compatibility::incompatibilities(&self.graph, &writer.graph, roles, policy)
    }

    pub fn check_payload(&self, payload: &[u8]) -> Result<(), InvalidPayload> {
        let parsed = text::ParseBudget::default().parse(payload);
        let value = parsed.map_err(|why| InvalidPayload(format!("the payload {why}")))?;
        validation::check(&self.graph, &value, payload.len()).map_err(InvalidPayload)
    }

    pub fn decode(&self, payload: &[u8]) -> Result<Json, InvalidPayload> {
        self.check_payload(payload)?;
        Json::parse(String::from_utf8_lossy(payload).trim_start_matches('\u{feff}'))
            .map_err(|why| InvalidPayload(format!("the payload {why}")))
    }

    pub fn encode(&self, json: &Json) -> Result<Vec<u8>, InvalidPayload> {
        let payload = json.to_string().into_bytes();
        self.check_payload(&payload)?;
        Ok(payload)
    }

    pub fn sample(&self) -> Option<Json> {
        sample::sample(&self.graph, graph::ROOT, &mut super::sample::Path::new())
    }

    pub fn record_name(&self) -> Option<String> {
        self.title.clone()
    }
}
