//! Taking out of a key's text what must not count or must not be stored: credentials, the project's
//! folder and our own proxy's URL.

use canonid::{Id, Node};
use canonid_replay::secrets::is_credential;
use pyo3::{intern, prelude::*, pybacked::PyBackedStr};

use crate::values::key::PRIVATE;

const CREDENTIAL: &[u8] = br#"{"$canonid":["credential",null]}"#;
const TAG_OPENING: &[u8] = br#"{"$canonid":["#;
const PROXY_URL: &[u8] = b"\"http://127.0.0.1:";
/// A longer key is no name.
const LONGEST_NAME: usize = 128;

/// What becomes of the text.
#[derive(Clone, Copy)]
pub enum Use<'a, 'py> {
    /// It is only hashed. This is Python's `Guide`.
    Hashed(&'a Bound<'py, PyAny>),
    /// It is stored, so what may be a secret and may also decide the answer goes in as a hash.
    Stored(&'a Bound<'py, PyAny>),
    /// It was stored by format version 1, where every secret counted by its hash.
    Version1,
}

/// The text of a value called `name`, or `None` if nothing in it has to change.
pub fn scrub(text: &[u8], name: &str, purpose: Use) -> PyResult<Option<Vec<u8>>> {
    let (mut scrubbed, mut copied, mut at) = (Vec::new(), 0, 0);
    let mut name = Some(name);
    // Each round is at a value's start, or else at a string.
    loop {
        let start = if name.is_some() { Some(at) } else { memchr::memchr(b'"', &text[at..]).map(|found| at + found) };
        let Some(start) = start else { break };
        let rest = &text[start..];
        if let Some((length, replacement)) = replace(rest, name.take(), text[..start].ends_with(TAG_OPENING), purpose)?
        {
            scrubbed.extend_from_slice(&text[copied..start]);
            scrubbed.extend_from_slice(&replacement);
            (copied, at) = (start + length, start + length);
        } else if rest.starts_with(b"\"") {
            let literal = Node::at_start_of(rest).as_bytes();
            at = start + literal.len();
            // Headers often come as pairs of a name and a value.
            let is_name = text.get(at) == Some(&b':') || text.get(at) == Some(&b',') && text[..start].ends_with(b"[");
            if is_name && literal.len() < LONGEST_NAME {
                (name, at) = (str::from_utf8(&literal[1..literal.len() - 1]).ok(), at + 1);
            }
        }
    }
    Ok((copied > 0).then(|| [&scrubbed, &text[copied..]].concat()))
}

/// The length of the value that starts `text`, and what takes its place. After a tag's opening, that
/// value is the tag's name and content.
fn replace(text: &[u8], name: Option<&str>, is_tag: bool, purpose: Use) -> PyResult<Option<(usize, Vec<u8>)>> {
    let whole = |replacement: Vec<u8>| Ok(Some((value_at(text).len(), replacement)));
    let is_string = text.starts_with(b"\"");
    if is_string && text.get(value_at(text).len()) == Some(&b':') {
        return Ok(None);
    }
    if let (Use::Hashed(guide) | Use::Stored(guide), true) =
        (purpose, is_tag && value_at(text)[1..].strip_suffix(b"\"") == Some(PRIVATE.as_bytes()))
    {
        let (tag, state) = (&text[..PRIVATE.len() + 3], value_at(&text[PRIVATE.len() + 3..]));
        let hash = Id::sha256(scrub(state, "", Use::Hashed(guide))?.as_deref().unwrap_or(state));
        return Ok(Some((tag.len() + state.len(), [tag, format!("\"{hash}\"").as_bytes()].concat())));
    }
    let name = name.unwrap_or_default();
    if !matches!(purpose, Use::Version1) && may_be_credential(name) && is_access_key(name, value_at(text)) {
        return whole(CREDENTIAL.into());
    }
    let is_set = !matches!(text.first(), Some(b'n' | b't' | b'f'));
    if !matches!(purpose, Use::Hashed(_))
        && (is_set && is_credential(name) || is_string && looks_like_a_key(value_at(text)))
    {
        return whole(hidden(value_at(text)));
    }
    let (Use::Hashed(guide) | Use::Stored(guide)) = purpose else { return Ok(None) };
    if !text.starts_with(b"\"/") && !text.starts_with(PROXY_URL) {
        return Ok(None);
    }
    let portable = guide.call_method1(intern!(guide.py(), "portable"), (Node::new(value_at(text)).as_str(),))?;
    match (portable.extract::<Option<PyBackedStr>>()?, purpose) {
        (None, _) => Ok(None),
        // An upstream's URL may hold a login.
        (Some(url), Use::Stored(_)) if text.starts_with(PROXY_URL) => whole(hidden(url.as_bytes())),
        (Some(portable), _) => whole(portable.as_bytes().into()),
    }
}

