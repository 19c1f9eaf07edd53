package manifest

import (
	"maps"

	"github.com/hermbox/hermbox/abi"
)

// The settings that come with the confined capability. The host reads them, and
// supplies their defaults, so that a plugin has no say in what a command may touch.
const (
	ConfinedRead    = "read"
	ConfinedWrite   = "write"
	ConfinedEnv     = "env"
	ConfinedNetwork = "network"
)

func confinedSettings() map[string]abi.Setting {
	return map[string]abi.Setting{
		ConfinedRead:    {Type: "list", Description: "Further paths that commands may read and run"},
		ConfinedWrite:   {Type: "list", Description: "Further paths that commands may change"},
		ConfinedEnv:     {Type: "map", Description: "Variables to set for commands"},
		ConfinedNetwork: {Type: "bool", Default: false, Description: "Whether commands may use the network, loopback included"},
	}
}

// Settings returns all of a backend's settings: its own, and its capabilities'.
func Settings(m abi.Manifest) map[string]abi.Setting {
	all := maps.Collect(maps.All(m.Settings))
	if m.Capabilities.Confined != nil {
		maps.Copy(all, confinedSettings())
	}
	return all
}

// Key returns the configuration key of one of a backend's settings.
func Key(m abi.Manifest, setting string) string { return "terminal." + m.Name + "_" + setting }
