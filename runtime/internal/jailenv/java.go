package jailenv

import (
	"encoding/xml"
	"io"
	"net/url"
	"path/filepath"
	"strings"
)

// mavenSettings has the parts of settings.xml that are copied. Servers, which hold the passwords,
// are not among them, and neither are a profile's properties.
type mavenSettings struct {
	XMLName         xml.Name       `xml:"settings"`
	LocalRepository string         `xml:"localRepository,omitempty"`
	Offline         string         `xml:"offline,omitempty"`
	PluginGroups    []string       `xml:"pluginGroups>pluginGroup"`
	Mirrors         []mavenMirror  `xml:"mirrors>mirror"`
	Proxies         []mavenProxy   `xml:"proxies>proxy"`
	Profiles        []mavenProfile `xml:"profiles>profile"`
	ActiveProfiles  []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID       string `xml:"id"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  string `xml:"blocked,omitempty"`
}

type mavenProxy struct {
	ID            string `xml:"id,omitempty"`
	Active        string `xml:"active,omitempty"`
	Protocol      string `xml:"protocol,omitempty"`
	Host          string `xml:"host"`
	Port          string `xml:"port,omitempty"`
	NonProxyHosts string `xml:"nonProxyHosts,omitempty"`
}

type mavenProfile struct {
	ID                 string            `xml:"id"`
	ActiveByDefault    bool              `xml:"activation>activeByDefault"`
	Repositories       []mavenRepository `xml:"repositories>repository"`
	PluginRepositories []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string       `xml:"id"`
	URL       string       `xml:"url"`
	Releases  *mavenPolicy `xml:"releases"`
	Snapshots *mavenPolicy `xml:"snapshots"`
}

type mavenPolicy struct {
	Enabled        string `xml:"enabled,omitempty"`
	UpdatePolicy   string `xml:"updatePolicy,omitempty"`
	ChecksumPolicy string `xml:"checksumPolicy,omitempty"`
}

func (s *survey) copyMaven() {
	path := s.expand("~/.m2/settings.xml")
	var settings mavenSettings
	text, given := s.text(path)
	if given {
		decoder := xml.NewDecoder(strings.NewReader(text))
		// The text is UTF-8 by now, whatever it declares.
		decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
		if decoder.Decode(&settings) != nil {
			s.notice("%s is not applied in the jail: %v", path, errSyntax)
			settings, given = mavenSettings{}, false
		}
	}
	for _, address := range settings.addresses() {
		expanded := strings.NewReplacer("${user.home}", s.in.Home, "${env.", "${").Replace(strings.TrimSpace(*address))
		*address = removed
		if value, ok := s.valueInside(expanded); ok {
			*address = value.(string)
		}
	}
	if !s.in.Network {
		settings.Proxies = nil
	}

	local := strings.TrimSpace(strings.ReplaceAll(settings.LocalRepository, "${user.home}", "~"))
	settings.LocalRepository = ""
	repository := s.disk.find(s.first(local + "|~/.m2/repository"))
	if repository.isDir() && s.canOpen(repository) {
		s.open(repository)
		s.shareMavenRepository(&settings, repository.path)
	} else if !given {
		return
	}
	data, _ := xml.MarshalIndent(settings, "", "  ") // every field can be encoded
	s.contents.Files[".m2/settings.xml"] = file{Format: plainFormat, Text: string(data) + "\n"}
}

func (m *mavenSettings) addresses() (all []*string) {
	for i := range m.Mirrors {
		all = append(all, &m.Mirrors[i].URL)
	}
	for _, profile := range m.Profiles {
		for _, repositories := range [][]mavenRepository{profile.Repositories, profile.PluginRepositories} {
			for i := range repositories {
				all = append(all, &repositories[i].URL)
			}
		}
	}
	return all
}

// shareMavenRepository lets Maven take what the user has downloaded or installed. Maven 3.9 reads
// it in place, behind its own. Earlier versions copy from it, as from a remote repository.
func (s *survey) shareMavenRepository(settings *mavenSettings, dir string) {
	const id = "outside-the-jail"
	address := (&url.URL{Scheme: "file", Path: dir}).String()
	// A local repository need not have checksums.
	policy := &mavenPolicy{Enabled: "true", ChecksumPolicy: "ignore"}
	repositories := []mavenRepository{{ID: id, URL: address, Releases: policy, Snapshots: policy}}
	settings.Profiles = append(settings.Profiles,
		mavenProfile{ID: id, Repositories: repositories, PluginRepositories: repositories})
	settings.ActiveProfiles = append(settings.ActiveProfiles, id)
	// A mirror that names a repository wins over the user's mirror of all of them.
	settings.Mirrors = append(settings.Mirrors, mavenMirror{ID: id, MirrorOf: id, URL: address})

	options := s.vars["MAVEN_OPTS"] + " -Daether.offline.protocols=file"
	if !strings.ContainsAny(dir, " ,") { // mvn splits its options
		options += " -Dmaven.repo.local.tail=" + dir
	}
	s.vars["MAVEN_OPTS"] = strings.TrimSpace(options)
}

// copyGradleScripts copies the scripts that set Gradle's mirrors, and shares its downloads.
func (s *survey) copyGradleScripts() {
	home := s.first("$GRADLE_USER_HOME|~/.gradle")
	for _, path := range s.disk.glob(home, "init.gradle init.gradle.kts init.d/*.gradle init.d/*.gradle.kts") {
		// A script is code, so it is taken whole or not at all.
		text, _ := s.text(path)
		if s.mentionsCredential(text) || matches("*credentials* *password*", strings.ToLower(text)) {
			s.notice("%s is not applied in the jail, since it holds a credential", path)
		} else {
			s.copyText(path, filepath.Join(".gradle", strings.TrimPrefix(path, home)))
		}
	}
	if cache := s.disk.find(filepath.Join(home, "caches/modules-2")); cache.isDir() && s.canOpen(cache) {
		s.open(cache)
		s.vars["GRADLE_RO_DEP_CACHE"] = filepath.Dir(cache.path)
	}
}
