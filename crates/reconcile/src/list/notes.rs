//! What the reader of a list tells its user. However long the list, the notes stay short.

use super::error::excerpt;
use super::rows::Row;

/// As many as can stand above a header, so that no title goes unmentioned.
const MAX_PASSED_OVER: usize = super::head::HEAD_ROWS;
const MAX_REPEATS: usize = 5;

#[derive(Default)]
pub(super) struct Notes {
    sentences: Vec<String>,
    passed_over: usize,
    repeats: usize,
    first_repeats: Vec<String>,
}

impl Notes {
    pub fn say(&mut self, sentence: String) {
        self.sentences.push(sentence);
    }

    pub fn pass_over(&mut self, row: &Row, why: &str) {
        self.passed_over += 1;
        if self.passed_over <= MAX_PASSED_OVER {
            self.say(format!("passed over line {} ({why}): \"{}\"", row.line, excerpt(row.text)));
        }
    }

    pub fn repeat(&mut self, id: &str, first: usize, line: usize) {
        self.repeats += 1;
        if self.repeats <= MAX_REPEATS {
            self.first_repeats.push(format!("\"{}\" on lines {first} and {line}", excerpt(id)));
        }
    }

    pub fn into_sentences(mut self) -> Vec<String> {
        if self.passed_over > MAX_PASSED_OVER {
            self.say(format!("passed over {} more such lines", self.passed_over - MAX_PASSED_OVER));
        }
        if self.repeats > 0 {
            let more = match self.repeats - self.first_repeats.len() {
                0 => String::new(),
                more => format!(", and {more} more"),
            };
            self.say(format!("repeated ids count once: {}{more}", self.first_repeats.join(", ")));
        }
        self.sentences
    }
}
