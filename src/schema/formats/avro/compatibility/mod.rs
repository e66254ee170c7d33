//! Whether a reader's schema resolves all that a writer's can write, by the rules of Java's `SchemaCompatibility`.
//!
//! Each pair of types is compared once. A pair that is met again within itself counts as compatible.

mod report;

use std::collections::HashMap;

use super::model::{Field, Id, Kind, Record, Step, Type, Types};
use super::{Incompatibility, Roles, Schema};

/// Through named types, a comparison can go deeper than either text.
const MAX_DEPTH: usize = 400;
/// Two schemas have quadratically many pairs of types.
const MAX_WORK: usize = 1 << 21;
/// The work that is charged for whatever is kept, which bounds the memory too.
const KEEPING: usize = 8;

pub(super) fn faults(reader: &Schema, writer: &Schema, roles: Roles) -> Vec<Incompatibility> {
    let mut comparison = Comparison {
        reader: &reader.types,
        writer: &writer.types,
        findings: HashMap::new(),
        work: 0,
        depth: 0,
    };
    let top = Pair { reader: reader.root, writer: writer.root };
    match comparison.reads(top) {
        Ok(_) => report::faults(&comparison, top, roles),
        Err(halt) => vec![report::halt(&halt, roles)],
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    reader: Id,
    writer: Id,
}

enum Finding<'a> {
    /// The faults of another pair, which is a step away unless it is a union's branch.
    Within(Option<Step<'a>>, Pair),
    Type,
    Name,
    Size {
        reader: usize,
        writer: usize,
    },
    /// The first few, and how many there are.
    Symbols(Vec<&'a str>, usize),
    NoDefault(&'a str, &'a Field),
    /// No branch of the reader's union reads this type of the writer's.
    NoBranch(Id),
}

/// What ends the whole comparison.
enum Halt<'a> {
    TooComplex,
    AmbiguousAlias { record: &'a Type, field: &'a str },
}

struct Comparison<'a> {
    reader: &'a Types,
    writer: &'a Types,
    findings: HashMap<Pair, Vec<Finding<'a>>>,
    work: usize,
    depth: usize,
}

impl<'a> Comparison<'a> {
    fn charge(&mut self, work: usize) -> Result<(), Halt<'a>> {
        self.work += work;
        if self.work > MAX_WORK || self.depth > MAX_DEPTH { Err(Halt::TooComplex) } else { Ok(()) }
    }

    fn reads(&mut self, pair: Pair) -> Result<bool, Halt<'a>> {
        self.charge(1)?;
        if let Some(findings) = self.findings.get(&pair) {
            return Ok(findings.is_empty());
        }
        self.findings.insert(pair, Vec::new());
        let mut findings = Vec::new();
        self.depth += 1;
        self.compare(pair, &mut findings)?;
        self.depth -= 1;
        self.charge(KEEPING * (1 + findings.len()))?;
        let reads = findings.is_empty();
        self.findings.insert(pair, findings);
        Ok(reads)
    }

    fn within(
        &mut self,
        step: Option<Step<'a>>,
        reader: Id,
        writer: Id,
    ) -> Result<Option<Finding<'a>>, Halt<'a>> {
        let pair = Pair { reader, writer };
        Ok((!self.reads(pair)?).then_some(Finding::Within(step, pair)))
    }

    fn compare(&mut self, pair: Pair, findings: &mut Vec<Finding<'a>>) -> Result<(), Halt<'a>> {
        let (reader, writer) = (&self.reader[pair.reader], &self.writer[pair.writer]);
        match (&reader.kind, &writer.kind) {
            (Kind::Union(branches), written) => {
                let alone = [pair.writer];
                for &written in if let Kind::Union(all) = written { &all[..] } else { &alone } {
                    if !self.any_reads(branches, written)? {
                        findings.push(Finding::NoBranch(written));
                    }
                }
            }
            (_, Kind::Union(branches)) => {
                for branch in branches {
                    findings.extend(self.within(None, pair.reader, *branch)?);
                }
            }
            (read, written) if !kinds_match(read, written) => findings.push(Finding::Type),
            (Kind::Array(read), Kind::Array(written)) => {
                findings.extend(self.within(Some(Step::Items), *read, *written)?);
            }
            (Kind::Map(read), Kind::Map(written)) => {
                findings.extend(self.within(Some(Step::Values), *read, *written)?);
            }
            (read, written) => {
                findings.extend((!names_match(reader, writer)).then_some(Finding::Name));
                match (read, written) {
                    (Kind::Record(read), Kind::Record(written)) => {
                        self.fields(reader, read, written, findings)?
                    }
                    _ => findings.extend(self.leaves(read, written)?),
                }
            }
        }
        Ok(())
    }

    fn leaves(&mut self, read: &'a Kind, written: &'a Kind) -> Result<Option<Finding<'a>>, Halt<'a>> {
        Ok(match (read, written) {
            (&Kind::Fixed(reader), &Kind::Fixed(writer)) if reader != writer => {
                Some(Finding::Size { reader, writer })
            }
            (Kind::Enum(read), Kind::Enum(written)) if read.default.is_none() => {
                self.charge(written.symbols.len())?;
                let mut missing = written.symbols.difference(&read.symbols).map(String::as_str);
                let first: Vec<_> = missing.by_ref().take(10).collect();
                let count = first.len() + missing.count();
                (count > 0).then_some(Finding::Symbols(first, count))
            }
            _ => None,
        })
    }

    fn any_reads(&mut self, branches: &[Id], writer: Id) -> Result<bool, Halt<'a>> {
        for &reader in branches {
            self.charge(1)?;
            let pair = Pair { reader, writer };
            if self.is_candidate(pair) && self.reads(pair)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a union's branch is worth looking into.
    fn is_candidate(&self, pair: Pair) -> bool {
        let (reader, writer) = (&self.reader[pair.reader], &self.writer[pair.writer]);
        kinds_match(&reader.kind, &writer.kind) && names_match(reader, writer)
    }

    fn fields(
        &mut self,
        record: &'a Type,
        read: &'a Record,
        written: &Record,
        findings: &mut Vec<Finding<'a>>,
    ) -> Result<(), Halt<'a>> {
        for (name, field) in &read.fields {
            self.charge(1 + field.aliases.len())?;
            let mut sources =
                [name].into_iter().chain(&field.aliases).filter_map(|name| written.fields.get(name));
            match (sources.next(), sources.next()) {
                (Some(_), Some(_)) => return Err(Halt::AmbiguousAlias { record, field: name }),
                (Some(source), None) => {
                    findings.extend(self.within(Some(Step::Field(name)), field.of, source.of)?)
                }
                (None, _) => {
                    findings.extend(field.default.is_none().then_some(Finding::NoDefault(name, field)))
                }
            }
        }
        Ok(())
    }
}

/// The same kind, or one that Avro promotes.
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

/// Namespaces count only in aliases.
fn names_match(reader: &Type, writer: &Type) -> bool {
    let (Some(reader), Some(writer)) = (&reader.identity, &writer.identity) else { return true };
    reader.name.simple() == writer.name.simple() || reader.aliases.contains(writer.name.full())
}
