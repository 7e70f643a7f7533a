//! Telling credentials by their names, and keeping their values out of the store.

use std::borrow::Cow;

use canonid::{Id, Node};
use memchr::memmem;

/// Whether a header, query parameter, argument or field with this name holds a credential.
pub fn is_credential(name: &str) -> bool {
    const WHOLE: [&str; 5] = ["auth", "token", "jwt", "bearer", "sig"];
    const ENDINGS: [&str; 23] = [
        "accesskey",
        "accesskeyid",
        "accesstoken",
        "apikey",
        "apitoken",
        "authkey",
        "authorization",
        "authorizationtoken",
        "authtoken",
        "bearertoken",
        "clientassertion",
        "cookie",
        "cookies",
        "credential",
        "credentials",
        "password",
        "privatekey",
        "refreshtoken",
        "secret",
        "secretkey",
        "securitytoken",
        "sessiontoken",
        "subscriptionkey",
    ];
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    WHOLE.contains(&&*name) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// What stands for a value that must be in the key, and not in any file.
pub(crate) fn fingerprint(value: &[u8]) -> String {
    format!("sha256:{}", Id::sha256(value))
}

/// The credentials that came with one request, to be struck out wherever they turn up again.
#[derive(Default)]
pub(crate) struct Secrets(Vec<Vec<u8>>);

impl Secrets {
    /// Anything shorter is a placeholder such as `EMPTY` or `ollama`.
    const SHORTEST: usize = 8;
    /// Anything this long is no ordinary word or number.
    const UNMISTAKABLE: usize = 16;
    /// Bounds the passes over a body.
    const MOST: usize = 256;

    pub fn add(&mut self, value: &[u8]) {
        // The pieces of `Bearer TOKEN` and `a=1; session=TOKEN`.
        for piece in value.split(|&byte| byte == b';').map(<[u8]>::trim_ascii) {
            let unpadded = &piece[..piece.iter().rposition(|&byte| byte != b'=').unwrap_or(0)];
            let token = &piece[unpadded.iter().position(|byte| b" =".contains(byte)).map_or(0, |at| at + 1)..];
            if token.len() >= Self::SHORTEST && self.0.len() < Self::MOST {
                self.0.push(token.to_vec());
            }
        }
    }

    /// Adds every string in a value.
    pub fn add_strings(&mut self, value: Node) {
        if let Some(text) = value.as_str() {
            self.add(text.as_bytes());
        }
        value.items().chain(value.members().map(|member| member.1)).for_each(|child| self.add_strings(child));
    }

    /// A request's body with a fingerprint for each credential, so that distinct bodies stay distinct.
    pub fn mask_request<'a>(&self, body: &'a [u8]) -> Cow<'a, [u8]> {
        self.replace(body, |secret| (secret.len() >= Self::UNMISTAKABLE).then(|| fingerprint(secret)))
    }

    /// An answer without the credentials. One that will be replayed keeps short words such as
    /// `anything`, which people use as keys for local servers.
    pub fn mask_answer<'a>(&self, body: &'a [u8], is_recording: bool) -> Cow<'a, [u8]> {
        self.replace(body, |secret| {
            let is_word = secret.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'-');
            let is_plain = secret.len() < Self::UNMISTAKABLE && (is_word || secret.iter().all(u8::is_ascii_digit));
            (!is_recording || !is_plain).then(|| "[credential]".into())
        })
    }

    fn replace<'a>(&self, text: &'a [u8], mask: impl Fn(&[u8]) -> Option<String>) -> Cow<'a, [u8]> {
        self.0.iter().fold(text.into(), |text, secret| {
            let Some(mask) = memmem::find(&text, secret).and_then(|_| mask(secret)) else { return text };
            let (mut masked, mut done) = (Vec::new(), 0);
            for at in memmem::find_iter(&text, secret) {
                masked.extend_from_slice(&text[done..at]);
                masked.extend_from_slice(mask.as_bytes());
                done = at + secret.len();
            }
            masked.extend_from_slice(&text[done..]);
            masked.into()
        })
    }
}
