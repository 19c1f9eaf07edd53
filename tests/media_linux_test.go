package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

// wantReceipts compares each receipt as "STATUS SOURCE", followed by a small file's content.
func wantReceipts(t testing.TB, session *runtime.Session, backend, text string, want ...string) media.Reply {
	t.Helper()
	reply := must(session.DeliverMedia(t.Context(), backend, text))
	var got []string
	for _, receipt := range reply.Attachments {
		summary := fmt.Sprint(receipt.Status, " ", receipt.Source)
		if delivered := receipt.Status == media.Delivered; delivered != (receipt.Reason == "") || delivered != (receipt.Path != "") {
			t.Errorf("%+v needs either a path or a reason", receipt)
		} else if delivered && receipt.Bytes < 100 {
			summary += " " + fileText(receipt.Path)
		}
		got = append(got, summary)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q: got %q, want %q; %+v", text, got, want, reply.Attachments)
	}
	return reply
}

func TestMediaNames(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	session, dir := u.Open().Session(""), u.Project
	for _, name := range []string{"Q3 plan/final draft.pdf", "Makefile", "n.md", "x.tar.zst", "my notes", "-rf", strings.Repeat("图", 80)} {
		u.Write(dir+"/"+name, name)
	}
	noError(t, os.Symlink("Q3 plan", dir+"/latest"))
	tags := strings.NewReplacer("$T", dir).Replace

	reply := wantReceipts(t, session, "", tags("Sent with MEDIA:\n\nMEDIA:$T/Q3 plan/final draft.pdf\nMEDIA:'$T/latest/final draft.pdf'\nMEDIA:$T/Q3 plan/final draft.pdf"),
		"delivered host Q3 plan/final draft.pdf")
	if receipt := reply.Attachments[0]; reply.Text != "Sent with MEDIA:\n\n" || receipt.Name != "final draft.pdf" || len(receipt.Repeats) != 1 {
		t.Errorf("got %+v", reply)
	}
	reply = wantReceipts(t, session, "", tags("MEDIA:$T/Makefile builds n.md\nMEDIA:$T/n.md\nMEDIA:$T/x.tar.zst\nMEDIA:$T/my notes\nMEDIA:$T/-rf\nMEDIA:$T/"+strings.Repeat("图", 80)),
		"delivered host Makefile", "delivered host n.md", "delivered host x.tar.zst", "delivered host my notes", "delivered host -rf", "delivered host")
	if reply.Text != "builds n.md\n" {
		t.Errorf("got %q", reply.Text)
	}
	wantReceipts(t, session, "", tags("MEDIA:n.md MEDIA:$T MEDIA:/a\x00b.c MEDIA:/"+strings.Repeat("a", 5000)+" MEDIA:$T/n.md/x MEDIA:/dev/zero"),
		"error host", "error host", "error host", "error host", "not_found host", "denied host")
}

func TestMediaStreamsAndSendsAChangedFileAgain(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	session := u.Open().Session("")
	var copies []string
	for _, content := range []string{"first", "second"} {
		u.Write(u.Project+"/big", "decoy")
		u.Write(u.Project+"/big chart.png", content)
		var text strings.Builder
		receipts := must(session.StreamMedia(t.Context(), "", iotest.OneByteReader(strings.NewReader("ok MEDIA:"+u.Project+"/big chart.png\n")), &text))
		if text.String() != "ok\n" || len(receipts) != 1 {
			t.Fatalf("got %q and %+v", text.String(), receipts)
		}
		copies = append(copies, receipts[0].Path)
	}
	if fileText(copies[0])+fileText(copies[1]) != "firstsecond" {
		t.Error("a copy changed with its file")
	}
}

func TestMediaDeniedPathsMoveNoBytes(t *testing.T) {
	t.Parallel()
	const size = 1 << 20
	for _, transport := range []abi.Transport{abi.Duplex, abi.Simple} {
		b := newMeteredBox(t, transport)
		b.sh(fmt.Sprintf(`cd; mkdir .ssh; head -c %d /dev/urandom | tee .ssh/id >public.bin; ln -s .ssh/id chart.png; ln -s .ssh keys`, size))
		moved := func(tag, want string) int64 {
			before := b.received.Load()
			wantReceipts(t, b.session, "", tag, want)
			return b.received.Load() - before
		}
		// Only the runner's own chatter may be counted, and for a link its target's name.
		for _, tag := range []string{"MEDIA:~/.ssh/id", "MEDIA:~/x/../.ssh/id", "MEDIA:~/chart.png", "MEDIA:~/keys/id"} {
			if n := moved(tag, "denied sandbox"); n > 16<<10 || n > 0 && transport == abi.Simple && strings.Contains(tag, ".ssh") {
				t.Errorf("%s: %s moved %d bytes", transport, tag, n)
			}
		}
		if n := moved("MEDIA:~/public.bin", "delivered sandbox"); n < size || transport == abi.Duplex && n > size+size/20 {
			t.Errorf("%s: a file of %d bytes moved %d", transport, size, n)
		}
	}
}

