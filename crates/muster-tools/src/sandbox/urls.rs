//! The URLs in a text, and the credentials in them.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The second form of a login is for a password with a `/` in it, which a port and a path must not pass for.
const URL: &str = r#"(?x)
    (?<scheme> [A-Za-z][A-Za-z0-9+.-]* ) ://
    (?: (?<login> [^\ \t\r\n/"']* | [^\ \t\r\n/:"'\[]* : [0-9]* [^\ \t\r\n/0-9"'] [^\ \t\r\n"'@]* ) @ )?
    (?<host> \[ [0-9A-Fa-f:]+ \] | [A-Za-z0-9_.-]+ )
    (?<rest> [^\ \t\r\n"',<>@]* )"#;

/// The tests read the pattern, so it is never `None`.
static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(URL).ok());

/// One URL of a text.
pub struct FoundUrl<'a> {
    /// In lower case.
    pub host: String,
    /// Its password, or the token that stands in a user's place.
    pub password: Option<&'a str>,
}

impl<'a> From<&Captures<'a>> for FoundUrl<'a> {
    fn from(url: &Captures<'a>) -> Self {
        let part = |name| url.name(name).map_or("", |found| found.as_str());
        let in_the_login = match part("login").split_once(':') {
            Some((_, password)) => password,
            None if part("scheme").to_lowercase().contains("http") => part("login"),
            None => "",
        };
        let mut parameters = part("rest").split(['?', '&', ';']).skip(1);
        let in_the_query = parameters.find_map(|pair| pair.strip_prefix("password="));
        let mut passwords = [in_the_login].into_iter().chain(in_the_query);
        Self {
            host: part("host").trim_matches(['[', ']']).to_lowercase(),
            password: passwords.find(|password| !password.is_empty()),
        }
    }
}

impl FoundUrl<'_> {
    /// Whether its password opens something beyond this machine.
    pub fn has_a_secret(&self) -> bool {
        self.password.is_some() && !is_loopback(&self.host)
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// Each URL of a text.
pub fn urls_in(text: &str) -> Vec<FoundUrl<'_>> {
    if !text.contains("://") {
        return Vec::new();
    }
    let found = PATTERN.iter().flat_map(|url| url.captures_iter(text));
    found.map(|url| FoundUrl::from(&url)).collect()
}

/// The text with no login in any URL that has a password.
pub fn without_logins(text: &str) -> Cow<'_, str> {
    let Some(pattern) = text.contains('@').then(|| PATTERN.as_ref()).flatten() else {
        return text.into();
    };
    pattern.replace_all(text, |url: &Captures<'_>| {
        match FoundUrl::from(url).password {
            Some(_) => format!("{}://{}{}", &url["scheme"], &url["host"], &url["rest"]),
            None => url[0].to_owned(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_found_in_each_form_and_nothing_else_is_taken_for_one() {
        let cases = [
            ("postgres://app:pw@db.example/shop", Some("pw")),
            ("redis://:pw@db.example:6379", Some("pw")),
            ("postgres://app:p/w@db.example/shop", Some("p/w")),
            ("postgres://app:p@w@db.example/shop", Some("p@w")),
            ("--index=git+https://token@DB.example/a.git", Some("token")),
            (
                "jdbc:mysql://db.example/shop?user=a&password=pw",
                Some("pw"),
            ),
            ("ssh://git@db.example/a.git", None),
            ("https://db.example:8443/@scope/name", None),
            ("https://db.example/name@1.0.0", None),
        ];
        for (text, password) in cases {
            let url = urls_in(text).remove(0);
            assert_eq!(
                (&*url.host, url.password),
                ("db.example", password),
                "{text}"
            );
        }
        assert!(!urls_in("postgres://a:pw@[::1]:5432/b")[0].has_a_secret());
        assert_eq!(
            without_logins("a https://u:pw@one.example:1/@x/y ssh://git@two.example/z"),
            "a https://one.example:1/@x/y ssh://git@two.example/z"
        );
    }
}
