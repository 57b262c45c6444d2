//! Checked traffic: every pattern, in every form, over rising sizes.
//!
//! A pattern (`plan`) only lists its blocks and makes its calls. `batch` fills and checks them with
//! `payload`, `bench` times them, and `climb` takes them up a `ladder` of sizes and looks for `cliffs`.

mod batch;
mod bench;
mod cliffs;
mod climb;
mod forms;
mod ladder;
mod limits;
mod pages;
mod patterns;
pub mod payload;
mod plan;
pub mod probe;
mod team;
mod watch;

use std::cell::OnceCell;
use std::sync::mpsc;
use std::thread;

use protocol::traffic::{Finding, Form, Measured, Pattern, Skipped, Traffic};

use bench::{Bench, Task};
use climb::Climb;
use comm::World;
use forms::Style;
use ladder::Ladder;
use limits::Limit;
use team::Team;
use watch::{Grace, Place, Watch};

/// A neighbour in the solve: its rank, the values sent to it, and the values received from it.
pub type Link = (u32, usize, usize);

/// What the caller knows and `Traffic` does not say.
#[derive(Clone, Debug, Default)]
pub struct Setting {
    /// This rank's neighbours, for the halo pattern.
    pub halo: Vec<Link>,
    /// Only ranks 0 and 1 play ping-pong.
    pub like_imb: bool,
}

/// What a run reports as it goes, on every rank.
#[derive(Clone, Debug)]
pub enum News {
    /// The results of one form of one pattern. The first has none, and only describes the job.
    Part(Measured),
    /// This rank has just received wrong data. A `Part` follows, unless the job dies first.
    Wrong(Finding),
    /// This rank stands still. It comes from another thread, as does `Hung`.
    Waiting(Finding),
    /// This rank has stood still for `--hang-after`. Only ending the process gets it out.
    Hung(Finding),
}

pub type Tell<'a> = &'a (dyn Fn(News) + Sync);

/// Collective. The threads pattern needs funneled threading; the watching thread never calls MPI.
///
/// If any rank has no `setting`, nothing is sent and all return that rank's error.
pub fn run(
    world: &World,
    traffic: &Traffic,
    setting: Result<Setting, String>,
    tell: Tell,
) -> Result<(), String> {
    let watch = &Watch::default();
    thread::scope(|scope| {
        let (_alive, watched) = mpsc::channel();
        scope.spawn(move || watch.keep(traffic, watched, tell));
        watch.between(Place::start(traffic.patterns()[0], Form::Plain));
        let team = Team::new(world.communicator());
        let setting = &team.agree(setting)?;
        let bench = Bench::new(&team, watch, tell);
        Run {
            world,
            bench,
            traffic,
            setting,
            limits: OnceCell::new(),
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
    setting: &'a Setting,
    limits: OnceCell<Vec<Limit>>,
    /// The later laps of a soak report only what goes wrong.
    first_lap: bool,
    failed: bool,
}

impl Run<'_> {
    fn laps(mut self) {
        self.tell(Measured::default());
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
        let (team, watch, traffic) = (self.bench.team, self.bench.watch, self.traffic);
        if self.bench.is_late(traffic) {
            return Err("--duration ran out".into());
        }
        watch.between(Place::start(name, Form::Plain));
        let pattern = patterns::make(name, self.world, team, traffic, self.setting)?;
        let (pattern, traits) = (&*pattern, &pattern.traits());
        let mut forms = traffic.forms();
        forms.retain(|form| *form == Form::Plain || traits.forms.contains(form));
        // One rank's single block cannot pass 2^31 bytes.
        forms.retain(|&form| form != Form::Huge || team.ranks > 1);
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
                grace: Grace::default(),
                calls: 1,
            };
            let mut results = Measured::default();
            let ladder = Ladder::new(&mut self.bench, traffic, task);
            let climb = Climb {
                bench: &mut self.bench,
                traffic,
                ladder,
                limits: &self.limits,
                results: &mut results,
            };
            let sound = climb.run(self.first_lap && !traffic.no_cliffs);
            watch.between(place);
            // Whatever went wrong in the last of the bookkeeping.
            if let (true, Err(finding)) = (sound, self.bench.settle(place, None, [])) {
                results.findings.push(*finding);
            }
            self.report(results);
            if !sound {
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
            self.tell(results);
        }
    }

    fn tell(&self, results: Measured) {
        let Team {
            ranks,
            nodes,
            crowd,
            ..
        } = *self.bench.team;
        let oversubscribed = crowd > 1;
        (self.bench.tell)(News::Part(Measured {
            ranks,
            nodes,
            oversubscribed,
            ..results
        }));
    }
}
