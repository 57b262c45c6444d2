//! Progress on standard error: plain lines, and on a terminal one more line that is redrawn.

use std::io::{IsTerminal, Write};

const ERASE_LINE: &str = "\r\x1b[K";

fn can_redraw() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// A closed pipe must not end a campaign.
fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Prints a line that stays.
pub fn say(line: &str) {
    let erase = if can_redraw() { ERASE_LINE } else { "" };
    write(&format!("{erase}{}\n", line.replace(char::is_control, " ")));
}

/// Shows what is going on, until the next call or `say`. A log gets nothing.
pub fn show(line: &str) {
    if can_redraw() {
        let line: String = line
            .replace(char::is_control, " ")
            .chars()
            .take(78)
            .collect();
        write(&format!("{ERASE_LINE}{line}"));
    }
}
