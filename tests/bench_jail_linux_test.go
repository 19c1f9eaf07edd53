package tests

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// BenchmarkJailedBuild builds in a checkout from nothing, in the jail and outside it. Many short compilers that
// search for headers are the jail's worst case, since it pays for each path and each system call.
func BenchmarkJailedBuild(b *testing.B) {
	testenv.NeedJail(b)
	goRoot := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())))
	for _, build := range []struct{ name, text string }{
		{"c", "make -s clean && make -s -j2 && ./program"},
		{"go", "rm -rf cache && GOCACHE=$PWD/cache " + goRoot + "/bin/go build -buildvcs=false -o program ."},
	} {
		b.Run(build.name, func(b *testing.B) {
			u := testenv.NewUser(b)
			u.Configure(fmt.Sprintf("terminal: {jail_read: [%q]}", goRoot))
			bareBash(b, u, "git init -q")()
			writeCProject(u, 60)
			u.Write(u.Project+"/go.mod", "module example\n\ngo 1.26\n")
			u.Write(u.Project+"/main.go", "package main\n\nimport \"fmt\"\n\nfunc main() { fmt.Println() }\n")
			rt := u.Open()
			compare(b, func() { output(b, rt, "jail", build.text) }, bareBash(b, u, build.text))
		})
	}
}

func writeCProject(u *testenv.User, files int) {
	u.Write(u.Project+"/Makefile", "CFLAGS = -O2\n"+
		"program: $(patsubst %.c,%.o,$(wildcard src/*.c))\n\t$(CC) -o $@ $^\n"+
		"clean:\n\trm -f program src/*.o\n")
	u.Write(u.Project+"/src/main.c", "int main(void) { return 0; }\n")
	for i := range files {
		u.Write(fmt.Sprintf("%s/src/part%d.c", u.Project, i), fmt.Sprintf(`#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static int order(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

void list%d(char **words, size_t count) {
	qsort(words, count, sizeof *words, order);
	for (size_t i = 0; i < count; i++) printf("%%zu %%s\n", i, words[i]);
}
`, i))
	}
}
