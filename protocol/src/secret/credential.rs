//! Settings that look like credentials. Their values are not stored at all, even for their owner.

/// Stands for a value that was left out. A replay takes such a setting from its environment.
pub const WITHHELD: &str = "<withheld>";

/// Whether an environment setting may hold a credential, by its name or by its value.
pub fn looks_secret(name: &str, value: &str) -> bool {
    const WITHIN_NAME: [&str; 9] = [
        "SECRET",
        "TOKEN",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "CREDENTIAL",
        "APIKEY",
        "PRIVATE",
        "COOKIE",
    ];
    const NAME_WORDS: [&str; 7] = ["KEY", "KEYS", "PASS", "PWD", "AUTH", "JWT", "PAT"];
    const VALUE_STARTS: [&str; 13] = [
        "ghp_",
        "gho_",
        "ghs_",
        "github_pat_",
        "glpat-",
        "sk-",
        "sk_live_",
        "xoxb-",
        "xoxp-",
        "AKIA",
        "eyJ",
        "hf_",
        "Bearer ",
    ];
    let name = name.to_ascii_uppercase();
    let url_with_password = value.split_once("://").is_some_and(|(_, rest)| {
        let authority = rest.split('/').next().unwrap_or(rest);
        authority.contains('@')
    });
    let lower = value.to_ascii_lowercase();
    WITHIN_NAME.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| NAME_WORDS.contains(&word))
        || VALUE_STARTS.iter().any(|start| value.starts_with(start))
        || ["private key", "password=", "token=", "secret="]
            .iter()
            .any(|part| lower.contains(part))
        || url_with_password
}

impl crate::experiment::Experiment {
    /// This experiment as it may be stored.
    pub fn without_secrets(&self) -> Self {
        let mut stored = self.clone();
        for (name, value) in &mut stored.env {
            if looks_secret(name, value) {
                *value = WITHHELD.into();
            }
        }
        stored
    }
}

#[cfg(test)]
mod tests {
    use super::looks_secret;

    #[test]
    fn credentials_are_told_from_settings() {
        assert!(looks_secret("aws_secret_access_key", "x"));
        assert!(looks_secret("LICENSE_KEY", "x"));
        assert!(looks_secret("DATABASE", "postgres://me:word@db/x"));
        assert!(!looks_secret("UCX_IB_PKEY", "0x8001"));
        assert!(!looks_secret("LD_PRELOAD", "/opt/lib/libtrace.so"));
    }
}
