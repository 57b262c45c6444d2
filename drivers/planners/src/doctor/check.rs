//! The result of one check.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Good,
    /// Runs work, but their times or their evidence suffer.
    Warning,
    Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub subject: &'static str,
    pub health: Health,
    pub found: String,
    /// Given whenever `health` is not good.
    pub fix: Option<String>,
}

impl Check {
    pub(super) fn good(subject: &'static str, found: impl Into<String>) -> Self {
        Self {
            subject,
            health: Health::Good,
            found: found.into(),
            fix: None,
        }
    }

    pub(super) fn warning(
        subject: &'static str,
        found: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            subject,
            health: Health::Warning,
            found: found.into(),
            fix: Some(fix.into()),
        }
    }

    pub fn problem(
        subject: &'static str,
        found: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            health: Health::Problem,
            ..Self::warning(subject, found, fix)
        }
    }
}
