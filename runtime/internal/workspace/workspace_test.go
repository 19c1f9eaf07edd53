package workspace

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layout runs a shell script in a new directory, and returns that directory.
func layout(t *testing.T, script string) string {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + root, "GIT_CONFIG_NOSYSTEM=1"}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return root
}

func TestFind(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	root := layout(t, `
		git init -q repo; mkdir -p repo/a/b plain/sub plain/.git forged; ln -s repo/a link
		git -C repo -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m first
		git -C repo worktree add -q ../tree
		cp tree/.git forged/.git
		git init -q super; git -C super -c protocol.file.allow=always submodule -q add ../repo 'sub #1'
		mkdir forged-sub; echo "gitdir: ../super/.git/modules/sub #1" > forged-sub/.git
		mkdir -p own/worktrees/own own/objects
		echo "gitdir: $PWD/own/worktrees/own" > own/worktrees/own/.git
		echo "$PWD/own/worktrees/own/.git" > own/worktrees/own/gitdir`)
	for dir, want := range map[string]Workspace{
		"repo/a/b":     {Root: root + "/repo"},
		"link":         {Root: root + "/repo"},
		"plain/sub":    {Root: root + "/plain/sub"},
		"tree":         {Root: root + "/tree", GitCommon: root + "/repo/.git"},
		"super/sub #1": {Root: root + "/super/sub #1", GitCommon: root + "/super/.git/modules/sub #1"},
		// A confined command could have written these.
		"forged-sub":        {Root: root + "/forged-sub"},
		"forged":            {Root: root + "/forged"},
		"own/worktrees/own": {Root: root + "/own/worktrees/own"},
	} {
		if got, err := Find(filepath.Join(root, dir)); got != want {
			t.Errorf("%s: got %+v, %v; want %+v", dir, got, err, want)
		}
	}
}

func TestAccess(t *testing.T) {
	root := layout(t, `
		mkdir -p home/project/real home/.ssh home/tools home/.hermes/skills home/.hermes/hermbox
		touch home/.hermes/.env
		ln -s ../.ssh home/project/planted; ln -s project/planted home/indirect
		ln -s tools home/alias; ln -s .hermes home/profile`)
	home := root + "/home"
	for _, test := range []struct{ workspace, read, write, want string }{
		{read: "~/tools", want: home + "/tools"},
		{read: "~/alias", want: home + "/tools"},
		{read: "~/project/real", want: home + "/project/real"},
		{read: "~/.hermes/skills", want: home + "/.hermes/skills"},
		{write: "~/tools", want: home + "/tools"},

		{read: "tools", want: "must start with"},
		{read: "~/project/planted", want: "which commands can change"},
		{write: "~/indirect", want: "which commands can change"},
		{read: "~", want: "holds " + home + "/.hermes"},
		{read: "~/profile/.env", want: "is inside"},
		{write: "~/.hermes/skills", want: "is inside"},
		{write: "~/.hermes/hermbox", want: "is inside"},
		{workspace: home, want: "which holds"},
		{workspace: "/", want: "which holds"},
		{workspace: home + "/.hermes/skills", want: "which is inside"},
	} {
		plan := Plan{
			Workspace: Workspace{Root: home + "/project"}, OwnHome: root + "/own/home", OwnTemp: root + "/own/tmp",
			Home: home, Guarded: []string{home + "/.hermes", root + "/managed"},
			Read: Setting{"read", strings.Fields(test.read)}, Write: Setting{"write", strings.Fields(test.write)},
		}
		if test.workspace != "" {
			plan.Workspace.Root = test.workspace
		}
		access, _, err := plan.Access()
		granted := slices.Concat(access.Read, access.Write)
		if filepath.IsAbs(test.want) && !slices.Contains(granted, test.want) ||
			!filepath.IsAbs(test.want) && (err == nil || !strings.Contains(err.Error(), test.want)) {
			t.Errorf("%+v: got %+v, %v", test, access, err)
		}
	}
}

func TestHideHoldsWhenTheRootMovesDown(t *testing.T) {
	home := layout(t, `mkdir -p project/.git project/api project/secrets data/app`)
	denied := func(root, written string) ([]string, error) {
		return Plan{Workspace: Workspace{Root: home + root}, Home: home, Hide: Setting{"hide", []string{written}}}.
			denied([]string{home + root})
	}
	if got, err := denied("/project/api", "api/.env"); !slices.Contains(got, home+"/project/api/.env") {
		t.Errorf("got %q, %v", got, err)
	}
	if got, err := denied("/project/secrets", "secrets/"); err == nil {
		t.Errorf("a hidden directory became the workspace: %q", got)
	}
	if got, err := denied("/data/app", "app"); !slices.Equal(got, []string{home + "/data/app/app"}) {
		t.Errorf("with a root of the same name: got %q, %v", got, err)
	}
}

func TestHide(t *testing.T) {
	root := layout(t, `mkdir -p home/project; touch home/project/.env`)
	home, project := root+"/home", root+"/home/project"
	for written, want := range map[string]string{
		".env":         project + "/.env",
		"secrets/":     project + "/secrets",
		"./a/../later": project + "/later",
		"~/tools/key":  home + "/tools/key",
		"*.pem":        "is a pattern",
		"/.env":        "leave out the first slash",
		"":             "would hide all of",
		"..":           "would hide all of",
	} {
		access, _, err := Plan{
			Workspace: Workspace{Root: project}, OwnHome: root + "/own/home", OwnTemp: root + "/own/tmp", Home: home,
			Hide: Setting{"hide", []string{written}},
		}.Access()
		if filepath.IsAbs(want) != (err == nil) || err == nil && !slices.Equal(access.Denied, []string{want}) ||
			err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, %v", written, access.Denied, err)
		}
	}
}

func TestRecordsThatCannotBeReadCount(t *testing.T) {
	root := layout(t, `mkdir -p outer/inner; ln -s loop loop`)
	for records, want := range map[string]string{"/absent": "", "/loop": root + "/outer/inner"} {
		if got := Checkouts(root+records).Former(root+"/outer/inner", Workspace{Root: root + "/outer"}); got != want {
			t.Errorf("with records in %s: got %q, want %q", records, got, want)
		}
	}
}
