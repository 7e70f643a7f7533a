//! Telling credentials by their names, and keeping their values out of the store.

use std::borrow::Cow;

use canonid::{Id, Node};
use memchr::memmem;

use crate::Answer;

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
pub(crate) struct Secrets {
    known: Vec<Vec<u8>>,
    /// These may be ordinary text, so they stay in what will be replayed.
    suspected: Vec<Vec<u8>>,
}

impl Secrets {
    /// Anything shorter is a placeholder such as `EMPTY` or `ollama`.
    const SHORTEST: usize = 8;
    /// Anything this long is no ordinary word or number.
    pub const UNMISTAKABLE: usize = 16;
    /// Bounds the passes over a body.
    const MOST: usize = 256;

    pub fn add(&mut self, value: &[u8]) {
        // The pieces of `Bearer TOKEN` and `a=1; session=TOKEN`.
        // Amazon's signature also lists the names of headers, which are no secrets.
        let separator = if value.starts_with(b"AWS4-") { b',' } else { b';' };
        let pieces = value.split(|&byte| byte == separator).map(<[u8]>::trim_ascii);
        for piece in pieces.filter(|piece| !piece.starts_with(b"SignedHeaders=")) {
            let unpadded = &piece[..piece.iter().rposition(|&byte| byte != b'=').unwrap_or(0)];
            let token = &piece[unpadded.iter().position(|byte| b" =".contains(byte)).map_or(0, |at| at + 1)..];
            if token.len() >= Self::SHORTEST && self.known.len() < Self::MOST {
                self.known.push(token.to_vec());
            }
        }
    }

    /// Adds a text that is not to be taken apart.
    pub fn add_whole(&mut self, text: &str) {
        self.known.push(text.into());
    }

    /// Adds what may or may not be a secret.
    pub fn suspect(&mut self, text: &str) {
        self.suspected.extend((text.len() >= Self::SHORTEST).then(|| text.into()));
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
        replace(body, &self.known, |secret| (secret.len() >= Self::UNMISTAKABLE).then(|| fingerprint(secret)))
    }

    /// Strikes the credentials out of an answer. One that will be replayed keeps short words such as
    /// `anything`, which people use as keys for local servers.
    pub fn mask_answer(&self, answer: &mut Answer, is_recording: bool) {
        let secrets = || self.known.iter().chain(self.suspected.iter().filter(|_| !is_recording));
        let mask = |secret: &[u8]| {
            let is_word = secret.iter().all(|&byte| byte.is_ascii_lowercase() || byte == b'-');
            let is_plain = secret.len() < Self::UNMISTAKABLE && (is_word || secret.iter().all(u8::is_ascii_digit));
            (!is_recording || !is_plain).then(|| "[credential]".into())
        };
        if let Cow::Owned(masked) = replace(&answer.body, secrets(), mask) {
            answer.body = masked;
        }
        answer.headers = String::from_utf8_lossy(&replace(answer.headers.as_bytes(), secrets(), mask)).into();
    }
}

fn replace<'a, 's>(
    text: &'a [u8],
    secrets: impl IntoIterator<Item = &'s Vec<u8>>,
    mask: impl Fn(&[u8]) -> Option<String>,
) -> Cow<'a, [u8]> {
    secrets.into_iter().fold(text.into(), |text, secret| {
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
