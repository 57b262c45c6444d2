//! The choices that make a case.

use std::collections::BTreeMap;

/// The choice that decides which others there are.
pub const FAMILY: &str = "family";
pub const CALL: &str = "call";

/// The option taken for each choice, by its name.
pub type Case = BTreeMap<&'static str, &'static str>;

pub struct Choice {
    pub name: &'static str,
    pub taken: &'static str,
    /// The simplest first.
    pub options: Vec<&'static str>,
}

pub struct Choices {
    given: Case,
    /// Without it, a choice that is not given takes its simplest option.
    random: Option<fastrand::Rng>,
    pub made: Vec<Choice>,
}

impl Choices {
    pub fn at_random(random: fastrand::Rng) -> Self {
        Self {
            random: Some(random),
            ..Self::as_in(&Case::new())
        }
    }

    pub fn as_in(case: &Case) -> Self {
        Self {
            given: case.clone(),
            random: None,
            made: Vec::new(),
        }
    }

    /// A name always gets the same answer.
    pub fn pick(&mut self, name: &'static str, options: &[&'static str]) -> &'static str {
        if let Some(earlier) = self.made.iter().find(|choice| choice.name == name) {
            return earlier.taken;
        }
        let given = self
            .given
            .get(name)
            .filter(|option| options.contains(option));
        let drawn = self
            .random
            .as_mut()
            .map_or(0, |random| random.usize(..options.len()));
        let (taken, options) = (*given.unwrap_or(&options[drawn]), options.into());
        self.made.push(Choice {
            name,
            taken,
            options,
        });
        taken
    }

    /// Whether the second of two options is taken.
    pub fn second(&mut self, name: &'static str, options: [&'static str; 2]) -> bool {
        self.pick(name, &options) == options[1]
    }

    pub fn number(&mut self, name: &'static str, options: &[&'static str]) -> i64 {
        self.pick(name, options)
            .parse()
            .expect("the options are numbers")
    }

    pub fn case(&self) -> Case {
        self.made
            .iter()
            .map(|choice| (choice.name, choice.taken))
            .collect()
    }
}
