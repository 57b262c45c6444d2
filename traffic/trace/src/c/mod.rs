//! Writes a trace as a C program that needs only `mpicc`, and checks its own data.

mod merge;
mod statement;

use std::fmt::Write;

use crate::deadlock::may_deadlock;
use crate::model::{BadTrace, Trace};
use crate::script::Script;
use statement::{Helper, Printer};

/// `failure` says in a sentence or two what goes wrong, and with which library.
pub fn reproducer(trace: &Trace, failure: &str) -> Result<String, BadTrace> {
    let (script, mut printer) = (Script::new(trace)?, Printer::default());
    let statements = (0..trace.ranks()).map(|rank| {
        let mut statements = Vec::new();
        script.play(rank, &mut |instruction| {
            statements.extend(printer.statement(instruction))
        });
        statements
    });
    let body = merge::merge(statements.collect());
    let ranks = trace.ranks();

    let mut text = String::new();
    let mut line = |line: &str| writeln!(text, "{line}").expect("a string takes any write");
    // A comment of this kind cannot be ended from within, as long as its line has no backslash.
    for sentence in failure.lines() {
        line(&format!(
            "// {}",
            sentence
                .replace(|letter: char| letter.is_control() || letter == '\\', " ")
                .replace("??/", "??")
        ));
    }
    line(&format!(
        "// Run: mpicc repro.c -o repro && mpirun -n {ranks} ./repro"
    ));
    line("// Every call is legal, so a sound library prints \"right\" and exits 0.");
    if let Some(place) = may_deadlock(trace)? {
        line(&format!(
            "// A hang, however, may be the program's own fault: {place}."
        ));
    }
    line("#include <mpi.h>\n#include <stdint.h>\n#include <stdio.h>\n#include <stdlib.h>\n");
    line("int rank, size, turn;");
    Helper::definitions(&printer.helpers)
        .into_iter()
        .for_each(&mut line);
    line("\nint main(int argc, char **argv) {\n  MPI_Init(&argc, &argv);");
    line("  MPI_Comm_rank(MPI_COMM_WORLD, &rank);\n  MPI_Comm_size(MPI_COMM_WORLD, &size);");
    line(&format!(
        "  if (size != {ranks}) return fputs(\"run this on {ranks} ranks\\n\", stderr), MPI_Finalize(), 2;"
    ));
    printer
        .declarations()
        .iter()
        .for_each(|declaration| line(&format!("  {declaration}")));
    if trace.rounds > 1 {
        line(&format!(
            "  for (turn = 0; turn < {}; turn++) {{",
            trace.rounds
        ));
        body.iter()
            .for_each(|statement| line(&format!("    {statement}")));
        line("  }");
    } else {
        body.iter()
            .for_each(|statement| line(&format!("  {statement}")));
    }
    line(
        "  MPI_Barrier(MPI_COMM_WORLD);\n  if (rank == 0) puts(\"right\");\n  return MPI_Finalize();\n}",
    );
    Ok(text)
}
