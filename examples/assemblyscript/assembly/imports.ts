// hermbox's host functions. Each takes the offset of a block and returns another's.

@external("extism:host/user", "http_request")
export declare function httpRequest(block: u64): u64;

@external("extism:host/user", "http_response")
export declare function httpResponse(block: u64): u64;

@external("extism:host/user", "read")
export declare function read(block: u64): u64;

@external("extism:host/user", "write")
export declare function write(block: u64): u64;

@external("extism:host/user", "close")
export declare function close(block: u64): u64;
