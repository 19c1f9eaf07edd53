package docker

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/volume"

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
	case 1:
		return s.addAnonymousVolume(text)
	case 2:
		return s.mount(parts[0], parts[1], "rw")
	case 3:
		return s.mount(parts[0], parts[1], parts[2])
	}
	return errors.New("it must be SOURCE:TARGET or SOURCE:TARGET:OPTIONS")
}

// addAnonymousVolume has the engine make a volume, which goes when the sandbox does.
func (s *spec) addAnonymousVolume(target string) error {
	if !path.IsAbs(target) {
		return errors.New("it must be SOURCE:TARGET, SOURCE:TARGET:OPTIONS or TARGET")
	}
	target, err := s.claim(target)
	if err != nil {
		return err
	}
	if s.config.Volumes == nil {
		s.config.Volumes = map[string]struct{}{}
	}
	s.config.Volumes[target] = struct{}{}
	return nil
}

// addMount takes what docker run --mount does.
func (s *spec) addMount(text string) error {
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return err
	}
	kind, source, target, options := "volume", "", "", []string{"rw"}
	for _, field := range fields {
		key, value, hasValue := strings.Cut(field, "=")
		on, notBool := strconv.ParseBool(value)
		switch key = strings.ToLower(key); key {
		case "type":
			kind = value
		case "source", "src":
			source = value
		case "target", "destination", "dst":
			target = value
		case "readonly", "ro", "volume-nocopy":
			if hasValue && notBool != nil {
				return fmt.Errorf("%s must be true or false", key)
			} else if hasValue && !on {
				continue
			}
			if key == "volume-nocopy" {
				options = append(options, "nocopy")
			} else {
				options[0] = "ro"
			}
		case "bind-propagation", "consistency":
			options = append(options, value)
		case "tmpfs-size", "tmpfs-mode":
			options = append(options, strings.TrimPrefix(key, "tmpfs-")+"="+value)
		default:
			return abi.Errorf(abi.NotConfigured, "the option %q is not supported", key).
				WithHint("make a volume with `docker volume create`, and mount it by its name")
		}
	}
	switch {
	case kind == "tmpfs" && source == "":
		return s.addTmpfs(target + ":" + strings.Join(options, ","))
	case kind == "volume" && source == "" && slices.Equal(options, []string{"rw"}):
		return s.addAnonymousVolume(target)
	case kind == "bind" && !isVolumeName(source) || kind == "volume" && isVolumeName(source):
		return s.mount(source, target, strings.Join(options, ","))
	}
	return errors.New("it needs type=bind and a path, type=volume and a name, or type=tmpfs")
}

var mountOptions = []string{
	"ro", "rw", "z", "Z", "nocopy", "cached", "delegated", "consistent",
	"private", "rprivate", "slave", "rslave", "shared", "rshared",
}

func isVolumeName(source string) bool {
	return source != "" && source[0] != '.' && !strings.ContainsAny(source, `/\~:`)
}

func (s *spec) mount(source, target, options string) (err error) {
	for option := range strings.SplitSeq(options, ",") {
		if !slices.Contains(mountOptions, option) {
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
	s.host.Binds = append(s.host.Binds, source+":"+target+":"+options)
	return nil
}

func (s *spec) addTmpfs(text string) error {
	target, options, _ := strings.Cut(text, ":")
	target, err := s.claim(target)
	if err == nil {
		s.host.Tmpfs[target] = options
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

func (s *spec) addWorkspace(workspace string) error {
	if workspace == "" { // which must not stop a diagnosis or a clean-up
		s.lacksWorkspace = true
		return nil
	}
	if s.userHome != "" && paths.WithinAnyCase(paths.Resolve(s.userHome), paths.Resolve(workspace)) {
		return abi.Errorf(abi.NotConfigured, "the workspace would be %s, which holds your home", workspace).
			WithHint("start hermbox in a project's own directory")
	}
	s.plan.Identity = workspace
	return s.mount(workspace, workspaceDir, "rw")
}

// addScratchDirs provides the temporary directories that the operator has not.
func (s *spec) addScratchDirs() {
	dirs := map[string]string{"/tmp": "exec,size=512m", "/var/tmp": "noexec,size=256m", "/run": "noexec,size=64m"}
	for dir, options := range dirs {
		if !slices.Contains(s.targets, dir) {
			s.host.Tmpfs[dir] = "rw,nosuid," + options
		}
	}
}

// mountOwnDirs provides the home and the workspace. Only a volume can be handed over to
// a user other than root.
func (s *spec) mountOwnDirs(sandbox backend.Sandbox, old *container.InspectResponse) (notices []string) {
	owner := cmp.Or(s.sharedVolumes, sandbox.ID)
	name, _, _ := strings.Cut(cmp.Or(s.config.User, s.config.Labels[userLabel]), ":")
	inMemory := !sandbox.Persistent && (name == "" || name == "root" || name == "0")
	for _, dir := range s.own {
		source := volumeName(owner, dir)
		hasFiles := old != nil && slices.ContainsFunc(old.Mounts, func(m container.MountPoint) bool {
			return m.Name == source
		})
		if inMemory && !hasFiles {
			sizes := map[string]string{homeDir: "1g", workspaceDir: "10g"}
			s.host.Tmpfs[dir] = "rw,nosuid,exec,mode=755,size=" + sizes[dir]
			continue
		}
		s.host.Mounts = append(s.host.Mounts, mount.Mount{
			Type: mount.TypeVolume, Source: source, Target: dir,
			VolumeOptions: &mount.VolumeOptions{Labels: map[string]string{sandboxLabel: owner}},
		})
	}
	if s.sharedVolumes != "" {
		dirs := strings.Join(s.own, " and ")
		return []string{"the files in " + dirs + " are shared with other profiles, in the volumes " + owner + "-*"}
	} else if setting[string](sandbox, "shared_container_key") != "" && !sandbox.Persistent {
		return []string{"terminal.docker_shared_container_key is not applied: terminal.container_persistent is false"}
	}
	return nil
}

func volumeName(owner, dir string) string { return owner + "-" + dir[1:] }

// createVolumes makes hermbox's own ahead of the container, since Podman would leave out their labels.
func (e *engine) createVolumes(ctx context.Context, s *spec) error {
	for _, m := range s.host.Mounts {
		if m.VolumeOptions == nil || m.VolumeOptions.Labels[sandboxLabel] == "" {
			continue
		}
		options := volume.CreateOptions{Name: m.Source, Labels: m.VolumeOptions.Labels}
		if _, err := e.VolumeCreate(ctx, options); err != nil {
			return e.explain("creating the sandbox's volumes", err)
		}
	}
	return nil
}

// checkSources refuses a missing source, which the engine would create as root.
func (s *spec) checkSources() error {
	if s.lacksWorkspace {
		return abi.Errorf(abi.NotConfigured, "the launch directory cannot be found, so it cannot be mounted").
			WithHint("start hermbox in a project's directory")
	}
	for _, m := range s.plan.Mounts {
		if _, err := os.Stat(m.Host); errors.Is(err, os.ErrNotExist) {
			return abi.Errorf(abi.NotConfigured, "%s does not exist, so it cannot be mounted", m.Host).
				WithHint("create it, or take it out of terminal.docker_volumes or terminal.docker_extra_args")
		}
	}
	return nil
}
