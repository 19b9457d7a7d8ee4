//! The `floodweir` command.

fn main() -> std::process::ExitCode {
    floodweir_cli::main()
}
