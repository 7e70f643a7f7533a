//! A request as on the wire: the target, header lines, a blank line and the body. `ignore:` lines hold paths.
#![no_main]

use canonid_replay::{
    http::{Bytes, HeaderMap, Ignore, Method, request_key},
    stub,
};

const HEADERS: [&str; 6] = ["content-type", "authorization", "x-api-key", "cookie", "anthropic-beta", "x-route"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let head_length = input.windows(2).position(|pair| pair == b"\n\n").unwrap_or(input.len());
    let (head, body) = input.split_at(head_length);
    let head = String::from_utf8_lossy(head);
    let mut lines = head.lines();
    let Ok(url) = format!("https://api.example.test/{}", lines.next().unwrap_or_default()).parse() else { return };
    let (mut headers, mut ignored) = (HeaderMap::new(), Vec::new());
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        match (HEADERS.into_iter().find(|known| *known == name), value.parse()) {
            (Some(name), Ok(value)) => drop(headers.append(name, value)),
            _ => ignored.extend(value.parse::<canonid::Path>()),
        }
    }
    let (body, ignore) = (Bytes::copy_from_slice(body.get(2..).unwrap_or_default()), Ignore::new(&ignored, &[]));

    let keyed = request_key(&Method::POST, &url, &headers, &body, &ignore);
    // The envelope adds a level to a body that may be at the limit.
    if let Err(error) = canonid::content_id_json(&keyed.request.text) {
        assert_eq!(error.kind(), &canonid::ErrorKind::TooDeep, "the key is JSON: {}", keyed.request.text);
    }
    assert_eq!(request_key(&Method::POST, &url, &headers, &body, &ignore).request.text, keyed.request.text);
    let _ = stub::answer(&keyed.request);
});
