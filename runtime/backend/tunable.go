package backend

// A Tunable is a native backend with settings that users may be left to choose while an
// administrator pins it. Every other setting of every backend weakens such a pin.
type Tunable interface {
	// HarmlessSettings names the settings that change neither where commands run nor
	// what they can reach.
	HarmlessSettings() []string
}
