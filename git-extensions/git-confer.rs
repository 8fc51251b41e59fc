use std::process::ExitCode;

fn main() -> ExitCode {
    git_confer::internal::init_logging();
    let args: Vec<_> = std::env::args_os().collect();
    match args.get(1) {
        Some(first) if first == "hook" => git_confer::internal::run_git_hook(&args[2..]),
        _ => git_confer::internal::run_cli(&args),
    }
}
