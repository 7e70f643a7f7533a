//! The store and its runs, through the public interface.

use std::{
    collections::HashMap,
    convert::Infallible,
    fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::Duration,
};

use canonid_replay::{Answer, CachedError, Error, Mode, Request, Run, Step, Store};
use tempfile::TempDir;

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/calls.db");
    (folder, path)
}

fn start(path: &PathBuf, mode: Mode) -> Run {
    Store::open(path).unwrap().start_run(None, mode).unwrap()
}

fn ask(run: &Run, question: &str, answer: u32) -> Result<u32, CachedError<u32>> {
    run.cached("ask", question).get_or_compute(|| Ok(answer))
}

#[test]
fn each_mode_treats_hits_and_misses_as_documented() {
    let (_folder, path) = scratch();
    let cache = start(&path, Mode::Cache);
    assert_eq!([ask(&cache, "a", 1).unwrap(), ask(&cache, "a", 2).unwrap()], [1, 1]);
    let record = start(&path, Mode::Record);
    assert_eq!([ask(&record, "a", 3).unwrap(), ask(&record, "a", 4).unwrap()], [3, 3]);

    let replay = start(&path, Mode::Replay);
    assert_eq!(ask(&replay, "a", 5).unwrap(), 3);
    assert!(ask(&replay, "b", 6).unwrap_err().to_string().contains("differs at $.arguments (value)"));

    let stub = start(&path, Mode::Stub);
    let stubbed = |question| stub.cached("ask", question).stub(|_| 99).get_or_compute(|| Err(std::fmt::Error)).unwrap();
    assert_eq!([stubbed("a"), stubbed("b")], [3, 99]);
    assert_eq!(ask(&cache, "b", 7).unwrap(), 7);
    assert_eq!(stub.finish(0).unwrap().to_string(), "1 hit, 0 calls, 1 stubbed, 0 tokens saved");
}

#[test]
fn samples_are_independent() {
    let (_folder, path) = scratch();
    let run = start(&path, Mode::Cache);
    let draw = |sample, value| run.cached("f", &()).sample(sample).get_or_compute(|| Ok::<u8, Infallible>(value));
    assert_eq!([draw(0, 1), draw(1, 2), draw(0, 3), draw(1, 4)].map(Result::unwrap), [1, 2, 1, 2]);
}

#[test]
fn fifty_threads_with_their_own_handles_make_one_call() {
    let ((_folder, path), calls) = (scratch(), AtomicU32::new(0));
    let slow = || {
        thread::sleep(Duration::from_millis(50));
        Ok::<_, Infallible>(calls.fetch_add(1, Ordering::SeqCst))
    };
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| assert_eq!(start(&path, Mode::Cache).cached("f", &1).get_or_compute(slow).unwrap(), 0));
        }
    });
    assert_eq!(calls.into_inner(), 1);
}

#[tokio::test]
async fn fifty_tasks_make_one_call() {
    let (_folder, path) = scratch();
    let run = start(&path, Mode::Cache);
    let tasks = (0..50).map(|number| {
        let run = run.clone();
        let slow = async move {
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok::<u8, Infallible>(number)
        };
        tokio::spawn(async move { run.cached("f", &1).get_or_compute_async(slow).await.unwrap() })
    });
    for task in tasks.collect::<Vec<_>>() {
        assert_eq!(task.await.unwrap(), 0);
    }
    assert_eq!(run.finish(0).unwrap().calls, 1);
}

#[test]
fn a_failure_is_logged_and_not_stored() {
    let (_folder, path) = scratch();
    let run = start(&path, Mode::Cache);
    let failed = run.cached::<u32, _>("ask", "a").get_or_compute(|| Err(std::fmt::Error));
    assert!(matches!(failed, Err(CachedError::Compute(_))));
    assert_eq!(ask(&run, "a", 1).unwrap(), 1);
    assert_eq!(run.finish(0).unwrap().failed, 1);
}

#[test]
fn a_result_that_json_would_change_comes_back_in_the_error() {
    let (_folder, path) = scratch();
    let run = start(&path, Mode::Cache);
    let nested = run.cached("f", &1).get_or_compute(|| Ok::<Option<Option<u8>>, Infallible>(Some(None)));
    assert!(matches!(nested, Err(CachedError::NotStored { value: Some(None), .. })));
    let infinite = run.cached("f", &2).get_or_compute(|| Ok::<_, Infallible>(Some(f64::INFINITY)));
    assert!(matches!(infinite, Err(CachedError::NotStored { .. })));
    let exact = HashMap::from([(1u8, 0.1 + 0.2), (2, 5e-324)]);
    for _ in 0..2 {
        assert_eq!(run.cached("f", &3).get_or_compute(|| Ok::<_, Infallible>(exact.clone())).unwrap(), exact);
    }
    assert_eq!(run.finish(0).unwrap().undigested, 2);
}

#[test]
fn a_miss_names_the_recording_of_the_same_item_after_edits_on_both_sides_of_it() {
    let (_folder, path) = scratch();
    let rubric = (0..500).map(|rule| format!("Rule {rule} applies. ")).collect::<String>();
    let arguments = |first, item, last| (first, rubric.clone(), format!("Is {item} a prime number?"), last);
    let run = start(&path, Mode::Cache);
    for item in 0..300 {
        run.cached("f", &arguments("a", item, "a")).get_or_compute(|| Ok::<_, Infallible>(item)).unwrap();
    }
    let replay = start(&path, Mode::Replay);
    for item in [0, 123, 299] {
        let missed = replay.cached("f", &arguments("b", item, "b")).get_or_compute(|| Ok::<_, Infallible>(0));
        let message = missed.unwrap_err().to_string();
        assert!(message.contains("differs at $.arguments[0] (value), $.arguments[3] (value);"), "{message}");
    }
}

