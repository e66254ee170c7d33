//! `allOf`, `anyOf`, `oneOf` and `not`.

use std::collections::{HashMap, VecDeque};

use super::super::shape::Criterion;
use super::{Comparison, Shape, Step, View, text};

fn members(view: View<'_>) -> Vec<View<'_>> {
    let Shape::Combined(_, members) = view.shape else { return Vec::new() };
    members.iter().map(|shape| View { shape, ..view }).collect()
}

impl<'a> Comparison<'a> {
    /// For a combined schema on one side only.
    pub(super) fn one_member_suffices(&mut self, writer: View<'a>, reader: View<'a>) -> bool {
        match (writer.shape, reader.shape) {
            (_, Shape::Combined(criterion, all)) if all.len() == 1 || *criterion != Criterion::All => {
                all.iter().any(|shape| self.probe(writer, View { shape, ..reader }))
            }
            (Shape::Combined(criterion, all), _) if all.len() == 1 || *criterion == Criterion::All => {
                all.iter().any(|shape| self.probe(View { shape, ..writer }, reader))
            }
            _ => false,
        }
    }

    pub(super) fn compare_negations(&mut self, writer: View<'a>, reader: View<'a>) {
        let (Some(written), Some(read)) = (writer.node.not, reader.node.not) else { return };
        if !self.probe(reader.at(read), writer.at(written)) {
            self.fault_at("not", "NOT_TYPE_EXTENDED", |writer, reader| {
                format!("{reader} rules out more than {writer}")
            });
        }
    }

    pub(super) fn compare_combined(
        &mut self,
        (was, writer): (Criterion, View<'a>),
        (is, reader): (Criterion, View<'a>),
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
            return self.fault("COMBINED_TYPE_CHANGED", |writer, reader| {
                format!("{writer} has {was} and {reader} has {is}")
            });
        }
        if written.len() < read.len() && is == Criterion::All {
            self.fault("PRODUCT_TYPE_EXTENDED", |writer, reader| {
                format!("{reader} has more constraints than {writer}")
            });
        } else if written.len() > read.len() && was != Criterion::All {
            self.fault("SUM_TYPE_NARROWED", |writer, reader| {
                format!("{reader} has fewer alternatives than {writer}")
            });
        }
        let partners = self.pair_off(&written, &read);
        if partners.iter().flatten().count() < written.len().min(read.len()) {
            let cause = self.why_unpaired(was, &written, &read, &partners);
            self.fault("COMBINED_TYPE_SUBSCHEMAS_CHANGED", |writer, reader| {
                format!(
                    "a member of {} in {writer} has no compatible member in {reader}{cause}",
                    was.keyword()
                )
            });
        }
    }

    /// A largest matching, by augmenting paths: for each of the reader's members, the writer's that it reads.
    fn pair_off(&mut self, written: &[View<'a>], read: &[View<'a>]) -> Vec<Option<usize>> {
        let mut partners = vec![None; read.len()];
        for start in 0..written.len() {
            // For each of the reader's members reached: who wants it, and which that one would give up.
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

    /// The first fault between two members left over that look alike. Confluent does not give it, but without it
    /// a change inside a nullable object would name no field.
    fn why_unpaired(
        &mut self,
        criterion: Criterion,
        written: &[View<'a>],
        read: &[View<'a>],
        partners: &[Option<usize>],
    ) -> String {
        if !self.is_listing() {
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
        let listed = self.faults.len();
        if let Some(alike) = spare.find(|member| member.shape.is_like(unpaired.shape)) {
            self.within(&[Step::Name(criterion.keyword()), Step::Index(index)], |this| {
                this.compare(unpaired, alike)
            });
        }
        let cause = self.faults.drain(listed..).next();
        cause.map(|cause| format!(". {}", text::shorten(&cause.description, 800))).unwrap_or_default()
    }
}
