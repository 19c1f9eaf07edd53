package files

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
)

// findMediaOnHost returns the file of this machine that a tag names, if it may be delivered.
func (op *Op) findMediaOnHost(tag string) (transfer.Entry, error) {
	name, ok := op.paths().ToHost(tag)
	if !ok {
		name = tag
	}
	file, err := op.admitMedia(tag, op.absoluteOnHost(name))
	if op.located.Location == sandbox.Jail && name != tag && filepath.IsAbs(tag) && errors.Is(err, fs.ErrNotExist) {
		// It is not in the jail's /tmp, but an allowed root may lie in this machine's.
		if twin, err := op.admitMedia(tag, tag); err == nil {
			return twin, nil
		}
	}
	return file, err
}

// admitMedia applies every check to the path of this machine that a tag stands for.
func (op *Op) admitMedia(tag, name string) (transfer.Entry, error) {
	p := op.paths()
	file, err := op.lookOnHost(name)
	if err != nil {
		return file, err
	}
	if p.IsHidden(filepath.Clean(name)) || p.IsHidden(file.Path) {
		return file, abi.Errorf(abi.Denied, "%q is hidden from the jail", tag).
			WithHint("tell the user where the file is")
	}
	if len(p.MountPoints()) > 0 {
		list := op.sandboxList("")
		for _, onHost := range []string{name, file.Path} {
			if err := checkMountedNames(p, list, onHost); err != nil {
				return file, err
			}
		}
	}
	// A sandboxed agent may attach what its commands were given, and what lies in an allowed root.
	if !op.policy.Settings.Media.AnySource && !p.IsGiven(file.Path) && !paths.WithinAny(file.Path, op.allowedRoots()) {
		return file, abi.Errorf(abi.Denied, "%q is outside the sandbox, and %s is sandbox", tag, config.KeyMediaSource).
			WithHint("attach a file from the working directory")
	}
	if err := file.Regular(); err != nil {
		return file, err
	}
	if err := op.checkRecent(file); err != nil {
		return file, err
	}
	return file, op.expect(file.Path, file.Size)
}

// checkRecent applies strict mode.
func (op *Op) checkRecent(file transfer.Entry) error {
	settings := op.policy.Settings.Media
	switch {
	case !settings.Strict || paths.WithinAny(file.Path, op.allowedRoots()):
		return nil
	case !settings.TrustRecent:
		return abi.Errorf(abi.Denied, "%q is in no allowed root, and %s is on", file.Path, config.KeyMediaStrict).
			WithHint("save it in %s", filepath.Join(op.policy.Dirs.Profile, documentsDir))
	case time.Since(file.Modified).Abs() > settings.RecentWindow:
		return abi.Errorf(abi.Denied, "%q is in no allowed root and has not changed in the last %v, and %s is on",
			file.Path, settings.RecentWindow, config.KeyMediaStrict).
			WithHint("attach a file that was made for this reply")
	}
	return nil
}

// findAllowedRoots returns the resolved folders from which MEDIA delivers in every mode.
func (op *Op) findAllowedRoots() (roots []string) {
	const inProfile = `cache/images cache/audio cache/videos cache/documents cache/screenshots ` + deliveriesDir + `
		image_cache audio_cache video_cache document_cache browser_screenshots`
	dirs := slices.Clone(op.policy.Settings.Media.AllowedDirs)
	for dir := range strings.FieldsSeq(inProfile) {
		dirs = append(dirs, filepath.Join(op.policy.Dirs.Profile, dir))
	}
	for _, written := range dirs {
		dir := paths.ExpandHome(written, op.policy.Config.UserHome())
		if !filepath.IsAbs(dir) {
			op.notices.Addf("%s: %q does not start with / or ~/, and is left out", config.KeyMediaDirs, dir)
		} else if root, err := op.hostFiles.Look(dir); err != nil {
			op.notices.Addf("the allowed root %q is left out: %v", dir, err)
		} else {
			roots = append(roots, root.Path)
		}
	}
	return roots
}
