//! NaN and the infinities have no ID, but may lie in a row outside its key. There each is written as
//! a stand-in, which equals itself and nothing else.

use canonid::{ErrorKind, Id, Kind, Node, Path, Profile, Segment};

/// The stand-ins' type.
pub(crate) const NAME: &str = "nonfinite";

/// Refuses a key that holds a stand-in. `paths` are those it was made from.
#[inline]
pub(crate) fn refuse(key: Node, paths: &[Path]) -> canonid::Result<()> {
    let text = key.as_bytes();
    if !memchr::memchr_iter(b'<', text).any(|at| text[at + 1..].starts_with(NAME.as_bytes())) {
        return Ok(());
    }
    let check = |value| refuse_extensions(value, &|name| (name == NAME).then(|| ErrorKind::NotFinite.into()));
    let check_at = |value, path| check(value).map_err(|error| error.under_path(path));
    match paths {
        [] => check(key),
        [path] => check_at(key, path),
        _ => key.items().zip(paths).try_for_each(|(value, path)| check_at(value, path)),
    }
}

/// The first error that `refusal` has for the name of a type that JSON lacks, under that value's path.
pub(crate) fn refuse_extensions(value: Node, refusal: &dyn Fn(&str) -> Option<canonid::Error>) -> canonid::Result<()> {
    if value.kind() == Kind::Extension {
        return refusal(value.type_name()).map_or(Ok(()), Err);
    }
    for (index, item) in value.items().enumerate() {
        refuse_extensions(item, refusal).map_err(|error| error.under(Segment::Index(index)))?;
    }
    value.members().try_for_each(|(name, value)| {
        refuse_extensions(value, refusal).map_err(|error| error.under_key(&name.as_str().unwrap_or_default()))
    })
}

/// The canonical text, with stand-ins, of the value that starts `json` as Python's `json` writes it, and its length.
///
/// The engine reads only JSON. So each such number goes through it as a string that holds the row's own
/// hash, which no string of the row can.
pub(crate) fn canonical_text(json: &str, profile: Profile) -> canonid::Result<(String, usize)> {
    let (numbers, length) = find(json);
    let mark = Id::sha256(&json.as_bytes()[..length]);
    let (mut marked, mut copied) = (String::new(), 0);
    for (range, value) in numbers {
        marked += &json[std::mem::replace(&mut copied, range.end)..range.start];
        marked += &format!("\"{mark}{value}\"");
    }
    let text = profile.text_json(marked + &json[copied..length])?;
    let opening = format!("\"{mark}");
    let mut parts = text.split(&opening);
    let start = parts.next().unwrap_or_default().to_owned();
    Ok((parts.fold(start, |text, part| text + "<" + NAME + ":" + &part.replacen('"', ">", 1)), length))
}

/// The numbers that are not finite in the value that starts `json`, and where that value ends.
fn find(json: &str) -> (Vec<(std::ops::Range<usize>, f64)>, usize) {
    let bytes = json.as_bytes();
    let (mut numbers, mut depth, mut at) = (Vec::new(), 0, json.len() - json.trim_ascii_start().len());
    // Whether the last token was a whole value, which in a row that was cut short the next row follows.
    let mut is_after_value = false;
    while let Some(&byte) = bytes.get(at) {
        let word = bytes[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        match byte {
            b'[' | b'{' if is_after_value => break,
            b'[' | b'{' => (at, depth) = (at + 1, depth + 1),
            b']' | b'}' => (at, depth) = (at + 1, depth - 1),
            b'"' => at += Node::at_start_of(&bytes[at..]).as_bytes().len(),
            _ if word > 0 => {
                let (text, is_name) = (&json[at..at + word], bytes[at + word..].trim_ascii_start().starts_with(b":"));
                let overflows =
                    || Profile::Content.id_json(text).is_err_and(|error| *error.kind() == ErrorKind::NotFinite);
                let value = text.parse::<f64>().ok().filter(|value| !value.is_finite() && !is_name);
                let value = value.filter(|_| matches!(text, "NaN" | "Infinity" | "-Infinity") || overflows());
                numbers.extend(value.map(|value| (at..at + word, value)));
                at += word;
            }
            _ => at += json[at..].chars().next().map_or(1, char::len_utf8),
        }
        if !byte.is_ascii_whitespace() {
            is_after_value = !matches!(byte, b'[' | b'{' | b',' | b':');
        }
        if !(1..=canonid::MAX_DEPTH as i32 + 1).contains(&depth) {
            break;
        }
    }
    (numbers, at)
}