fn value_at(text: &[u8]) -> &[u8] {
    match text.first() {
        Some(b'"' | b'[' | b'{') => Node::at_start_of(text).as_bytes(),
        _ => &text[..text.iter().position(|byte| b",]}".contains(byte)).unwrap_or(text.len())],
    }
}

fn hidden(secret: &[u8]) -> Vec<u8> {
    let hash = Id::sha256(&[b"canonid credential\0", secret].concat());
    format!(r#"{{"$canonid":["hidden","{hash}"]}}"#).into()
}

fn looks_like_a_key(literal: &[u8]) -> bool {
    let token = literal.strip_prefix(b"\"sk-").or_else(|| literal.strip_prefix(b"\"Bearer "));
    token.is_some_and(|token| token.len() > 8 && !token.contains(&b' '))
}

/// A quick test that most names fail.
fn may_be_credential(name: &str) -> bool {
    let ending = name.as_bytes().last_chunk::<2>().map(|ending| ending.map(|byte| byte.to_ascii_lowercase()));
    ending.is_some_and(|ending| [b"ey", b"en", b"et", b"id", b"on", b"th"].contains(&&ending))
}

/// Whether a value is surely a key to a service. A `password`, `token` or `secret` may as well be the
/// thing that a function judges, so those names need a value that looks the part.
fn is_access_key(name: &str, literal: &[u8]) -> bool {
    const PREFIXES: [&str; 9] = ["sk-", "hf_", "AIza", "ghp_", "gsk_", "xai-", "xoxb-", "Bearer ", "Basic "];
    let Some(text) = literal.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")) else {
        return names_an_access_key(name) && literal.starts_with(br#"{"$canonid":["pydantic.types:Secret"#);
    };
    let token = PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix.as_bytes()));
    let is_one_word = |word: &[u8]| !word.is_empty() && !word.contains(&b' ');
    match token {
        Some(token) if is_credential(name) || ends_in(name, &["key", "token"]) => is_one_word(token),
        _ => names_an_access_key(name) && is_one_word(text),
    }
}

#[pyfunction]
pub fn names_an_access_key(name: &str) -> bool {
    const ENDINGS: [&str; 14] = [
        "accesskey",
        "accesskeyid",
        "accesstoken",
        "azureadtoken",
        "apikey",
        "apitoken",
        "authkey",
        "authtoken",
        "bearertoken",
        "clientsecret",
        "refreshtoken",
        "secretkey",
        "sessiontoken",
        "subscriptionkey",
    ];
    const SERVICES: [&str; 12] = [
        "anthropic",
        "azure",
        "claude",
        "cohere",
        "gemini",
        "github",
        "groq",
        "hf",
        "hub",
        "mistral",
        "openai",
        "openrouter",
    ];
    let letters = letters_of(name);
    let service = letters.strip_suffix("key").or_else(|| letters.strip_suffix("token"));
    ends_in(name, &ENDINGS) || service.is_some_and(|service| ends_in(service, &SERVICES))
}

fn letters_of(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

fn ends_in(name: &str, endings: &[&str]) -> bool {
    let letters = letters_of(name);
    endings.iter().any(|ending| letters.ends_with(ending))
}
