package config

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func projectNames(c *Config) (names []string) {
	for _, v := range c.Assignments() {
		if v.FromProject && strings.HasPrefix(v.Value, "1") {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestOtherFilesOfVariablesAreReadAndNotApplied(t *testing.T) {
	m := newMachine(t, files{
		"project/.env":                "OWN=1",
		"project/.env.local":          "\ufeffLOCAL=1\r\n",
		"project/.envrc":              "layout go && watch_file a\nexport DIRENV=1\nexport CODE=1`date`",
		"project/api/prod.env":        "API=1",
		"project/apps/web/.env":       "WEB=1",
		"project/.env.example":        "EXAMPLE=1",
		"project/.env.local.example":  "EXAMPLE=1",
		"project/.env.huge":           "HUGE=1\n" + strings.Repeat("#\n", maxEnvBytes/2),
		"project/apps/web/deep/.env":  "DEEP=1",
		"project/node_modules/a/.env": "PACKAGE=1",
		".env":                        "OUTSIDE=1",
	})
	m.must(os.Symlink(m.path(".env"), m.path("project/linked.env")))
	c := m.load()
	equal(t, projectNames(c), []string{"DIRENV", "LOCAL", "OWN"})
	m.write("project/.git/HEAD", "")
	equal(t, c.Stale(), true)
	c = m.reload(c)
	equal(t, projectNames(c), []string{"API", "DIRENV", "LOCAL", "OWN", "WEB"})
	equal(t, []string{environment(c)["OWN"], environment(c)["LOCAL"]}, []string{"1", ""})

	m.Dir = m.path("project/apps/web/deep")
	equal(t, projectNames(m.load()), []string{"API", "DEEP", "DIRENV", "LOCAL", "OWN", "WEB"})
}

func TestANewFileOfVariablesIsNoticed(t *testing.T) {
	m := newMachine(t, files{"project/.git/HEAD": "", "project/api/main.go": ""})
	earlier := time.Now().Add(-time.Hour) // so that its listing is kept
	m.must(os.Chtimes(m.path("project/api"), earlier, earlier))
	c := m.load()
	equal(t, c.Stale(), false)
	m.write("project/api/other.go", "")
	equal(t, c.Stale(), false)
	m.write("project/api/.env.local", "NEW=1")
	equal(t, c.Stale(), true)
}

func TestTheSearchForFilesOfVariablesIsBounded(t *testing.T) {
	m := newMachine(t, files{"project/.git/HEAD": "", "project/100/.env.local": "USUAL=1"})
	for i := range maxEnvFolders + 10 {
		m.write(fmt.Sprintf("project/%03d/a.env", i), fmt.Sprintf("N%03d=1", i))
	}
	names := projectNames(m.load())
	equal(t, len(names), maxEnvFiles)
	equal(t, slices.Contains(names, "USUAL"), true)
}
