//! Checks that a reader's schema can resolve all that a writer's can write, by the rules of Java's
//! `SchemaCompatibility`.
//!
//! Each pair of types is compared once. A pair that is met again during its own comparison counts as compatible.

mod report;

use std::collections::HashMap;

use super::model::{Field, Id, Kind, PathSegment, Record, Type, Types};
use super::{Incompatibility, Roles, Schema};

/// By following named types, a comparison can nest deeper than either schema's text.
const MAX_DEPTH: usize = 400;
/// The limit on the work of a comparison, since two schemas have quadratically many pairs of types.
const MAX_WORK: usize = 1 << 21;
/// The work that is charged for each stored pair and mismatch, so that `MAX_WORK` bounds the memory too.
const WORK_PER_STORED_RESULT: usize = 8;

pub(super) fn incompatibilities(reader: &Schema, writer: &Schema, roles: Roles) -> Vec<Incompatibility> {
    let mut comparison = Comparison {
        reader: &reader.types,
        writer: &writer.types,
        mismatches: HashMap::new(),
        work: 0,
        depth: 0,
    };
    let top = ReaderWriter { reader: reader.root, writer: writer.root };
    match comparison.can_read(top) {
        Ok(_) => report::incompatibilities(&comparison, top, roles),
        Err(abort) => vec![report::abort(&abort, roles)],
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ReaderWriter {
    reader: Id,
    writer: Id,
}

/// One reason why a reader's type cannot read a writer's.
enum Mismatch<'a> {
    /// A nested pair has mismatches. It is one path segment further in, unless it is a branch of a union.
    Nested(Option<PathSegment<'a>>, ReaderWriter),
    Type,
    Name,
    Size {
        reader: usize,
        writer: usize,
    },
    /// The first few enum symbols that the reader lacks, and how many it lacks in all.
    Symbols(Vec<&'a str>, usize),
    NoDefault(&'a str, &'a Field),
    /// No branch of the reader's union can read this type of the writer's.
    NoBranch(Id),
}

/// An error that ends the whole comparison.
enum Abort<'a> {
    TooComplex,
    AmbiguousAlias { record: &'a Type, field: &'a str },
}

struct Comparison<'a> {
    reader: &'a Types,
    writer: &'a Types,
    mismatches: HashMap<ReaderWriter, Vec<Mismatch<'a>>>,
    work: usize,
    depth: usize,
}

impl<'a> Comparison<'a> {
    fn charge(&mut self, work: usize) -> Result<(), Abort<'a>> {
        self.work += work;
        if self.work > MAX_WORK || self.depth > MAX_DEPTH { Err(Abort::TooComplex) } else { Ok(()) }
    }

    fn can_read(&mut self, pair: ReaderWriter) -> Result<bool, Abort<'a>> {
        self.charge(1)?;
        if let Some(mismatches) = self.mismatches.get(&pair) {
            return Ok(mismatches.is_empty());
        }
        self.mismatches.insert(pair, Vec::new());
        let mut mismatches = Vec::new();
        self.depth += 1;
        self.compare(pair, &mut mismatches)?;
        self.depth -= 1;
        self.charge(WORK_PER_STORED_RESULT * (1 + mismatches.len()))?;
        let can_read = mismatches.is_empty();
        self.mismatches.insert(pair, mismatches);
        Ok(can_read)
    }

    fn compare_nested(
        &mut self,
        step: Option<PathSegment<'a>>,
        reader: Id,
        writer: Id,
        mismatches: &mut Vec<Mismatch<'a>>,
    ) -> Result<(), Abort<'a>> {
        let pair = ReaderWriter { reader, writer };
        if !self.can_read(pair)? {
            mismatches.push(Mismatch::Nested(step, pair));
        }
        Ok(())
    }

    fn compare(&mut self, pair: ReaderWriter, mismatches: &mut Vec<Mismatch<'a>>) -> Result<(), Abort<'a>> {
        let (reader, writer) = (&self.reader[pair.reader], &self.writer[pair.writer]);
        match (&reader.kind, &writer.kind) {
            (Kind::Union(branches), written) => {
                let alone = [pair.writer];
                for &written in if let Kind::Union(all) = written { &all[..] } else { &alone } {
                    if !self.any_branch_can_read(branches, written)? {
                        mismatches.push(Mismatch::NoBranch(written));
                    }
                }
            }
            (_, Kind::Union(branches)) => {
                for branch in branches {
                    self.compare_nested(None, pair.reader, *branch, mismatches)?;
                }
            }
            (read, written) if !kinds_match(read, written) => mismatches.push(Mismatch::Type),
            (Kind::Array(read), Kind::Array(written)) => {
                self.compare_nested(Some(PathSegment::Items), *read, *written, mismatches)?;
            }
            (Kind::Map(read), Kind::Map(written)) => {
                self.compare_nested(Some(PathSegment::Values), *read, *written, mismatches)?;
            }
            (read, written) => {
                if !names_match(reader, writer) {
                    mismatches.push(Mismatch::Name);
                }
                match (read, written) {
                    (Kind::Record(read), Kind::Record(written)) => {
                        self.compare_fields(reader, read, written, mismatches)?
                    }
                    _ => {
                        if let Some(mismatch) = self.compare_fixed_or_enum(read, written)? {
                            mismatches.push(mismatch);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn compare_fixed_or_enum(
        &mut self,
        read: &'a Kind,
        written: &'a Kind,
    ) -> Result<Option<Mismatch<'a>>, Abort<'a>> {
        Ok(match (read, written) {
            (&Kind::Fixed(reader), &Kind::Fixed(writer)) if reader != writer => {
                Some(Mismatch::Size { reader, writer })
            }
            (Kind::Enum(read), Kind::Enum(written)) if read.default.is_none() => {
                self.charge(written.symbols.len())?;
                let mut missing = written.symbols.difference(&read.symbols).map(String::as_str);
                let first: Vec<_> = missing.by_ref().take(10).collect();
                let count = first.len() + missing.count();
                (count > 0).then_some(Mismatch::Symbols(first, count))
            }
            _ => None,
        })
    }

    fn any_branch_can_read(&mut self, branches: &[Id], writer: Id) -> Result<bool, Abort<'a>> {
        for &reader in branches {
            self.charge(1)?;
            let pair = ReaderWriter { reader, writer };
            if self.is_candidate(pair) && self.can_read(pair)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a branch of the reader's union matches the writer's type in kind and name, and so is worth comparing.
    fn is_candidate(&self, pair: ReaderWriter) -> bool {
        let (reader, writer) = (&self.reader[pair.reader], &self.writer[pair.writer]);
        kinds_match(&reader.kind, &writer.kind) && names_match(reader, writer)
    }

    fn compare_fields(
        &mut self,
        record: &'a Type,
        read: &'a Record,
        written: &Record,
        mismatches: &mut Vec<Mismatch<'a>>,
    ) -> Result<(), Abort<'a>> {
        for (name, field) in &read.fields {
            self.charge(1 + field.aliases.len())?;
            let mut sources =
                [name].into_iter().chain(&field.aliases).filter_map(|name| written.fields.get(name));
            match (sources.next(), sources.next()) {
                (Some(_), Some(_)) => return Err(Abort::AmbiguousAlias { record, field: name }),
                (Some(source), None) => self.compare_nested(
                    Some(PathSegment::Field(name)),
                    field.type_id,
                    source.type_id,
                    mismatches,
                )?,
                (None, _) if field.default.is_none() => mismatches.push(Mismatch::NoDefault(name, field)),
                (None, _) => {}
            }
        }
        Ok(())
    }
}

/// Whether the kinds are the same, or Avro promotes the writer's to the reader's.
fn kinds_match(reader: &Kind, writer: &Kind) -> bool {
    std::mem::discriminant(reader) == std::mem::discriminant(writer)
        || matches!(
            (writer, reader),
            (Kind::Int, Kind::Long | Kind::Float | Kind::Double)
                | (Kind::Long, Kind::Float | Kind::Double)
                | (Kind::Float, Kind::Double)
                | (Kind::String, Kind::Bytes)
                | (Kind::Bytes, Kind::String)
        )
}

/// Whether the unqualified names are equal, or the reader has the writer's full name as an alias.
fn names_match(reader: &Type, writer: &Type) -> bool {
    let (Some(reader), Some(writer)) = (&reader.named, &writer.named) else { return true };
    reader.name.simple() == writer.name.simple() || reader.aliases.contains(writer.name.full())
}
