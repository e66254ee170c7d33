//! Compiles a definition together with all that it refers to, and keeps the results.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::formats::{Import, Schema};
use super::{Definition, Reference, RegistryError, Schemas, StoredSchema, Visible};

/// Direct and indirect ones together.
pub(super) const MAX_REFERENCES: usize = 100;
const MAX_IMPORTED_BYTES: usize = 4 << 20;
/// In bytes of source. Past it, the cache starts afresh.
const MAX_CACHED_BYTES: usize = 8 << 20;
/// What even the shortest schema counts as.
const LEAST_CACHED_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct Cache(Mutex<(HashMap<i32, Arc<Schema>>, usize)>);

impl Schemas {
    pub fn compiled(&self, stored: &StoredSchema) -> Result<Arc<Schema>, RegistryError> {
        if let Some(schema) = self.compiled.0.lock().0.get(&stored.id) {
            return Ok(schema.clone());
        }
        let (schema, size) = self.compile_with(&stored.definition, Visible::All)?;
        let (schema, size) = (Arc::new(schema), size.max(LEAST_CACHED_BYTES));
        let (by_id, cached_bytes) = &mut *self.compiled.0.lock();
        if *cached_bytes + size > MAX_CACHED_BYTES {
            (*by_id, *cached_bytes) = Default::default();
        }
        *cached_bytes += size;
        by_id.insert(stored.id, schema.clone());
        Ok(schema)
    }

    /// Also gives the size of all its sources. `visible` says which versions it may refer to directly.
    pub(super) fn compile_with(
        &self,
        definition: &Definition,
        visible: Visible,
    ) -> Result<(Schema, usize), RegistryError> {
        let mut walk = Walk { schemas: self, root: definition, path: Vec::new(), imports: Vec::new() };
        definition.references.iter().try_for_each(|reference| walk.import(reference, visible))?;
        let imported_bytes: usize = walk.imports.iter().map(|import| import.text.len()).sum();
        if imported_bytes > MAX_IMPORTED_BYTES {
            return Err(RegistryError::TooLarge(format!(
                "The references hold more than {MAX_IMPORTED_BYTES} bytes"
            )));
        }
        let schema = Schema::compile(definition.format, &definition.text, &walk.imports)?;
        Ok((schema, definition.text.len() + imported_bytes))
    }
}

struct Walk<'a> {
    schemas: &'a Schemas,
    root: &'a Definition,
    /// The references that are being followed.
    path: Vec<&'a Reference>,
    imports: Vec<Import<'a>>,
}

impl<'a> Walk<'a> {
    fn import(&mut self, reference: &'a Reference, visible: Visible) -> Result<(), RegistryError> {
        let Reference { name, subject, version } = reference;
        let refuse = |problem: &str| {
            RegistryError::invalid(format!(
                "the reference {name:?} to version {version} of the subject {subject:?} {problem}"
            ))
        };
        let entry = self.schemas.entry(subject, *version, visible).ok_or_else(|| refuse("is not found"))?;
        let definition = &entry.schema.definition;
        if self.path.iter().any(|outer| (&outer.subject, outer.version) == (subject, *version)) {
            return Err(refuse("is circular"));
        }
        if definition.format != self.root.format {
            return Err(refuse("is of another schema type"));
        }
        // As in Confluent's registry, the first reference with a name is the one that counts.
        if self.imports.iter().any(|import| import.name == name) {
            return Ok(());
        }
        if self.imports.len() + self.path.len() >= MAX_REFERENCES {
            return Err(refuse(&format!(
                "is one too many: a schema may have {MAX_REFERENCES}, direct or not"
            )));
        }
        self.path.push(reference);
        definition.references.iter().try_for_each(|inner| self.import(inner, Visible::All))?;
        self.path.pop();
        self.imports.push(Import { name, text: &definition.text });
        Ok(())
    }
}
