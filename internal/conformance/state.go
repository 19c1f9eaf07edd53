package conformance

import (
	"fmt"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/runtime"
)

func stateCases() []Case {
	return []Case{
		{"the directory, exports and functions persist", func(p *probe) {
			p.prints(`mkdir "it's a \$dir"; cd it*; export A=1; plain=2; greet() { echo "hi $1"; }`, "")
			result := p.gives(`pwd; echo "$A,$plain"; greet you`, 0, p.dir+"/it's a $dir\n1,2\nhi you\n", "")
			p.require(result.Cwd == p.dir+"/it's a $dir", "the result's cwd is %q", result.Cwd)
			p.prints(`cd - >/dev/null; pwd; unset A; unset -f greet`, p.dir+"\n")
			p.prints(`echo "${A-gone}"; type -t greet || echo gone`, "gone\ngone\n")
		}},
		{"unexported variables keep their kind, and stay unexported", func(p *probe) {
			p.prints(`plain=$'a\n"b"' list=(1 'two  $(words)' ''); declare -i count=2; export moved=1`, "")
			p.prints(`count+=3; export -n moved; export TERM=mine`, "")
			p.prints(`printf '%s|' "$plain" "${list[@]}" "$count" "$moved"; sh -c 'echo "$plain$moved,$TERM"'`,
				"a\n\"b\"|1|two  $(words)||5|1|,mine\n")
			p.prints(`unset list; export plain=up`, "")
			p.prints(`echo "${list-gone}"; sh -c 'echo "$plain"'`, "gone\nup\n")
		}},
		{"aliases and the stack of directories persist", func(p *probe) {
			p.prints(`alias say="echo it\'s"; mkdir 'a b' c; pushd 'a b' >/dev/null; pushd ../c >/dev/null`, "")
			p.prints(`say here; unalias say; popd >/dev/null; pwd`, "it's here\n"+p.dir+"/a b\n")
			p.prints(`type -t say || echo gone; popd >/dev/null; pwd`, "gone\n"+p.dir+"\n")
		}},
		{"values keep every byte", func(p *probe) {
			p.prints(`export V=$'a\nb "q" \'s\' \\ $x \x01\xff 日本\ndeclare -x FORGED="1"\n' `+
				`EMPTY= W='$(touch ran) "`+"`id`"+`" \'`, "")
			p.prints(`true`, "")
			p.prints(`printf '%s|' "$V" "${EMPTY-unset}" "$W" "${FORGED-no}"; ls`,
				"a\nb \"q\" 's' \\ $x \x01\xff 日本\ndeclare -x FORGED=\"1\"\n||$(touch ran) \"`id`\" \\|no|")
		}},
		{"an inherited variable can be unset, and stays so", func(p *probe) {
			p.prints(`unset HOME`, "")
			p.prints(`true`, "")
			p.prints(`echo "${HOME-gone}"`, "gone\n")
		}},
		{"functions keep their syntax and their export", func(p *probe) {
			p.prints("shopt -s extglob\nglob() { case $1 in +(a|b)) echo match;; esac; "+
				"}\nlater() { cat <<END\n$1\nEND\n}\nexport -f later", "")
			p.prints(`bash -c 'later child'; shopt -s extglob; glob abab`, "child\nmatch\n")
		}},
		{"state is kept however the command ends", func(p *probe) {
			for i, ending := range []struct {
				text     string
				exitCode int
				stdout   string
			}{
				{`exit 7`, 7, ""},
				{`false; exit`, 1, ""},
				{`set -euo pipefail; false; echo unreached`, 1, ""},
				{`stop() { exit 4; }; stop`, 4, ""},
				{`trap 'echo bye' EXIT`, 0, "bye\n"},
				{`trap 'echo "bye $?"' EXIT; exit 5`, 5, "bye 5\n"},
				{`trap 'echo "bye $?"' EXIT; set -e; (exit 6); echo unreached`, 6, "bye 6\n"},
				{`trap exit ERR; (exit 8)`, 8, ""},
				{`trap 'echo failed' ERR; false`, 1, "failed\n"},
				{`exec >/dev/null`, 0, ""},
				{`(export ENDING=inner; exit 1); echo "$(exit 2)"`, 0, "\n"},
			} {
				p.gives(fmt.Sprintf("export ENDING=%d; %s", i, ending.text), ending.exitCode, ending.stdout, "")
				p.prints(`echo "$ENDING"`, fmt.Sprintln(i))
			}
		}},
		{"the options of set last one command, and those of shopt persist", func(p *probe) {
			result := p.run(`set -euxv -o noclobber -a; shopt -s nullglob; shopt -u sourcepath; ` +
				`IFS=x; export SHELLOPTS; readonly R=1`)
			p.require(!strings.Contains(result.Stderr, "declare") && !strings.Contains(result.Stderr, "hermbox_s"),
				"hermbox's own commands were traced: %q", result.Stderr)
			p.prints(`false; echo $unset none* "$R"; R=2; shopt -q sourcepath || shopt -u nullglob`, "1\n")
			p.prints(`echo none*`, "none*\n")
		}},
		{"strict mode's IFS lasts one command, and names that bash also uses persist", func(p *probe) {
			p.prints(`set -euo pipefail; IFS=$'\n\t'; words='a b' LINES=12 COLUMNS=3 HOSTNAME=db`, "")
			p.prints(`printf '%s|' $words "$LINES" "$COLUMNS" "$HOSTNAME"`, "a|b|12|3|db|")
		}},
		{"redefined builtins and a broken PATH do no harm", func(p *probe) {
			p.prints(`for f in cd pwd printf declare export unset eval set trap shopt; `+
				`do builtin eval "$f() { return 1; }"; done; PATH=/nowhere; builtin export A=1`, "")
			p.prints(`builtin pwd; echo "$A $PATH"`, p.dir+"\n1 /nowhere\n")
			p.prints(`builtin unset -f cd; PATH=/usr/bin:/bin`, "")
		}},
		{"large functions and values persist", func(p *probe) {
			p.prints(`eval "big() { echo '$(seq 20000)'; }"; export LONG=$(seq 9000 | tr '\n' =)`, "")
			p.prints(`[ "$(big)" = "$(seq 20000)" ] && [ "$LONG" = "$(seq 9000 | tr '\n' =)" ]`, "")
		}},
		{"the umask persists, and limits last one command", func(p *probe) {
			before := p.output(`ulimit -n`)
			p.prints(`umask 777; ulimit -n 250`, "")
			p.prints(`umask; ulimit -n`, "0777\n"+before)
		}},
		{"a huge variable is dropped, with a notice", func(p *probe) {
			p.notice(p.gives(`export BIG=$(head -c 200000 /dev/zero | tr '\0' x) SMALL=1`, 0, "", ""), "BIG")
			p.notice(p.gives(`printf -v vast %17000000s ''; small=2`, 0, "", ""), "vast")
			p.prints(`env true && echo "${#BIG} ${#vast} $SMALL $small"`, "0 0 1 2\n")
		}},
		{"after exec or a kill the earlier state stands", func(p *probe) {
			p.prints(`export A=before`, "")
			p.notice(p.gives(`export A=after; cd /; exec true`, 0, "", ""), "earlier")
			p.notice(p.gives(`export A=after; cd /; kill -9 $$`, 137, "", ""), "earlier")
			p.prints(`echo "$A"; pwd`, "before\n"+p.dir+"\n")
		}},
		{"a vanished directory stops one command, and the session moves up", func(p *probe) {
			p.prints(`mkdir -p a/b/c && cd a/b/c && rmdir ../c ../../b`, "")
			result := p.run(`touch ran`)
			p.require(result.Status == runtime.StatusError && result.Cwd == p.dir+"/a" &&
				strings.Contains(result.Error.Message, "not run"), "%s", describe(result))
			p.prints(`pwd; ls`, p.dir+"/a\n")
		}},
		{"a call's own directory does not move the session", func(p *probe) {
			p.prints(`mkdir sub`, "")
			result := p.exec(runtime.Command{Text: `pwd`, Cwd: p.dir + "/sub"})
			p.require(result.Stdout == p.dir+"/sub\n", "%s", describe(result))
			result = p.exec(runtime.Command{Text: `echo ran`, Cwd: p.dir + "/sub/absent"})
			p.require(result.Status == runtime.StatusError && result.Stdout == "", "%s", describe(result))
			result = p.exec(runtime.Command{Text: `[ "$PWD" -ef "$HOME" ]`, Cwd: "~"})
			p.require(result.ExitCode == 0, "~ is not the sandbox's home: %s", describe(result))
			p.prints(`pwd`, p.dir+"\n")
		}},
		{"sessions do not share state", func(p *probe) {
			p.prints(`export WHO=a; only_a() { :; }`, "")
			p.another().prints(`echo "$WHO"; type -t only_a || true`, "\n")
		}},
		{"parallel commands keep each other's changes", func(p *probe) {
			path := p.output(`echo "$PATH"`)
			results := make([]runtime.Result, 30)
			var calls sync.WaitGroup
			for i := range results {
				calls.Go(func() { results[i] = p.run(fmt.Sprintf(`export PARALLEL_%d=1; echo %[1]d`, i)) })
			}
			calls.Wait()
			for i, result := range results {
				p.require(result.Stdout == fmt.Sprintln(i), "call %d: %s", i, describe(result))
			}
			p.prints(`set -- ${!PARALLEL_*}; echo $#; echo "$PATH"`, "30\n"+path)
		}},
	}
}
