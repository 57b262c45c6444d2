//! Finds what a program, its runtime or a library said about a failure. Launchers merge the ranks'
//! output, so this goes by the shape of the last lines, and knows no program by name.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

const LONGEST_MESSAGE: usize = 300;
/// The most lines taken from under a heading such as "Fatal error:".
const MOST_LINES: usize = 4;
/// Errors this few lines apart are one report, whose first line holds the cause.
const SAME_REPORT: usize = 30;
/// Standard output is mostly results, so only so many of its last lines are searched.
const LAST_RESULTS: usize = 40;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("it is valid")
}

/// Open MPI puts each of its own paragraphs between two such lines.
static OPEN_MPI_RULE: LazyLock<Regex> = LazyLock::new(|| regex("^-{74}$"));
/// What launchers and signal handlers add after the fact.
static AFTERMATH: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)^( \[[^\]\ ]+(:\d+\]|\]\[\[) | \[(proxy|mpiexec)[:@] | (srun|slurmstepd): | =(\ \ \ |=====) | \#\d+\ +0x | \tat\ 
        | YOUR\ APPLICATION | This\ typically\ refers | Please\ see\ the\ FAQ | (Error\ termination.\ )?Backtrace
        | Program\ received\ signal | Note:\ The\ following\ floating | ERROR:\ ld\.so:\ object\ ./proc/ ) | application\ called\ MPI_Abort",
    )
});
/// Such as `[3] ` or `[3]PETSC ERROR: `, before each line of a report.
static RANK_TAG: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^\[\d+\](PETSC ERROR:)?|^\[[^\] ]+:\d+\]"));
static SHOUTED_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(\b(FATAL|ERROR|ABORT)\b[A-Z ]*|^(Fatal )?[Ee]rror\b *[:!]|^Error Message$)\W*([^\W\d]|$)",
    )
});
static ANY_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?i:error|exception|fatal)( in \S+)?:\s*([^\s\d.+-]|$)|\bMPI_ERR_|^terminate called|Assertion .* failed|^STOP \S|panicked at",
    )
});
/// A line that only announces the message below it.
static HEADING: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^[\[A-Z ]*(?i:fatal|error|abort)[\]A-Za-z ]{0,8}:?( \(.*\))?$"));
static PYTHON_FRAME: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^ +File "([^<"][^"]*)", line (\d+)"#));
static FORTRAN_PLACE: LazyLock<Regex> = LazyLock::new(|| regex(r"^At line (\d+) of file (\S+)"));

/// The last lines that a job printed.
#[derive(Clone, Default)]
pub struct LastLines {
    pub stdout: Vec<String>,
    pub stderr: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Message {
    pub text: String,
    /// `file:line`, where the message gives that of the user's code.
    pub source: Option<String>,
}

impl LastLines {
    /// A report that calls itself an error.
    pub fn error(&self) -> Option<Message> {
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|lines| own_lines(lines));
        let stdout = &stdout[stdout.len().saturating_sub(LAST_RESULTS)..];
        let is_error = |line: &str| SHOUTED_ERROR.is_match(line) || ANY_ERROR.is_match(line);
        traceback(&stderr)
            .or_else(|| report(&stderr, is_error))
            .or_else(|| report(stdout, |line| SHOUTED_ERROR.is_match(line)))
    }

    /// The last line of standard error, such as an allocator's complaint.
    pub fn last_words(&self) -> Option<Message> {
        let mut lines = own_lines(&self.stderr).into_iter().map(bare);
        let text =
            lines.rfind(|line| !line.is_empty() && !line.to_lowercase().contains("warning"))?;
        Some(Message {
            text: cut(&text),
            source: None,
        })
    }
}

fn own_lines(lines: &[String]) -> Vec<&str> {
    let mut is_launchers = false;
    let is_own = |line: &&str| {
        let is_rule = OPEN_MPI_RULE.is_match(line);
        is_launchers ^= is_rule;
        !is_rule && !is_launchers && (!AFTERMATH.is_match(line) || line.contains(" MPI_ERR_"))
    };
    lines.iter().map(String::as_str).filter(is_own).collect()
}

/// A line without its rank's tag, and without the frame or drawing around it.
fn bare(line: &str) -> String {
    let is_drawing = |word: &&str| {
        !word.contains(char::is_alphanumeric) || word.len() <= 3 && word.ends_with('|')
    };
    let line = RANK_TAG.replace(line, "");
    let mut words = line.split_whitespace().skip_while(is_drawing).collect_vec();
    while words.pop_if(|word| is_drawing(word)).is_some() {}
    words.join(" ")
}

fn report(lines: &[&str], is_error: impl Fn(&str) -> bool) -> Option<Message> {
    let bare_lines = lines.iter().map(|line| bare(line)).collect_vec();
    let errors = bare_lines.iter().positions(|line| is_error(line)).rev();
    let first = errors.reduce(|later, earlier| {
        if later - earlier <= SAME_REPORT {
            earlier
        } else {
            later
        }
    })?;
    let lead = &bare_lines[first];
    let is_heading = HEADING.is_match(lead);
    let goes_on = is_heading || lead.ends_with(':') || lead.starts_with("terminate called after");
    let below = bare_lines[first + 1..]
        .iter()
        .skip_while(|line| is_heading && line.is_empty());
    let below = below.take_while(|line| goes_on && !line.is_empty() && !line.starts_with("See "));
    let below = below
        .take(if is_heading { MOST_LINES } else { 1 })
        .collect_vec();
    let lead = (!is_heading || below.is_empty()).then_some(lead);
    let place = first
        .checked_sub(1)
        .and_then(|above| FORTRAN_PLACE.captures(lines[above]));
    Some(Message {
        text: cut(&lead.into_iter().chain(below).join(" ")),
        source: place.map(|place| source(&place[2], &place[1])),
    })
}

/// Python's last traceback: its exception, and the innermost frame that is not an installed package's.
fn traceback(lines: &[&str]) -> Option<Message> {
    let start = lines
        .iter()
        .rposition(|line| line.starts_with("Traceback (most recent call last)"))?;
    let lines = &lines[start + 1..];
    let end = lines
        .iter()
        .position(|line| line.starts_with(char::is_alphabetic))?;
    let is_installed = |path: &str| {
        ["/lib/python", "/lib64/python", "-packages/", "mpi4py/"]
            .iter()
            .any(|part| path.contains(part))
    };
    let mut frames = lines[..end]
        .iter()
        .filter_map(|line| PYTHON_FRAME.captures(line));
    Some(Message {
        text: cut(lines[end]),
        source: frames
            .rfind(|frame| !is_installed(&frame[1]))
            .map(|frame| source(&frame[1], &frame[2])),
    })
}

fn source(path: &str, line: &str) -> String {
    format!("{}:{line}", path.rsplit('/').next().unwrap_or(path))
}

fn cut(text: &str) -> String {
    match text.char_indices().nth(LONGEST_MESSAGE) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(stdout: &str, stderr: &str) -> LastLines {
        let rule = "-".repeat(74);
        let stderr = format!(
            "{stderr}\n[n1:77] *** End of error message ***\n{rule}\nError: the job was aborted\n{rule}\nsrun: error: n1: task 0: Aborted"
        );
        let [stdout, stderr] =
            [stdout, &stderr].map(|text| text.lines().map(String::from).collect());
        LastLines { stdout, stderr }
    }

    #[test]
    fn a_report_is_found_in_each_of_its_usual_shapes() {
        for (stdout, stderr, message) in [
            (
                "",
                "Fatal error:\nno grid for\n7 ranks\n\nAsk us",
                "no grid for 7 ranks",
            ),
            (
                "",
                "[2] \n[2] --> SIM FATAL IO ERROR: (v3)\n[2] no mesh\n[2] \nbye",
                "no mesh",
            ),
            (
                " * [ABORT]   *\n *  \\_/  no such *\n *  O/| basis *\n * /| |  *\n * a.F:1 *",
                "",
                "no such basis",
            ),
            (
                "step 1\nERROR: lost atoms\nLast command: run",
                "warming up",
                "ERROR: lost atoms",
            ),
            (
                "",
                "[0]PETSC ERROR: --- Error Message ---\n[0]PETSC ERROR: Zero pivot\n[0]PETSC ERROR: See the FAQ",
                "Zero pivot",
            ),
            (
                "",
                "terminate called after throwing 'E'\n  what():  bad\nmore",
                "terminate called after throwing 'E' what(): bad",
            ),
            (
                "",
                "[n1:5] *** An error occurred\n[n1:5] *** MPI_ERR_TAG: invalid tag",
                "MPI_ERR_TAG: invalid tag",
            ),
            (
                "",
                "sim: a.c:3: f: Assertion `n > 0' failed.",
                "sim: a.c:3: f: Assertion `n > 0' failed.",
            ),
        ] {
            assert_eq!(printed(stdout, stderr).error().unwrap().text, message);
        }
    }

    #[test]
    fn results_and_the_launchers_words_are_no_error() {
        let lines = printed(
            "L2 error: 1e-5\nERROR = 0.25\nError: 3e-4",
            "max error: -2.5\nfree(): invalid size",
        );
        assert_eq!(lines.error(), None);
        assert_eq!(lines.last_words().unwrap().text, "free(): invalid size");
        assert_eq!(printed("", "").last_words(), None);
    }

    #[test]
    fn a_runtime_gives_the_users_line() {
        let python = "Traceback (most recent call last):\n  File \"/a/sim.py\", line 5, in f\n    g()\n  File \"/v/site-packages/x.py\", line 9, in g\nKeyError: 3";
        let fortran = "At line 26 of file /a/sim.f90\nFortran runtime error: End of file";
        for (stderr, source) in [(python, "sim.py:5"), (fortran, "sim.f90:26")] {
            let message = printed("", stderr).error().unwrap();
            assert_eq!(
                (message.text.as_str(), message.source.unwrap().as_str()),
                (stderr.lines().last().unwrap(), source)
            );
        }
    }
}
