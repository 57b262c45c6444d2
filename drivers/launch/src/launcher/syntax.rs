//! What each launcher is asked for, and what it gives back.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use protocol::experiment::Placement;

/// How one launcher is told a placement.
pub trait Syntax: Send + Sync {
    /// Adds the launcher's own arguments and settings.
    fn arguments(&self, launch: &mut Launch, request: &Request);

    /// Adds the words that follow the rank's command.
    fn after_command(&self, _launch: &mut Launch, _request: &Request) {}
}

/// What a program turned out to be.
pub struct Identity {
    /// As `--launcher` takes it.
    pub name: &'static str,
    pub version: String,
    pub syntax: Arc<dyn Syntax>,
}

/// What a launcher is asked for.
pub struct Request<'a> {
    pub placement: &'a Placement,
    pub threads: u32,
    /// The user's arguments, which follow ours and must not be contradicted by them.
    pub args: &'a [String],
    /// What the ranks will have set, beyond the driver's own environment.
    pub env: &'a BTreeMap<String, String>,
    pub payload: Payload,
    /// What each rank runs.
    pub command: Vec<String>,
    /// Where `Launch::host_file` will be written.
    pub host_file: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Payload {
    BuiltIn,
    Program,
    /// Asks whether a host lives, and starts no MPI.
    HostCheck,
}

impl Request<'_> {
    pub(super) fn user_gave(&self, flags: &[&str]) -> bool {
        let mut names = self.args.iter().filter_map(|word| word.split('=').next());
        names.any(|name| flags.contains(&name))
    }

    /// `n1:2` for each host.
    pub(super) fn slots(&self) -> impl Iterator<Item = String> {
        let shares = self.placement.shares().into_iter();
        shares.map(|(host, ranks)| format!("{host}:{ranks}"))
    }
}

/// A command line with its environment.
#[derive(Default)]
pub struct Launch {
    pub env: Vec<(String, String)>,
    /// Set too, but never shown or stored.
    pub secret_env: Vec<(String, String)>,
    /// Inherited variables that would contradict the words.
    pub unset: Vec<&'static str>,
    pub words: Vec<String>,
    /// A list of hosts to be written first, and its path.
    pub host_file: Option<(PathBuf, String)>,
}

impl Launch {
    /// As it would be typed, word by word.
    pub fn to_words(&self) -> Vec<String> {
        let settings = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let env = (!self.env.is_empty()).then(|| "env".into());
        env.into_iter()
            .chain(settings)
            .chain(self.words.clone())
            .collect()
    }

    pub(super) fn add(&mut self, words: impl IntoIterator<Item = impl ToString>) {
        self.words
            .extend(words.into_iter().map(|word| word.to_string()));
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    pub(super) fn write_hosts(
        &mut self,
        request: &Request,
        lines: impl IntoIterator<Item = impl Display>,
    ) {
        self.host_file = Some((
            request.host_file.into(),
            itertools::join(lines, "\n") + "\n",
        ));
    }
}

/// Beyond this many, hosts go in a file: one argument can only be so long.
pub const MOST_HOSTS_IN_LINE: usize = 128;

#[cfg(test)]
pub fn launch_of(syntax: &impl Syntax, placement: &Placement, payload: Payload) -> Launch {
    let mut launch = Launch::default();
    let request = Request {
        placement,
        threads: 1,
        args: &[],
        env: &BTreeMap::new(),
        payload,
        command: Vec::new(),
        host_file: "/run/hosts.txt",
    };
    syntax.arguments(&mut launch, &request);
    launch
}
