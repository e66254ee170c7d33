//! Resolves a schema's imports, first from its references and then from the built-in files, and links them in a
//! descriptor pool.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorPool, FileDescriptor};

use super::parse::ParsedFile;
use super::shape::DescriptorValidator;
use super::{Import, builtins, wire};

/// The name that Confluent gives to the schema's own file.
const ROOT_NAME: &str = "default";
const MAX_IMPORT_DEPTH: usize = 128;
/// The number of the `dependency` field in `FileDescriptorProto`.
const DEPENDENCY_FIELD: i32 = 3;
/// The fields of `FileDescriptorProto` that `with_header` replaces: the name, the three lists of imports, the source
/// code info and the syntax.
const HEADER_FIELDS: [u32; 6] = [1, 3, 10, 11, 9, 12];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ImportKind {
    Plain,
    Public,
    Weak,
}

/// The schema's own file, as opposed to its imports.
pub(super) struct RootFile {
    pub file: FileDescriptor,
    /// The imports as they were declared. The list in `file` also has everything that these import publicly.
    pub imports: IndexMap<String, ImportKind>,
}

impl RootFile {
    pub fn encode(&self) -> Vec<u8> {
        let positions = |wanted| {
            (0..).zip(self.imports.values()).filter(|(_, kind)| **kind == wanted).map(|(at, _)| at).collect()
        };
        let header = FileDescriptorProto {
            name: Some(ROOT_NAME.into()),
            dependency: self.imports.keys().cloned().collect(),
            public_dependency: positions(ImportKind::Public),
            weak_dependency: positions(ImportKind::Weak),
            syntax: self.file.file_descriptor_proto().syntax.clone(),
            ..Default::default()
        };
        with_header(&self.file.encode_to_vec(), &header).expect("the pool encodes well-formed descriptors")
    }
}

fn with_header(file: &[u8], header: &FileDescriptorProto) -> Result<Vec<u8>, wire::Malformed> {
    Ok([header.encode_to_vec(), wire::without_fields(file, &HEADER_FIELDS)?].concat())
}

pub(super) struct Loader<'a> {
    references: &'a [Import<'a>],
    /// Holds imports only, so that more than one root can be built on it.
    pool: DescriptorPool,
    validator: DescriptorValidator,
    /// For each file in the pool, the files that importing it makes visible: itself and, transitively, its public
    /// imports.
    exports: HashMap<String, IndexSet<String>>,
    in_progress: Vec<String>,
}

impl<'a> Loader<'a> {
    pub fn new(references: &'a [Import<'a>]) -> Self {
        let (pool, validator, exports, in_progress) = Default::default();
        Self { references, pool, validator, exports, in_progress }
    }

    pub fn root(&mut self, text: &str) -> Result<RootFile, String> {
        let parsed = ParsedFile::new(text)?;
        let imports = self.load_imports(&parsed)?;
        let mut validator = self.validator;
        validator.check(&parsed.proto, parsed.is_source())?;
        let mut pool = self.pool.clone();
        let file = link(&mut pool, ROOT_NAME, &parsed, self.visible_through(imports.keys()))?;
        Ok(RootFile { file, imports })
    }

    fn load_imports(&mut self, parsed: &ParsedFile) -> Result<IndexMap<String, ImportKind>, String> {
        let proto = &parsed.proto;
        let mut kinds = vec![ImportKind::Plain; proto.dependency.len()];
        for (positions, kind) in
            [(&proto.weak_dependency, ImportKind::Weak), (&proto.public_dependency, ImportKind::Public)]
        {
            for &at in positions {
                *kinds.get_mut(at as usize).ok_or("a public or weak import is not among the imports")? = kind;
            }
        }
        for (at, name) in (0..).zip(&proto.dependency) {
            if !self.exports.contains_key(name) {
                self.load(name).map_err(|error| {
                    parsed.locate(&[DEPENDENCY_FIELD, at], format!("import {name:?}: {error}"))
                })?;
            }
        }
        Ok(proto.dependency.iter().cloned().zip(kinds).collect())
    }

    fn load(&mut self, name: &str) -> Result<(), String> {
        if name == ROOT_NAME || self.in_progress.iter().any(|outer| outer == name) {
            return Err("the file imports itself".into());
        }
        if self.in_progress.len() == MAX_IMPORT_DEPTH {
            return Err(format!("imports nest more than {MAX_IMPORT_DEPTH} deep"));
        }
        let parsed = self.find(name)?;
        self.in_progress.push(name.into());
        let imports = self.load_imports(&parsed)?;
        self.in_progress.pop();
        self.validator.check(&parsed.proto, parsed.is_source())?;
        let visible = self.visible_through(imports.keys());
        link(&mut self.pool, name, &parsed, visible)?;
        let public = imports.iter().filter(|(_, kind)| **kind == ImportKind::Public).map(|(name, _)| name);
        let mut exports = self.visible_through(public);
        exports.insert(name.into());
        self.exports.insert(name.into(), exports);
        Ok(())
    }

    /// Finds and parses an import. The result is boxed to keep the stack frames of a long chain of imports small.
    fn find(&self, name: &str) -> Result<Box<ParsedFile>, String> {
        let parsed = match self.references.iter().find(|import| import.name == name) {
            Some(import) => ParsedFile::new(import.text),
            None => builtins::find(name).ok_or("it is neither among the references nor built in")?,
        };
        parsed.map(Box::new)
    }

    fn visible_through<'n>(&self, imports: impl Iterator<Item = &'n String>) -> IndexSet<String> {
        imports.flat_map(|name| &self.exports[name]).cloned().collect()
    }
}

/// Adds a file to the pool, with every visible file listed as a plain import. The pool must see no public imports,
/// because it loses some in a chain of them, and takes exponential time over a dense graph of them.
fn link(
    pool: &mut DescriptorPool,
    name: &str,
    parsed: &ParsedFile,
    visible: IndexSet<String>,
) -> Result<FileDescriptor, String> {
    let header = FileDescriptorProto {
        name: Some(name.into()),
        dependency: visible.into_iter().collect(),
        syntax: parsed.proto.syntax.clone().filter(|syntax| syntax == "proto3"),
        ..Default::default()
    };
    let encoded = with_header(&parsed.encoded, &header).map_err(|error| error.to_string())?;
    pool.decode_file_descriptor_proto(&*encoded)
        .map_err(|error| parsed.locate(error.path().unwrap_or_default(), &error))?;
    Ok(pool.get_file_by_name(name).expect("the file was just added"))
}
