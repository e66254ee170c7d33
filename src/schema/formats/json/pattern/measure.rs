//! Estimates from a pattern's syntax tree what it can cost to compile and to match.

use fancy_regex::{Assertion, Expr};
use regex_syntax::hir::{Class, HirKind};

#[derive(Clone, Copy, Default)]
pub(super) struct PatternCost {
    /// How many states of the pattern a match can be in at once.
    pub states: usize,
    /// How many states a match can pass through without consuming a character and without backtracking.
    pub epsilon_moves: usize,
    /// How many characters the compiler looks up for case folding.
    pub folded_chars: usize,
    pub backtracks: bool,
    min_chars: usize,
    varies_in_length: bool,
}

impl PatternCost {
    /// Measures a part of a pattern. It `is_anchored` if a match can enter it at only one position of the string.
    pub fn of(part: &Expr, is_anchored: bool) -> Self {
        let empty = Self { states: 1, epsilon_moves: 1, ..Self::default() };
        let one_char = Self { min_chars: 1, ..empty };
        match part {
            Expr::Empty | Expr::Assertion(_) => empty,
            Expr::Any { .. } => one_char,
            Expr::Literal { val, .. } => Self { states: val.len(), min_chars: val.chars().count(), ..empty },
            Expr::Delegate { inner, casei } => {
                Self { folded_chars: if *casei { width(inner) } else { 0 }, ..one_char }
            }
            Expr::Group(inner) => Self::of(inner, is_anchored),
            Expr::Concat(parts) => Self::of_sequence(parts, is_anchored),
            Expr::Alt(parts) => {
                parts.iter().map(|part| Self::of(part, is_anchored)).reduce(Self::or).unwrap_or(empty)
            }
            Expr::Repeat { child, lo, hi, .. } => Self::of(child, false).repeated(*lo, *hi, is_anchored),
            Expr::LookAround(inner, _) => Self {
                backtracks: true,
                min_chars: 0,
                varies_in_length: false,
                ..Self::of(inner, is_anchored)
            },
            // Back-references, and whatever else the backtracking engine may run.
            _ => Self {
                backtracks: true,
                min_chars: 0,
                varies_in_length: true,
                ..part.children_iter().map(|child| Self::of(child, false)).fold(empty, Self::then)
            },
        }
    }

    fn of_sequence(parts: &[Expr], mut is_anchored: bool) -> Self {
        parts.iter().fold(Self::default(), |before, part| {
            let cost = Self::of(part, is_anchored);
            is_anchored =
                *part == Expr::Assertion(Assertion::StartText) || is_anchored && !cost.varies_in_length;
            before.then(cost)
        })
    }

    fn then(self, next: Self) -> Self {
        Self {
            states: self.states.saturating_add(next.states),
            epsilon_moves: self.epsilon_moves.saturating_add(next.epsilon_moves),
            folded_chars: self.folded_chars.saturating_add(next.folded_chars),
            backtracks: self.backtracks || next.backtracks,
            min_chars: self.min_chars.saturating_add(next.min_chars),
            varies_in_length: self.varies_in_length || next.varies_in_length,
        }
    }

    fn or(self, other: Self) -> Self {
        let both = self.then(other);
        Self {
            min_chars: self.min_chars.min(other.min_chars),
            varies_in_length: both.varies_in_length || self.min_chars != other.min_chars,
            ..both
        }
    }

    fn repeated(self, min: usize, max: usize, is_anchored: bool) -> Self {
        let copies = if max == usize::MAX { min } else { max }.max(1);
        let may_be_empty = self.min_chars == 0;
        // In `^.{1,9000}`, the position in the string says which copy a match is in.
        let live_copies = if is_anchored && !may_be_empty && !self.varies_in_length { 1 } else { copies };
        Self {
            states: self.states.saturating_mul(live_copies),
            epsilon_moves: self.epsilon_moves.saturating_mul(if may_be_empty { copies } else { 1 }),
            min_chars: self.min_chars.saturating_mul(min),
            varies_in_length: self.varies_in_length || min != max,
            ..self
        }
    }
}

/// Counts the characters that a class lists. Case folding happens before a leading `^` is applied.
fn width(class: &str) -> usize {
    let listed = class.strip_prefix("[^").map_or_else(|| class.into(), |rest| format!("[a{rest}"));
    match regex_syntax::parse(&listed).as_ref().map(|parsed| parsed.kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class.iter().map(|range| range.len()).sum(),
        _ => 1,
    }
}
