package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/credential"
)

// A project keeps secrets in more files than the .env that hermbox applies: .env.local, or api/.env. No command is
// given their variables, but any can print them, so they are read in order to be masked.

// The search is repeated before each command, at the price of a stat for each folder and a read for each file.
const (
	maxEnvDepth   = 2 // below the top of the checkout
	maxEnvFolders = 200
	maxEnvEntries = 2000 // of one folder
	maxEnvFiles   = 64
	maxEnvBytes   = 256 << 10 // in all, since masking takes memory for each secret
)

// envListings remembers what folders held. It is shared by the reloads of a configuration.
type envListings struct {
	byDir sync.Map // from a path to an envListing
}

type envListing struct {
	modified       time.Time
	files, folders []string
}

// search returns the files of variables in dir, above it in its git checkout, and near the top of that.
func (l *envListings) search(dir, home string) (files []string) {
	if dir == "" {
		return nil
	}
	way, isCheckout := wayToTop(dir)
	folders, top := slices.Clone(way), way[len(way)-1]
	for i := 0; i < len(folders); i++ {
		listing := l.of(folders[i])
		files = append(files, listing.files...)
		depth := strings.Count(folders[i][len(top):], string(filepath.Separator))
		// A checkout of dotfiles is no project.
		if !isCheckout || top == home || depth >= maxEnvDepth {
			continue
		}
		for _, folder := range listing.folders {
			if len(folders) < maxEnvFolders && !slices.Contains(way, folder) {
				folders = append(folders, folder)
			}
		}
	}
	files = withinLimits(files)
	for _, above := range way[1:] { // whatever they are, as with dir's own
		if usual := filepath.Join(above, envName); !slices.Contains(files, usual) {
			files = append(files, usual)
		}
	}
	return files
}

// withinLimits prefers the usual names. It takes no link, by which a command could test guesses at a file outside.
func withinLimits(found []string) (files []string) {
	room := int64(maxEnvBytes)
	for _, usual := range []bool{true, false} {
		for _, path := range found {
			if strings.HasPrefix(filepath.Base(path), envName) != usual || len(files) == maxEnvFiles {
				continue
			}
			if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() <= room {
				files, room = append(files, path), room-info.Size()
			}
		}
	}
	return files
}

// wayToTop returns dir and those above it that are in its git checkout.
func wayToTop(dir string) (way []string, isCheckout bool) {
	for at := dir; !slices.Contains(way, at); at = filepath.Dir(at) {
		way = append(way, at)
		if _, err := os.Lstat(filepath.Join(at, ".git")); err == nil {
			return way, true
		}
	}
	return way[:1], false
}

func (l *envListings) of(dir string) envListing {
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() {
		return envListing{}
	}
	if last, ok := l.byDir.Load(dir); ok && last.(envListing).modified.Equal(info.ModTime()) {
		return last.(envListing)
	}
	listing := listEnvFiles(dir)
	// Files' times advance in steps, so a second change may come with the same one.
	if time.Since(info.ModTime()).Abs() > 2*time.Second {
		listing.modified = info.ModTime()
		l.byDir.Store(dir, listing)
	}
	return listing
}

func listEnvFiles(dir string) (listing envListing) {
	opened, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
	if err != nil {
		return listing
	}
	defer opened.Close()
	entries, _ := opened.ReadDir(maxEnvEntries) // what cannot be listed, commands cannot read either
	for _, entry := range entries {
		switch name := entry.Name(); {
		case entry.IsDir() && name[0] != '.' && name != "node_modules" && name != "vendor":
			listing.folders = append(listing.folders, filepath.Join(dir, name))
		case !entry.IsDir() && credential.IsEnvFile(name) && !isExample(name):
			listing.files = append(listing.files, filepath.Join(dir, name))
		}
	}
	slices.Sort(listing.folders)
	slices.Sort(listing.files)
	return listing
}

func isExample(name string) bool {
	return slices.ContainsFunc(strings.Split(strings.ToLower(name), "."), func(part string) bool {
		return slices.Contains([]string{"example", "sample", "template", "dist"}, part)
	})
}

// readOtherEnvFiles notes the variables of all that the search finds, but for the launch directory's own .env.
func (c *Config) readOtherEnvFiles() {
	c.envFiles = c.searchEnvFiles()
	for _, path := range c.envFiles {
		if path == filepath.Join(c.source.Dir, envName) {
			continue
		}
		entries, _ := parseEnv(c.read(filepath.Split(path)), map[string]string{}) // they are not hermbox's to judge
		if filepath.Base(path) == ".envrc" {
			entries = slices.DeleteFunc(entries, isShellCode)
		}
		c.noteProjectEnv(entries)
	}
}

func isShellCode(e dotenv.Entry) bool { return strings.ContainsAny(e.Value, "$`") }

func (c *Config) searchEnvFiles() []string { return c.listings.search(c.source.Dir, c.UserHome()) }