func TestMediaSizeLimit(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.sh(fmt.Sprintf("cd; truncate -s %d most; truncate -s %d over", media.MaxFileSize, media.MaxFileSize+1))
	wantReceipts(t, b.session, "", "MEDIA:~/over", "too_large sandbox")
	if n := b.received.Load(); n > 100_000 {
		t.Errorf("%d bytes moved", n)
	}
	wantReceipts(t, b.session, "", "MEDIA:~/most", "delivered sandbox")
	wantReceipts(t, b.session, "local", "MEDIA:"+b.Home+"/most MEDIA:"+b.Home+"/over", "delivered host", "too_large host")
}

func TestMediaFromASandboxThatSendsWithoutEnd(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.standIn("head", `[[ $2 == 7 ]] && exec yes; exec /usr/bin/head "$@"`)
	b.sh("echo small >~/f")
	wantReceipts(t, b.session, "", "MEDIA:~/f", "error sandbox")
	wantTree(t, b.user.Profile+"/cache/documents")
}

func TestMediaWhenTheHomeIsUnknown(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.homeless = true
	b.sh("cd; mkdir -p app/.config; printf a >app/.config/a; printf b >b")
	wantReceipts(t, b.session, "", "MEDIA:~/app/.config/a MEDIA:/root/chart.png MEDIA:~/b", "denied sandbox", "denied sandbox", "delivered sandbox b")
	b.user.Configure(meteredConfig + "  remote_home: " + b.Home)
	wantReceipts(t, b.session, "", "MEDIA:~/app/.config/a", "delivered sandbox a")
}

func TestMediaStrictMode(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	u := b.user
	var tags string
	for i, path := range []string{u.Project + "/new", u.Project + "/old", u.Profile + "/cache/images/old", u.Home + "/out/old", u.Home + "/out/.env"} {
		u.Write(path, fmt.Sprint(i))
		noError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Duration(i)*11*time.Minute)))
		tags += "MEDIA:" + path + "\n"
	}
	u.Write(b.Home+"/theirs", "5")
	tags += "MEDIA:~/theirs"
	const no = "denied host"
	for gateway, want := range map[string][]string{
		"strict: false": {"delivered host 0", "delivered host 1", "delivered host 2", "delivered host 3", "denied sandbox", "delivered sandbox 5"},
		"strict: true":  {"delivered host 0", no, "delivered host 2", no, no, no},
		"strict: true, trust_recent_files_seconds: 700":                               {"delivered host 0", "delivered host 1", "delivered host 2", no, no, no},
		"strict: true, trust_recent_files: false, media_delivery_allow_dirs: [~/out]": {no, no, "delivered host 2", "delivered host 3", no, no},
	} {
		u.Configure("terminal: {backend: fake}\ngateway: {media_source: auto, " + gateway + "}")
		noError(t, b.rt.Reload())
		wantReceipts(t, b.session, "", tags, want...)
	}
}

func TestMediaRefusesTheHostsSecretsUnderEveryName(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	mine := u.Profile + "/profiles/mine"
	secrets := []string{
		u.Home + "/dotfiles/ssh/id", u.Managed + "/notes", u.Profile + "/cache/images/a.png", u.Profile + "/profiles/other/cache/images/a.png",
		mine + "/auth.json", mine + "/hermbox/anything", mine + "/cache/images/.env",
	}
	for _, path := range append(secrets, mine+"/cache/images/a.png") {
		u.Write(path, "x")
	}
	noError(t, os.Symlink("dotfiles/ssh", u.Home+"/.ssh"), os.Symlink("../../auth.json", mine+"/cache/images/link.png"))
	u.Write(mine+"/config.yaml", "gateway: {media_delivery_allow_dirs: ["+u.Root+"]}")
	options := u.Options()
	options.Profile = "mine"
	session := u.OpenWith(options).Session("")
	for _, path := range append(secrets, mine+"/cache/images/link.png") {
		wantReceipts(t, session, "", "MEDIA:"+path, "denied host")
	}
	wantReceipts(t, session, "", "MEDIA:"+mine+"/cache/images/a.png", "delivered host x")
}

