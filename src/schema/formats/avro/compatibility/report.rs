//! Turns a comparison's mismatches into messages. Each pair of types is reported at the first path where it occurs.

use std::collections::HashSet;

use super::super::model::{Kind, PathSegment, describe_path};
use super::{Abort, Comparison, Incompatibility, Mismatch, ReaderWriter, Roles};

const MAX_INCOMPATIBILITIES: usize = 50;

pub(super) fn incompatibilities(
    comparison: &Comparison<'_>,
    top: ReaderWriter,
    roles: Roles,
) -> Vec<Incompatibility> {
    let mut report = Report { comparison, roles, seen: HashSet::new(), incompatibilities: Vec::new() };
    // This uses a stack and not recursion, because reused results can form a chain deeper than the comparison went.
    let mut path = Vec::new();
    let mut pending = vec![(top, comparison.mismatches[&top].iter(), 0)];
    while let Some((pair, mismatches, depth)) =
        pending.last_mut().filter(|_| report.incompatibilities.len() < MAX_INCOMPATIBILITIES)
    {
        path.truncate(*depth);
        match mismatches.next() {
            None => drop(pending.pop()),
            Some(Mismatch::Nested(step, inner)) => {
                if report.seen.insert(*inner) {
                    path.extend(step);
                    pending.push((*inner, comparison.mismatches[inner].iter(), path.len()));
                }
            }
            Some(mismatch) => report.add(*pair, mismatch, &mut path),
        }
    }
    report.incompatibilities
}

pub(super) fn abort(abort: &Abort<'_>, Roles { reader, writer }: Roles) -> Incompatibility {
    match abort {
        Abort::TooComplex => Incompatibility {
            kind: "SCHEMA_TOO_COMPLEX",
            description: "The two schemas are too deep or too complex to compare".into(),
        },
        Abort::AmbiguousAlias { record, field } => Incompatibility {
            kind: "AMBIGUOUS_FIELD_ALIAS",
            description: format!(
                "The name and aliases of field '{field}' in the {reader} schema's {} match more than once \
                 in the {writer} schema",
                record.describe()
            ),
        },
    }
}

struct Report<'c, 'a> {
    comparison: &'c Comparison<'a>,
    roles: Roles,
    seen: HashSet<ReaderWriter>,
    incompatibilities: Vec<Incompatibility>,
}

impl<'c, 'a> Report<'c, 'a> {
    fn add(&mut self, pair: ReaderWriter, mismatch: &'c Mismatch<'a>, path: &mut Vec<PathSegment<'a>>) {
        let mut incompatibility = self.describe(pair, mismatch, path);
        if let Some((pair, cause)) = self.root_cause(pair, mismatch, path) {
            incompatibility.description =
                format!("{}. {}", incompatibility.description, self.describe(pair, cause, path).description);
        }
        self.incompatibilities.push(incompatibility);
    }

    /// If the reader's union has a branch of the right name, finds the mismatch inside that branch and extends `path`
    /// to it.
    fn root_cause(
        &self,
        mut pair: ReaderWriter,
        mut mismatch: &'c Mismatch<'a>,
        path: &mut Vec<PathSegment<'a>>,
    ) -> Option<(ReaderWriter, &'c Mismatch<'a>)> {
        let (comparison, mut cause) = (self.comparison, None);
        loop {
            pair = match (mismatch, &comparison.reader[pair.reader].kind) {
                (Mismatch::Nested(step, inner), _) => {
                    path.extend(step);
                    *inner
                }
                (&Mismatch::NoBranch(writer), Kind::Union(branches)) => {
                    let mut pairs = branches.iter().map(|&reader| ReaderWriter { reader, writer });
                    let Some(nearest) = pairs.find(|pair| comparison.is_candidate(*pair)) else {
                        return cause;
                    };
                    nearest
                }
                _ => return cause,
            };
            mismatch = comparison.mismatches.get(&pair)?.first()?;
            cause = Some((pair, mismatch));
        }
    }

    fn describe(
        &self,
        pair: ReaderWriter,
        mismatch: &Mismatch<'a>,
        path: &[PathSegment<'a>],
    ) -> Incompatibility {
        let Comparison { reader: read_types, writer: written_types, .. } = self.comparison;
        let (read, written) = (read_types[pair.reader].describe(), written_types[pair.writer].describe());
        let Roles { reader, writer } = self.roles;
        let mut at = describe_path(path);
        let (kind, reason) = match mismatch {
            Mismatch::Type | Mismatch::Nested(..) => (
                "TYPE_MISMATCH",
                format!("the {reader} schema's {read} cannot read the {writer} schema's {written}"),
            ),
            Mismatch::Name => (
                "NAME_MISMATCH",
                format!("the {reader} schema's {read} has no alias for the {writer} schema's {written}"),
            ),
            Mismatch::Size { reader: read_size, writer: written_size } => (
                "FIXED_SIZE_MISMATCH",
                format!(
                    "{read} has size {read_size} in the {reader} schema and {written_size} in the {writer}"
                ),
            ),
            Mismatch::Symbols(first, count) => {
                let more = if *count > first.len() {
                    format!(" and {} more", count - first.len())
                } else {
                    "".into()
                };
                let lacking = format!("the {writer} schema's symbols [{}]{more}", first.join(", "));
                (
                    "MISSING_ENUM_SYMBOLS",
                    format!("the {reader} schema's {read} has no default and lacks {lacking}"),
                )
            }
            Mismatch::NoDefault(name, field) => {
                at = describe_path(&[path, &[PathSegment::Field(name)]].concat());
                // An enum's own default does not help a missing field, but Java then reports a type mismatch.
                let kind = match &read_types[field.type_id].kind {
                    Kind::Enum(enumeration) if enumeration.default.is_some() => "TYPE_MISMATCH",
                    _ => "READER_FIELD_MISSING_DEFAULT_VALUE",
                };
                (
                    kind,
                    format!(
                        "it has no default value in the {reader} schema and is missing in the {writer} schema"
                    ),
                )
            }
            Mismatch::NoBranch(branch) => {
                let written = written_types[*branch].describe();
                let reason =
                    format!("no branch of the {reader} schema's union reads the {writer} schema's {written}");
                ("MISSING_UNION_BRANCH", reason)
            }
        };
        Incompatibility { kind, description: format!("At {at}, {reason}") }
    }
}
