package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// maxLinks is Linux's own bound on the links in one path.
const maxLinks = 40

// hostPath returns the real path of a mount's source. The links on the way are left for
// [spec.checkLinks], which needs to know every mount.
func (s *spec) hostPath(source string) (string, error) {
	source = paths.ExpandHome(source, s.userHome)
	if !filepath.IsAbs(source) {
		return "", errors.New("a path on this machine must start with / or ~/")
	}
	source, links, err := followLinks(filepath.Clean(source), nil)
	if err != nil {
		return "", err
	}
	s.links = append(s.links, links...)
	if strings.Contains(source[len(filepath.VolumeName(source)):], ":") {
		return "", fmt.Errorf("%s has a colon in it", source)
	}
	return source, nil
}

// followLinks resolves a clean path, and adds the real path of each link that it meets to links.
func followLinks(path string, links []string) (string, []string, error) {
	if path == filepath.Dir(path) {
		return path, links, nil
	}
	parent, links, err := followLinks(filepath.Dir(path), links)
	if err != nil {
		return "", nil, err
	}
	path = filepath.Join(parent, filepath.Base(path))
	target, _ := os.Readlink(path) // it fails for anything but a link
	if target == "" {
		return path, links, nil
	}
	if len(links) >= maxLinks {
		return "", nil, fmt.Errorf("%s leads through too many links", path)
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	return followLinks(filepath.Clean(target), append(links, path))
}

// checkLinks refuses a link that a sandbox could have made, since the engine mounts what it
// leads to as root. Other profiles and programs have sandboxes too, so beyond what this one
// remembers, a link is trusted only in places that people do not mount for writing.
func (s *spec) checkLinks(profile backend.Profile) error {
	for _, link := range s.links {
		dir := filepath.Dir(link)
		if dir == filepath.Dir(dir) || s.leadsToHome(link) || s.isDotfile(link) && !s.sandboxCouldWrite(dir, profile) {
			continue
		}
		return abi.Errorf(abi.NotConfigured, "%s is a link to %s, and a container could have made it",
			link, paths.Resolve(link)).
			WithHint("if the link is yours, mount the real path instead")
	}
	return nil
}

func (s *spec) sandboxCouldWrite(path string, profile backend.Profile) bool {
	mounted := slices.ContainsFunc(s.plan.Mounts, func(m backend.Mount) bool {
		return m.Writable && paths.WithinAnyCase(path, m.Host)
	})
	return mounted || profile.WasWritable(path)
}

func (s *spec) leadsToHome(link string) bool {
	_, links, _ := followLinks(filepath.Clean(s.userHome), nil) // a loop leaves none
	return slices.Contains(links, link)
}

// isDotfile reports whether a path is directly in the home, or in one of its hidden folders.
func (s *spec) isDotfile(path string) bool {
	if s.userHome == "" {
		return false
	}
	home := paths.Resolve(s.userHome)
	return filepath.Dir(path) == home || strings.HasPrefix(path, home+string(filepath.Separator)+".")
}