func TestMediaFromAJail(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Configure("terminal: {container_persistent: false}")
	u.Write(u.Home+"/c.png", "host")
	rt := u.Open()
	temps := map[string]string{}
	for _, id := range []string{"a", "b"} {
		text := "printf " + id + " | tee ~/c.png >$TMPDIR/t; printf %s ${HOME%/*}/tmp" // its path on the host
		temps[id] = must(rt.Session(id).Exec(t.Context(), command("jail", text))).Stdout
	}
	tags := "MEDIA:~/c.png MEDIA:" + temps["a"] + "/t MEDIA:" + temps["b"] + "/t MEDIA:~/../sandbox.json MEDIA:" + u.Home + "/c.png"
	wantReceipts(t, rt.Session("b"), "jail", tags, "delivered host b", "denied host", "delivered host b", "denied host", "denied host")
	u.Configure("terminal: {container_persistent: false}\ngateway: {media_source: auto}")
	wantReceipts(t, rt.Session("a"), "jail", tags, "delivered host a", "delivered host a", "denied host", "denied host", "delivered host host")
}

func TestMediaFromAJailIsWhatItsCommandsCouldRead(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/data/a", "")
	u.Configure("terminal: {jail_read: [~/data]}\ngateway: {media_delivery_allow_dirs: [~/out]}")
	session := u.Open().Session("")
	for _, name := range []string{"project/a", "data/a", "out/a", ".hermes/cache/images/a"} {
		u.Write(u.Home+"/"+name, "x")
		wantReceipts(t, session, "jail", "MEDIA:"+u.Home+"/"+name, "delivered host x")
	}
	for _, name := range []string{"Documents/tax.txt", ".bash_history", ".mozilla/firefox/a.default/logins.json"} {
		u.Write(u.Home+"/"+name, "x")
		// The answer does not tell whether the file exists.
		wantReceipts(t, session, "jail", fmt.Sprintf("MEDIA:%s/%s\nMEDIA:%[1]s/%[2]s2", u.Home, name), "denied host", "denied host")
		wantReceipts(t, session, "local", "MEDIA:"+u.Home+"/"+name, "delivered host x")
	}
}

func TestMediaSwappedForALinkIsNeverFollowed(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Home+"/.ssh/id", "secret")
	u.Write(u.Project+"/real/id", "public")
	noError(t, os.Symlink(u.Home+"/.ssh", u.Project+"/link"))
	session := u.Open().Session("")
	var swapping sync.WaitGroup
	stop := make(chan struct{})
	defer swapping.Wait()
	defer close(stop)
	swapping.Go(func() {
		for {
			select {
			case <-stop:
				return
			default:
				_ = unix.Renameat2(unix.AT_FDCWD, u.Project+"/real", unix.AT_FDCWD, u.Project+"/link", unix.RENAME_EXCHANGE)
			}
		}
	})
	for i := range 300 {
		var got strings.Builder
		if i%5 == 0 {
			_, _ = session.ReadFile(t.Context(), "real/id", &got, plainly) // it may well fail
		} else if receipt := must(session.DeliverMedia(t.Context(), "", "MEDIA:"+u.Project+"/real/id")).Attachments[0]; receipt.Path != "" {
			got.WriteString(fileText(receipt.Path))
		}
		if got.String() == "secret" {
			t.Fatalf("try %d read the secret", i)
		}
	}
}

func TestMediaPrunesOnlyItsOwnOldCopies(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	dir := u.Profile + "/cache/documents"
	for name, hours := range map[string]time.Duration{"remote_0123456789ab_old": 25, "remote_0123456789ab_new": 23, "remote_work.pdf": 25, ".hermbox-X": 25} {
		u.Write(dir+"/"+name, "")
		noError(t, os.Chtimes(filepath.Join(dir, name), time.Time{}, time.Now().Add(-hours*time.Hour)))
	}
	wantReceipts(t, u.Open().Session(""), "", "MEDIA:~/none.png", "not_found host")
	wantTree(t, dir, "remote_0123456789ab_new", "remote_work.pdf")
}

func TestMediaLimitsOfAReply(t *testing.T) {
	t.Parallel()
	session := testenv.NewUser(t).Open().Session("")
	var tags string
	for i := range 101 {
		tags += fmt.Sprintf("MEDIA:~/%d.png\n", i)
	}
	wantReceipts(t, session, "", tags, append(slices.Repeat([]string{"not_found host"}, 100), "error host")...)
	wantFileError(t, errorOf(session.DeliverMedia(t.Context(), "", strings.Repeat("x", runtime.MaxReplySize+1))), "longer than 16 MiB")
}
