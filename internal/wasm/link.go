package wasm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
)

const (
	kernelModule = "extism:host/env"
	wasiModule   = "wasi_snapshot_preview1"

	// functionKind marks a function among imports and exports.
	functionKind = 0
)

// kernelImports is Extism's kernel without its HTTP client, which follows
// redirects to any host. Config is always empty, and Extism's own log is off.
const kernelImports = `alloc free length length_unsafe reset memory_bytes
	load_u8 load_u64 store_u8 store_u64
	input_length input_offset input_load_u8 input_load_u64 input_set
	output_length output_offset output_set error_get error_set
	config_get var_get var_set
	get_log_level log_trace log_debug log_info log_warn log_error`

// wasiImports is WASI without sockets. Language runtimes import the file calls
// whether or not they use them; with no directory mounted, these reach nothing.
const wasiImports = `args_get args_sizes_get environ_get environ_sizes_get
	clock_res_get clock_time_get random_get poll_oneoff sched_yield proc_exit
	fd_advise fd_allocate fd_close fd_datasync fd_fdstat_get fd_fdstat_set_flags
	fd_fdstat_set_rights fd_filestat_get fd_filestat_set_size fd_filestat_set_times
	fd_pread fd_prestat_get fd_prestat_dir_name fd_pwrite fd_read fd_readdir fd_seek
	fd_sync fd_tell fd_write
	path_create_directory path_filestat_get path_filestat_set_times path_link path_open
	path_readlink path_remove_directory path_rename path_symlink path_unlink_file`

// An imported is one entry of a module's import section.
type imported struct{ from, name string }

func (i imported) String() string { return i.from + "." + i.name }

// Imports lists what a module imports, each as module.name. It compiles nothing, and
// the names are the module's own text, unchecked.
func Imports(module []byte) ([]string, error) {
	imports, _, err := readLinks(module)
	names := make([]string, len(imports))
	for i, entry := range imports {
		names[i] = entry.String()
	}
	return names, err
}

// CheckLinks makes the check of imports and exports that [Load] does. It compiles nothing.
func CheckLinks(module []byte, capabilities abi.Capabilities) error {
	imports, exports, err := readLinks(module)
	if err != nil {
		return err
	}
	imports = slices.DeleteFunc(imports, func(entry imported) bool { return Traps(entry.String()) })
	return checkLinks(imports, exports, capabilities)
}

// checkLinks holds a module's imports against its capabilities, and requires its exports.
func checkLinks(imports []imported, exports []string, capabilities abi.Capabilities) error {
	for _, entry := range imports {
		if err := checkImport(entry.from, entry.name, capabilities); err != nil {
			return err
		}
	}
	for _, required := range []string{abi.ExportExecute, abi.ExportCleanup} {
		if !slices.Contains(exports, required) {
			return fmt.Errorf("it does not export %q", required)
		}
	}
	return nil
}

func errNotAFunction(entry imported) error {
	return abi.Errorf(abi.Denied, "it imports %.80q, which is not a function", entry)
}

// readLinks returns the functions that a module imports and exports.
func readLinks(module []byte) (imports []imported, exports []string, err error) {
	const limit = 10_000
	err = sections(module, func(s section) error {
		c := cursor{rest: s.payload}
		switch s.id {
		case importSection:
			for range c.items {
				entry, kind := imported{string(c.sized()), string(c.sized())}, c.byte()
				c.number() // the function's type
				switch {
				case c.err != nil:
					return c.err
				case kind != functionKind:
					return errNotAFunction(entry)
				case len(imports) == limit:
					return abi.Errorf(abi.LimitExceeded, "it has more than %d imports", limit)
				}
				imports = append(imports, entry)
			}
		case exportSection:
			for range c.items {
				if name, kind, _ := c.sized(), c.byte(), c.number(); kind == functionKind {
					exports = append(exports, string(name))
				}
			}
		}
		return c.err
	})
	if err != nil {
		return nil, nil, err
	}
	return imports, exports, nil
}

func checkImport(from, name string, capabilities abi.Capabilities) error {
	switch from {
	case kernelModule:
		if slices.Contains(strings.Fields(kernelImports), name) {
			return nil
		}
	case wasiModule:
		if slices.Contains(strings.Fields(wasiImports), name) {
			return nil
		}
	case trapModule:
		if Traps(kernelModule+"."+name) || Traps(wasiModule+"."+name) {
			return nil
		}
	case abi.HostModule:
		for _, capability := range hostfuncs.Table() {
			if !slices.ContainsFunc(capability.Functions, func(f hostfuncs.Function) bool { return f.Name == name }) {
				continue
			}
			if capability.DeclaredIn(capabilities) {
				return nil
			}
			return abi.Errorf(abi.Denied, "it imports %s without the %s capability", name, capability.Name).
				WithHint("declare the capability in the manifest, or drop the call")
		}
	}
	return abi.Errorf(abi.Denied, "it imports %.80q, which no plugin may use", from+"."+name).
		WithHint("reach the outside through hermbox's host functions only")
}
