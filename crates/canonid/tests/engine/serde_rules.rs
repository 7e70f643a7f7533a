//! How serde values map to text.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use canonid::{ErrorKind, Profile, canonical_json, content_id, content_json, digest_of};
use serde::{Serialize, Serializer, ser::SerializeStruct};
use serde_json::json;

use crate::generate;

#[derive(Serialize)]
struct Unit;

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
struct Newtype<T>(T);

#[derive(Serialize)]
struct Pair(u8, u8);

#[derive(Serialize)]
struct Record<T> {
    z: T,
    a: u8,
}

#[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
enum Choice<T> {
    Unit,
    Newtype(T),
    Tuple(u8, T),
    Struct { z: T, a: u8 },
}

#[derive(Serialize)]
struct Flattened {
    m: u8,
    #[serde(flatten)]
    rest: BTreeMap<&'static str, u8>,
}

struct Bytes<'a>(&'a [u8]);

impl Serialize for Bytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// What `serde_json::Number` sends when some crate turns on `arbitrary_precision`.
struct PreciseNumber(&'static str);

impl Serialize for PreciseNumber {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        const NAME: &str = "$serde_json::private::Number";
        let mut fields = serializer.serialize_struct(NAME, 1)?;
        fields.serialize_field(NAME, self.0)?;
        fields.end()
    }
}

#[track_caller]
fn assert_follows_serde_json(value: impl Serialize) {
    let json = serde_json::to_string(&value).unwrap();
    for profile in [Profile::Content, Profile::Rfc8785] {
        assert_eq!(profile.text(&value).unwrap(), profile.text_json(&json).unwrap());
    }
}

#[track_caller]
fn refusal(value: impl Serialize) -> (String, ErrorKind) {
    let error = content_id(&value).unwrap_err();
    (error.path().to_string(), error.kind().clone())
}

#[test]
fn content_is_that_of_the_text_serde_json_writes() {
    assert_follows_serde_json(((), Unit, None::<u8>, Some(Some(1)), Some(None::<u8>), 'é', Bytes(b"\0\xff"), [1, 2]));
    assert_follows_serde_json((Newtype("x"), Pair(1, 2), Record { z: Record { z: 0.5, a: 1 }, a: 2 }));
    assert_follows_serde_json([Choice::Unit, Choice::Newtype(1), Choice::Tuple(1, 2), Choice::Struct { z: 1, a: 2 }]);
    assert_follows_serde_json((i8::MIN, i16::MIN, i32::MIN, u8::MAX, u16::MAX, u32::MAX, -1i128, 1u128));
    assert_follows_serde_json((BTreeSet::from([10, 9]), VecDeque::from([2, 1]), HashMap::from([('b', 1), ('a', 2)])));
    assert_follows_serde_json((BTreeMap::from([(Newtype("k"), 1)]), BTreeMap::from([(Choice::<u8>::Unit, 1)])));
    assert_follows_serde_json(Flattened { m: 1, rest: [("z", 2), ("a", 3)].into() });
    assert_eq!(content_json(&(i128::MIN, u128::MAX)).unwrap(), format!("[{},{}]", i128::MIN, u128::MAX));
}

#[test]
fn an_f32_counts_by_its_own_shortest_digits() {
    assert_eq!(content_json(&0.1f32).unwrap(), "0.1");
    let mut rng = generate::rng();
    (0..5000)
        .map(|_| f32::from_bits(rng.u32(..)))
        .filter(|value| value.is_finite())
        .for_each(assert_follows_serde_json);
}

