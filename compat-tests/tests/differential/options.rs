//! The command line and the variables, which `main.rs` lists.

use std::env;
use std::ops::Range;

pub enum SubjectChoice {
    Ottla,
    /// At this address, or else started for the run.
    Kafka(Option<String>),
}

pub struct Options {
    filters: Vec<String>,
    skipped: Vec<String>,
    pub list_only: bool,
    pub threads: usize,
    pub kafka_address: Option<String>,
    pub subject: SubjectChoice,
    pub seeds: Range<u64>,
    pub steps: usize,
    pub shrink_attempts: usize,
    pub trace: bool,
    pub update_docs: bool,
}

impl Options {
    pub fn read() -> Self {
        let mut options = Self {
            filters: Vec::new(),
            skipped: Vec::new(),
            list_only: false,
            threads: 4,
            kafka_address: env::var("OTTLA_DIFF_KAFKA").ok(),
            subject: match env::var("OTTLA_DIFF_TWIN").ok() {
                None => SubjectChoice::Ottla,
                Some(value) => SubjectChoice::Kafka(Some(value).filter(|value| value != "1")),
            },
            seeds: env::var("OTTLA_DIFF_SEEDS").map_or(0..8, |seeds| parse_seeds(&seeds)),
            steps: number("OTTLA_DIFF_STEPS", 500),
            shrink_attempts: number("OTTLA_DIFF_SHRINK", 200),
            trace: is_on("OTTLA_DIFF_TRACE"),
            update_docs: is_on("OTTLA_UPDATE_DOCS"),
        };
        let mut args = env::args().skip(1);
        while let Some(arg) = args.next() {
            match arg.as_str() {
                "--list" => options.list_only = true,
                "--skip" => options.skipped.extend(args.next()),
                "--test-threads" => {
                    options.threads =
                        args.next().and_then(|count| count.parse().ok()).expect("a thread count");
                }
                // Cargo hands libtest's flags to every test binary of the package.
                flag if flag.starts_with('-') => {}
                _ => options.filters.push(arg),
            }
        }
        options
    }

    pub fn selects(&self, name: &str) -> bool {
        let named_in = |words: &[String]| words.iter().any(|word| name.contains(word));
        (self.filters.is_empty() || named_in(&self.filters)) && !named_in(&self.skipped)
    }
}

fn is_on(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| value == "1")
}

fn number(variable: &str, default: usize) -> usize {
    env::var(variable)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{variable} is a number")))
}

fn parse_seeds(text: &str) -> Range<u64> {
    let seed = |text: &str| text.parse().expect("OTTLA_DIFF_SEEDS is SEED or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => seed(first)..seed(end),
        None => seed(text)..seed(text) + 1,
    }
}
