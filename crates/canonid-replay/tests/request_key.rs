//! The request key, as a pure function.

use canonid_replay::{
    http::{Bytes, HeaderMap, Ignore, Keyed, Method, Policy, request_key},
    stub,
};
use proptest::{prelude::*, test_runner::RngSeed};

const CHAT: &str = "/v1/chat/completions";

fn keyed(target: &str, headers: &[(&'static str, &str)], body: impl AsRef<[u8]>) -> Keyed {
    let url = format!("https://api.example.test{target}").parse().unwrap();
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        map.append(*name, value.parse().unwrap());
    }
    request_key(&Method::POST, &url, &map, &Bytes::copy_from_slice(body.as_ref()), &Ignore::default())
}

fn text(body: &str) -> String {
    keyed(CHAT, &[], body).request.text
}

#[test]
fn the_text_and_key_are_fixed_for_good() {
    let headers = [("authorization", "Bearer k"), ("content-type", "application/json"), ("x-route", "a")];
    let request = keyed("/v1/embeddings?key=k&api-version=1", &headers, r#"{"model": "m", "input": "é"}"#).request;
    assert_eq!(
        request.text,
        concat!(
            r#"{"body":{"input":"é","model":"m"},"headers":{"content-type":"application/json","x-route":"#,
            r#""sha256:ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"},"method":"POST","#,
            r#""path":"/v1/embeddings","query":{"api-version":["1"]},"upstream":"https://api.example.test"}"#
        )
    );
    assert_eq!(request.key(), canonid::content_id_json(&request.text).unwrap());
}

#[test]
fn what_only_looks_like_a_credential_still_tells_requests_apart() {
    let hidden = [r#"{"secret":"V"}"#, r#"{"own":{"api_key":"V"}}"#, r#"{"own":{"headers":["V"]}}"#];
    let shown = [
        r#"{"messages":[{"content":[{"input":{"password":"V"}}]}]}"#,
        r#"{"tools":[{"parameters":{"properties":{"api_key":{"description":"V"}}}}]}"#,
    ];
    for body in hidden.iter().chain(&shown) {
        let [a, b] = ["VALUE-A", "VALUE-B"].map(|value| text(&body.replace('V', value)));
        assert_ne!(a, b);
        assert_eq!(a.contains("VALUE"), shown.contains(body), "{a}");
    }
}

#[test]
fn the_apis_own_credentials_do_not() {
    for body in [
        r#"{"api_key":"V"}"#,
        r#"{"tools":[{"type":"mcp","authorization":"V","headers":{"a":"V"}}]}"#,
        r#"{"mcp_servers":[{"authorization_token":"V"}]}"#,
    ] {
        assert_eq!(text(&body.replace('V', "a")), text(&body.replace('V', "b")));
    }
}

#[test]
fn queries_and_repeated_headers_that_differ_get_different_keys() {
    let queries = ["", "?a", "?a=", "?a=1", "?a=1&a=2", "?a=2&a=1", "?a=%FF", "?a=%FE", "?b=1"];
    let mut keys: Vec<_> =
        queries.iter().map(|query| keyed(&format!("{CHAT}{query}"), &[], "{}").request.key()).collect();
    for second in ["b", "c"] {
        keys.push(keyed(CHAT, &[("anthropic-beta", "a"), ("anthropic-beta", second)], "{}").request.key());
    }
    assert_eq!(std::collections::HashSet::<_>::from_iter(&keys).len(), keys.len());
}

#[test]
fn a_body_that_has_no_id_counts_by_its_bytes_and_is_never_reused() {
    for body in [r#"{"a":1,"a":2}"#.into(), "[NaN]".into(), "{".into(), "[".repeat(100_000)] {
        let keyed = keyed(CHAT, &[], &body);
        assert!(keyed.request.text.starts_with(r#"{"bytes":{"sha256":"#));
        assert_eq!(keyed.policy, Policy::Stateful);
    }
}

#[test]
fn a_form_counts_by_its_parts() {
    let form = |boundary: &str, file: &str| {
        let body = format!(
            "--{boundary}\r\nContent-Disposition: form-data; name=\"temperature\"\r\n\r\n0\r\n\
             --{boundary}\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\n{file}\r\n\
             --{boundary}--\r\n"
        );
        keyed(
            "/v1/audio/transcriptions",
            &[("content-type", &format!("multipart/form-data; boundary={boundary}"))],
            body,
        )
    };
    assert_eq!(form("x", "sound").request, form("y", "sound").request);
    assert_ne!(form("x", "sound").request, form("x", "noise").request);
    assert_eq!(form("x", "sound").policy, Policy::OneAnswer);
}

#[test]
fn only_a_temperature_of_zero_has_one_answer() {
    let policies =
        ["0", "0.0", "0.1", "null", "\"0\""].map(|it| keyed(CHAT, &[], format!("{{\"temperature\":{it}}}")).policy);
    assert_eq!(policies, [Policy::OneAnswer, Policy::OneAnswer, Policy::Sampled, Policy::Sampled, Policy::Sampled]);
}

#[test]
fn the_stub_refuses_schemas_without_end() {
    let doubling = r##"{"properties":{"a":{"$ref":"#"},"b":{"$ref":"#"}},"required":["a","b"]}"##;
    let looping = r##"{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}"##;
    let huge = [r#"{"type":"array","minItems":1000000000000}"#, r#"{"minLength":1000000000000}"#];
    for schema in [doubling, looping, huge[0], huge[1], r#"{"pattern":"((a{999}){999}){999}"}"#] {
        assert!(stub::value_for_schema(schema.as_bytes(), &canonid::Id::sha256(b"")).is_err(), "{schema}");
    }
}

/// JSON built from the names that the key, the policy and the stub look for.
fn json() -> impl Strategy<Value = String> {
    const NAMES: &str = "api_key authorization headers type tools tool_choice name parameters input messages stream n \
        response_format schema properties required items anyOf $ref minimum maximum multipleOf pattern enum dimensions";
    const LEAVES: &str =
        r##"null true 0 3 -1.5 1e300 "mcp" "required" "#" "integer" "array" "a+" "\ud83d" "0123456789abcdef""##;
    let word = |words: &'static str| prop::sample::select(words.split_whitespace().collect::<Vec<_>>());
    word(LEAVES).prop_map(str::to_owned).prop_recursive(4, 64, 8, move |inner| {
        let array = prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(",")));
        let object = prop::collection::btree_map(word(NAMES), inner, 0..8).prop_map(|members| {
            format!("{{{}}}", Vec::from_iter(members.iter().map(|(name, value)| format!("{name:?}:{value}"))).join(","))
        });
        prop_oneof![1 => array, 3 => object]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_body_gives_json_without_the_credential(body in json(), path in prop::sample::select(&[CHAT, "/v1/responses", "/v1/messages", "/v1/embeddings"])) {
        let request = keyed(path, &[("x-api-key", "0123456789abcdef")], &body).request;
        prop_assert!(canonid::content_id_json(&request.text).is_ok());
        prop_assert!(!request.text.contains("0123456789abcdef"));
        if let Ok(answer) = stub::answer(&request) && !answer.is_stream() {
            prop_assert!(canonid::content_id_json(&answer.body).is_ok());
        }
    }

    #[test]
    fn any_schema_gives_json_or_a_refusal(schema in json()) {
        if let Ok(value) = stub::value_for_schema(schema.as_bytes(), &canonid::Id::sha256(b"")) {
            prop_assert!(canonid::content_id_json(&value).is_ok(), "{}", value);
        }
    }
}
