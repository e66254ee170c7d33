//! What a pattern can cost to compile and to match, read from its syntax tree.

use fancy_regex::{Assertion, Expr};
use regex_syntax::hir::{Class, HirKind};

#[derive(Clone, Copy, Default)]
pub(super) struct Measure {
    /// How many places in the pattern a match can be at, at once.
    pub states: usize,
    /// How many places a match can pass without taking a character, and without backtracking.
    pub idle_moves: usize,
    /// How many characters the compiler looks up, to find their other cases.
    pub folded_chars: usize,
    pub backtracks: bool,
    least_chars: usize,
    varies_in_length: bool,
}

impl Measure {
    /// A part `is_pinned` if a match can enter it at only one position of the string.
    pub fn of(part: &Expr, is_pinned: bool) -> Self {
        let empty = Self { states: 1, idle_moves: 1, ..Self::default() };
        let one_char = Self { least_chars: 1, ..empty };
        match part {
            Expr::Empty | Expr::Assertion(_) => empty,
            Expr::Any { .. } => one_char,
            Expr::Literal { val, .. } => {
                Self { states: val.len(), least_chars: val.chars().count(), ..empty }
            }
            Expr::Delegate { inner, casei } => {
                Self { folded_chars: if *casei { width(inner) } else { 0 }, ..one_char }
            }
            Expr::Group(inner) => Self::of(inner, is_pinned),
            Expr::Concat(parts) => Self::of_sequence(parts, is_pinned),
            Expr::Alt(parts) => {
                parts.iter().map(|part| Self::of(part, is_pinned)).reduce(Self::or).unwrap_or(empty)
            }
            Expr::Repeat { child, lo, hi, .. } => Self::of(child, false).repeated(*lo, *hi, is_pinned),
            Expr::LookAround(inner, _) => Self {
                backtracks: true,
                least_chars: 0,
                varies_in_length: false,
                ..Self::of(inner, is_pinned)
            },
            // Back-references, and whatever else the backtracking engine may run.
            _ => Self {
                backtracks: true,
                least_chars: 0,
                varies_in_length: true,
                ..part.children_iter().map(|child| Self::of(child, false)).fold(empty, Self::then)
            },
        }
    }

    fn of_sequence(parts: &[Expr], mut is_pinned: bool) -> Self {
        parts.iter().fold(Self::default(), |before, part| {
            let measure = Self::of(part, is_pinned);
            is_pinned =
                *part == Expr::Assertion(Assertion::StartText) || is_pinned && !measure.varies_in_length;
            before.then(measure)
        })
    }

    fn then(self, next: Self) -> Self {
        Self {
            states: self.states.saturating_add(next.states),
            idle_moves: self.idle_moves.saturating_add(next.idle_moves),
            folded_chars: self.folded_chars.saturating_add(next.folded_chars),
            backtracks: self.backtracks || next.backtracks,
            least_chars: self.least_chars.saturating_add(next.least_chars),
            varies_in_length: self.varies_in_length || next.varies_in_length,
        }
    }

    fn or(self, other: Self) -> Self {
        let both = self.then(other);
        Self {
            least_chars: self.least_chars.min(other.least_chars),
            varies_in_length: both.varies_in_length || self.least_chars != other.least_chars,
            ..both
        }
    }

    fn repeated(self, least: usize, most: usize, is_pinned: bool) -> Self {
        let copies = if most == usize::MAX { least } else { most }.max(1);
        let may_be_empty = self.least_chars == 0;
        // In `^.{1,9000}`, the position in the string says which copy a match is in.
        let live_copies = if is_pinned && !may_be_empty && !self.varies_in_length { 1 } else { copies };
        Self {
            states: self.states.saturating_mul(live_copies),
            idle_moves: self.idle_moves.saturating_mul(if may_be_empty { copies } else { 1 }),
            least_chars: self.least_chars.saturating_mul(least),
            varies_in_length: self.varies_in_length || least != most,
            ..self
        }
    }
}

/// How many characters a class lists. Cases are added before a leading `^` is applied.
fn width(class: &str) -> usize {
    let listed = class.strip_prefix("[^").map_or_else(|| class.into(), |rest| format!("[a{rest}"));
    match regex_syntax::parse(&listed).as_ref().map(|parsed| parsed.kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class.iter().map(|range| range.len()).sum(),
        _ => 1,
    }
}
