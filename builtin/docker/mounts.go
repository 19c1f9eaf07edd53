package docker

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// addVolume takes what docker run --volume does.
func (s *spec) addVolume(text string) error {
	drive := filepath.VolumeName(text)
	parts := strings.Split(text[len(drive):], ":")
	parts[0] = drive + parts[0]
	switch len(parts) {
	case 2:
		return s.mount(parts[0], parts[1], "rw")
	case 3:
		return s.mount(parts[0], parts[1], parts[2])
	}
	return errors.New("it must be SOURCE:TARGET or SOURCE:TARGET:OPTIONS")
}

// addMount takes what docker run --mount does.
func (s *spec) addMount(text string) error {
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return err
	}
	kind, source, target, options := "volume", "", "", "rw"
	for _, field := range fields {
		switch key, value, hasValue := strings.Cut(field, "="); strings.ToLower(key) {
		case "type":
			kind = value
		case "source", "src":
			source = value
		case "target", "destination", "dst":
			target = value
		case "readonly", "ro":
			if readOnly, err := strconv.ParseBool(value); hasValue && err != nil {
				return fmt.Errorf("%s must be true or false", key)
			} else if readOnly || !hasValue {
				options = "ro"
			}
		default:
			return fmt.Errorf("the option %q is not supported", key)
		}
	}
	if kind == "bind" && !isVolumeName(source) || kind == "volume" && isVolumeName(source) {
		return s.mount(source, target, options)
	}
	return errors.New("it needs type=bind and a path, or type=volume and a name")
}

func isVolumeName(source string) bool {
	return source != "" && source[0] != '.' && !strings.ContainsAny(source, `/\~:`)
}

func (s *spec) mount(source, target, options string) (err error) {
	for option := range strings.SplitSeq(options, ",") {
		if !slices.Contains([]string{"ro", "rw", "z", "Z", "cached", "delegated", "consistent", "nocopy"}, option) {
			return fmt.Errorf("the option %q is not supported", option)
		}
	}
	if target, err = s.claim(target); err != nil {
		return err
	}
	if isVolumeName(source) {
		// It holds somebody's data, and may be any directory of this machine under another name.
		s.plan.Exposed = true
	} else if source, err = s.hostPath(source); err != nil {
		return err
	} else {
		writable := !slices.Contains(strings.Split(options, ","), "ro")
		s.plan.Mounts = append(s.plan.Mounts, backend.Mount{Host: source, Sandbox: target, Writable: writable})
	}
	s.Host.Binds = append(s.Host.Binds, source+":"+target+":"+options)
	return nil
}

func (s *spec) addTmpfs(text string) error {
	target, options, _ := strings.Cut(text, ":")
	target, err := s.claim(target)
	if err == nil {
		s.Host.Tmpfs[target] = options
	}
	return err
}

// claim reserves a path in the container for one mount, and returns it cleaned.
func (s *spec) claim(target string) (string, error) {
	if target = path.Clean(target); !path.IsAbs(target) || target == "/" || strings.Contains(target, ":") {
		return "", errors.New("the target must be an absolute path below /, with no colon")
	}
	if slices.Contains(s.targets, target) {
		return "", fmt.Errorf("something else is mounted at %s", target)
	}
	s.targets = append(s.targets, target)
	return target, nil
}

// hostPath returns the real path of a mount's source.
//
// The engine follows links as root, and whatever was once mounted writable may hold
// links of a container's making. No record says which places those were, so the only
// links followed are those that lead to the user's home or lie directly in /.
func (s *spec) hostPath(source string) (string, error) {
	if s.userHome != "" && (source == "~" || strings.HasPrefix(source, "~/")) {
		source = s.userHome + source[1:]
	}
	if !filepath.IsAbs(source) {
		return "", errors.New("the source must start with / or ~/, or be a volume's name")
	}
	source = filepath.Clean(source)
	for dir := source; !isTopLevel(dir) && !paths.Within(filepath.Clean(s.userHome), dir); dir = filepath.Dir(dir) {
		if target, err := os.Readlink(dir); err == nil {
			return "", abi.Errorf(abi.NotConfigured, "%s is a link to %s, and a container could have made it", dir, target).
				WithHint("if the link is yours, mount the real path instead")
		}
	}
	if source = paths.Resolve(source); strings.Contains(source[len(filepath.VolumeName(source)):], ":") {
		return "", fmt.Errorf("%s has a colon in it", source)
	}
	return source, nil
}

func isTopLevel(dir string) bool {
	parent := filepath.Dir(dir)
	return parent == filepath.Dir(parent)
}

func (s *spec) addWorkspace(workspace string) error {
	if workspace == "" { // which must not stop a diagnosis or a clean-up
		s.LacksWorkspace = true
		return nil
	}
	if s.userHome != "" && paths.Within(paths.Resolve(s.userHome), workspace) {
		return abi.Errorf(abi.NotConfigured, "the workspace would be %s, which holds your home", workspace).
			WithHint("start hermbox in a project's own directory")
	}
	s.plan.Identity = workspace
	return s.mount(workspace, workspaceDir, "rw")
}

// addScratchDirs provides the temporary directories that the operator has not.
func (s *spec) addScratchDirs() {
	for dir, options := range map[string]string{"/tmp": "exec,size=512m", "/var/tmp": "noexec,size=256m", "/run": "noexec,size=64m"} {
		if !slices.Contains(s.targets, dir) {
			s.Host.Tmpfs[dir] = "rw,nosuid," + options
		}
	}
}

// mountOwnDirs provides the home and the workspace. Only a volume can be handed over to
// a user other than root.
func (s *spec) mountOwnDirs(sandbox backend.Sandbox, user string) (notices []string) {
	owner := cmp.Or(s.SharedVolumes, sandbox.ID)
	name, _, _ := strings.Cut(user, ":")
	inMemory := !sandbox.Persistent && (name == "" || name == "root" || name == "0")
	for _, dir := range s.own {
		if inMemory {
			s.Host.Tmpfs[dir] = "rw,nosuid,exec,mode=755,size=" + map[string]string{homeDir: "1g", workspaceDir: "10g"}[dir]
			continue
		}
		s.Host.Mounts = append(s.Host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: owner + "-" + dir[1:], Target: dir,
			VolumeOptions: &mount.VolumeOptions{Labels: map[string]string{sandboxLabel: owner}},
		})
	}
	if s.SharedVolumes != "" {
		return []string{"the files in " + strings.Join(s.own, " and ") + " are shared with other profiles, in the volumes " + owner + "-*"}
	} else if setting[string](sandbox, "shared_container_key") != "" {
		return []string{"terminal.docker_shared_container_key is not applied: terminal.container_persistent is false"}
	}
	return nil
}

// checkSources refuses a missing source, which the engine would create as root.
func (s *spec) checkSources() error {
	if s.LacksWorkspace {
		return abi.Errorf(abi.NotConfigured, "the launch directory cannot be found, so it cannot be mounted").WithHint("start hermbox in a project's directory")
	}
	for _, m := range s.plan.Mounts {
		if _, err := os.Stat(m.Host); errors.Is(err, os.ErrNotExist) {
			return abi.Errorf(abi.NotConfigured, "%s does not exist, so it cannot be mounted", m.Host).
				WithHint("create it, or take it out of terminal.docker_volumes or terminal.docker_extra_args")
		}
	}
	return nil
}
