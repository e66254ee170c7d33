//! Puts a comparison's findings into words. A pair of types is reported at the first place that it is met.

use std::collections::HashSet;

use super::super::model::{Kind, Step, place};
use super::{Comparison, Finding, Halt, Incompatibility, Pair, Roles};

const MAX_FAULTS: usize = 50;

pub(super) fn faults(comparison: &Comparison<'_>, top: Pair, roles: Roles) -> Vec<Incompatibility> {
    let mut report = Report { comparison, roles, seen: HashSet::new(), faults: Vec::new() };
    // Not by recursion: findings that were reused can chain up deeper than the comparison went.
    let mut path = Vec::new();
    let mut pending = vec![(top, comparison.findings[&top].iter(), 0)];
    while let Some((pair, findings, depth)) = pending.last_mut().filter(|_| report.faults.len() < MAX_FAULTS)
    {
        path.truncate(*depth);
        match findings.next() {
            None => drop(pending.pop()),
            Some(Finding::Within(step, inner)) => {
                if report.seen.insert(*inner) {
                    path.extend(step);
                    pending.push((*inner, comparison.findings[inner].iter(), path.len()));
                }
            }
            Some(finding) => report.add(*pair, finding, &mut path),
        }
    }
    report.faults
}

pub(super) fn halt(halt: &Halt<'_>, Roles { reader, writer }: Roles) -> Incompatibility {
    match halt {
        Halt::TooComplex => Incompatibility {
            kind: "SCHEMA_TOO_COMPLEX",
            description: "The two schemas are too deep or too complex to compare".into(),
        },
        Halt::AmbiguousAlias { record, field } => Incompatibility {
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
    seen: HashSet<Pair>,
    faults: Vec<Incompatibility>,
}

impl<'c, 'a> Report<'c, 'a> {
    fn add(&mut self, pair: Pair, finding: &'c Finding<'a>, path: &mut Vec<Step<'a>>) {
        let mut fault = self.describe(pair, finding, path);
        if let Some((pair, cause)) = self.root_cause(pair, finding, path) {
            fault.description =
                format!("{}. {}", fault.description, self.describe(pair, cause, path).description);
        }
        self.faults.push(fault);
    }

    /// For a union that has a branch of the right name, what is wrong inside that branch. Extends `path` to there.
    fn root_cause(
        &self,
        mut pair: Pair,
        mut finding: &'c Finding<'a>,
        path: &mut Vec<Step<'a>>,
    ) -> Option<(Pair, &'c Finding<'a>)> {
        let (comparison, mut cause) = (self.comparison, None);
        loop {
            pair = match (finding, &comparison.reader[pair.reader].kind) {
                (Finding::Within(step, inner), _) => {
                    path.extend(step);
                    *inner
                }
                (&Finding::NoBranch(writer), Kind::Union(branches)) => {
                    let mut pairs = branches.iter().map(|&reader| Pair { reader, writer });
                    let Some(nearest) = pairs.find(|pair| comparison.is_candidate(*pair)) else {
                        return cause;
                    };
                    nearest
                }
                _ => return cause,
            };
            finding = comparison.findings.get(&pair)?.first()?;
            cause = Some((pair, finding));
        }
    }

    fn describe(&self, pair: Pair, finding: &Finding<'a>, path: &[Step<'a>]) -> Incompatibility {
        let Comparison { reader: read_types, writer: written_types, .. } = self.comparison;
        let (read, written) = (read_types[pair.reader].describe(), written_types[pair.writer].describe());
        let Roles { reader, writer } = self.roles;
        let mut at = place(path);
        let (kind, reason) = match finding {
            Finding::Type | Finding::Within(..) => (
                "TYPE_MISMATCH",
                format!("the {reader} schema's {read} cannot read the {writer} schema's {written}"),
            ),
            Finding::Name => (
                "NAME_MISMATCH",
                format!("the {reader} schema's {read} has no alias for the {writer} schema's {written}"),
            ),
            Finding::Size { reader: read_size, writer: written_size } => (
                "FIXED_SIZE_MISMATCH",
                format!(
                    "{read} has size {read_size} in the {reader} schema and {written_size} in the {writer}"
                ),
            ),
            Finding::Symbols(first, count) => {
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
            Finding::NoDefault(name, field) => {
                at = place(&[path, &[Step::Field(name)]].concat());
                // An enum's own default is no help to a missing field, but Java then gives this other name.
                let kind = match &read_types[field.of].kind {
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
            Finding::NoBranch(branch) => {
                let written = written_types[*branch].describe();
                let reason =
                    format!("no branch of the {reader} schema's union reads the {writer} schema's {written}");
                ("MISSING_UNION_BRANCH", reason)
            }
        };
        Incompatibility { kind, description: format!("At {at}, {reason}") }
    }
}
