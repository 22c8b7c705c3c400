use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // Huge pages save up to a tenth of the CPU, but nearly triple the resident size, and let it wander by 20 MiB while the
    // heap stands still. A kernel that refuses this only costs memory.
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    use_global_futex_table();
    // Some broker clients link a second provider, and rustls panics where it would have to choose.
    rustls::crypto::aws_lc_rs::default_provider().install_default().expect("nothing has installed a provider yet");
    sluicegate::main(std::env::args_os())
}

/// Since Linux 6.17 a process has its own table of sleeping threads, with four slots for each core. Each Kafka consumer
/// brings four threads, and with hundreds of them the search of that table takes a quarter of the CPU. Older kernels
/// refuse this call, and have only the global table.
#[expect(unsafe_code, reason = "rustix has no function for PR_FUTEX_HASH")]
fn use_global_futex_table() {
    const PR_FUTEX_HASH: libc::c_int = 78;
    const SET_SLOTS: libc::c_ulong = 1;
    const NONE: libc::c_ulong = 0;
    // SAFETY: this request takes only numbers.
    unsafe { libc::prctl(PR_FUTEX_HASH, SET_SLOTS, NONE, NONE, NONE) };
}
