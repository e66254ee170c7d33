//! Compares `allOf`, `anyOf` and `oneOf`, which Confluent calls combined schemas, and `not`.

use std::collections::{HashMap, VecDeque};

use super::super::shape::Criterion;
use super::{Comparison, PathSegment, SchemaView, Shape, text};

fn members(view: SchemaView<'_>) -> Vec<SchemaView<'_>> {
    let Shape::Combined(_, members) = view.shape else { return Vec::new() };
    members.iter().map(|shape| SchemaView { shape, ..view }).collect()
}

impl<'a> Comparison<'a> {
    /// When only one side is a combined schema, returns whether one of its members makes the two sides compatible.
    pub(super) fn one_member_suffices(&mut self, writer: SchemaView<'a>, reader: SchemaView<'a>) -> bool {
        match (writer.shape, reader.shape) {
            (_, Shape::Combined(criterion, all)) if all.len() == 1 || *criterion != Criterion::All => {
                all.iter().any(|shape| self.probe(writer, SchemaView { shape, ..reader }))
            }
            (Shape::Combined(criterion, all), _) if all.len() == 1 || *criterion == Criterion::All => {
                all.iter().any(|shape| self.probe(SchemaView { shape, ..writer }, reader))
            }
            _ => false,
        }
    }

    pub(super) fn compare_negations(&mut self, writer: SchemaView<'a>, reader: SchemaView<'a>) {
        let (Some(written), Some(read)) = (writer.node.not, reader.node.not) else { return };
        if !self.probe(reader.at(read), writer.at(written)) {
            self.report_at("not", "NOT_TYPE_EXTENDED", |writer, reader| {
                format!("{reader} rules out more than {writer}")
            });
        }
    }

    pub(super) fn compare_combined(
        &mut self,
        (was, writer): (Criterion, SchemaView<'a>),
        (is, reader): (Criterion, SchemaView<'a>),
    ) {
        let (written, read) = (members(writer), members(reader));
        if !self.spend(written.len() + read.len()) {
            return;
        }
        let is_extended = is == Criterion::Any
            || (written.len() == 1 && (read.len() == 1 || is == Criterion::One))
            || (read.len() == 1 && was == Criterion::All);
        if was != is && !is_extended {
            let (was, is) = (was.keyword(), is.keyword());
            return self.report("COMBINED_TYPE_CHANGED", |writer, reader| {
                format!("{writer} has {was} and {reader} has {is}")
            });
        }
        if written.len() < read.len() && is == Criterion::All {
            self.report("PRODUCT_TYPE_EXTENDED", |writer, reader| {
                format!("{reader} has more constraints than {writer}")
            });
        } else if written.len() > read.len() && was != Criterion::All {
            self.report("SUM_TYPE_NARROWED", |writer, reader| {
                format!("{reader} has fewer alternatives than {writer}")
            });
        }
        let partners = self.maximum_matching(&written, &read);
        if partners.iter().flatten().count() < written.len().min(read.len()) {
            let cause = self.explain_unmatched(was, &written, &read, &partners);
            self.report("COMBINED_TYPE_SUBSCHEMAS_CHANGED", |writer, reader| {
                format!(
                    "a member of {} in {writer} has no compatible member in {reader}{cause}",
                    was.keyword()
                )
            });
        }
    }

    /// Finds a maximum bipartite matching by augmenting paths. For each of the reader's members, the result has the
    /// index of the writer's member that it is matched with.
    fn maximum_matching(
        &mut self,
        written: &[SchemaView<'a>],
        read: &[SchemaView<'a>],
    ) -> Vec<Option<usize>> {
        let mut partners = vec![None; read.len()];
        for start in 0..written.len() {
            // For each of the reader's members that the search has reached: the writer's member that wants it, and the
            // current match that this writer's member would give up.
            let mut reached: HashMap<usize, (usize, Option<usize>)> = HashMap::new();
            let mut seekers = VecDeque::from([(start, None)]);
            let mut free = None;
            while let (None, Some((seeker, held))) = (free, seekers.pop_front()) {
                // Members seldom move, so the search starts at the same position.
                for candidate in (0..read.len()).map(|offset| (seeker + offset) % read.len()) {
                    if !self.spend(1) {
                        return partners;
                    }
                    if reached.contains_key(&candidate) || !self.probe(written[seeker], read[candidate]) {
                        continue;
                    }
                    reached.insert(candidate, (seeker, held));
                    let Some(holder) = partners[candidate] else {
                        free = Some(candidate);
                        break;
                    };
                    seekers.push_back((holder, Some(candidate)));
                }
            }
            while let Some(taken) = free {
                let (seeker, held) = reached[&taken];
                (partners[taken], free) = (Some(seeker), held);
            }
        }
        partners
    }

    /// Describes the first incompatibility between two unmatched members of the same kind. Confluent does not report
    /// this, but without it the message for a change inside a nullable object would name no field.
    fn explain_unmatched(
        &mut self,
        criterion: Criterion,
        written: &[SchemaView<'a>],
        read: &[SchemaView<'a>],
        partners: &[Option<usize>],
    ) -> String {
        if !self.is_reporting() {
            return String::new();
        }
        let Some(index) = (0..written.len()).find(|index| !partners.contains(&Some(*index))) else {
            return String::new();
        };
        let unpaired = written[index].resolved();
        let mut spare = read
            .iter()
            .zip(partners)
            .filter(|(_, partner)| partner.is_none())
            .map(|(member, _)| member.resolved());
        let listed = self.incompatibilities.len();
        if let Some(alike) = spare.find(|member| member.shape.is_same_kind(unpaired.shape)) {
            self.within(&[PathSegment::Name(criterion.keyword()), PathSegment::Index(index)], |this| {
                this.compare(unpaired, alike)
            });
        }
        let cause = self.incompatibilities.drain(listed..).next();
        cause.map(|cause| format!(". {}", text::shorten(&cause.description, 800))).unwrap_or_default()
    }
}
