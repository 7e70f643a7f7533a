//! The commands on calls, through the native binary. The proxy's own tests drive real SDKs from Python.

use std::{
    convert::Infallible,
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Command, Stdio},
};

use canonid_replay::{DEFAULT_PATH, Mode, Store};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

struct Folder {
    path: TempDir,
    /// Stands for both vendors. No test sends it anything.
    upstream: TcpListener,
}

impl Folder {
    fn new() -> Self {
        Self { path: tempfile::tempdir().unwrap(), upstream: TcpListener::bind("127.0.0.1:0").unwrap() }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let url = format!("http://{}", self.upstream.local_addr().unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_canonid"));
        command.args(arguments).current_dir(&self.path).env("OPENAI_BASE_URL", &url).env("ANTHROPIC_BASE_URL", &url);
        command
    }

    /// Stdout and then stderr.
    #[track_caller]
    fn expect(&self, status: i32, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{text}");
        text
    }

    fn store(&self) -> Store {
        Store::open(self.path.path().join(DEFAULT_PATH)).unwrap()
    }

    fn record(&self, name: &str, questions: &[&str]) {
        let run = self.store().start_run(Some(name), Mode::Cache).unwrap();
        for question in questions {
            run.cached("ask", question).get_or_compute(|| Ok::<_, Infallible>(question.to_uppercase())).unwrap();
        }
        run.finish(0).unwrap();
    }
}

#[test]
fn run_passes_on_the_exit_status_and_logs_it() {
    let folder = Folder::new();
    assert!(folder.expect(7, &["run", "--name", "seven", "--", "sh", "-c", "exit 7"]).contains("0 hits, 0 calls"));
    folder.expect(137, &["run", "sh", "-c", "kill -9 $$"]);
    assert!(folder.expect(127, &["run", "--", "./absent"]).contains("cannot run"));
    let statuses: Vec<_> = folder.store().runs().unwrap().iter().map(|run| run.exit_status).collect();
    assert_eq!(statuses, [Some(7), Some(137), Some(127)]);
    assert!(folder.expect(0, &["calls"]).starts_with("seven  cache "));
}

#[test]
fn run_forwards_signals() {
    let folder = Folder::new();
    for signal in [Signal::SIGTERM, Signal::SIGUSR1] {
        let script = "trap 'exit 42' TERM USR1; echo ready; while :; do sleep 0.02; done";
        let mut run = folder.command(&["run", "--", "sh", "-c", script]).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(run.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        kill(Pid::from_raw(run.id().cast_signed()), signal).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(42));
    }
}

#[test]
fn the_child_sends_every_host_to_the_proxy() {
    let folder = Folder::new();
    let mut command = folder.command(&["run", "--", "sh", "-c", "echo $NO_PROXY $no_proxy $CANONID_RUN"]);
    let output = command.env("NO_PROXY", "a.test").env_remove("no_proxy").output().unwrap();
    assert_eq!(output.stdout, b"run-1\n");
}

#[test]
fn bad_settings_are_refused_before_anything_is_created() {
    let folder = Folder::new();
    for (arguments, expected) in [
        (&["serve"][..], "--repeats same"),
        (&["run", "--mode", "replay", "true"], "there is no store"),
        (&["run", "--upstream", "SECRET", "true"], "VAR=URL"),
        (&["run", "--upstream", "X=ftp://SECRET", "true"], "http:// or https://"),
        (&["run", "--host", "https://SECRET@a.test/v1", "true"], "HOST:PORT"),
        (&["run", "--allow", "a.test:http", "true"], "HOST:PORT"),
        (&["run", "--ignore", "$", "true"], "every request one key"),
        (&["compare", "a", "b"], "there is no store"),
        (&["calls"], "there is no store"),
    ] {
        let message = folder.expect(2, arguments);
        assert!(message.contains(expected) && !message.contains("SECRET"), "{message}");
    }
    assert_eq!(fs::read_dir(&folder.path).unwrap().count(), 0);
}

#[test]
fn compare_exits_0_1_or_2() {
    let folder = Folder::new();
    folder.record("legacy", &["a", "b"]);
    folder.record("same", &["b", "a"]);
    folder.record("less", &["a"]);
    assert!(folder.expect(0, &["compare", "legacy", "same"]).contains("2 of 2 answers reused"));
    assert!(folder.expect(1, &["compare", "legacy", "less"]).contains("1 missing"));
    assert!(folder.expect(2, &["compare", "legacy", "typo"]).contains("no run named \"typo\""));
    folder.expect(2, &["compare", "legacy", "legacy"]);
    assert!(folder.expect(2, &["compare", "legacy", "same", "--evidence", DEFAULT_PATH]).contains("is the store"));
}

#[test]
fn listings_show_calls_and_cannot_control_a_terminal() {
    let folder = Folder::new();
    folder.record("a\x1b[2J", &["x\u{9b}\u{202e}"]);
    let listing = folder.expect(0, &["calls", "list", "a\x1b[2J"]);
    assert!(listing.contains("called") && listing.ends_with("ask\n"));
    let shown = folder.expect(0, &["calls", "show", &listing[..6]]);
    let call: serde_json::Value = serde_json::from_str(&shown).unwrap();
    assert_eq!(call["answer"]["text"], "\"X\u{9b}\u{202e}\"");
    assert!(!(shown + &folder.expect(0, &["calls"])).contains(['\x1b', '\u{9b}', '\u{202e}']));
    assert!(folder.expect(2, &["calls", "show", "x' OR 1"]).contains("not the start of a key"));
}

#[test]
fn prune_keeps_what_kept_runs_used_and_wipes_the_rest() {
    let folder = Folder::new();
    folder.record("old", &["shared", "forgotten"]);
    folder.record("new", &["shared", "fresh"]);
    assert!(folder.expect(0, &["calls", "prune"]).contains("removed 0 runs and 0 calls"));
    folder.expect(2, &["calls", "prune", "--keep", "typo"]);
    let running = folder.store().start_run(Some("live"), Mode::Cache).unwrap();
    assert!(folder.expect(2, &["calls", "prune", "--keep", "new"]).contains("in progress"));
    drop(running);
    assert!(folder.expect(0, &["calls", "prune", "--keep-last", "2", "--dry-run"]).contains("remove 1 run and 1 call"));
    assert!(folder.expect(0, &["calls", "prune", "--keep", "new"]).contains("removed 2 runs and 1 call"));
    let file = String::from_utf8_lossy(&fs::read(folder.path.path().join(DEFAULT_PATH)).unwrap()).into_owned();
    assert!(file.contains("SHARED") && file.contains("FRESH") && !file.contains("FORGOTTEN"));
}

#[test]
fn import_takes_an_export_as_saved_on_windows_and_nothing_from_a_faulty_one() {
    let (source, target) = (Folder::new(), Folder::new());
    source.record("first", &["a", "b"]);
    source.record("second", &["c"]);
    source.expect(0, &["calls", "export", "--run", "first", "-o", "calls.jsonl"]);
    let export = fs::read_to_string(source.path.path().join("calls.jsonl")).unwrap();
    let import = |status, text: String| {
        fs::write(target.path.path().join("in.jsonl"), text).unwrap();
        target.expect(status, &["calls", "import", "in.jsonl"])
    };
    assert!(import(2, format!("{export}<<<<<<< HEAD\n")).contains("line 3"));
    assert!(import(2, export.replace(r#":"b""#, r#":"z""#)).contains("does not match its key"));
    assert!(import(2, export.clone() + &export.replace('A', "Z")).contains("has another answer"));
    assert!(import(0, format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"))).contains("2 recordings added"));
    assert!(import(0, export.clone()).contains("2 unchanged"));
    assert!(target.expect(0, &["calls", "export"]).starts_with(&export));
}
