//! Turns a journal into its public form.

use std::collections::BTreeSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::credential::{WITHHELD, looks_secret};
use super::safe::{
    fixed_parts, is_flag, is_launcher_flag, is_name, is_safe, is_safe_for_library,
    suggests_credential,
};
use super::values::{SecretValues, is_distinctive};
use crate::cause::Cause;
use crate::experiment::{Experiment, Workload};
use crate::isolation::{Isolated, Isolation};
use crate::journal::Journal;
use crate::outcome::{Outcome, Verdict};
use crate::probe::Probe;

/// Withholds each value of the user's that is not known to be safe, and then every echo of it.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    /// See [`Header::public_words`](crate::journal::Header::public_words).
    public_words: BTreeSet<String>,
    /// As the user gave them.
    withheld: BTreeSet<String>,
    /// Those, and the parts of them that could be printed alone.
    echoes: SecretValues,
}

/// Whose arguments some words are.
#[derive(Clone, Copy, PartialEq)]
enum Reader {
    Launcher,
    Program,
}

impl Redactor {
    pub fn new(public_words: BTreeSet<String>) -> Self {
        Self {
            public_words,
            ..Self::default()
        }
    }

    /// The values that have been taken out of experiments so far.
    pub fn withheld(&self) -> &BTreeSet<String> {
        &self.withheld
    }

    /// Also takes this value out of whatever was printed.
    pub fn watch_for(&mut self, value: &str) {
        self.echoes.insert(value);
    }

    /// Makes `journal` fit to leave its owner's hands. It must not have been judged yet.
    pub fn journal(&mut self, journal: &mut Journal) {
        let header = &mut journal.header;
        self.public_words.extend(
            header
                .public_words
                .iter()
                .chain(&header.site.hosts)
                .cloned(),
        );
        let found = journal
            .isolations
            .iter()
            .filter_map(|log| log.found.as_ref());
        let switches = found.flat_map(|found| &found.isolation.passes_with);
        self.public_words
            .extend(switches.flat_map(|switch| switch.env.values().cloned()));

        self.launcher(&mut header.site.launcher);
        let planned = header.sweep.iter_mut().flat_map(|plan| &mut plan.variants);
        let runs = journal.runs.iter_mut().chain(&mut journal.interrupted);
        for experiment in planned.chain(runs.map(|run| &mut run.experiment)) {
            self.experiment(experiment);
        }
        // A file's name is public in one place and may be a password in another.
        header
            .public_words
            .retain(|word| !self.withheld.contains(word));

        let runs = journal.runs.iter_mut().chain(&mut journal.interrupted);
        runs.flat_map(|run| &mut run.outcome)
            .for_each(|outcome| self.outcome(outcome));
        let mut isolations = std::mem::take(&mut journal.isolations);
        for log in &mut isolations {
            let examined = journal.run(log.of).and_then(|run| run.outcome.as_ref());
            log.found
                .iter_mut()
                .for_each(|found| self.isolated(found, examined));
        }
        journal.isolations = isolations;
        if let Some(acceptance) = &mut journal.acceptance {
            let reasons = acceptance
                .failures
                .iter_mut()
                .flat_map(|failure| [&mut failure.reason, &mut failure.output]);
            reasons
                .chain(&mut acceptance.notes)
                .for_each(|text| self.quotation(text));
            self.every_text(acceptance);
        }
        self.every_text(&mut journal.audit);
        self.every_text(&mut journal.notes);
    }

