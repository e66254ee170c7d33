//! Shortens full names to the way that people write them in source, wherever the short name resolves to the same
//! element.

use std::collections::HashSet;

use prost_reflect::FileDescriptor;

/// A type name that starts with one of these keywords would be parsed as something else.
const KEYWORDS: &str = "bool bytes double enum extend extensions fixed32 fixed64 float group int32 int64 map \
    message oneof option optional repeated required reserved sfixed32 sfixed64 sint32 sint64 stream string \
    uint32 uint64";

pub(super) fn join(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.into() } else { format!("{scope}.{name}") }
}

/// Yields `a.b`, then `a`, then the empty scope, which is the order in which Protobuf looks up a name.
fn enclosing_scopes(scope: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(scope), |inner| {
        (!inner.is_empty()).then(|| inner.rsplit_once('.').map_or("", |(outer, _)| outer))
    })
}

pub(super) struct Names {
    package: String,
    /// Every declared full name, since any of them could shadow a name from an outer scope.
    declared: HashSet<String>,
}

impl Names {
    pub fn new(file: &FileDescriptor) -> Self {
        let pool = file.parent_pool();
        let mut declared = HashSet::new();
        for file in pool.files() {
            declared.extend(enclosing_scopes(file.package_name()).map(String::from));
        }
        declared.extend(pool.all_messages().map(|message| message.full_name().to_owned()));
        declared.extend(pool.all_enums().map(|enumeration| enumeration.full_name().to_owned()));
        declared.extend(pool.all_extensions().map(|extension| extension.full_name().to_owned()));
        declared.extend(pool.services().map(|service| service.full_name().to_owned()));
        Self { package: file.package_name().into(), declared }
    }

    /// Returns the name to write in `scope`. It is relative within the file's own package and full otherwise, and gets
    /// a leading dot if it would resolve to something else.
    pub fn source_name(&self, scope: &str, package: &str, full_name: &str) -> String {
        let relative =
            enclosing_scopes(scope).find_map(|outer| full_name.strip_prefix(outer)?.strip_prefix('.'));
        let mut spellings = relative.filter(|_| package == self.package).into_iter().chain([full_name]);
        let unambiguous =
            spellings.find(|spelling| self.resolve(scope, spelling).as_deref() == Some(full_name));
        unambiguous.map_or_else(|| format!(".{full_name}"), String::from)
    }

    fn resolve(&self, scope: &str, spelling: &str) -> Option<String> {
        let first =
            spelling.split('.').next().filter(|first| !KEYWORDS.split(' ').any(|word| word == *first))?;
        let found = enclosing_scopes(scope).find(|outer| self.declared.contains(&join(outer, first)))?;
        Some(join(found, spelling))
    }
}
