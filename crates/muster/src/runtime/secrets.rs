//! The values that must never be stored or shown: provider keys, and the secrets of MCP servers.

#[derive(Default)]
pub(crate) struct Secrets(pub Vec<String>);

impl Secrets {
    pub fn redact(&self, mut text: String) -> String {
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, "[key]");
            }
        }
        text
    }
}
