//! The regular expressions of `pattern` and `patternProperties`. They are compiled within a limit on memory, and
//! matched within the caller's budget of steps.

mod dialect;
mod measure;

use std::collections::HashMap;
use std::sync::Arc;

use fancy_regex::Expr;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Value, json};

use self::measure::PatternCost;
use super::text;

const MAX_PATTERN_BYTES: usize = 4096;
/// A pattern is charged the first of these sizes that it compiles within.
const PATTERN_SIZES: [usize; 4] = [16 << 10, 128 << 10, 1 << 20, 4 << 20];
const MAX_PATTERN_MEMORY: usize = 32 << 20;
/// The limit on the match cache for each direction in which a pattern is matched. It fills as the pattern is used.
const MAX_MATCH_CACHE_BYTES: usize = 128 << 10;
/// This allows case folding over all of Unicode seven times.
const MAX_FOLDED_CHARS: usize = 8_000_000;
pub(super) const MAX_BACKTRACKS: usize = 10_000;
/// A match is charged in advance for the backtracks that it may make. Most need few, so it first tries with few.
const BACKTRACK_LIMITS: [usize; 2] = [100, MAX_BACKTRACKS];

pub(super) struct Pattern {
    pub source: String,
    cost: PatternCost,
    /// The validators to try in order, each with the number of backtracks that it may make.
    attempts: Vec<(usize, Validator)>,
}

pub(super) enum MatchLimit {
    OutOfSteps,
    OutOfBacktracks,
}

impl Pattern {
    /// Matches a string. `spend` charges a number of steps, and returns whether the work may go ahead.
    pub fn matches(&self, string: &Value, mut spend: impl FnMut(usize) -> bool) -> Result<bool, MatchLimit> {
        let bytes = string.as_str().map_or(0, str::len);
        for (backtracks, validator) in &self.attempts {
            if !spend(self.steps(bytes, *backtracks)) {
                return Err(MatchLimit::OutOfSteps);
            }
            match validator.validate(string).as_ref().map_err(|error| error.kind()) {
                Err(ValidationErrorKind::BacktrackLimitExceeded { .. }) => {}
                verdict => return Ok(verdict.is_ok()),
            }
        }
        Err(MatchLimit::OutOfBacktracks)
    }

    fn steps(&self, bytes: usize, backtracks: usize) -> usize {
        let moves = bytes
            .saturating_mul(self.cost.states)
            .saturating_add(backtracks.saturating_mul(self.cost.epsilon_moves));
        1 + moves / 32 + bytes.saturating_mul(bytes.min(backtracks)) / 256
    }
}

/// Compiles each distinct pattern once for a schema.
#[derive(Default)]
pub(super) struct Patterns {
    known: HashMap<String, Arc<Pattern>>,
    compiled_memory: usize,
    match_cache_memory: usize,
    folded_chars: usize,
}

impl Patterns {
    pub fn memory(&self) -> usize {
        self.compiled_memory + self.match_cache_memory
    }

    pub fn compile(&mut self, source: &str) -> Result<Arc<Pattern>, String> {
        if let Some(known) = self.known.get(source) {
            return Ok(known.clone());
        }
        let refuse = |why: &str| format!("the pattern {} {why}", text::quote(source));
        if source.len() > MAX_PATTERN_BYTES {
            return Err(refuse(&format!("is longer than {MAX_PATTERN_BYTES} bytes")));
        }
        let ecmascript = dialect::translate(source);
        let cost = measure(&ecmascript).ok_or_else(|| refuse("is not a regular expression"))?;
        self.folded_chars += cost.folded_chars;
        if self.folded_chars > MAX_FOLDED_CHARS {
            return Err(format!(
                "the classes that ignore case in the schema's patterns hold more than {MAX_FOLDED_CHARS} characters"
            ));
        }
        // The backtracking engine applies the size limit to each piece that it hands to the linear one.
        let (limits, pieces): (&[usize], _) = match cost.backtracks {
            true => (&BACKTRACK_LIMITS, BACKTRACK_LIMITS.len() * (1 + source.matches(['(', '|']).count())),
            false => (&[0], 1),
        };
        for size in PATTERN_SIZES {
            let memory = self.compiled_memory + size * pieces;
            if memory > MAX_PATTERN_MEMORY {
                return Err(format!("the schema's patterns compile to more than {MAX_PATTERN_MEMORY} bytes"));
            }
            let attempts = limits.iter().map(|&limit| Some((limit, build(&ecmascript, size, limit)?)));
            if let Some(attempts) = attempts.collect() {
                let pattern = Arc::new(Pattern { source: source.into(), cost, attempts });
                self.known.insert(source.into(), pattern.clone());
                self.compiled_memory = memory;
                self.match_cache_memory += 2 * size.min(MAX_MATCH_CACHE_BYTES) * pieces;
                return Ok(pattern);
            }
        }
        Err(refuse("is not a regular expression, or compiles to too large a one"))
    }
}

/// Measures the exact expression that the `jsonschema` crate gives to its regex engine.
fn measure(pattern: &str) -> Option<PatternCost> {
    let translated = jsonschema_regex::to_rust_regex(pattern).ok()?;
    Some(PatternCost::of(&Expr::parse_tree(&translated).ok()?.expr, false))
}

fn build(pattern: &str, size: usize, backtracks: usize) -> Option<Validator> {
    let engine = PatternOptions::fancy_regex()
        .backtrack_limit(backtracks)
        .size_limit(size)
        .dfa_size_limit(size.min(MAX_MATCH_CACHE_BYTES));
    let options = jsonschema::options().offline().with_draft(Draft::Draft7).with_pattern_options(engine);
    options.build(&json!({ "pattern": pattern })).ok()
}
