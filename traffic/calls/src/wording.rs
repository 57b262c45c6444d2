//! The phrases that sentences about calls are made of.

use protocol::lists::ranges;
use protocol::record::{Action, Data, Operation, Site};
use protocol::text::plural;

use crate::element::ELEMENTS;

/// `file:line`, or else the calling function.
pub fn place(site: &Site) -> Option<String> {
    site.source.clone().or_else(|| site.function.clone())
}

/// " at halo.f90:47", " from exchange", or nothing.
pub fn at(site: &Site) -> String {
    match (&site.source, &site.function) {
        (Some(source), _) => format!(" at {source}"),
        (None, Some(function)) => format!(" (called by {function})"),
        (None, None) => String::new(),
    }
}

/// "MPI_Recv at halo.f90:47".
pub fn call_at(site: &Site) -> String {
    format!("{}{}", site.call, at(site))
}

/// "rank 7", "ranks 0-6,8", or "5000 ranks" where the list would be long.
pub fn ranks(ranks: &[u32]) -> String {
    let list = ranges(ranks.iter().copied());
    match ranks.len() {
        1 => format!("rank {list}"),
        many if list.len() > 40 => plural(many, "rank"),
        _ => format!("ranks {list}"),
    }
}

/// The form of a verb that suits `ranks`: "waits" or "wait".
pub fn verb<'a>(ranks: &[u32], one: &'a str, many: &'a str) -> &'a str {
    if ranks.len() == 1 { one } else { many }
}

pub fn capitalised(clause: &str) -> String {
    let mut letters = clause.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}

/// "8 doubles", or "64 bytes" where the elements differ.
pub fn amount(data: &Data) -> String {
    let (element, size) = (usize::from(data.element.0), u64::from(data.element.1));
    match ELEMENTS
        .get(element)
        .filter(|_| element > 0 && size > 0 && data.bytes.is_multiple_of(size))
    {
        Some(element) => plural(data.bytes / size, element.noun),
        None => plural(data.bytes, "byte"),
    }
}

/// "tag 9 from rank 4", "any tag from any rank".
pub fn envelope(from: Option<u32>, tag: Option<i32>) -> String {
    let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
    let from = from.map_or("any rank".into(), |from| format!("rank {from}"));
    format!("{tag} from {from}")
}

/// An operation's arguments: "8 doubles to rank 4, tag 9".
pub fn detail(operation: &Operation) -> String {
    let amount = amount(&operation.data);
    let arguments = match &operation.action {
        Action::Other | Action::Await(_) => return String::new(),
        Action::Send { to, tag, .. } => format!("{amount} to rank {to}, tag {tag}"),
        Action::Receive { from, tag } => format!("room for {amount}, {}", envelope(*from, *tag)),
        Action::Received { from, tag, .. } => {
            format!("{amount}, {}", envelope(Some(*from), Some(*tag)))
        }
        Action::Probe { from, tag } => envelope(*from, *tag),
        Action::Collective {
            number,
            root,
            operator,
            ..
        } => {
            let parts = [
                (operation.data.bytes > 0).then_some(amount),
                operator.clone(),
                root.map(|root| format!("root {root}")),
                Some(format!("collective {number}")),
            ];
            itertools::join(parts.into_iter().flatten(), ", ")
        }
    };
    match operation.comm {
        crate::layout::WORLD => arguments,
        comm => format!("{arguments}, on communicator {:04x}", comm >> 48),
    }
}
