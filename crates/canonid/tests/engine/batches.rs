//! The multi-buffer hash kernels against one SHA-256 per value.

use canonid::{Backend, Batch, ErrorKind, Profile, Writer};

use crate::{check::id_of, generate};

/// Pushes strings of these lengths to one batch per back end and profile, a round at a time.
fn check(rounds: &[Vec<usize>]) {
    let mut rng = generate::rng();
    let source: String = (0..200_000).map(|_| rng.alphanumeric()).collect();
    for (backend, profile) in Backend::available().flat_map(|backend| Profile::ALL.map(|profile| (backend, profile))) {
        let mut batch = Batch::from(Writer::with_backend(profile, backend));
        for lengths in rounds {
            let (mut ids, mut expected) = (Vec::new(), Vec::new());
            for (index, &length) in lengths.iter().enumerate() {
                let text = &source[index..index + length];
                let canonical = format!("\"{text}\"");
                if rng.u8(..8) == 0 {
                    let refused = format!("[{canonical},{{\"b\":{canonical},\"a\":[NaN");
                    assert!(batch.push(|writer| writer.json(refused.as_bytes())).is_err());
                }
                match rng.u8(..3) {
                    0 => assert_eq!(batch.push_text(|writer| writer.string(text)).unwrap().to_string(), canonical),
                    1 => batch.push(|writer| writer.json(canonical.as_bytes())).unwrap(),
                    _ => batch.push(|writer| writer.string(text)).unwrap(),
                }
                expected.push(id_of(&canonical, profile));
            }
            assert_eq!(batch.len(), lengths.len());
            batch.drain_into(&mut ids);
            assert!(ids == expected, "{profile} on {}, lengths {lengths:?}", backend.name());
            assert!(batch.is_empty() && !batch.is_full());
        }
    }
}

#[test]
fn each_length_around_the_padding() {
    check(&[(0..300).collect()]);
    check(&(50..66).chain(generate::some(0..135)).map(|length| vec![length; 17]).collect::<Vec<_>>());
}

#[test]
fn each_count_of_values() {
    check(&(0..70).map(|count| (0..count).map(|index| index * 37 % 400).collect()).collect::<Vec<_>>());
}

#[test]
fn mixed_sizes() {
    let mut rng = generate::rng();
    let mut round = |count| {
        let lengths = (0..count).map(|_| {
            let most = if rng.u8(..30) == 0 { 150_000 } else { generate::pick(&mut rng, &[10, 200, 3000]) };
            rng.usize(..most)
        });
        lengths.collect()
    };
    check(&generate::some(1..60).map(&mut round).collect::<Vec<_>>());
}

#[test]
fn values_that_are_partly_hashed_before_the_batch_is() {
    check(&[(65_524..65_542).collect(), vec![70_000; 17]]);
}

#[test]
fn whole_batches_equal_single_calls_and_name_the_refused_item() {
    let mut texts: Vec<_> =
        (0..5000).map(|index| format!(r#"{{"n":{index},"a":"{}"}}"#, "x".repeat(index % 150))).collect();
    for profile in Profile::ALL {
        let singles: Vec<_> = texts.iter().map(|text| profile.id_json(text).unwrap()).collect();
        assert!(profile.ids_json(&texts).unwrap() == singles);
        let values = texts.iter().map(|text| serde_json::from_str::<serde_json::Value>(text).unwrap());
        assert!(profile.ids(values).unwrap() == singles);
    }
    texts[4321] = "[1e999]".into();
    let error = canonid::content_ids_json(&texts).unwrap_err();
    assert_eq!((error.item(), error.kind()), (Some(4321), &ErrorKind::NotFinite));
    assert_eq!(canonid::content_ids([0.5, f64::NAN]).unwrap_err().item(), Some(1));
}
