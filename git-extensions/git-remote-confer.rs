use std::process::ExitCode;

fn main() -> ExitCode {
    git_confer::internal::init_logging();
    git_confer::internal::run_remote_helper(&std::env::args_os().collect::<Vec<_>>())
}
