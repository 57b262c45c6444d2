//! Goes through the patterns and their forms.

use std::sync::mpsc;
use std::thread;

use comm::World;
use protocol::traffic::{Form, Measured, Pattern, Skipped, Traffic};

use crate::allowance::Allowance;
use crate::bench::{Bench, Task};
use crate::control::Control;
use crate::forms::Style;
use crate::limits::Limits;
use crate::patterns;
use crate::schedule::Schedule;
use crate::setup::Setup;
use crate::size_sweep::SizeSweep;
use crate::update::{Listener, Update};
use crate::watchdog::{Place, Watchdog};

/// Collective. The threads pattern needs funneled threading; the watchdog thread never calls MPI.
///
/// If any rank has no `setup`, nothing is sent and all return that rank's error.
pub fn run(
    world: &World,
    traffic: &Traffic,
    setup: Result<Setup, String>,
    listener: Listener,
) -> Result<(), String> {
    let watchdog = &Watchdog::new();
    thread::scope(|scope| {
        let (_alive, watched) = mpsc::channel();
        scope.spawn(move || watchdog.run(traffic, watched, listener));
        watchdog.between(Place::start(traffic.patterns()[0], Form::Plain));
        let control = Control::new(world.communicator());
        let setup = &control.agree(setup)?;
        let bench = Bench::new(&control, watchdog, listener);
        Run {
            world,
            bench,
            traffic,
            setup,
            limits: Limits::new(),
            first_lap: true,
            failed: false,
        }
        .laps();
        Ok(())
    })
}

struct Run<'a> {
    world: &'a World,
    bench: Bench<'a>,
    traffic: &'a Traffic,
    setup: &'a Setup,
    limits: Limits,
    /// The later laps of a soak report only what goes wrong.
    first_lap: bool,
    failed: bool,
}

impl Run<'_> {
    fn laps(mut self) {
        self.send(Measured::default());
        loop {
            let before = self.bench.rounds();
            for pattern in self.traffic.patterns() {
                if let Err(why) = self.pattern(pattern) {
                    let skipped = vec![Skipped {
                        pattern,
                        form: Form::Plain,
                        bytes: 0,
                        why,
                    }];
                    self.report(Measured {
                        skipped,
                        ..Measured::default()
                    });
                }
            }
            let is_soak = self.traffic.duration.is_some() && self.bench.rounds() > before;
            if !is_soak || self.failed || self.bench.is_late(self.traffic) {
                return;
            }
            self.first_lap = false;
        }
    }

    /// An error says what was left out, and why.
    fn pattern(&mut self, name: Pattern) -> Result<(), String> {
        let (control, watchdog, traffic) = (self.bench.control, self.bench.watchdog, self.traffic);
        if self.bench.is_late(traffic) {
            return Err("--duration ran out".into());
        }
        watchdog.between(Place::start(name, Form::Plain));
        let pattern = patterns::make(name, self.world, control, traffic, self.setup)?;
        let (pattern, traits) = (&*pattern, &pattern.traits());
        let mut forms = traffic.forms();
        forms.retain(|form| *form == Form::Plain || traits.forms.contains(form));
        // One rank's single block cannot pass 2^31 bytes.
        forms.retain(|&form| form != Form::Huge || control.ranks > 1);
        if forms.is_empty() {
            return Err("it takes none of the --forms here".into());
        }
        for form in forms {
            let place = Place::start(name, form);
            let task = Task {
                pattern,
                traits,
                place,
                style: Style::of(form, traffic.strict),
                allowance: Allowance::default(),
                calls: 1,
            };
            let mut results = Measured::default();
            let schedule = Schedule::new(&mut self.bench, traffic, task);
            let sweep = SizeSweep {
                bench: &mut self.bench,
                traffic,
                schedule,
                limits: &self.limits,
                results: &mut results,
            };
            let is_working = sweep.run(self.first_lap && !traffic.no_cliffs);
            watchdog.between(place);
            // This also reports whatever went wrong in the last control messages.
            if is_working && let Err(finding) = self.bench.check_semantics(&task) {
                results.findings.push(*finding);
            }
            self.report(results);
            if !is_working {
                return Err("larger sizes and later forms, after its failure".into());
            }
            if self.bench.is_late(traffic) {
                return Err("the rest, as --duration ran out".into());
            }
        }
        Ok(())
    }

    fn report(&mut self, mut results: Measured) {
        self.failed |= results.failure().is_some();
        if !self.first_lap {
            (results.curves, results.skipped) = (Vec::new(), Vec::new());
        }
        if results != Measured::default() {
            self.send(results);
        }
    }

    fn send(&self, results: Measured) {
        let Control {
            ranks,
            nodes,
            ranks_per_core,
            ..
        } = *self.bench.control;
        let oversubscribed = ranks_per_core > 1;
        (self.bench.listener)(Update::Part(Measured {
            ranks,
            nodes,
            oversubscribed,
            ..results
        }));
    }
}
