//! Which files of a crate use which others, from the paths in their text. Test modules are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names in `crate::a::b`.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    /// All that it mentions.
    paths: Vec<Segments>,
    /// Those of `use`, by the name that they bring in.
    imports: BTreeMap<String, Segments>,
}

/// By their path from the crate's root.
type Modules = BTreeMap<Segments, Module>;

pub fn graph(root: &Path) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let mut modules = Modules::new();
    load(&mut modules, Vec::new(), root, root.parent().unwrap());
    let edges = |(name, module): (&Segments, &Module)| {
        let used = module
            .paths
            .iter()
            .filter_map(|path| resolve(&modules, name, path));
        let files = used
            .filter(|used| used != name)
            .map(|used| modules[&used].file.clone());
        (module.file.clone(), files.collect())
    };
    modules.iter().map(edges).collect()
}

/// The module that defines what `path` names, unless that is in another crate.
fn resolve(modules: &Modules, from: &Segments, path: &[String]) -> Option<Segments> {
    let mut at = from.clone();
    for (index, segment) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if modules.contains_key(&child) => at = child,
            _ => {
                return match modules[&at].imports.get(segment) {
                    Some(import) if import[0] == *segment => None,
                    Some(import) => resolve(modules, &at, &[import, &path[index + 1..]].concat()),
                    None => (index > 0).then_some(at),
                };
            }
        }
    }
    // To import a module is not yet to use what it defines.
    None
}

fn load(modules: &mut Modules, name: Segments, file: &Path, folder: &Path) {
    let text = std::fs::read_to_string(file).unwrap();
    let tokens = without_tests(text.parse().unwrap());
    let mut module = Module {
        file: file.into(),
        ..Module::default()
    };
    scan(&tokens, &[], false, &mut module);
    modules.insert(name.clone(), module);
    for item in tokens.windows(3) {
        if is(&item[0], "mod") && is(&item[2], ";") {
            let child = item[1].to_string();
            let folder = folder.join(&child);
            let files = [folder.with_extension("rs"), folder.join("mod.rs")];
            if let Some(file) = files.iter().find(|file| file.exists()) {
                load(modules, [&name[..], &[child]].concat(), file, &folder);
            }
        }
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn without_tests(tokens: TokenStream) -> Vec<TokenTree> {
    let (mut tokens, mut kept) = (tokens.into_iter(), Vec::new());
    while let Some(token) = tokens.next() {
        if token.to_string().replace(' ', "") == "[cfg(test)]" {
            tokens.find(|token| is(token, ";") || is_block(token));
        } else {
            kept.push(token);
        }
    }
    kept
}

/// Collects the paths in `tokens`. Within the braces of a `use`, each starts with `prefix`.
fn scan(tokens: &[TokenTree], prefix: &[String], mut in_use: bool, module: &mut Module) {
    let mut path = prefix.to_vec();
    for (index, token) in tokens.iter().enumerate() {
        let next = |ahead: usize, text| {
            tokens
                .get(index + ahead)
                .is_some_and(|token| is(token, text))
        };
        match token {
            TokenTree::Group(group) if index > 1 && is(&tokens[index - 2], "mod") => {
                // The `super` of a module within a file is that file.
                let mut inline = Module::default();
                scan(&without_tests(group.stream()), &[], false, &mut inline);
                inline
                    .paths
                    .iter_mut()
                    .filter(|path| path[0] == "super")
                    .for_each(|path| path[0] = "self".into());
                module.paths.extend(inline.paths);
            }
            TokenTree::Group(group) => {
                let inner: Vec<_> = group.stream().into_iter().collect();
                scan(&inner, if in_use { &path } else { &[] }, in_use, module);
            }
            _ if is(token, "use") => in_use = !next(1, "<"),
            _ if is(token, ";") => in_use = false,
            _ if is(token, ":") => continue,
            _ if is(token, "as") || (index > 0 && is(&tokens[index - 1], "as") && in_use) => {}
            TokenTree::Punct(_) if !(in_use && is(token, "*")) => {}
            _ => {
                path.push(token.to_string());
                if next(1, ":") && next(2, ":") {
                    continue;
                }
                if in_use {
                    path.pop_if(|last| last == "self");
                    let alias = next(1, "as").then(|| tokens[index + 2].to_string());
                    let name = alias.unwrap_or(path[path.len() - 1].clone());
                    module.imports.insert(name, path.clone());
                }
                if path.len() > 1 {
                    module.paths.push(path.clone());
                }
            }
        }
        path = prefix.to_vec();
    }
}
