package tests

// A dayJob is something that a developer, or their agent, does on an ordinary day. It prints
// nothing that differs between two runs, and stops at its first error.
type dayJob struct {
	name, script string
	// needs holds the programs that may be absent, beyond the project's.
	needs string
	// status is the one that it ends with.
	status int
}

// A dayProject is a workspace under ~/work in testdata/day/home.txtar. Its jobs run in order.
type dayProject struct {
	dir, needs string
	jobs       []dayJob
}

// untilUp waits for a server on a port.
const untilUp = `up() { for _ in $(seq 600); do (: <"/dev/tcp/localhost/$1") 2>/dev/null && return; sleep 0.05; done
	false; }; `

var day = []dayProject{
	{dir: "git", jobs: []dayJob{
		{name: "status", script: `echo two >>notes.txt; git status --short --branch; git diff --stat`},
		{name: "commit with a hook", script: `git commit -qam Second; git log -1 --format='%an <%ae> %s'`},
		{name: "a hook refuses", script: `echo FIXME >todo; git add todo; git commit -qm Todo`, status: 1},
		{name: "amend", script: `echo done >todo; git add todo; git commit -q --amend -m 'Second, done'
			git show --stat --format=%s`},
		{name: "aliases", script: `git subjects; git who`},
		{name: "identity", script: `git config --global user.name; git config user.email`},
		{name: "global ignores", script: `touch notes.swp; git status --short --ignored`},
		{name: "set a global setting", script: `git config --global alias.last 'log -1 --format=%s'; git last`},
		{name: "use it later", script: `git last; git config --global user.name`},
		{name: "stash", script: `echo three >>notes.txt; touch new; git stash -qu; git status -s; git stash pop -q
			git status -s`},
		{name: "branch and merge", script: `git switch -qc topic; git add -A; git commit -qm Third; git switch -q trunk
			git merge -q --no-ff --no-edit topic; git subjects -1; git branch -qd topic`},
		{name: "rebase", script: `git switch -qc later HEAD~1; for n in a b; do echo $n >$n; git add $n
			git commit -qm $n; done
			GIT_SEQUENCE_EDITOR="sed -i 2s/pick/fixup/" git rebase -qi trunk; git subjects -2`},
		{name: "a conflict", script: `git switch -q trunk; echo other >a; git add a; git commit -qm Other
			git merge -q later || git merge --abort; git status -s`},
		{name: "tag, blame and archive", script: `git tag -am Release v1; git describe
			git blame -e notes.txt | grep -o '<.*>'
			git archive HEAD | tar -t`},
		{name: "bisect", script: `git bisect start HEAD HEAD~3 >/dev/null
			git bisect run test ! -e a | grep -c 'first bad commit$'
			git bisect reset >/dev/null 2>&1`},
		{name: "add a worktree", script: `git worktree add -q .trees/fix
			git -C .trees/fix commit -q --allow-empty -m Fix
			git subjects -1 fix; git worktree remove .trees/fix`},
		{name: "update a submodule", script: `git submodule deinit -q library; git submodule -q update --init
			cat library/*.txt`},
		{name: "commit in a submodule", script: `git -C library commit -q --allow-empty -m Inner; git -C library who
			git status -s`},
		{name: "init", script: `git init -q fresh; cd fresh; git commit -q --allow-empty -m First
			git branch --show-current`},
		{name: "push and pull", script: `git init -q --bare /tmp/origin.git; git remote add origin /tmp/origin.git
			git push -qu origin trunk; git clone -q /tmp/origin.git /tmp/clone
			git -C /tmp/clone commit -q --allow-empty -m Theirs; git -C /tmp/clone push -q
			git submodule -q update; git pull -q; git who`},
		{name: "throw edits away", script: `echo x >>notes.txt; git checkout -- .; echo y >>notes.txt; git stash -q
			git stash drop -q; touch stray; git reset -q --hard; git clean -fd; git branch -qD later; git status -s`},
		{name: "gc", script: `git gc -q; git fsck --no-dangling --no-progress; git rev-list --count HEAD`},
	}},
	{dir: "linked", jobs: []dayJob{
		{name: "commit in a linked worktree", script: `echo more >>notes.txt; git commit -qam Linked; git who
			git branch`},
		{name: "stash and rebase there", script: `echo x >>notes.txt; git stash -q; git rebase -q trunk
			git stash pop -q; git status -s`},
	}},
	{dir: "main/library", jobs: []dayJob{
		{name: "a submodule as the workspace", script: `echo more >>library.txt; git commit -qam More; git subjects`},
	}},

	{dir: "python", needs: "python3", jobs: []dayJob{
		{name: "unittest", script: `python3 -m unittest 2>&1 | tail -1`},
		{name: "venv", script: `python3 -m venv .venv; . .venv/bin/activate; command -v pip`},
		{name: "pip from a wheel", script: `.venv/bin/pip install -q --no-index vendor/*.whl; .venv/bin/greet`},
		{name: "pip from the user's wheels", script: `.venv/bin/pip install -q --no-index --target deps greet
			ls deps`},
		{name: "pip's index", script: `.venv/bin/pip config get global.index-url | grep -o 'pypi.*'`},
		{name: "pip --user packages", script: `python3 -c 'import userlib; print(userlib.NAME)'`},
		{name: "a pipx tool", script: `tidy`},
		{name: "pyenv", script: `pyenv versions; pyenv-python -c 'print(6 * 7)'`},
		{name: "an interpreter from a variable", script: `"${PYTHON:-python3}" -m unittest 2>&1 | tail -1`},
		{name: "inline code", script: `python3 -c 'import shutil, subprocess
shutil.rmtree("deps"); subprocess.run(["id", "-un"])'
			find . -name __pycache__ -prune -exec rm -rf {} +`},
		{name: "multiprocessing", script: `python3 pool.py fork`},
		{name: "a fork server", script: `python3 pool.py forkserver`},
		{name: "start a dev server", script: untilUp + `python3 -m http.server 8000 >/dev/null 2>&1 & echo $! >pid
			up 8000; echo up`},
		{name: "use it", script: `curl -sS localhost:8000/index.html`, needs: "curl"},
		{name: "see its port", script: `ss -Hltn 'sport = 8000' | wc -l; pgrep -fc 'python3 -m http[.]server 8000$'`,
			needs: "ss pgrep"},
		{name: "stop it", script: `kill "$(cat pid)"; echo stopped`},
		{name: "localhost and IPv6", script: `python3 echo.py localhost; python3 echo.py ipv6`},
		{name: "Unix sockets", script: `python3 echo.py shop.sock; python3 echo.py /tmp/shop.sock`},
		{name: "a pseudo-terminal", script: `python3 -c 'import os; print(os.isatty(os.openpty()[1]))'`},
		{name: "the system's data", script: `python3 -c 'import getpass, mimetypes, ssl, zoneinfo
print(getpass.getuser(), mimetypes.guess_type("a.odt"), ssl.create_default_context().cert_store_stats())'`},
	}},

	{dir: "node", needs: "node npm", jobs: []dayJob{
		{name: "nvm", script: `command -v node; node -p 'os.userInfo().username + " " + (os.cpus().length > 0)'`},
		{name: "npm's registry", script: `npm config get registry`},
		{name: "npm install", script: `npm install --silent ./pad-1.0.0.tgz; node -p 'require("pad")("a")'`},
		{name: "npm run", script: `npm run --silent build`},
		{name: "npm test", script: `npm test --silent | grep -o 'pass [0-9]*'`},
		{name: "npm ci and npx", script: `rm -rf node_modules; npm ci --silent; npx pad b`},
		{name: "npm install -g", script: `npm install -g --silent ./pad-1.0.0.tgz; pad c`},
		{name: "a server and fetch", script: `node server.js`},
		{name: "watch files", script: `node watch.js`},
		{name: "cluster", script: `node cluster.js`},
	}},

	{dir: "go", needs: "go zip", jobs: []dayJob{
		{name: "build from the module cache", script: `go mod download; go build; ./shop`},
		{name: "test with httptest", script: `go test -vet=off -v ./web | grep -o '^--- [A-Z]*: [A-Za-z]*'`},
		{name: "cgo", script: `go run ./native`, needs: "gcc"},
		{name: "vet, fmt and tidy", script: `go vet .; gofmt -l .; go mod tidy; go mod verify
			git status -s go.mod go.sum`},
		{name: "install", script: `go install; shop`},
		{name: "go env", script: `go env -w GOFLAGS=-mod=mod; go env GOFLAGS GOPRIVATE GOTOOLCHAIN`},
	}},

	{dir: "java", needs: "javac", jobs: []dayJob{
		{name: "javac and jar", script: `javac -d out Shop.java; jar cfe shop.jar Shop -C out .; ls out`},
		{name: "a server", script: `java -jar shop.jar serve`},
		{name: "home and temporary files", script: `java -jar shop.jar files; cat ~/.shoprc`},
		{name: "the machine's name", script: `java -jar shop.jar host`},
		{name: "jcmd", script: `java -jar shop.jar wait & until [ -e started ] || ! kill -0 $!; do sleep 0.05; done
			jcmd $! Thread.print | grep -c Shop.main; kill $!`},
		{name: "Maven offline", script: `mvn -B -o validate 2>&1 | grep -oE '(Building|BUILD).*'`, needs: "mvn"},
	}},

	{dir: "c", needs: "gcc make", jobs: []dayJob{
		{name: "make", script: `make -s -j2; ./shop; make`},
		{name: "an error", script: `echo 'int x = ;' | gcc -xc -c -`, status: 1},
		{name: "a shared library", script: `gcc -shared -fPIC -o libtotal.so total.c; gcc -o linked main.c -L. -ltotal
			LD_LIBRARY_PATH=. ./linked; ldd linked | grep -c libtotal`},
		{name: "gdb", script: `gdb -q -batch -ex 'break total' -ex run -ex 'print a + b' ./shop | tail -1`,
			needs: "gdb"},
		{name: "strace", script: `strace -qq -e trace=write ./shop >/dev/null`, needs: "strace"},
		{name: "a sanitizer", script: `gcc -fsanitize=address -o overflow overflow.c
			./overflow 2>&1 | grep -om1 heap-buffer-overflow`},
		{name: "coverage", script: `gcc --coverage -o covered main.c total.c; ./covered
			gcov covered-total | grep -m1 Lines`},
		{name: "shared memory", script: `gcc -o ipc ipc.c; ./ipc`},
	}},

	{dir: "shell", jobs: []dayJob{
		{name: "whoami", script: `whoami; id -un; id -gn; echo "$USER $LOGNAME $SHELL $TERM"`},
		{name: "getent", script: `getent passwd root; getent hosts 127.0.0.1; getent services ssh`},
		{name: "the system", script: `uname -sm; hostname; nproc; grep ^ID= /etc/os-release; free | grep -c Mem
			df . | wc -l`, needs: "free"},
		{name: "dpkg", script: `dpkg -l bash | tail -1; dpkg -S /usr/bin/env`, needs: "dpkg"},
		{name: "man", script: `man -w ls; man ls | grep -m1 'list directory'`, needs: "man"},
		{name: "locale and time zone", script: `locale charmap; echo é | wc -m; date -d @0`},
		{name: "mktemp", script: `d=$(mktemp -d); echo kept >"$d/f"; cp -a "$d" /tmp/copy; mv /tmp/copy .; cat copy/f
			dirname "$d"`},
		{name: "descriptors", script: `diff <(echo a) <(echo a); echo b | cat /dev/stdin; mkfifo pipe
			echo c >pipe & cat pipe`},
		{name: "flock", script: `flock /tmp/build.lock flock -n /tmp/build.lock true || echo held`},
		{name: "timeout and ps", script: `timeout 0.1 sleep 5 || echo $?; sleep 5 & ps -o user= -p $!; kill $!`,
			needs: "ps"},
		{name: "script", script: `script -qec 'test -t 1 && echo terminal' /dev/null`, needs: "script"},
		{name: "tmux", script: `tmux new -d -s work 'echo in tmux; tmux wait -S shown; sleep 60'; tmux wait shown
			until tmux capture-pane -p | grep tmux; do sleep 0.05; done; tmux kill-session`, needs: "tmux"},
		{name: "modes and links", script: `echo 'echo ran' >run; chmod +x run; ln run hard; ln -s run soft
			touch -d 2020-01-01 run; stat -c '%a %h %U %y' run`},
		{name: "write a script and run it", script: `echo 'echo new' >new; chmod +x new; ./new`},
		{name: "tar and rsync", script: `tar -cJf /tmp/a.txz data.json; mkdir a; tar -C a -xf /tmp/a.txz
			rsync -a a/ b/; ls b`, needs: "rsync xz"},
		{name: "clean up", script: `rm -rf a b copy; ls`},
		{name: "a scratch folder", script: `d=$(mktemp -d); trap 'rm -rf "$d"' EXIT; touch "$d/a"; ls "$d"`},
		{name: "kill by force", script: `sleep 60 & disown; kill -9 $!; echo killed`},
		{name: "the project's settings", script: `echo 'port: 1' >config.yaml; echo PORT=1 >.env; cat config.yaml`},
		{name: "jq and sqlite", script: `jq '[.items[].price] | add' data.json
			sqlite3 shop.db 'pragma journal_mode=wal; create table t(a); insert into t values (1); select * from t'`,
			needs: "jq sqlite3"},
		{name: "ssh-keygen and ssh", script: `ssh-keygen -qt ed25519 -N '' -f key; ssh-keygen -lf key | grep -o ED25519
			ssh -G corp.invalid </dev/null 2>/dev/null | grep -E '^(user|port) '`, needs: "ssh"},
		{name: "gpg", script: `export GNUPGHOME=$(mktemp -d)
			gpg -q --batch --passphrase '' --quick-gen-key test ed25519 >/dev/null 2>&1
			gpg -q --sign <data.json | gpg -qd 2>/dev/null; gpgconf --kill all`, needs: "gpg gpg-agent"},
		{name: "the user's scripts", script: `standup; other-tool`},
		{name: "rustup", script: `rustc`},
		{name: "an unknown toolchain", script: `acme`},
	}},
}
