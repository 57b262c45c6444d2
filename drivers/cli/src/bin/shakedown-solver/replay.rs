//! `shakedown replay`.

use std::io::Write;

use comm::{Error, World};
use flags::replay::ReplayArgs;
use protocol::event::Event;
use protocol::text::plural;

/// Wrong data ends the job, so a replay that returns has passed.
pub fn run(world: &World, args: &ReplayArgs) -> Result<bool, Error> {
    // Agreeing takes MPI calls, which the fault under test may strike. So only a rank with an error speaks.
    let trace = args
        .read()
        .unwrap_or_else(|error| Error::BadInput(format!("{error:#}")).abort());
    if trace.calls() == 0 {
        return Err(Error::BadInput(
            "the trace holds no call that can be replayed".into(),
        ));
    }
    let say = |line: &str| {
        if world.rank() == 0 {
            _ = writeln!(std::io::stdout(), "{line}");
        }
    };
    trace.differences().iter().for_each(|line| say(line));
    if world.rank() == 0
        && let Ok(Some(place)) = trace::may_deadlock(&trace)
    {
        say(&format!("a hang may be the program's own fault: {place}"));
    }
    player::replay::run(world, &trace, &args.scratch)?;
    let calls = plural(trace.calls() as u64 * u64::from(trace.rounds), "call");
    say(&format!("verdict: pass ({calls} made and checked)"));
    if world.rank() == 0 {
        telemetry::emit(&Event::Replayed);
    }
    Ok(true)
}