#[test]
fn serde_json_features_change_nothing() {
    let raw = serde_json::value::RawValue::from_string(r#"{"b": 1E2, "a": "\u00e9"}"#.into()).unwrap();
    for profile in Profile::ALL {
        let numbers = vec![PreciseNumber("1.50"), PreciseNumber("7"), PreciseNumber("1E2")];
        assert_eq!(profile.id(&numbers).unwrap(), profile.id(&json!([1.5, 7, 100.0])).unwrap());
        assert_eq!(profile.id(&vec![&raw]).unwrap(), profile.id(&json!([{"a": "é", "b": 100.0}])).unwrap());
    }
    assert_eq!(refusal([PreciseNumber("1e400")]), ("$[0]".into(), ErrorKind::NotFinite));
}

#[test]
fn what_serde_json_would_merge_is_refused_with_its_path() {
    let not_finite = |path: &str| (path.to_owned(), ErrorKind::NotFinite);
    assert_eq!(refusal(Record { z: [0.0, f64::NAN], a: 0 }), not_finite("$.z[1]"));
    assert_eq!(refusal(Choice::Newtype(f32::INFINITY)), not_finite("$.Newtype"));
    assert_eq!(refusal(Choice::Tuple(0, f32::NAN)), not_finite("$.Tuple[1]"));
    assert_eq!(
        refusal(Choice::Struct { z: BTreeMap::from([("a b", f64::NAN)]), a: 0 }),
        not_finite(r#"$.Struct.z["a b"]"#)
    );
    assert_eq!(refusal([BTreeMap::from([(1, 1)])]), ("$[0]".into(), ErrorKind::KeyNotString("i32".into())));
    assert_eq!(refusal(BTreeMap::from([(true, 1)])).1, ErrorKind::KeyNotString("bool".into()));
    assert_eq!(refusal(Flattened { m: 1, rest: [("m", 2)].into() }).1, ErrorKind::DuplicateKey("m".into()));
    let (path, kind) = refusal(Record { z: HashSet::from([1]), a: 0 });
    assert!(path == "$.z" && kind.to_string().contains("digest_of"));
}

#[test]
fn endless_nesting_is_refused_before_the_stack_ends() {
    struct Endless(u8);
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0 {
                0 => serializer.serialize_some(self),
                1 => serializer.serialize_newtype_struct("Endless", self),
                2 => serializer.serialize_newtype_variant("Endless", 0, "Again", self),
                3 => serializer.collect_seq([self]),
                4 => serializer.collect_map([("key", self)]),
                _ => serializer.collect_map([(self, 0)]),
            }
        }
    }
    for profile in Profile::ALL {
        (0..5).for_each(|way| assert_eq!(profile.id(&Endless(way)).unwrap_err().kind(), &ErrorKind::TooDeep));
        assert!(profile.id(&Endless(5)).is_err());
        assert!(profile.id(&AsKey(Endless(0))).is_err() && profile.id(&AsKey(Endless(1))).is_err());
    }

    struct AsKey(Endless);
    impl Serialize for AsKey {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map([(&self.0, 0)])
        }
    }
}

#[test]
fn digests_keep_apart_what_json_merges() {
    macro_rules! digests {
        ($($value:expr),* $(,)?) => { [$((digest_of(&$value).unwrap(), stringify!($value))),*] };
    }
    let digests = digests![
        None::<u8>,
        Some(None::<u8>),
        Some(Some(None::<u8>)),
        Unit,
        "Unit",
        Choice::<u8>::Unit,
        1,
        1.0,
        Newtype(1),
        Choice::Newtype(1),
        json!({"Newtype": 1}),
        vec![1, 2],
        (1, 2),
        Pair(1, 2),
        Choice::Tuple(1, 2),
        Bytes(&[1, 2]),
        BTreeSet::from([1, 2]),
        Record { z: 1, a: 2 },
        Choice::Struct { z: 1, a: 2 },
        json!({"z": 1, "a": 2}),
        BTreeMap::from([(1, 1)]),
        BTreeMap::from([("1", 1)]),
        json!({"$canonid": ["tuple", [1, 2]]}),
    ];
    let mut seen = HashMap::new();
    for (digest, source) in digests {
        assert_eq!(seen.insert(digest, source), None, "{source}");
    }
}

#[test]
fn digests_sort_sets_and_maps_and_equal_pythons() {
    assert_eq!(canonical_json(&HashSet::from([9, 10, 1])).unwrap(), r#"{"$canonid":["set",[1,10,9]]}"#);
    assert_eq!(digest_of(&HashSet::<_>::from_iter(0..500)).unwrap(), digest_of(&BTreeSet::from_iter(0..500)).unwrap());
    let pairs = || (0..500).map(|key| ((key, "x"), key));
    assert_eq!(
        digest_of(&HashMap::<_, _>::from_iter(pairs())).unwrap(),
        digest_of(&BTreeMap::from_iter(pairs())).unwrap()
    );
    let python = "9a793dfc01c29b48c5bfa31e63949c4d6d1e11618bdedab0f35a6277a1ddb3fd";
    assert_eq!(digest_of(&json!({"b": 1, "a": "é"})).unwrap().to_string(), python);
    let python = "7cfa7d8800bb2a5dfe0d8396f3055afe606bcba6284e0584d795055a7fa3518e";
    assert_eq!(canonid::digest_of!("a", "b").unwrap().to_string(), python);
}

#[test]
fn waiting_floats_keep_their_place_among_other_elements() {
    let others = [json!(null), json!("a"), json!(1), json!(0.0), json!(1e300), json!([0.5]), json!({"a": 0.5})];
    for other in others {
        for place in 0..20 {
            let mut elements: Vec<_> = (0..19).map(|index| json!(f64::from(index) + 0.25)).collect();
            elements.insert(place, other.clone());
            assert_follows_serde_json(&elements);
        }
    }
    assert_follows_serde_json((0.5, Some(1.5f32), None::<f64>, 2.5, 'x', 3.5, 7u128, 4.5));
    assert_eq!(refusal([0.5, 1.5, f64::NAN]), ("$[2]".into(), ErrorKind::NotFinite));
}