#[test]
fn a_name_means_the_latest_run_and_earlier_ones_are_kept() {
    let (_folder, path) = scratch();
    let store = Store::open(path).unwrap();
    let first = store.start_run(Some("new"), Mode::Cache).unwrap();
    assert!(matches!(store.start_run(Some("new"), Mode::Cache), Err(Error::RunInProgress(_))));
    let guest = store.join_run("new").unwrap();
    ask(&guest, "a", 1).unwrap();
    guest.finish(9).unwrap();
    assert_eq!(first.finish(3).unwrap().calls, 1);
    drop(store.start_run(Some("new"), Mode::Cache).unwrap());
    let runs: Vec<_> = store.runs().unwrap().into_iter().map(|run| (run.name, run.exit_status)).collect();
    assert_eq!(runs, [("new~1".into(), Some(3)), ("new".into(), None)]);
}

#[test]
fn every_file_is_for_its_owner_only() {
    let (_folder, path) = scratch();
    let run = start(&path, Mode::Cache);
    ask(&run, "a", 1).unwrap();
    let files: Vec<_> = fs::read_dir(path.parent().unwrap()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(files.len(), 4);
    for file in files.iter().map(PathBuf::as_path).chain(path.parent()) {
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }
}

#[test]
fn a_damaged_entry_is_an_error_and_is_left_alone() {
    let (_folder, path) = scratch();
    ask(&start(&path, Mode::Cache), "a", 1).unwrap();
    let sql = || rusqlite::Connection::open(&path).unwrap();
    sql().execute("UPDATE calls SET body = x'32'", []).unwrap();
    assert!(matches!(ask(&start(&path, Mode::Cache), "a", 3), Err(CachedError::Store(Error::Damaged(_)))));
    assert_eq!(ask(&start(&path, Mode::Record), "a", 4).unwrap(), 4);
    assert_eq!(sql().query_row("SELECT body FROM calls WHERE id = 1", [], |row| row.get(0)), Ok(*b"2"));
}

#[test]
fn other_files_and_newer_stores_are_refused_untouched() {
    let (folder, newer) = scratch();
    drop(Store::open(&newer).unwrap());
    rusqlite::Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    let (text, other) = (folder.path().join("rows.jsonl"), folder.path().join("other.db"));
    fs::write(&text, "{\"a\": 1}\n").unwrap();
    rusqlite::Connection::open(&other).unwrap().execute_batch("CREATE TABLE t (x)").unwrap();
    for (path, expected) in [(newer, "newer schema 99"), (text, "not a canonid store"), (other, "not a canonid store")]
    {
        let before = fs::read(&path).unwrap();
        assert!(Store::open(&path).unwrap_err().to_string().contains(expected));
        assert_eq!(fs::read(&path).unwrap(), before);
    }
    assert!(matches!(Store::open_existing(folder.path().join("none")), Err(Error::NoStore(_))));
}

#[test]
fn one_key_has_a_recording_for_each_set_of_conditions() {
    let (folder, path) = scratch();
    let (run, request) = (start(&path, Mode::Cache), Request::function("f", "{}"));
    let conditions = |hash: &str| format!(r#"{{"file a":"{hash}"}}"#);
    let ask = |run: &Run, hash: &str, body: &str| {
        match run.begin_if(&request.key(), 0, |answer| answer.conditions == conditions(hash)).unwrap() {
            Step::Hit(answer) => return String::from_utf8(answer.body).unwrap(),
            Step::Call(claim) => {
                claim.commit(&request, &Answer { conditions: conditions(hash), ..Answer::json(body) }).unwrap();
            }
            _ => panic!("nobody else is calling"),
        }
        body.to_owned()
    };
    assert_eq!(
        [ask(&run, "x", "1"), ask(&run, "y", "2"), ask(&run, "x", "3"), ask(&run, "y", "4")],
        ["1", "2", "1", "2"]
    );
    assert_eq!(run.summary().unwrap().hits, 2);

    let mut export = Vec::new();
    assert_eq!(run.store().export(&[], &mut export).unwrap(), 2);
    let copy = start(&folder.path().join("copy.db"), Mode::Cache);
    assert_eq!(copy.store().import(&export[..]).unwrap().added, 2);
    assert_eq!(copy.store().import(&export[..]).unwrap().unchanged, 2);
    copy.store().forget(&request.key(), 0, &conditions("x")).unwrap();
    assert_eq!([ask(&copy, "x", "5"), ask(&copy, "y", "6")], ["5", "2"]);
}

#[test]
fn a_version_1_store_opens_whole() {
    let (folder, new) = scratch();
    ask(&start(&new, Mode::Cache), "a", 1).unwrap();
    let old = folder.path().join("old.db");
    let sql = rusqlite::Connection::open(&old).unwrap();
    sql.execute_batch(include_str!("../src/store/version_1.sql")).unwrap();
    sql.execute("ATTACH ? AS new", [new.to_str()]).unwrap();
    sql.execute_batch(
        "INSERT INTO calls SELECT id, key, sample, reusable, kind, name, checksum, tokens, status, headers, body, request
         FROM new.calls; PRAGMA application_id = 0x636e6964; PRAGMA user_version = 1",
    )
    .unwrap();
    drop(sql);
    let replay = start(&old, Mode::Replay);
    assert_eq!(ask(&replay, "a", 2).unwrap(), 1);
    assert!(replay.store().has_unconditioned("ask").unwrap());
}
