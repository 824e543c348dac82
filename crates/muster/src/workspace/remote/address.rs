//! The address of a remote, as git takes it: a URL, `user@host:path`, or a folder.

/// The address with no password or token. A user of ssh is no secret, and is needed.
pub(crate) fn without_login(address: &str) -> String {
    let Some((scheme, rest)) = address.split_once("://") else {
        return address.to_owned();
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    match authority.rsplit_once('@') {
        Some((login, host)) if login.contains(':') || !scheme.contains("ssh") => {
            format!("{scheme}://{host}{path}")
        }
        _ => address.to_owned(),
    }
}

/// What is the same whether a repository is reached by ssh or by HTTPS.
pub(super) fn identity_of(address: &str) -> String {
    let (authority, path) = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        None => {
            let as_for_scp = address
                .split_once(':')
                .filter(|(host, _)| !host.contains('/'));
            as_for_scp.unwrap_or(("", address))
        }
    };
    let host = authority.rsplit('@').next().unwrap_or(authority);
    let path = path.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    format!("{}/{path}", host.to_lowercase())
}

pub(crate) fn is_the_same_remote(one: &str, other: &str) -> bool {
    identity_of(one) == identity_of(other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_repository_has_many_addresses() {
        for same in [
            "git@Example.com:team/app.git",
            "ssh://git@example.com/team/app",
            "https://me:secret@example.com/team/app.git/",
        ] {
            assert!(is_the_same_remote(same, "https://example.com/team/app"));
        }
        for other in [
            "https://example.com:8443/team/app",
            "https://example.com/team/app2",
            "https://example.com@other.example/team/app",
            "/example.com/team/app",
        ] {
            assert!(!is_the_same_remote(other, "https://example.com/team/app"));
        }
        assert!(is_the_same_remote("/srv/app.git", "file:///srv/app.git"));
    }

    #[test]
    fn a_login_is_dropped_and_a_user_of_ssh_is_kept() {
        for (given, kept) in [
            ("https://token@example.com/a@b", "https://example.com/a@b"),
            ("https://me:p@ss@example.com/a", "https://example.com/a"),
            ("ssh://git@example.com/a", "ssh://git@example.com/a"),
            ("git@example.com:a", "git@example.com:a"),
        ] {
            assert_eq!(without_login(given), kept);
        }
    }
}
