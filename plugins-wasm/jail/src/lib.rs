//! The jail backend runs commands on this machine, confined to their workspace.
//!
//! The confinement is the host's: the plugin never sees a command, and has no say in what one may
//! touch. Each export's input is already a valid request for the host function, and the host's
//! reply a valid output, so the plugin passes them on unread.
//!
//! It is Rust with no standard library because a module is validated on every load. Go's runtime
//! alone would take longer to load than the jail takes to start.
#![no_std]

// Each u64 is the offset or size of a block in Extism's memory. No import can touch the plugin's
// own memory, which is what makes each `unsafe` sound.
#[link(wasm_import_module = "extism:host/env")]
extern "C" {
    fn alloc(size: u64) -> u64;
    fn length(block: u64) -> u64;
    fn store_u8(offset: u64, byte: u32);
    fn input_offset() -> u64;
    fn output_set(block: u64, size: u64);
}

#[link(wasm_import_module = "extism:host/user")]
extern "C" {
    fn confined_run(request: u64) -> u64;
    fn confined_check(request: u64) -> u64;
}

#[no_mangle]
extern "C" fn execute() -> i32 {
    reply(unsafe { confined_run(input_offset()) })
}

#[no_mangle]
extern "C" fn doctor() -> i32 {
    reply(unsafe { confined_check(input_offset()) })
}

/// The host ends a jail's processes itself, so that no plugin can keep one alive.
#[no_mangle]
extern "C" fn cleanup() -> i32 {
    const DONE: &[u8] = br#"{"result":{}}"#;
    let block = unsafe { alloc(DONE.len() as u64) };
    for (offset, &byte) in (block..).zip(DONE) {
        unsafe { store_u8(offset, byte.into()) }
    }
    reply(block)
}

fn reply(block: u64) -> i32 {
    unsafe { output_set(block, length(block)) }
    0
}

#[panic_handler]
fn trap(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
