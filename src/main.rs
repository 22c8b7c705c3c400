use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Some broker clients link a second provider, and rustls panics where it would have to choose.
    rustls::crypto::aws_lc_rs::default_provider().install_default().expect("nothing has installed a provider yet");
    sluicegate::app::main()
}
