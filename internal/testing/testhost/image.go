package testhost

import (
	"archive/tar"
	"bytes"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
)

// ImagePrograms are those that the conformance suite uses.
func ImagePrograms() []string {
	return strings.Fields(`awk base64 basename bash cat chmod chown cmp cp cut date dd df dirname du env false find
		grep gzip head hostname id ln ls mkdir mkfifo mktemp mv nohup od pgrep printenv ps pwd
		readlink realpath rm rmdir sed seq setsid sh sha256sum sleep sort stat tail tar tee test
		timeout touch tr true uname wc xargs yes`)
}

// RootFilesystem returns a tar of those of the programs that this machine has, with
// their libraries, so that an image needs no registry.
func RootFilesystem(programs ...string) ([]byte, error) {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	// Writing to memory fails only on a bad header, which Close reports.
	add := func(header tar.Header, content []byte) {
		header.Size = int64(len(content))
		_ = archive.WriteHeader(&header)
		_, _ = archive.Write(content)
	}
	for _, dir := range []string{"bin", "dev", "etc", "proc", "root", "sys", "tmp", "usr", "var", "var/tmp"} {
		mode := int64(0o755)
		if path.Base(dir) == "tmp" {
			mode = 0o1777
		}
		add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: mode}, nil)
	}
	add(tar.Header{Typeflag: tar.TypeSymlink, Name: "usr/bin", Linkname: "../bin"}, nil)
	add(tar.Header{Name: "etc/passwd", Mode: 0o644},
		[]byte("root:x:0:0::/root:/bin/sh\ntester:x:1000:1000::/home/tester:/bin/sh\n"))
	add(tar.Header{Name: "etc/group", Mode: 0o644}, []byte("root:x:0:\ntester:x:1000:\n"))

	sources := map[string]string{} // by path in the image
	var found []string
	for _, name := range programs {
		if source := find(name); source != "" {
			sources["bin/"+path.Base(name)], found = source, append(found, source)
		}
	}
	if slices.Contains(programs, "id") {
		sources["bin/setuid-id"] = find("id")
	}
	libraries, _ := exec.Command(find("ldd"), found...).Output() // it fails for a static program, which needs none
	for _, word := range strings.Fields(string(libraries)) {
		if word[0] == '/' && !strings.HasSuffix(word, ":") {
			sources[word[1:]] = word
		}
	}
	for name, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		header := tar.Header{Name: name, Mode: 0o755}
		if name == "bin/setuid-id" {
			header.Mode = 0o4755
		}
		add(header, content)
	}
	err := archive.Close()
	return layer.Bytes(), err
}
