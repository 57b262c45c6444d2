//! Tables in the layout of the Intel MPI Benchmarks, for scripts that already read those.

use protocol::traffic::{Curve, Form, Measured, Pattern, Point};

pub fn tables(part: &Measured) -> String {
    let plain = part.curves.iter().filter(|curve| curve.form == Form::Plain);
    plain.map(|curve| table(curve, part.ranks)).collect()
}

fn table(curve: &Curve, ranks: u32) -> String {
    let is_pair = matches!(curve.pattern, Pattern::Pingpong | Pattern::Pingping);
    let processes = if is_pair { 2 } else { ranks };
    let titles: Vec<_> = cells(curve.pattern, &curve.points[0])
        .into_iter()
        .map(|(title, _)| title)
        .collect();
    let rule = format!("#{}", "-".repeat(13 * titles.len() - 1));
    let mut lines = vec![
        format!("\n{rule}"),
        format!("# Benchmarking {} ", name(curve.pattern)),
        format!("# #processes = {processes} "),
    ];
    if processes < ranks {
        lines.push(format!(
            "# ( {} additional processes waiting in MPI_Barrier)",
            ranks - processes
        ));
    }
    lines.push(rule);
    lines.push(titles.iter().map(|title| format!("{title:>13}")).collect());
    for point in &curve.points {
        lines.push(
            cells(curve.pattern, point)
                .iter()
                .map(|(_, cell)| format!(" {cell:>12}"))
                .collect(),
        );
    }
    lines.join("\n") + "\n"
}

/// The columns that IMB gives this benchmark, each with its title.
fn cells(pattern: Pattern, point: &Point) -> Vec<(&'static str, String)> {
    let time = |title, seconds: f64| (title, format!("{:.2}", seconds * 1e6));
    let rate = |messages: f64| {
        let rate = messages * point.bytes as f64 / point.median.max(1e-9) / 1e6;
        ("Mbytes/sec", format!("{rate:.2}"))
    };
    let counts = [
        ("#bytes", point.bytes.to_string()),
        ("#repetitions", point.calls.to_string()),
    ];
    let times = [
        time("t_min[usec]", point.fastest_rank),
        time("t_max[usec]", point.median),
        time("t_avg[usec]", point.mean_rank),
    ];
    match pattern {
        Pattern::Pingpong | Pattern::Pingping => {
            [&counts[..], &[time("t[usec]", point.median), rate(1.0)]].concat()
        }
        Pattern::Sendrecv => [&counts[..], &times, &[rate(2.0)]].concat(),
        Pattern::Exchange => [&counts[..], &times, &[rate(4.0)]].concat(),
        Pattern::Barrier => [&counts[1..], &times].concat(),
        _ => [&counts[..], &times].concat(),
    }
}

fn name(pattern: Pattern) -> String {
    match pattern {
        Pattern::Pingpong => "PingPong".into(),
        Pattern::Pingping => "PingPing".into(),
        _ => {
            let name = pattern.to_string().replace('-', "_");
            name[..1].to_uppercase() + &name[1..]
        }
    }
}
