//! The checks that a solve has made so far.

use std::cell::RefCell;
use std::collections::BTreeSet;

use protocol::solved::Check;

#[derive(Default)]
pub struct Checks {
    held: RefCell<BTreeSet<Check>>,
    first_failure: RefCell<Option<String>>,
}

impl Checks {
    pub fn held(&self, check: Check) {
        self.held.borrow_mut().insert(check);
    }

    pub fn failed(&self, check: Check, why: String) {
        self.held.borrow_mut().remove(&check);
        self.first_failure.borrow_mut().get_or_insert(why);
    }

    /// Notes a check either way, and returns whether it `holds`.
    pub fn require(&self, check: Check, holds: bool, why_not: impl FnOnce() -> String) -> bool {
        match holds {
            true => self.held(check),
            false => self.failed(check, why_not()),
        }
        holds
    }

    pub fn all_held(&self) -> bool {
        self.first_failure.borrow().is_none()
    }

    /// Those that held, and the first failure.
    pub fn take(&self) -> (Vec<Check>, Option<String>) {
        (
            self.held.take().into_iter().collect(),
            self.first_failure.take(),
        )
    }
}
