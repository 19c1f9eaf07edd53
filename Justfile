# List the recipes.
default:
    @just --list

# Build ./hermbox.
build:
    CGO_ENABLED=0 go build -o hermbox ./cmd/hermbox

# Run the tests. One whose peer is not installed skips, and says why.
test:
    go test -timeout 30m ./...

# Check formatting, and run vet and the linters.
lint:
    .ci/lint

# Install every peer, lint, and test with no skips allowed. Needs root on Debian.
ci:
    .ci/run

# Rebuild the bundled plugins whose sources have changed. The jail's needs Rust.
plugins:
    go generate ./builtin/bundled

# Measure hermbox beside its baselines and its peers. `just bench Start` gives only those rows.
bench only=".":
    @.ci/bench {{quote(only)}}

# Build archives for Linux and macOS, with checksums, in dist/.
dist:
    .ci/dist

# Run each fuzzer in turn.
fuzz time="1m":
    git grep -o '^func Fuzz\w*' -- '*_test.go' | sed 's/:func / /' | while read -r file name; do \
        go test "./$(dirname "$file")" -run '^$' -fuzz "^$name\$" -fuzztime {{time}} || exit; done
