//! The `chainsink` command.

fn main() -> std::process::ExitCode {
    chainsink::main([])
}