    pub fn experiment(&mut self, experiment: &mut Experiment) {
        for (name, value) in &mut experiment.env {
            self.value(name, value);
        }
        experiment
            .launcher
            .iter_mut()
            .for_each(|launcher| self.launcher(launcher));
        self.arguments(&mut experiment.launcher_args, Reader::Launcher);
        let case = match &mut experiment.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => &mut **case,
            Workload::Comm(traffic) => &mut traffic.case,
            Workload::Probe(Probe::Check(check)) if check.command.contains(' ') => {
                return self.withhold(&mut check.command);
            }
            Workload::Probe(_) | Workload::Replay(_) => return,
            Workload::Program(program) => {
                self.arguments(
                    program.command.get_mut(1..).unwrap_or_default(),
                    Reader::Program,
                );
                program
                    .check
                    .iter_mut()
                    .chain(&mut program.before)
                    .for_each(|text| self.command(text, Reader::Program));
                return;
            }
        };
        case.petsc
            .iter_mut()
            .for_each(|options| self.value("PETSC_OPTIONS", options));
    }

    /// What a program printed, without the withheld values and without any `NAME=VALUE` that is not safe.
    pub fn output(&self, text: &str) -> String {
        let is_end = |c: char| c.is_whitespace() || "\"'<>\\".contains(c);
        let clean = |piece: &str| {
            let word = piece.trim_end_matches(is_end);
            let mut starts = [0]
                .into_iter()
                .chain(word.match_indices('=').map(|(at, _)| at + 1));
            match starts.find(|&start| self.is_unsafe_setting(word.split_at(start))) {
                Some(start) => format!("{}{WITHHELD}{}", &word[..start], &piece[word.len()..]),
                None => piece.into(),
            }
        };
        self.echoes
            .blank(text)
            .split_inclusive(is_end)
            .map(clean)
            .collect()
    }

    /// `before` is empty or ends in `=`.
    fn is_unsafe_setting(&self, (before, value): (&str, &str)) -> bool {
        let mut names = before
            .trim_end_matches('=')
            .rsplit(|c: char| !c.is_alphanumeric() && c != '_');
        let name = names.next().unwrap_or_default();
        let is_variable = name.len() > 2 && is_name(name) && !name.contains(char::is_lowercase);
        let bare = value.trim_end_matches([',', ';', '.', ')']);
        !value.is_empty()
            && !value.starts_with("${")
            && match is_variable {
                true => !is_safe(name, bare, &self.public_words),
                false => !value.contains('=') && looks_secret(name, value),
            }
    }

    fn value(&mut self, name: &str, value: &mut String) {
        if value != WITHHELD && !is_safe(name, value, &self.public_words) {
            self.withhold(value);
        }
    }

    fn withhold(&mut self, value: &mut String) {
        let value = std::mem::replace(value, WITHHELD.into());
        if self.withheld.contains(&value) {
            return;
        }
        // An address holds its password or token as one of its parts.
        let is_address = value.contains("://");
        let parts = value.split(|c: char| !c.is_alphanumeric());
        let parts = parts.filter(|part| is_distinctive(part) || (is_address && part.len() >= 6));
        let fixed = fixed_parts(&value).filter(|part| part.len() > 2);
        // A script, or a list of settings, has names and values of its own.
        let words: Vec<_> = value
            .split([' ', '=', ',', ';', '"', '\''])
            .filter(|word| !word.is_empty())
            .collect();
        let named = words
            .windows(2)
            .filter(|pair| !pair[0].starts_with('$') && suggests_credential(pair[0]));
        let named = named
            .map(|pair| pair[1])
            .filter(|word| word.contains(char::is_alphanumeric));
        let parts = parts
            .chain(fixed)
            .filter(|&part| !self.public_words.contains(part));
        parts
            .chain(named)
            .chain([value.as_str()])
            .for_each(|part| self.echoes.insert(part));
        self.withheld.insert(value);
    }

    fn arguments(&mut self, words: &mut [String], reader: Reader) {
        let mut earlier = [String::new(), String::new()];
        for word in words {
            let given = word.clone();
            let [before_last, last] = &earlier;
            let is_placing = |flag: &str| reader == Reader::Launcher && is_launcher_flag(flag);
            match given.split_once('=') {
                Some((name, value))
                    if (is_flag(name) || is_name(name)) && !suggests_credential(last) =>
                {
                    let mut value = value.to_owned();
                    if !(is_placing(name) && is_safe_for_library(name, &value)) {
                        self.value(name, &mut value);
                    }
                    *word = format!("{name}={value}");
                }
                _ if is_flag(word) && (word.starts_with("--") || !suggests_credential(last)) => {}
                _ if is_placing(last) && is_safe_for_library("", word) => {}
                _ if is_placing(before_last)
                    && before_last.ends_with("mca")
                    && is_safe_for_library(last, word) => {}
                _ => self.value(last, word),
            }
            // A setting has had its value, and names nothing after it.
            let name = if given.contains([' ', '=', '/']) {
                String::new()
            } else {
                given
            };
            earlier = [last.clone(), name];
        }
    }

    /// A name or a path says nothing; a template has arguments.
    fn launcher(&mut self, launcher: &mut String) {
        if launcher.contains('{') {
            self.command(launcher, Reader::Launcher);
        }
    }

    /// A command for a shell.
    fn command(&mut self, text: &mut String, reader: Reader) {
        let Some(given) = shlex::split(text) else {
            return self.withhold(text);
        };
        let mut words = given.clone();
        let names_program = words.first().is_some_and(|word| !word.contains('='));
        self.arguments(&mut words[usize::from(names_program)..], reader);
        // A comment is none of the words.
        if words != given || text.contains('#') {
            self.echoes.insert(text);
            *text = words.join(" ");
        }
    }

    /// A text that may quote the user's program or launcher.
    fn quotation(&self, text: &mut String) {
        *text = self.output(text);
    }

    /// A sentence of our own, in which a withheld word such as "tag" is there by chance until a quotation begins.
    fn sentence(&self, text: &mut String) {
        if let Some((own, quoted)) = text.split_once('"') {
            *text = format!("{own}\"{}", self.output(quoted));
        }
    }

    fn explanation(&self, outcome: &Outcome, text: &mut String) {
        let is_our_own = match (outcome.verdict, outcome.cause) {
            (_, Some(Cause::Defect | Cause::WrongData | Cause::Interrupted)) => true,
            (Verdict::Crash | Verdict::Hang | Verdict::Stall, cause) => cause.is_some(),
            _ => false,
        };
        if is_our_own {
            self.sentence(text)
        } else {
            self.quotation(text)
        }
    }

    fn outcome(&self, outcome: &mut Outcome) {
        let mut explanation = std::mem::take(&mut outcome.explanation);
        self.explanation(outcome, &mut explanation);
        outcome.explanation = explanation;
        outcome
            .advice
            .iter_mut()
            .for_each(|advice| self.sentence(advice));
        let evidence = &mut outcome.evidence;
        if !self.echoes.is_empty() {
            for word in &mut evidence.command {
                *word = self.echoes.blank(word).into();
            }
        }
        let message = outcome
            .culprit
            .iter_mut()
            .flat_map(|culprit| &mut culprit.message);
        let texts = [&mut evidence.output_tail].into_iter();
        texts
            .chain(message)
            .chain(&mut outcome.not_finite)
            .chain(&mut outcome.refused)
            .chain(&mut evidence.notes)
            .for_each(|text| self.quotation(text));
        self.every_text(outcome);
    }

    fn isolated(&mut self, found: &mut Isolated, examined: Option<&Outcome>) {
        let smallest = found
            .smallest
            .iter_mut()
            .map(|smallest| &mut smallest.experiment);
        smallest
            .chain(&mut found.nearest_passing)
            .for_each(|experiment| self.experiment(experiment));
        let Isolation {
            failure,
            experiments,
            reproducer,
            nearest_passing,
            ..
        } = &mut found.isolation;
        self.explanation(examined.unwrap_or(&Outcome::default()), failure);
        let others = experiments
            .iter_mut()
            .flat_map(|row| &mut row.other_failure);
        others
            .chain(reproducer)
            .chain(nearest_passing)
            .for_each(|text| self.quotation(text));
        self.every_text(found);
    }

    /// Takes what cannot be there by chance out of every text in `record`, whichever field holds it.
    fn every_text<T: Serialize + DeserializeOwned>(&self, record: &mut T) {
        let holds_one = |json: String| self.echoes.blank_distinctive(&json) != json;
        if !self.echoes.is_empty() && serde_json::to_string(record).is_ok_and(holds_one) {
            let mut json = serde_json::to_value(&record).unwrap_or_default();
            self.strings(&mut json);
            // This fails only where the value is also the name of one of our own variants.
            if let Ok(public) = serde_json::from_value(json) {
                *record = public;
            }
        }
    }

    fn strings(&self, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.echoes.blank_distinctive(text).into(),
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.strings(item)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Program;
    use crate::journal::Run;

    fn public(line: &str, reader: Reader) -> (String, Redactor) {
        let mut redactor = Redactor::new(["in.melt".into(), "mdrun".into()].into());
        let mut text = line.to_owned();
        redactor.command(&mut text, reader);
        (text, redactor)
    }

    #[test]
    fn what_is_known_to_be_safe_stays_as_it_was_typed() {
        for (line, reader) in [
            (
                "gmx mdrun -ntomp 2 -in in.melt -log {dir}/out.log --dt=1.5D-3 64x64 -ksp_type gmres",
                Reader::Program,
            ),
            (
                "grep -q 1000000000 {stdout} && UCX_TLS=tcp",
                Reader::Program,
            ),
            (
                "run --mca btl self,tcp --map-by ppr:2:node:PE=4 -x LICENCE -genv FI_PROVIDER verbs --mpi=pmix -n {ranks}",
                Reader::Launcher,
            ),
        ] {
            let (text, redactor) = public(line, reader);
            assert_eq!((text.as_str(), redactor.withheld.len()), (line, 0));
        }
    }

    #[test]
    fn anything_else_is_withheld_wherever_it_is_printed() {
        for (arguments, secret) in [
            ("--password zq", "zq"),
            ("--pin 4711", "4711"),
            ("--api-key=mdrun", "mdrun"),
            ("swordfish", "swordfish"),
            ("-pHunter2", "pHunter2"),
            ("DBPASS=4711", "4711"),
            ("-var owner swordfish", "swordfish"),
            ("--account 123456789012", "123456789012"),
            ("--notify https://hooks.example/T0/abcdefgh", "abcdefgh"),
            ("-c 'login --token swordfish; run'", "swordfish"),
            ("--export=ALL,DBPASS=swordfish", "swordfish"),
            ("--mca mca_base_env_list DBPASS=swordfish", "swordfish"),
            ("--id swordfish{run}", "swordfish"),
        ] {
            for reader in [Reader::Program, Reader::Launcher] {
                let (text, redactor) = public(&format!("run {arguments}"), reader);
                assert!(text.starts_with("run ") && !text.contains(secret), "{text}");
                assert_eq!(redactor.output(&format!("no {secret}!")), "no <withheld>!");
            }
        }
    }

    #[test]
    fn a_printed_environment_keeps_only_safe_settings() {
        let printed = "UCX_TLS=tcp N_STEPS=5, --env=MY_TOKEN=a=b \"HOOK=https://a/b\" token=abc \"A=${A:?}\"\n";
        let public = "UCX_TLS=tcp N_STEPS=5, --env=MY_TOKEN=<withheld> \"HOOK=<withheld>\" token=<withheld> \"A=${A:?}\"\n";
        assert_eq!(Redactor::default().output(printed), public);
    }

    #[test]
    fn a_common_word_is_withheld_from_quotations_and_not_from_our_sentences() {
        let command = ["prog", "tag", "hunter2"].map(String::from).into();
        let workload = Workload::Program(Box::new(Program {
            command,
            ..Program::default()
        }));
        let run = |verdict, cause, text| Run {
            id: 0,
            experiment: Experiment {
                workload: workload.clone(),
                ..Experiment::default()
            },
            outcome: Some(Outcome::failure(verdict, cause, text)),
        };
        let runs = vec![
            run(
                Verdict::Hang,
                Cause::Deadlock,
                r#"hunter2 waits for tag 9: "bad tag""#,
            ),
            run(Verdict::Wrong, Cause::Check, "The check failed: tag"),
        ];
        let mut journal = Journal {
            runs,
            ..Journal::default()
        };
        Redactor::default().journal(&mut journal);
        let said = [0, 1].map(|run| &journal.runs[run].outcome.as_ref().unwrap().explanation);
        assert_eq!(
            said,
            [
                r#"<withheld> waits for tag 9: "bad <withheld>""#,
                "The check failed: <withheld>"
            ]
        );
    }
}
