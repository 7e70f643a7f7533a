use std::process::ExitCode;

fn main() -> ExitCode {
    canonid_cli::run(std::env::args_os()).into()
}
