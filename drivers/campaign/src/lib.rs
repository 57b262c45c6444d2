//! Launchers, the guard, verdicts and the planners.
