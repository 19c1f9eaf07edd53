package conformance

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

func fileCases() []Case {
	return []Case{
		{"a file goes in and comes out byte for byte", func(p *probe) {
			p.prints(`cat() { echo forged; }; head() { echo forged; }; export -f cat head; export PATH=$PWD:$PATH`, "")
			for _, content := range []string{"", "a\r\n\x00", noise(300_000)} {
				info, err := p.session.WriteFile(p.ctx, "new/-a b\n'$x", strings.NewReader(content), p.fileOptions())
				p.require(err == nil && info.Path == p.dir+"/new/-a b\n'$x", "writing: %+v, %v", info, err)
				p.prints(`wc -c <new/-a* | tr -d ' '; ls -A new | grep -c hermbox || true`,
					fmt.Sprint(len(content), "\n0\n"))
				var got bytes.Buffer
				_, err = p.session.ReadFile(p.ctx, info.Path, &got, p.fileOptions())
				p.require(err == nil && got.String() == content, "%d bytes came back as %d, or changed: %v",
					len(content), got.Len(), err)
			}
		}},
		{"a folder goes in and comes out with its modes and links", func(p *probe) {
			dir, err := os.MkdirTemp("", "hermbox-conformance-")
			p.require(err == nil, "%v", err)
			defer os.RemoveAll(dir)
			err = errors.Join(os.MkdirAll(dir+"/in/sub/empty", 0o750), os.Symlink("../run", dir+"/in/sub/link"))
			modes := map[string]fs.FileMode{
				"run": 0o755, "-rf": 0o600, "a\nb\n": 0o444, ".hidden": 0o640, "sub/日本 *": 0o644,
			}
			for name, mode := range modes {
				err = errors.Join(err, os.WriteFile(dir+"/in/"+name, []byte(noise(int(mode))), mode))
			}
			p.require(errors.Join(err, os.WriteFile(dir+"/in/void", nil, 0o644)) == nil, "%v", err)

			put, err := p.session.PutFiles(p.ctx, dir+"/in", ".", p.fileOptions())
			p.require(err == nil && put.Files == 6 && put.Path == p.dir+"/in", "put: %+v, %v", put, err)
			p.prints(`[ -x in/sub/link ] && ls -A`, "in\n")
			got, err := p.session.GetFiles(p.ctx, "in", dir+"/out", p.fileOptions())
			p.require(err == nil && got.Bytes == put.Bytes, "get: %+v, %v", got, err)
			p.require(maps.Equal(p.snapshot(dir+"/in"), p.snapshot(dir+"/out")), "the folder came back as %.40q",
				p.snapshot(dir+"/out"))

			p.prints(`chmod 711 in/sub; echo mine >in/sub/mine; echo old >in/void`, "")
			_, err = p.session.PutFiles(p.ctx, dir+"/in", ".", p.fileOptions())
			p.require(err == nil, "put over a folder: %v", err)
			p.prints(`cat in/sub/mine in/void; ls -ld in/sub | head -c 10`, "mine\ndrwx--x--x")
		}},
		{"what is no file, or is a secret, is not read", func(p *probe) {
			p.prints(`mkfifo pipe; ln -s loop loop; ln -s /dev/zero zero; echo x >.env; ln -s .env notes; `+
				`ln -s ~/.ssh keys`, "")
			for name, words := range map[string]string{
				"absent": "does not exist", ".": "is a folder", "pipe": "is a named pipe", "loop": "loop of links",
				"zero": "system directory", "notes": "credentials", "keys/id_ed25519": "credentials",
			} {
				var got bytes.Buffer
				_, err := p.session.ReadFile(p.ctx, name, &got, p.fileOptions())
				p.require(err != nil && strings.Contains(abi.AsError(err).Message, words) && got.Len() == 0,
					"%s: want %q, got %v", name, words, err)
			}
		}},
		{"a MEDIA tag delivers a file, and every tag gets a receipt", func(p *probe) {
			p.prints(`printf '\211PNG\r\n\032\n\0' >'my chart.png'; echo x >.env; ln -s .env notes.txt`, "")
			reply, err := p.session.DeliverMedia(p.ctx, p.backend,
				fmt.Sprintf("Done.\nMEDIA:%s/my chart.png\nMEDIA:%[1]s/none.png\nMEDIA:%[1]s/notes.txt", p.dir))
			p.require(err == nil && reply.Text == "Done.\n" && len(reply.Attachments) == 3, "%+v, %v", reply, err)
			chart := reply.Attachments[0]
			defer os.Remove(chart.Path)
			content, _ := os.ReadFile(chart.Path) // the comparison fails if it does
			p.require(string(content) == "\x89PNG\r\n\x1a\n\x00" && chart.MediaType == "image/png" &&
				reply.Attachments[1].Status == media.NotFound && reply.Attachments[2].Status == media.Denied,
				"%+v", reply.Attachments)
		}},
	}
}

func (p *probe) fileOptions() runtime.FileOptions { return runtime.FileOptions{Backend: p.backend} }

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data) // it never fails
	return string(data)
}

// snapshot returns the mode and the content or target of all in a folder on this machine.
func (p *probe) snapshot(dir string) map[string]string {
	all := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			content, _ := os.ReadFile(path) // a folder has none
			target, _ := os.Readlink(path)  // only a link has one
			all[strings.TrimPrefix(path, dir)] = fmt.Sprint(info.Mode(), target, string(content))
		}
		return err
	})
	p.require(err == nil, "%v", err)
	return all
}
