//! The `tenure` command.

/// A verdict makes many small allocations, on which the C library's allocator spends a tenth of a
/// refusal's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    tenure::cli::main()
}
