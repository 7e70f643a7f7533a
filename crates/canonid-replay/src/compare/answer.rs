//! An answer without what varies between equal ones: IDs, timestamps and stream chunking.

use std::{borrow::Cow, sync::LazyLock};

use canonid::{Node, Path, Profile};
use serde_json::json;

use super::stream::assemble;
use crate::{Call, Kind, api, http::body::Opaque};

/// Canonical `{"body": …, "status": …}`, with `bytes` for a body that is not JSON.
pub(super) fn comparable(call: &Call) -> String {
    static PATHS: LazyLock<Vec<Path>> =
        LazyLock::new(|| api::all(|api| api.volatile_paths).filter_map(|path| path.parse().ok()).collect());
    let answer = &call.answer;
    let json: Cow<[u8]> = match assemble(answer) {
        Some(whole) => whole.to_string().into_bytes().into(),
        None => answer.body.as_slice().into(),
    };
    let content = match Profile::Content.text_json(&json) {
        Ok(text) => {
            let (paths, mut kept) = (if call.request.kind == Kind::Http { &PATHS[..] } else { &[] }, Vec::new());
            Node::new(text.as_bytes()).without(paths, &mut [], &mut kept);
            format!(r#""body":{}"#, Node::new(&kept))
        }
        Err(_) => format!(r#""bytes":{}"#, json!(Opaque::of(&answer.body))),
    };
    format!(r#"{{{content},"status":{}}}"#, answer.status)
}
