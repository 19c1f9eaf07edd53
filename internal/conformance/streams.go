package conformance

import (
	"bytes"
	"io"
	"math/rand/v2"
	"strings"

	"github.com/hermbox/hermbox/runtime"
)

func streamCases() []Case {
	return []Case{
		{"stdout, stderr and the exit code are kept apart", func(p *probe) {
			p.gives(`printf out; printf err >&2; exit 3`, 3, "out", "err")
			p.gives(`exit 255`, 255, "", "")
			p.gives(`sh -c 'exit 124'`, 124, "", "")
			p.prints(``, "")
			p.prints(`# only a comment`, "")
		}},
		{"the text reaches bash untouched", func(p *probe) {
			p.prints(`printf '%s|' "it's" 'a\b' "\$x" $'\t' '日本' "a!b" {1..2} $#`,
				"it's|a\\b|$x|\t|日本|a!b|1|2|0|")
			p.prints("cat <<'END'\n$HOME `id` \\\nEND", "$HOME `id` \\\n")
			p.prints("printf %s '\x01\x7f\xff\r'", "\x01\x7f\xff\r")
			p.prints(`[[ a == a ]] && cat <(echo bash)`, "bash\n")
			p.prints("echo $LINENO\necho $LINENO", p.output(`"$BASH" --norc -c $'echo $LINENO\necho $LINENO'`))
		}},
		{"a syntax error is the command's own failure", func(p *probe) {
			for _, text := range []string{`echo "open`, `if true`, `}`, `echo a &&`} {
				result := p.run(text)
				p.require(result.Status == runtime.StatusOK && result.ExitCode != 0 &&
					result.Stdout == "" && result.Stderr != "", "%q: %s", text, describe(result))
			}
			p.prints(`echo alive`, "alive\n")
		}},
		{"a script may be larger than an argument", func(p *probe) {
			p.prints("wc -c <<'END' | tr -d ' '\n"+strings.Repeat("0123456789abcde\n", 20_000)+"END", "320000\n")
		}},
		{"stdin is empty unless given", func(p *probe) {
			p.prints(`cat; read -r v; echo "rc=$?"`+"\n"+`echo next`, "rc=1\nnext\n")
			p.prints(`[ -t 0 ] || (: </dev/tty) 2>/dev/null || echo no terminal`, "no terminal\n")
		}},
		{"any bytes go in and come out", func(p *probe) {
			data := make([]byte, 1<<20)
			_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
			var stdout, stderr bytes.Buffer
			result := p.exec(runtime.Command{
				Text: `tee copy; cat copy >&2`, Stdin: bytes.NewReader(data), Stdout: &stdout, Stderr: &stderr,
			})
			p.require(bytes.Equal(stdout.Bytes(), data) && bytes.Equal(stderr.Bytes(), data),
				"%d bytes came back as %d and %d, or changed; %s",
				len(data), stdout.Len(), stderr.Len(), describe(result))
		}},
		{"stdin that is not read goes nowhere", func(p *probe) {
			result := p.exec(runtime.Command{
				Text: `head -c 4`, Stdin: strings.NewReader(strings.Repeat("echo injected\n", 50_000)),
			})
			p.require(result.Stdout == "echo" && result.ExitCode == 0, "%s", describe(result))
			p.prints(`cat; echo end`, "end\n")
		}},
		{"a command whose input breaks off is killed, and never sees its end", func(p *probe) {
			for _, text := range []string{
				`echo up; cat >part && touch whole`,
				`trap '' TERM; echo up; cat >part; touch whole`,
				`cat | { echo up; cat >part; touch whole; }`,
			} {
				stdin, source := io.Pipe()
				result := p.exec(runtime.Command{
					Text: text, Stdin: io.MultiReader(strings.NewReader("a fragment"), stdin), Raw: true,
					Stdout: writerFunc(func([]byte) { source.CloseWithError(io.ErrUnexpectedEOF) }),
				})
				broke := result.Error != nil && strings.Contains(result.Error.Message, "input broke off")
				p.require(broke, "%q: %s", text, describe(result))
				p.prints(`[ ! -e whole ] || echo it went on`, "")
			}
		}},
		{"a command may close its stdin, or leave a child behind, while input is still coming", func(p *probe) {
			endless := rand.NewChaCha8([32]byte{})
			result := p.exec(runtime.Command{Text: `exec <&-; sleep 0.3; echo alive`, Stdin: endless})
			p.require(result.Stdout == "alive\n" && result.ExitCode == 0, "%s", describe(result))
			stdin, source := io.Pipe()
			defer source.Close()
			p.exec(runtime.Command{Text: `sleep 300 >/dev/null 2>&1 & echo $! >a.pid`, Stdin: stdin})
			p.prints(`sleep 0.3; `+running, "a.pid\n")
		}},
		{"a child that has the command's stdin is not waited for", func(p *probe) {
			result := p.exec(runtime.Command{
				Text: `: <(echo $BASHPID >a.pid; exec sleep 300 >&2); until [ -s a.pid ]; do sleep 0.05; ` +
					`done; echo up`,
				Stdin: strings.NewReader("unread"),
			})
			p.require(result.Status == runtime.StatusOK && result.Stdout == "up\n", "%s", describe(result))
		}},
		{"output comes as it is written, and input as it is given", func(p *probe) {
			stdin, answer := io.Pipe()
			defer answer.Close()
			var stdout bytes.Buffer
			result := p.exec(runtime.Command{Text: `printf '?'; read -r reply; echo "$reply"`, Stdin: stdin,
				Stdout: writerFunc(func(data []byte) {
					stdout.Write(data)
					if stdout.String() == "?" {
						go answer.Write([]byte("yes\n")) //nolint:errcheck // the output tells
					}
				}), Raw: true})
			p.require(result.Status == runtime.StatusOK && stdout.String() == "?yes\n", "got %.80q; %s",
				stdout.String(), describe(result))
		}},
		{"output may follow the shell's end closely", func(p *probe) {
			p.prints(`echo logged > >(tee log)`, "logged\n")
		}},
		{"printing the environment or the process list is only output", func(p *probe) {
			output := p.output(`env; set; cat /proc/$$/{cmdline,environ} /proc/$PPID/{cmdline,environ} ` +
				`2>/dev/null; printf '\036end\0\036'`)
			p.require(strings.HasSuffix(output, "\x1eend\x00\x1e"), "the output ends in %q",
				output[max(0, len(output)-80):])
		}},
		{"one writer gets both streams in order", func(p *probe) {
			var both bytes.Buffer
			p.exec(runtime.Command{
				Text: `for i in {1..200}; do echo a; echo b >&2; done`, Stdout: &both, Stderr: &both,
			})
			p.require(both.String() == strings.Repeat("a\nb\n", 200), "got %.80q", both.String())
		}},
		{"long output keeps its start, its end and its true size", func(p *probe) {
			result := p.run(`echo START; head -c 3000000 /dev/zero | tr '\0' x; echo; echo FAILED; exit 2`)
			p.require(result.ExitCode == 2 && result.Truncated && result.StdoutBytes == 3_000_014 &&
				result.StdoutPath != "" &&
				strings.HasPrefix(result.Stdout, "START\nx") && strings.HasSuffix(result.Stdout, "x\nFAILED\n"),
				"%d bytes, truncated %v; %s", result.StdoutBytes, result.Truncated, describe(result))
		}},
		{"a command may use and close descriptors", func(p *probe) {
			p.prints(`exec 3>a 4>b 5<a 9>c; export KEPT=1; exec >/dev/null 2>&-; echo hidden`, "")
			p.prints(`echo "$KEPT"; cat a b c; echo seen >/dev/stdout`, "1\nseen\n")
		}},
		{"a closed pipe ends its writer quietly", func(p *probe) {
			p.prints(`yes | head -n 1`, "y\n")
		}},
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}
