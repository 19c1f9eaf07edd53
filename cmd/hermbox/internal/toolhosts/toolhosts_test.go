package toolhosts

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func TestRealToolsNameTheirMirrors(t *testing.T) {
	for _, check := range []string{"npm --version", "python3 -m pip --version", "git --version"} {
		words := strings.Fields(check)
		if err := exec.Command(words[0], words[1:]...).Run(); err != nil {
			t.Skipf("%s: %v", check, err)
		}
	}
	home := t.TempDir()
	project := home + "/project"
	write(t, home+"/.npmrc", "registry=https://npm.corp.example/\n@acme:registry=https://acme.corp.example:8443/\n")
	write(t, home+"/.config/pip/pip.conf", "[global]\nindex-url = https://me:canary@pip.corp.example/simple\n")
	write(t, home+"/.config/go/env", "GOPROXY=https://go.corp.example|https://go2.corp.example,direct\nGOSUMDB=sum.corp.example+1+key\n")
	write(t, home+"/.cargo/config.toml", "[source.corp]\nregistry = \"sparse+https://cargo.corp.example/index/\"\n")
	write(t, home+"/.cargo/registry/index/cargo.corp.example-0123/config.json", `{"dl": "https://dl.corp.example/{crate}"}`)
	for _, args := range [][]string{
		{"init", "-q", project},
		{"-C", project, "remote", "add", "origin", "git@git.corp.example:team/app.git"},
		{"-C", project, "remote", "add", "fork", "https://me:canary@fork.corp.example/app"},
		{"-C", project, "remote", "add", "local", "../other"},
	} {
		if output, err := exec.Command("git", args...).CombinedOutput(); err != nil {
			t.Fatal(string(output))
		}
	}
	env := []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "XDG_CONFIG_HOME=" + home + "/.config"}
	var got []string
	for _, offer := range Find(t.Context(), env, project) {
		got = append(got, strings.ReplaceAll(strings.Join(offer.Hosts, " "), ".corp.example", ""))
	}
	if want := []string{"acme:8443 npm", "pip", "go go2 sum", "cargo dl", "git fork"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNoProgramOfTheProjectRuns(t *testing.T) {
	home := t.TempDir()
	for project, runs := range map[string]bool{home + "/project": false, home + "/another": true} {
		marker := filepath.Join(t.TempDir(), "ran")
		write(t, home+"/project/bin/npm", "#!/bin/sh\n: > "+marker)
		Find(t.Context(), []string{"HOME=" + home, "PATH=" + home + "/project/bin"}, project)
		if _, err := os.Stat(marker); (err == nil) != runs {
			t.Errorf("in %s, the marker gives %v", project, err)
		}
	}
}
